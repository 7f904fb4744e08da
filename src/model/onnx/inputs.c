/* The model's inputs: which axis is the batch, and what the job makes of the open sizes. */
#include "model/onnx/onnx.h"

#include <string.h>

/* Open sizes are -1. */
typedef struct {
    tc_shape shape;
    tc_wire symbols[TC_MAX_RANK];
    bool integer, has_shape;
} declaration;

static declaration declared(tc_wire info) {
    tc_wire type = tc_wire_find(tc_wire_find(info, INFO_TYPE).bytes, TYPE_TENSOR).bytes;
    tc_wire shape = tc_wire_find(type, TYPE_SHAPE).bytes;
    declaration found = {.integer = tc_onnx_is_integer(tc_wire_find(type, TYPE_ELEMENT).value)};
    found.has_shape = shape.at && tc_wire_count(shape, SHAPE_DIM) <= TC_MAX_RANK;
    for (tc_wire dim; found.has_shape && tc_wire_next_of(&shape, SHAPE_DIM, &dim);) {
        int64_t size = tc_wire_find(dim, DIM_VALUE).value;
        found.symbols[found.shape.rank] = tc_wire_find(dim, DIM_SYMBOL).bytes;
        found.shape.dim[found.shape.rank++] = size > 0 ? size : -1;
    }
    return found;
}

static int64_t size_of_symbol(const tc_onnx *model, tc_wire symbol) {
    const json_t *size =
        symbol.size > 0 ? json_object_getn(model->symbols, (const char *)symbol.at, symbol.size) : NULL;
    return size ? json_integer_value(size) : -1;
}

bool tc_onnx_apply_info(const tc_onnx *model, tc_onnx_value *value, tc_wire info) {
    declaration found = declared(info);
    for (int i = 0; i < found.shape.rank; i++) {
        int64_t *size = &found.shape.dim[i];
        *size = *size < 0 ? size_of_symbol(model, found.symbols[i]) : *size;
        *size = *size < 0 && i == 0 ? model->batch : *size;
    }
    if (!found.has_shape || !tc_onnx_shape_is_sound(&found.shape)) {
        return false;
    }
    value->shape = found.shape;
    value->integer = found.integer;
    return true;
}

/* A Gemm sums over the first axis of COLUMNS, which is a weight unless it is the model's first input. */
enum { DATA, WEIGHT, MATRIX_WEIGHT, BATCH_SECOND, COLUMNS };

static bool is_set(tc_wire node, const char *name) {
    for (tc_wire attribute; tc_wire_next_of(&node, NODE_ATTRIBUTE, &attribute);) {
        if (tc_wire_is(tc_wire_find(attribute, ATTRIBUTE_NAME).bytes, name)) {
            return tc_wire_find(attribute, ATTRIBUTE_INT).value != 0;
        }
    }
    return false;
}

static int use_of(tc_op_kind kind, int position, tc_wire node) {
    if (kind == TC_OP_RECURRENT && position == 0) {
        return is_set(node, "layout") ? DATA : BATCH_SECOND;
    }
    if (position < 2 && tc_wire_is(tc_wire_find(node, NODE_TYPE).bytes, "Gemm")) {
        return position == 0            ? (is_set(node, "transA") ? BATCH_SECOND : DATA)
               : is_set(node, "transB") ? MATRIX_WEIGHT
                                        : COLUMNS;
    }
    if (kind == TC_OP_CONV || kind == TC_OP_NORM || (kind == TC_OP_RECURRENT && position <= 3)) {
        return position > 0 ? WEIGHT : DATA;
    }
    if (kind == TC_OP_MATMUL) {
        return position == 1 ? MATRIX_WEIGHT : position == 2 ? WEIGHT : DATA;
    }
    return DATA;
}

/* What the nodes that read each input directly say about it, by the input's name. */
static json_t *find_uses(tc_onnx *model, const tc_wire *infos, size_t count, const tc_wire *nodes,
                         size_t node_count) {
    json_t *uses = json_object();
    for (size_t i = 0; i < count; i++) {
        json_object_set_new(uses, tc_onnx_text(model, tc_wire_find(infos[i], INFO_NAME).bytes),
                            json_integer(DATA));
    }
    for (size_t i = 0; i < node_count; i++) {
        tc_wire rest = nodes[i], name;
        const tc_onnx_operator *row =
            tc_onnx_find_operator(tc_onnx_text(model, tc_wire_find(rest, NODE_TYPE).bytes));
        for (int position = 0; tc_wire_next_of(&rest, NODE_INPUT, &name); position++) {
            json_t *use = name.size > 0 ? json_object_getn(uses, (const char *)name.at, name.size) : NULL;
            if (use && json_integer_value(use) == DATA) {
                json_integer_set(use, use_of(row ? row->kind : TC_OP_UNKNOWN, position, nodes[i]));
            }
        }
    }
    return uses;
}

/* A model exported without its weights takes them as inputs. */
static bool is_weight(const declaration *input, const char *name, json_int_t use) {
    bool named = tc_ends_with(name, "weight") || tc_ends_with(name, "bias");
    return !input->integer && input->has_shape && tc_onnx_shape_is_sound(&input->shape) &&
           (named || use == WEIGHT || ((use == MATRIX_WEIGHT || use == COLUMNS) && input->shape.rank == 2));
}

static bool names_batch(tc_onnx *model, tc_wire symbol) {
    const char *name = tc_onnx_text(model, symbol);
    return strcasestr(name, "batch") || tc_same_name(name, "b") || tc_same_name(name, "bs");
}

/* -1 for none. */
static int batch_axis(tc_onnx *model, const declaration *input, json_int_t use) {
    for (int i = 0; i < input->shape.rank; i++) {
        if (names_batch(model, input->symbols[i])) {
            return i;
        }
    }
    bool lone_sample = input->shape.rank == 0 || (input->shape.rank == 1 && input->shape.dim[0] > 1);
    return lone_sample ? -1 : (use == BATCH_SECOND || use == COLUMNS) && input->shape.rank > 1;
}

static void bind(tc_onnx *model, declaration *input, int axis, int64_t size) {
    tc_wire symbol = input->symbols[axis];
    input->shape.dim[axis] = size;
    if (symbol.size > 0 && size_of_symbol(model, symbol) < 0) {
        json_object_setn_new_nocheck(model->symbols, (const char *)symbol.at, symbol.size,
                                     json_integer(size));
    }
}

static void apply_job(tc_onnx *model, tc_shape *sample, const char *name) {
    const tc_model_args *args = model->args;
    const char *own = tc_onnx_shape_text(model, sample);
    bool suits = args->input.rank == sample->rank;
    int open_count = 0, open = 0;
    for (int i = 0; i < sample->rank; i++) {
        suits = suits && (sample->dim[i] < 0 || sample->dim[i] == args->input.dim[i]);
        open_count += sample->dim[i] < 0;
        open = sample->dim[i] < 0 ? i : open;
    }
    bool sequence = open_count == 1 && sample->rank <= 2;
    if (args->input.rank > 0 && !suits) {
        tc_onnx_fail(model, NULL,
                     "input is %s, but the model's \"%.80s\" takes samples of %s, in that order of axes; "
                     "give that, or export the model with other sizes",
                     tc_onnx_shape_text(model, &args->input), name, own);
    } else if (args->input.rank > 0) {
        *sample = args->input;
    } else if (open_count > 0 && !(sequence && args->seq_len > 0)) {
        tc_onnx_fail(model, NULL, "the model leaves a size of \"%.80s\" open, in %s; give %s", name, own,
                     sequence ? "seq_len" : "input");
    }
    if (sequence) {
        model->open_length = sample->dim[open] = args->seq_len > 0 ? args->seq_len : sample->dim[open];
    }
}

static void size_first(tc_onnx *model, declaration *input, const char *name, json_int_t use) {
    tc_graph *graph = model->builder->graph;
    if (!input->has_shape && model->args->input.rank > 0 && model->args->input.rank < TC_MAX_RANK) {
        input->has_shape = true;
        while (input->shape.rank <= model->args->input.rank) {
            tc_shape_insert(&input->shape, 0, -1);
        }
    }
    int batch = batch_axis(model, input, use);
    model->batch_is_open = batch >= 0 && input->shape.dim[batch] < 0;
    model->batch = model->batch_is_open ? model->batch : batch >= 0 ? input->shape.dim[batch] : 1;
    graph->input = input->shape;
    if (batch >= 0) {
        tc_shape_remove(&graph->input, batch);
    }
    apply_job(model, &graph->input, name);
    for (int i = 0, next = 0; i < input->shape.rank; i++) {
        bind(model, input, i, i == batch ? model->batch : graph->input.dim[next++]);
    }
    if (!model->batch_is_open && model->batch > 1) {
        tc_note(graph->notes,
                "Axis %d of \"%.80s\", of size %lld, is taken as the batch that the model was exported with.",
                batch, name, (long long)model->batch);
    }
}

static void size_other(tc_onnx *model, declaration *input, const char *name) {
    int64_t length = model->args->seq_len > 0 ? model->args->seq_len : model->open_length;
    int batch = batch_axis(model, input, DATA);
    for (int i = 0; i < input->shape.rank; i++) {
        const char *symbol = tc_onnx_text(model, input->symbols[i]);
        int64_t size =
            input->shape.dim[i] > 0 ? input->shape.dim[i] : size_of_symbol(model, input->symbols[i]);
        if (size < 0 && i == batch) {
            size = model->batch;
        } else if (size < 0 && strstr(symbol, "past") && !strchr(symbol, '+')) {
            size = 0; /* training has no cache of keys and values */
        } else if (size < 0 && length > 0) {
            size = length;
            model->builder->graph->tokens = length;
            tc_note(model->builder->graph->notes,
                    "The open size \"%.80s\" is taken to be the sequence's length, %lld.", symbol,
                    (long long)length);
        } else if (size < 0) {
            tc_onnx_fail(
                model, NULL,
                "the model leaves axis %d of \"%.80s\" open; give seq_len, or export it with that size fixed",
                i, name);
        }
        bind(model, input, i, size);
    }
}

static void read_input(tc_onnx *model, tc_onnx_value *value, tc_wire info, const json_t *uses) {
    declaration input = declared(info);
    value->name = tc_onnx_text(model, tc_wire_find(info, INFO_NAME).bytes);
    json_int_t use = json_integer_value(json_object_get(uses, value->name));
    bool first = model->input_count == 0, weight = !first && is_weight(&input, value->name, use);
    if (first) {
        size_first(model, &input, value->name, use);
    } else if (!weight) {
        size_other(model, &input, value->name);
    }
    if (!input.has_shape) {
        tc_onnx_fail(model, NULL, "the model does not declare the shape of \"%.80s\"; %s", value->name,
                     first ? "give input" : "export it again with one");
    } else if (!tc_onnx_shape_is_sound(&input.shape)) {
        tc_onnx_fail(model, NULL, "\"%.80s\" has too many elements; check the input", value->name);
    }
    value->shape = input.shape;
    value->integer = input.integer;
    value->computed = !weight && tc_shape_elements(&input.shape) > 0;
    value->signal = value->computed && !input.integer && !strstr(value->name, "mask");
    if (weight) {
        tc_onnx_give_store(model, value, true);
        tc_note(model->builder->graph->notes,
                "The model takes its weights as inputs; they are counted as parameters.");
    }
}

void tc_onnx_read_inputs(tc_onnx *model, const tc_wire *infos, size_t count, const tc_wire *nodes,
                         size_t node_count) {
    json_t *uses = find_uses(model, infos, count, nodes, node_count);
    tc_onnx_value *values = tc_onnx_alloc(model, count, sizeof *values);
    model->inputs = tc_onnx_alloc(model, count, sizeof(tc_onnx_value *));
    if (count == 0) {
        tc_onnx_fail(model, NULL, "the model has no input; export it again");
    }
    for (; values && model->inputs && tc_onnx_ok(model) && model->input_count < count; model->input_count++) {
        tc_onnx_value *value = model->inputs[model->input_count] = &values[model->input_count];
        read_input(model, value, infos[model->input_count], uses);
    }
    json_decref(uses);
}
