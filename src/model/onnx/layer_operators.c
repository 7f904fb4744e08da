/* Products, convolutions, pools, norms, recurrent layers and attention. */
#include "model/onnx/onnx.h"

#include <stdio.h>
#include <string.h>

static void refuse_shapes(tc_onnx *model, const tc_onnx_node *node) {
    const tc_onnx_value *second = tc_onnx_input(node, 1);
    tc_onnx_fail(model, node,
                 "it cannot take the shape %s%s%s; give the input that the model was exported with",
                 tc_onnx_shape_text(model, &node->inputs[0]->shape), second ? " with " : "",
                 second ? tc_onnx_shape_text(model, &second->shape) : "");
}

static void multiply(tc_onnx *model, tc_onnx_node *node, tc_shape a, tc_shape b) {
    tc_shape *shape = &node->outputs->shape;
    bool rows = a.rank > 1, columns = b.rank > 1;
    if (a.rank == 0 || b.rank == 0 || tc_shape_last(&a) != b.dim[b.rank - 1 - columns]) {
        refuse_shapes(model, node);
        return;
    }
    node->op.matmul_depth = tc_shape_last(&a);
    a.rank -= 1 + rows;
    b.rank -= 1 + columns;
    if (!tc_shape_broadcast(shape, &a, &b) || (rows && !tc_shape_insert(shape, shape->rank, a.dim[a.rank])) ||
        (columns && !tc_shape_insert(shape, shape->rank, b.dim[b.rank + 1]))) {
        refuse_shapes(model, node);
    }
}

static void matmul(tc_onnx *model, tc_onnx_node *node) {
    multiply(model, node, node->inputs[0]->shape, node->inputs[1]->shape);
}

static tc_shape gemm_operand(const tc_onnx_node *node, tc_shape shape, const char *transposed) {
    if (shape.rank > 1 && tc_onnx_int(node, transposed, 0)) {
        int64_t rows = shape.dim[shape.rank - 2];
        tc_shape_remove(&shape, shape.rank - 2);
        tc_shape_insert(&shape, shape.rank, rows);
    }
    return shape;
}

static tc_shape as_matrix(const tc_shape *shape) {
    return shape->rank > 2 ? TC_SHAPE(shape->dim[0], tc_onnx_size(shape, 1, shape->rank)) : *shape;
}

/* Since opset 29 the first operand may have any rank. Caffe2's exports count on its being flattened. */
static void gemm(tc_onnx *model, tc_onnx_node *node) {
    tc_shape a = gemm_operand(node, node->inputs[0]->shape, "transA");
    tc_shape b = gemm_operand(node, as_matrix(&node->inputs[1]->shape), "transB");
    multiply(model, node, tc_shape_last(&a) == b.dim[0] ? a : as_matrix(&a), b);
}

/* Notes the size of each letter, and spells "..." as digits. False if the term does not suit the shape. */
static bool read_term(int64_t sizes[128], char *term, const tc_shape *shape, int *unnamed) {
    char *dots = strstr(term, "...");
    if (dots) {
        int own = shape ? shape->rank - ((int)strlen(term) - 3) : *unnamed;
        if (own < 0) {
            return false;
        }
        *unnamed = own > *unnamed ? own : *unnamed;
        memmove(dots + own, dots + 3, strlen(dots + 3) + 1);
        memcpy(dots, &"76543210"[TC_MAX_RANK - own], (size_t)own);
    }
    for (int i = 0; shape && i < shape->rank && term[i]; i++) {
        int64_t *size = &sizes[(unsigned char)term[i]];
        *size = *size > 1 ? *size : shape->dim[i];
    }
    return shape ? strlen(term) == (size_t)shape->rank : strlen(term) <= TC_MAX_RANK;
}

enum { TERM_BYTES = 32, LONGEST_TERM = 16, OUTPUT = 2 };

/* Without an arrow, the output is "..." and the letters that stand once, in the order of their codes. */
static void imply_output(char terms[3][TERM_BYTES]) {
    char both[2 * TERM_BYTES];
    snprintf(both, sizeof both, "%.*s%.*s", LONGEST_TERM, terms[0], LONGEST_TERM, terms[1]);
    size_t length = (size_t)snprintf(terms[OUTPUT], TERM_BYTES, "%s", strchr(both, '.') ? "..." : "");
    for (int letter = 'A'; letter <= 'z' && length < LONGEST_TERM; letter++) {
        if (strchr(both, letter) && strchr(both, letter) == strrchr(both, letter)) {
            terms[OUTPUT][length++] = (char)letter;
        }
    }
}

/* Returns the number of operands, or 0 unless it is one or two. `terms` starts zeroed. */
static int split_equation(char terms[3][TERM_BYTES], const char *text) {
    int term = 0, operands = 1;
    for (; *text; text++) {
        size_t length = strlen(terms[term]);
        if (*text == ',' && term == 0) {
            operands = ++term + 1;
        } else if (tc_starts_with(text, "->") && term < OUTPUT) {
            term = OUTPUT;
            text++;
        } else if (strchr(".abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", *text) &&
                   length < LONGEST_TERM) {
            terms[term][length] = *text;
        } else if (*text != ' ') {
            return 0;
        }
    }
    if (term < OUTPUT) {
        imply_output(terms);
    }
    return operands;
}

static void einsum(tc_onnx *model, tc_onnx_node *node) {
    char terms[3][TERM_BYTES] = {""};
    int64_t sizes[128] = {0};
    tc_wire equation = tc_wire_find(tc_onnx_attribute_body(node, "equation"), ATTRIBUTE_STRING).bytes;
    int unnamed = 0, operands = split_equation(terms, tc_onnx_text(model, equation));
    bool understood = operands == node->input_count;
    for (int i = 0; understood && i < operands; i++) {
        understood = node->inputs[i] && read_term(sizes, terms[i], &node->inputs[i]->shape, &unnamed);
    }
    if (!understood || !read_term(sizes, terms[OUTPUT], NULL, &unnamed)) {
        node->op = (tc_op){.kind = TC_OP_UNKNOWN, .detail = "Einsum"};
        return;
    }
    tc_shape *shape = &node->outputs->shape;
    for (shape->rank = 0; terms[OUTPUT][shape->rank]; shape->rank++) {
        shape->dim[shape->rank] = sizes[(unsigned char)terms[OUTPUT][shape->rank]];
    }
    if (operands == 1) {
        node->op.kind = shape->rank == node->inputs[0]->shape.rank ? TC_OP_VIEW : TC_OP_REDUCE;
        return;
    }
    node->op.matmul_depth = 1;
    for (const char *letter = terms[0]; *letter; letter++) {
        bool summed = strchr(terms[1], *letter) && !strchr(terms[OUTPUT], *letter);
        node->op.matmul_depth =
            tc_size_product(node->op.matmul_depth, summed ? sizes[(unsigned char)*letter] : 1);
    }
}

enum { MEAN, MAXIMUM, PLAIN, TRANSPOSED };

static int64_t item_or(const tc_onnx_list *list, int index, int64_t fallback) {
    return index < list->count ? list->item[index] : fallback;
}

static int64_t slid_size(tc_onnx *model, const tc_onnx_node *node, int axis, int64_t size) {
    const tc_window *window = &node->op.window;
    tc_onnx_list pads = tc_onnx_ints(model, node, "pads", -1),
                 dilations = tc_onnx_ints(model, node, "dilations", -1);
    int64_t before = item_or(&pads, axis, 0), padding = before + item_or(&pads, axis + window->axes, 0);
    int64_t span = tc_size_product(window->kernel[axis] - 1, item_or(&dilations, axis, 1)) + 1,
            stride = window->stride[axis];
    bool same = tc_onnx_string_is(node, "auto_pad", "SAME_UPPER") ||
                tc_onnx_string_is(node, "auto_pad", "SAME_LOWER");
    if (window->transposed) {
        tc_onnx_list extra = tc_onnx_ints(model, node, "output_padding", -1),
                     given = tc_onnx_ints(model, node, "output_shape", -1);
        return given.count >= window->axes ? given.item[given.count - window->axes + axis]
               : same                      ? tc_size_product(size, stride)
                      : tc_size_product(size - 1, stride) + span + item_or(&extra, axis, 0) - padding;
    }
    int64_t room = same ? size - 1 : size + padding - span;
    if (tc_onnx_int(node, "ceil_mode", 0) && room % stride != 0 &&
        (room + stride - 1) / stride * stride < size + before) {
        room += stride;
    }
    return room < 0 ? 0 : room / stride + 1;
}

static bool start_window(tc_onnx *model, tc_onnx_node *node) {
    int variant = node->type->variant;
    node->op.window = (tc_window){node->inputs[0]->shape.rank - 2, .transposed = variant == TRANSPOSED,
                                  .maximum = variant == MAXIMUM};
    if (node->op.window.axes < 1 || node->op.window.axes > 3) {
        refuse_shapes(model, node);
    }
    return tc_onnx_ok(model);
}

static void slide(tc_onnx *model, tc_onnx_node *node, const int64_t *kernel) {
    tc_window *window = &node->op.window;
    tc_onnx_list strides = tc_onnx_ints(model, node, "strides", -1);
    for (int i = 0; i < window->axes; i++) {
        int64_t *size = &node->outputs->shape.dim[2 + i];
        window->kernel[i] = kernel[i];
        window->stride[i] = item_or(&strides, i, 1);
        if (kernel[i] < 1 || window->stride[i] < 1 || (*size = slid_size(model, node, i, *size)) < 1) {
            refuse_shapes(model, node);
        }
    }
}

static void convolution(tc_onnx *model, tc_onnx_node *node) {
    const tc_shape *input = &node->inputs[0]->shape, *kernel = &node->inputs[1]->shape;
    if (!start_window(model, node)) {
        return;
    }
    tc_window *window = &node->op.window;
    window->groups = tc_onnx_int(node, "group", 1);
    int64_t grouped = tc_size_product(kernel->dim[1], window->groups);
    if (kernel->rank != input->rank || input->dim[1] != (window->transposed ? kernel->dim[0] : grouped)) {
        refuse_shapes(model, node);
    }
    node->outputs->shape.dim[1] = window->transposed ? grouped : kernel->dim[0];
    slide(model, node, kernel->dim + 2);
}

static void pool(tc_onnx *model, tc_onnx_node *node) {
    tc_onnx_list kernel = tc_onnx_ints(model, node, "kernel_shape", -1);
    if (start_window(model, node)) {
        slide(model, node,
              tc_starts_with(node->type->name, "Global") ? node->inputs[0]->shape.dim + 2 : kernel.item);
    }
    if (node->output_count > 1) {
        node->outputs[1].shape = node->outputs->shape;
        node->outputs[1].integer = true;
    }
}

static void norm(tc_onnx *model, tc_onnx_node *node) {
    node->op.norm = (tc_norm_kind)node->type->variant;
    /* Further outputs are statistics: a batch norm's by channel, and a layer norm's by row. */
    for (int i = 1; i < node->output_count; i++) {
        tc_shape *shape = &node->outputs[i].shape;
        if (node->op.norm == TC_NORM_BATCH) {
            *shape = TC_SHAPE(shape->rank > 1 ? shape->dim[1] : 1);
            continue;
        }
        for (int axis = tc_onnx_axis(model, node, tc_onnx_int(node, "axis", -1), shape->rank);
             axis < shape->rank; axis++) {
            shape->dim[axis] = 1;
        }
    }
}

static void recurrent(tc_onnx *model, tc_onnx_node *node) {
    const tc_shape *x = &node->inputs[0]->shape, *w = &node->inputs[1]->shape, *r = &node->inputs[2]->shape;
    if (x->rank != 3 || w->rank != 3 || r->rank != 3 || x->dim[2] != w->dim[2] || w->dim[0] < 1 ||
        w->dim[0] > 2) {
        refuse_shapes(model, node);
        return;
    }
    bool batch_first = tc_onnx_int(node, "layout", 0) != 0;
    int64_t steps = x->dim[batch_first], batch = x->dim[!batch_first], directions = w->dim[0],
            units = r->dim[2];
    node->op.recurrent.cell = (tc_cell_kind)node->type->variant;
    node->op.recurrent.steps = steps * batch / model->batch;
    node->op.recurrent.inputs = x->dim[2];
    node->op.recurrent.units = units;
    node->outputs->shape =
        batch_first ? TC_SHAPE(batch, steps, directions, units) : TC_SHAPE(steps, directions, batch, units);
    for (int i = 1; i < node->output_count; i++) {
        node->outputs[i].shape =
            batch_first ? TC_SHAPE(batch, directions, units) : TC_SHAPE(directions, batch, units);
    }
}

/* Opset 23's: batch, heads, steps and width, or batch, steps and the heads side by side. */
static void attention(tc_onnx *model, tc_onnx_node *node) {
    const tc_shape *q = &node->inputs[0]->shape, *k = &node->inputs[1]->shape, *v = &node->inputs[2]->shape;
    bool apart = q->rank == 4;
    int64_t heads = apart ? q->dim[1] : tc_onnx_int(node, "q_num_heads", 0);
    int64_t kv_heads = apart ? k->dim[1] : tc_onnx_int(node, "kv_num_heads", 0);
    if (q->rank < 3 || q->rank > 4 || k->rank != q->rank || v->rank != q->rank || heads < 1 || kv_heads < 1) {
        refuse_shapes(model, node);
        return;
    }
    const tc_onnx_value *mask = tc_onnx_input(node, 3), *past = tc_onnx_input(node, 4);
    int64_t left = tc_onnx_int(node, "left_window_size", -1);
    node->op.attention =
        (tc_attention){q->dim[0] / model->batch,
                       heads,
                       kv_heads,
                       tc_shape_last(q) / (apart ? 1 : heads),
                       tc_shape_last(v) / (apart ? 1 : kv_heads),
                       q->dim[q->rank - 2],
                       k->dim[k->rank - 2] + (past && past->shape.rank == 4 ? past->shape.dim[2] : 0),
                       left >= 0 && left < TC_MAX_COUNT ? left + 1 : 0,
                       .causal = tc_onnx_int(node, "is_causal", 0) || (mask && mask->triangular)};
    node->outputs->shape.dim[q->rank - 1] =
        tc_size_product(node->op.attention.value_width, apart ? 1 : heads);
    const tc_attention *sizes = &node->op.attention;
    const tc_shape others[] = {TC_SHAPE(q->dim[0], kv_heads, sizes->keys, sizes->key_width),
                               TC_SHAPE(q->dim[0], kv_heads, sizes->keys, sizes->value_width),
                               TC_SHAPE(q->dim[0], heads, sizes->queries, sizes->keys)};
    for (int i = 1; i < node->output_count && i <= (int)TC_COUNT_OF(others); i++) {
        node->outputs[i].shape = others[i - 1];
    }
    node->input_count = mask && mask->signal ? 4 : 3;
}

static void quantized(tc_onnx *model, tc_onnx_node *node) {
    tc_onnx_fail(model, node,
                 "the model is quantized for inference, and cannot be trained; give it as it was before");
}

const tc_onnx_operator tc_onnx_layers[] = {
    {"MatMul", matmul, TC_OP_MATMUL, 2, 3},
    {"Gemm", gemm, TC_OP_MATMUL, 2, 3},
    {"Einsum", einsum, TC_OP_MATMUL, 1, TC_ONNX_ALL},
    {"Conv", convolution, TC_OP_CONV, 2, 3, PLAIN},
    {"ConvTranspose", convolution, TC_OP_CONV, 2, 3, TRANSPOSED},
    {"MaxPool", pool, TC_OP_POOL, 1, 1, MAXIMUM, "max"},
    {"AveragePool", pool, TC_OP_POOL, 1, 1, MEAN, "mean"},
    {"LpPool", pool, TC_OP_POOL, 1, 1, MEAN, "norm"},
    {"GlobalMaxPool", pool, TC_OP_POOL, 1, 1, MAXIMUM, "max"},
    {"GlobalAveragePool", pool, TC_OP_POOL, 1, 1, MEAN, "mean"},
    {"GlobalLpPool", pool, TC_OP_POOL, 1, 1, MEAN, "norm"},
    {"BatchNormalization", norm, TC_OP_NORM, 3, 3, TC_NORM_BATCH},
    {"InstanceNormalization", norm, TC_OP_NORM, 3, 3, TC_NORM_GROUP},
    {"GroupNormalization", norm, TC_OP_NORM, 3, 3, TC_NORM_GROUP},
    {"LayerNormalization", norm, TC_OP_NORM, 1, 3, TC_NORM_LAYER},
    {"RMSNormalization", norm, TC_OP_NORM, 1, 2, TC_NORM_RMS},
    {"SimplifiedLayerNormalization", norm, TC_OP_NORM, 1, 2, TC_NORM_RMS},
    {"LpNormalization", norm, TC_OP_NORM, 1, 1, TC_NORM_RMS},
    {"MeanVarianceNormalization", norm, TC_OP_NORM, 1, 1, TC_NORM_BATCH},
    {"LRN", norm, TC_OP_NORM, 1, 1, TC_NORM_GROUP, "local"},
    {"RNN", recurrent, TC_OP_RECURRENT, 3, TC_ONNX_ALL, TC_CELL_SIMPLE, "rnn"},
    {"GRU", recurrent, TC_OP_RECURRENT, 3, TC_ONNX_ALL, TC_CELL_GRU, "gru"},
    {"LSTM", recurrent, TC_OP_RECURRENT, 3, TC_ONNX_ALL, TC_CELL_LSTM, "lstm"},
    {"Attention", attention, TC_OP_ATTENTION, 3, 4},
    {"RotaryEmbedding", NULL, TC_OP_ROTARY, 1, 1},
    {"DequantizeLinear", quantized},
    {"DequantizePacked", quantized},
    {"DynamicQuantizeLinear", quantized},
    {"QuantizeLinear", quantized},
    {"MatMulInteger", quantized},
    {"ConvInteger", quantized},
    {"MatMulNBits", quantized},
    {"QLinearConv", quantized},
    {"QLinearMatMul", quantized},
    {0}};
