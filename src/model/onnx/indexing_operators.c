/* Operators that pick, join, pad or repeat elements. */
#include "model/onnx/onnx.h"

#include <math.h>
#include <string.h>

static int axis_of(tc_onnx *model, const tc_onnx_node *node, int64_t fallback) {
    return tc_onnx_axis(model, node, tc_onnx_int(node, "axis", fallback), node->inputs[0]->shape.rank);
}

static void append_axes(tc_onnx *model, tc_onnx_node *node, const tc_shape *from, int first, int end) {
    tc_shape *shape = &node->outputs->shape;
    for (int i = first; i < end; i++) {
        if (!tc_shape_insert(shape, shape->rank, from->dim[i])) {
            tc_onnx_fail(model, node, "its output has over %d axes", TC_MAX_RANK);
        }
    }
}

static void fold_gather(tc_onnx *model, tc_onnx_node *node, int axis) {
    const tc_onnx_value *x = node->inputs[0], *indexes = node->inputs[1];
    double *data = x->data && indexes->data ? tc_onnx_new_data(model, node->outputs) : NULL;
    int64_t size = x->shape.dim[axis], inner = tc_onnx_size(&x->shape, axis + 1, x->shape.rank);
    int64_t count = tc_onnx_size(&indexes->shape, 0, indexes->shape.rank);
    for (int i = 0; data && i < tc_shape_elements(&node->outputs->shape); i++) {
        int64_t index = tc_onnx_whole(indexes->data[i / inner % count]);
        if (index < -size || index >= size) {
            tc_onnx_fail(model, node, "it reads element %lld of %lld; check the input", (long long)index,
                         (long long)size);
            return;
        }
        data[i] = x->data[(i / inner / count * size + (index + size) % size) * inner + i % inner];
    }
}

static void gather(tc_onnx *model, tc_onnx_node *node) {
    const tc_onnx_value *x = node->inputs[0], *indexes = node->inputs[1];
    int axis = axis_of(model, node, 0);
    node->outputs->shape.rank = axis;
    append_axes(model, node, &indexes->shape, 0, indexes->shape.rank);
    append_axes(model, node, &x->shape, axis + 1, x->shape.rank);
    fold_gather(model, node, axis);
    if (!indexes->computed && indexes->shape.rank == 0) {
        node->op.kind = TC_OP_SLICE;
    } else if (x->store_count > 0 && x->shape.rank == 2 && axis == 0) {
        node->op = (tc_op){.kind = TC_OP_EMBEDDING};
    }
}

static void gather_elements(tc_onnx *model, tc_onnx_node *node) {
    (void)model;
    node->outputs->shape = node->inputs[1]->shape;
}

static void gather_nd(tc_onnx *model, tc_onnx_node *node) {
    const tc_shape *from = &node->inputs[0]->shape, *indexes = &node->inputs[1]->shape;
    int64_t used =
        tc_onnx_axis(model, node, tc_onnx_int(node, "batch_dims", 0), from->rank) + tc_shape_last(indexes);
    node->outputs->shape.rank = 0;
    append_axes(model, node, indexes, 0, indexes->rank - 1);
    append_axes(model, node, from, used < from->rank ? (int)used : from->rank, from->rank);
}

static void slice(tc_onnx *model, tc_onnx_node *node) {
    const tc_onnx_value *x = node->inputs[0];
    tc_onnx_list starts = tc_onnx_ints(model, node, "starts", 1), ends = tc_onnx_ints(model, node, "ends", 2);
    tc_onnx_list axes = tc_onnx_ints(model, node, "axes", 3), steps = tc_onnx_ints(model, node, "steps", 4);
    tc_shape *shape = &node->outputs->shape;
    int64_t strides[TC_MAX_RANK] = {0}, offset = 0;
    for (int i = 0; i < shape->rank; i++) {
        strides[i] = tc_onnx_size(shape, i + 1, shape->rank);
    }
    for (int i = 0; tc_onnx_ok(model) && i < starts.count; i++) {
        int axis = tc_onnx_axis(model, node, i < axes.count ? axes.item[i] : i, shape->rank);
        int64_t step = i < steps.count && steps.item[i] != 0 ? steps.item[i] : 1;
        shape->dim[axis] = tc_slice_size(&starts.item[i], ends.item[i], step, shape->dim[axis]);
        offset += starts.item[i] * strides[axis];
        strides[axis] *= shape->dim[axis] > 1 ? step : 0;
    }
    node->outputs->data = tc_onnx_strided(model, x, shape, strides, offset);
    node->op.kind = tc_shape_equal(shape, &x->shape) ? TC_OP_VIEW : TC_OP_SLICE;
}

static void split(tc_onnx *model, tc_onnx_node *node) {
    const tc_onnx_value *x = node->inputs[0];
    int axis = axis_of(model, node, 0);
    tc_onnx_list sizes = tc_onnx_ints(model, node, "split", 1);
    int64_t strides[TC_MAX_RANK] = {0}, whole = x->shape.dim[axis], done = 0;
    for (int i = 0; i < x->shape.rank; i++) {
        strides[i] = tc_onnx_size(&x->shape, i + 1, x->shape.rank);
    }
    for (int i = 0; tc_onnx_ok(model) && i < node->output_count; i++) {
        int64_t even = (whole + node->output_count - 1) / node->output_count;
        int64_t size = i < sizes.count ? sizes.item[i] : even < whole - done ? even : whole - done;
        if (size < 0 || size > whole - done) {
            tc_onnx_fail(model, node, "its parts do not fit an axis of size %lld; check the input",
                         (long long)whole);
            return;
        }
        node->outputs[i].shape.dim[axis] = size;
        node->outputs[i].data =
            tc_onnx_strided(model, x, &node->outputs[i].shape, strides, done * strides[axis]);
        done += size;
    }
}

static void fold_concat(tc_onnx *model, tc_onnx_node *node, int axis) {
    double *data = tc_onnx_new_data(model, node->outputs);
    const tc_shape *shape = &node->outputs->shape;
    for (int64_t row = 0; data && tc_shape_elements(shape) > 0 && row < tc_onnx_size(shape, 0, axis); row++) {
        for (int i = 0; i < node->input_count; i++) {
            int64_t width = tc_onnx_size(&node->inputs[i]->shape, axis, shape->rank);
            memcpy(data, node->inputs[i]->data + row * width, (size_t)width * sizeof *data);
            data += width;
        }
    }
}

static void concat(tc_onnx *model, tc_onnx_node *node) {
    tc_shape *shape = &node->outputs->shape;
    int axis = axis_of(model, node, 1), parts = 0;
    bool known = true;
    shape->dim[axis] = 0;
    for (int i = 0; tc_onnx_ok(model) && i < node->input_count; i++) {
        const tc_onnx_value *input = node->inputs[i];
        tc_shape part = input ? input->shape : (tc_shape){0};
        int64_t size = part.dim[axis];
        part.dim[axis] = shape->dim[axis];
        if (!input || !tc_shape_equal(&part, shape)) {
            tc_onnx_fail(
                model, node,
                "it joins the shapes %s and %s, which may differ only along axis %d; check the input",
                tc_onnx_shape_text(model, &node->inputs[0]->shape),
                input ? tc_onnx_shape_text(model, &input->shape) : "none", axis);
            return;
        }
        shape->dim[axis] = tc_size_product(shape->dim[axis] + size, 1);
        known = known && input->data;
        parts += size > 0;
    }
    node->op.kind = parts > 1 ? TC_OP_COPY : TC_OP_VIEW;
    if (known) {
        fold_concat(model, node, axis);
    }
}

static void pad(tc_onnx *model, tc_onnx_node *node) {
    tc_shape *shape = &node->outputs->shape;
    const char *key = tc_onnx_attribute_body(node, "paddings").at ? "paddings" : "pads"; /* in opset 1 */
    tc_onnx_list pads = tc_onnx_ints(model, node, key, 1), axes = tc_onnx_ints(model, node, "axes", 3);
    for (int i = 0; i < pads.count / 2; i++) {
        int axis = tc_onnx_axis(model, node, i < axes.count ? axes.item[i] : i, shape->rank);
        shape->dim[axis] += pads.item[i] + pads.item[i + pads.count / 2];
    }
}

static void tile(tc_onnx *model, tc_onnx_node *node) {
    const tc_onnx_value *x = node->inputs[0];
    tc_shape *shape = &node->outputs->shape;
    tc_onnx_list repeats = tc_onnx_ints(model, node, "repeats", 1);
    for (int i = 0; i < repeats.count && i < shape->rank; i++) {
        shape->dim[i] = tc_size_product(shape->dim[i], repeats.item[i]);
    }
    double *data = x->data && shape->rank == 1 ? tc_onnx_new_data(model, node->outputs) : NULL;
    for (int i = 0; data && i < shape->dim[0]; i++) {
        data[i] = x->data[i % x->shape.dim[0]];
    }
}

/* `wanted` has a size for each of the axes. */
static void keep_aspect_ratio(tc_onnx_node *node, const int *axes, int count, const double *wanted,
                              bool within) {
    tc_shape *shape = &node->outputs->shape;
    double scale = NAN;
    for (int i = 0; i < count; i++) {
        scale = (within ? fmin : fmax)(scale, wanted[i] / (double)shape->dim[axes[i]]);
    }
    for (int i = 0; i < count; i++) {
        shape->dim[axes[i]] = tc_onnx_whole(round(scale * (double)shape->dim[axes[i]]));
    }
}

static void resize(tc_onnx *model, tc_onnx_node *node) {
    tc_shape *shape = &node->outputs->shape;
    tc_onnx_list listed = tc_onnx_ints(model, node, "axes", -1);
    int last = node->input_count - 1, axes[TC_ONNX_MOST_KNOWN];
    while (last > 1 && (!node->inputs[last] || tc_shape_elements(&node->inputs[last]->shape) == 0)) {
        last--;
    }
    const double *numbers = tc_onnx_known(model, node, last > 0 ? last : 1);
    int count = numbers ? (int)tc_shape_elements(&node->inputs[last]->shape) : 0;
    for (int i = 0; i < count; i++) {
        axes[i] = tc_onnx_axis(model, node, i < listed.count ? listed.item[i] : i, shape->rank);
    }
    bool sizes = numbers && node->inputs[last]->integer;
    bool within = tc_onnx_string_is(node, "keep_aspect_ratio_policy", "not_larger");
    if (sizes && (within || tc_onnx_string_is(node, "keep_aspect_ratio_policy", "not_smaller"))) {
        keep_aspect_ratio(node, axes, count, numbers, within);
        return;
    }
    for (int i = 0; i < count; i++) {
        int64_t *size = &shape->dim[axes[i]];
        *size = tc_onnx_whole(sizes ? numbers[i] : floor((double)*size * numbers[i]));
    }
}

/* Before opset 9, the scales were an attribute. */
static void upsample(tc_onnx *model, tc_onnx_node *node) {
    tc_shape *shape = &node->outputs->shape;
    int64_t bits[TC_MAX_RANK];
    size_t count = tc_wire_numbers(bits, TC_MAX_RANK, tc_onnx_attribute_body(node, "scales"),
                                   ATTRIBUTE_FLOATS, TC_WIRE_FIXED32);
    if (count != (size_t)shape->rank) {
        resize(model, node);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        shape->dim[i] = tc_onnx_whole(floor((double)shape->dim[i] * tc_onnx_float(bits[i])));
    }
}

static void top_k(tc_onnx *model, tc_onnx_node *node) {
    const double *count = tc_onnx_input(node, 1) ? tc_onnx_known(model, node, 1) : NULL;
    int axis = axis_of(model, node, -1);
    for (int i = 0; i < node->output_count; i++) {
        node->outputs[i].shape.dim[axis] = count ? tc_onnx_whole(*count) : tc_onnx_int(node, "k", 1);
        node->outputs[i].integer |= i == 1;
    }
}

static void one_hot(tc_onnx *model, tc_onnx_node *node) {
    tc_shape *shape = &node->outputs->shape;
    const double *depth = tc_onnx_known(model, node, 1);
    int axis = tc_onnx_axis(model, node, tc_onnx_int(node, "axis", -1), shape->rank + 1);
    if (depth && !tc_shape_insert(shape, axis, tc_onnx_whole(*depth))) {
        tc_onnx_fail(model, node, "its output has over %d axes", TC_MAX_RANK);
    }
    node->outputs->integer = node->inputs[2]->integer;
}

static void select_by_data(tc_onnx *model, tc_onnx_node *node) {
    tc_onnx_fail(model, node,
                 "the size of its output depends on the data; export the model without this step, such as a "
                 "detector without its post-processing");
}

const tc_onnx_operator tc_onnx_indexing[] = {
    {"Gather", gather, TC_OP_COPY, 2, 2, .detail = "gather"},
    {"GatherElements", gather_elements, TC_OP_COPY, 2, 2, .detail = "gather"},
    {"GatherND", gather_nd, TC_OP_COPY, 2, 2, .detail = "gather"},
    {"Scatter", NULL, TC_OP_COPY, 3, 3, .detail = "scatter"},
    {"ScatterElements", NULL, TC_OP_COPY, 3, 3, .detail = "scatter"},
    {"ScatterND", NULL, TC_OP_COPY, 3, 3, .detail = "scatter"},
    {"Slice", slice, TC_OP_SLICE, 1, 1, .detail = "slice"},
    {"Split", split, TC_OP_VIEW, 1, 1, .detail = "split"},
    {"Concat", concat, TC_OP_COPY, 1, TC_ONNX_ALL, .detail = "concatenate"},
    {"Pad", pad, TC_OP_COPY, 1, 1, .detail = "pad"},
    {"Tile", tile, TC_OP_COPY, 2, 1, .detail = "repeat"},
    {"Resize", resize, TC_OP_COPY, 1, 1, .detail = "resize"},
    {"Upsample", upsample, TC_OP_COPY, 1, 1, .detail = "resize"},
    {"ReverseSequence", NULL, TC_OP_COPY, 1, 1, .detail = "reverse"},
    {"TopK", top_k, TC_OP_REDUCE, 1, 1, .detail = "top_k"},
    {"OneHot", one_hot, TC_OP_COPY, 3, 1, .detail = "one_hot"},
    {"NonZero", select_by_data},
    {"NonMaxSuppression", select_by_data},
    {"Compress", select_by_data},
    {"Unique", select_by_data},
    {0}};
