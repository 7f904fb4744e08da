/* Operators that make constants, read shapes, or give the same elements another shape. */
#include "model/onnx/onnx.h"

#include <math.h>

static void set_list(tc_onnx *model, tc_onnx_value *out, const int64_t *items, int count, bool reals) {
    out->integer = !reals;
    double *data = tc_onnx_new_data(model, out);
    for (int i = 0; data && i < count; i++) {
        data[i] = reals ? tc_onnx_float(items[i]) : (double)items[i];
    }
}

static void constant(tc_onnx *model, tc_onnx_node *node) {
    static const struct {
        const char *name;
        int field;
        bool reals, list;
    } forms[] = {{"value_int", ATTRIBUTE_INT},
                 {"value_ints", ATTRIBUTE_INTS, false, true},
                 {"value_float", ATTRIBUTE_FLOAT, true},
                 {"value_floats", ATTRIBUTE_FLOATS, true, true}};
    tc_wire body = tc_onnx_attribute_body(node, "value");
    if (body.at) {
        tc_onnx_read_tensor(model, node->outputs, tc_wire_find(body, ATTRIBUTE_TENSOR).bytes, false);
        return;
    }
    for (size_t i = 0; i < TC_COUNT_OF(forms); i++) {
        int64_t items[TC_ONNX_MOST_KNOWN] = {0};
        body = tc_onnx_attribute_body(node, forms[i].name);
        size_t count = tc_wire_numbers(items, TC_ONNX_MOST_KNOWN, body, (uint64_t)forms[i].field,
                                       forms[i].reals ? TC_WIRE_FIXED32 : TC_WIRE_VARINT);
        if (body.at && count <= TC_ONNX_MOST_KNOWN) {
            node->outputs->shape = forms[i].list ? TC_SHAPE((int64_t)count) : (tc_shape){0};
            set_list(model, node->outputs, items, forms[i].list ? (int)count : 1, forms[i].reals);
            return;
        }
    }
    tc_onnx_fail(model, node, "its value is text, sparse or a long list; store it as a tensor");
}

static tc_shape listed_shape(tc_onnx *model, const tc_onnx_node *node, int input) {
    tc_onnx_list sizes = tc_onnx_ints(model, node, "shape", input);
    tc_shape shape = {0};
    for (int i = 0; i < sizes.count; i++) {
        if (!tc_shape_insert(&shape, i, sizes.item[i])) {
            tc_onnx_fail(model, node, "its output has over %d axes", TC_MAX_RANK);
        }
    }
    return shape;
}

static void filled(tc_onnx *model, tc_onnx_node *node) {
    tc_onnx_value *out = node->outputs, fill = {.name = out->name, .data = (double[]){0}};
    tc_wire body = tc_onnx_attribute_body(node, "value");
    if (body.at) {
        fill.data = NULL;
        tc_onnx_read_tensor(model, &fill, tc_wire_find(body, ATTRIBUTE_TENSOR).bytes, false);
    }
    out->shape = listed_shape(model, node, 0);
    out->integer = fill.integer;
    out->data = node->type->needs > 0
                    ? tc_onnx_strided(model, &fill, &out->shape, (int64_t[TC_MAX_RANK]){0}, 0)
                    : NULL;
    /* Files that leave out their weights fill a stored shape in their place. PyTorch fills only masks so. */
    const tc_onnx_value *sizes = tc_onnx_input(node, 0);
    bool stored = node->type->needs > 0 && (!sizes->maker || tc_onnx_made_by(sizes, "Constant"));
    if (stored && !fill.integer && !model->from_pytorch && tc_onnx_shape_is_sound(&out->shape)) {
        tc_onnx_give_store(model, out, !sizes->maker && fill.data && fabs(*fill.data) <= 1);
    }
}

static void range(tc_onnx *model, tc_onnx_node *node) {
    const double *start = tc_onnx_known(model, node, 0), *limit = tc_onnx_known(model, node, 1);
    const double *step = tc_onnx_known(model, node, 2);
    if (start && limit && step) {
        node->outputs->shape = TC_SHAPE(tc_onnx_whole(fmax(0, ceil((*limit - *start) / *step))));
        double *data = tc_onnx_new_data(model, node->outputs);
        for (int i = 0; data && i < node->outputs->shape.dim[0]; i++) {
            data[i] = *start + i * *step;
        }
    }
}

static void shape_of(tc_onnx *model, tc_onnx_node *node) {
    const tc_shape *shape = &node->inputs[0]->shape;
    int64_t start = tc_onnx_int(node, "start", 0);
    int64_t count = tc_slice_size(&start, tc_onnx_int(node, "end", shape->rank), 1, shape->rank);
    node->outputs->shape = TC_SHAPE(count);
    set_list(model, node->outputs, shape->dim + start, (int)count, false);
}

static void size_of(tc_onnx *model, tc_onnx_node *node) {
    const tc_shape *shape = &node->inputs[0]->shape;
    node->outputs->shape.rank = 0;
    set_list(model, node->outputs, (int64_t[]){tc_onnx_size(shape, 0, shape->rank)}, 1, false);
}

static void view_as(tc_onnx *model, tc_onnx_node *node, tc_shape shape) {
    const tc_onnx_value *x = node->inputs[0];
    if (!tc_onnx_shape_is_sound(&shape) || tc_shape_elements(&shape) != tc_shape_elements(&x->shape)) {
        tc_onnx_fail(model, node,
                     "it cannot turn the shape %s into %s; give the input that the model was exported with",
                     tc_onnx_shape_text(model, &x->shape), tc_onnx_shape_text(model, &shape));
    }
    node->outputs->shape = shape;
    node->outputs->data = x->data;
}

static void identity(tc_onnx *model, tc_onnx_node *node) {
    view_as(model, node, node->inputs[0]->shape);
}

static void reshape(tc_onnx *model, tc_onnx_node *node) {
    const tc_shape *from = &node->inputs[0]->shape;
    tc_shape shape = listed_shape(model, node, 1);
    int open = -1;
    for (int i = 0; i < shape.rank; i++) {
        open = open < 0 && shape.dim[i] == -1 ? i : open;
        bool copied = shape.dim[i] == 0 && i < from->rank && !tc_onnx_int(node, "allowzero", 0);
        shape.dim[i] = open == i ? 1 : copied ? from->dim[i] : shape.dim[i];
    }
    int64_t known = tc_onnx_size(&shape, 0, shape.rank);
    if (open >= 0 && known > 0) {
        shape.dim[open] = tc_onnx_size(from, 0, from->rank) / known;
    }
    view_as(model, node, shape);
}

static void flatten(tc_onnx *model, tc_onnx_node *node) {
    const tc_shape *from = &node->inputs[0]->shape;
    int64_t given = tc_onnx_int(node, "axis", 1);
    int axis = given == from->rank ? from->rank : tc_onnx_axis(model, node, given, from->rank);
    view_as(model, node, TC_SHAPE(tc_onnx_size(from, 0, axis), tc_onnx_size(from, axis, from->rank)));
}

static void squeeze(tc_onnx *model, tc_onnx_node *node) {
    tc_shape shape = node->inputs[0]->shape;
    tc_onnx_list axes = tc_onnx_ints(model, node, "axes", 1);
    unsigned set = tc_onnx_axes(model, node, &axes, shape.rank);
    for (int i = shape.rank - 1; i >= 0; i--) {
        if (axes.count > 0 ? set >> i & 1 : shape.dim[i] == 1) {
            tc_shape_remove(&shape, i);
        }
    }
    view_as(model, node, shape);
}

static void unsqueeze(tc_onnx *model, tc_onnx_node *node) {
    tc_shape shape = node->inputs[0]->shape;
    tc_onnx_list axes = tc_onnx_ints(model, node, "axes", 1);
    int rank = shape.rank + axes.count;
    if (rank > TC_MAX_RANK) {
        tc_onnx_fail(model, node, "its output has over %d axes", TC_MAX_RANK);
        return;
    }
    unsigned set = tc_onnx_axes(model, node, &axes, rank);
    for (int i = 0; i < rank && i <= shape.rank; i++) {
        if (set >> i & 1) {
            tc_shape_insert(&shape, i, 1);
        }
    }
    view_as(model, node, shape);
}

static void transpose(tc_onnx *model, tc_onnx_node *node) {
    const tc_onnx_value *x = node->inputs[0];
    tc_onnx_list order = tc_onnx_ints(model, node, "perm", -1);
    int rank = x->shape.rank;
    if (order.count >= 0 &&
        (order.count != rank || tc_onnx_axes(model, node, &order, rank) != (1U << rank) - 1)) {
        tc_onnx_fail(model, node, "perm does not suit the shape %s", tc_onnx_shape_text(model, &x->shape));
    }
    int64_t strides[TC_MAX_RANK] = {0};
    for (int i = 0; tc_onnx_ok(model) && i < rank; i++) {
        int axis = order.count < 0 ? rank - 1 - i : tc_onnx_axis(model, node, order.item[i], rank);
        node->outputs->shape.dim[i] = x->shape.dim[axis];
        strides[i] = tc_onnx_size(&x->shape, axis + 1, rank);
    }
    node->outputs->data = tc_onnx_strided(model, x, &node->outputs->shape, strides, 0);
}

static void expand(tc_onnx *model, tc_onnx_node *node) {
    const tc_onnx_value *x = node->inputs[0];
    tc_shape wanted = listed_shape(model, node, 1);
    if (!tc_shape_broadcast(&node->outputs->shape, &x->shape, &wanted)) {
        tc_onnx_fail(model, node, "it cannot expand the shape %s to %s; check the input",
                     tc_onnx_shape_text(model, &x->shape), tc_onnx_shape_text(model, &wanted));
    }
    node->outputs->data = tc_onnx_broadcast(model, x, &node->outputs->shape);
}

enum { TO_SPACE, TO_DEPTH };

static void shuffle(tc_onnx *model, tc_onnx_node *node) {
    tc_shape shape = node->inputs[0]->shape;
    int64_t block = tc_onnx_int(node, "blocksize", 1);
    for (int i = 2; block > 0 && i < shape.rank; i++) {
        int64_t *grown = &shape.dim[node->type->variant == TO_SPACE ? i : 1];
        shape.dim[node->type->variant == TO_SPACE ? 1 : i] /= block;
        *grown = tc_size_product(*grown, block);
    }
    view_as(model, node, shape);
    node->outputs->data = NULL;
}

const tc_onnx_operator tc_onnx_reshaping[] = {
    {"Constant", constant, TC_OP_CONSTANT},
    {"ConstantOfShape", filled, TC_OP_CONSTANT, 1},
    {"RandomNormal", filled, TC_OP_CONSTANT},
    {"RandomUniform", filled, TC_OP_CONSTANT},
    {"Range", range, TC_OP_CONSTANT, 3},
    {"Shape", shape_of, TC_OP_CONSTANT, 1},
    {"Size", size_of, TC_OP_CONSTANT, 1},
    {"Identity", identity, TC_OP_VIEW, 1, 1},
    {"Reshape", reshape, TC_OP_VIEW, 1, 1, .detail = "reshape"},
    {"Flatten", flatten, TC_OP_VIEW, 1, 1, .detail = "reshape"},
    {"Squeeze", squeeze, TC_OP_VIEW, 1, 1, .detail = "squeeze"},
    {"Unsqueeze", unsqueeze, TC_OP_VIEW, 1, 1, .detail = "unsqueeze"},
    {"Transpose", transpose, TC_OP_VIEW, 1, 1, .detail = "transpose"},
    {"Expand", expand, TC_OP_VIEW, 2, 1, .detail = "expand"},
    {"DepthToSpace", shuffle, TC_OP_COPY, 1, 1, TO_SPACE, "shuffle"},
    {"SpaceToDepth", shuffle, TC_OP_COPY, 1, 1, TO_DEPTH, "shuffle"},
    {0}};
