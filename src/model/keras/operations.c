/* Arithmetic on a functional model's tensors, such as x + y or ops.mean(x, 1). Keras 3 saves it as a class of
 * keras.ops, and Keras 2 as a TFOpLambda around a TensorFlow function. */
#include "model/keras/layer.h"

#include <string.h>

static void give(tc_layer *layer, tc_op op, tc_shape shape) {
    layer->outputs[0] = tc_layer_emit(layer, op, layer->inputs[0], shape);
}

/* A size that Keras left open is taken to be that of the input's same axis. */
static bool read_saved(tc_shape *out, const json_t *sizes, size_t first, const tc_shape *input) {
    *out = (tc_shape){0};
    bool known = json_is_array(sizes);
    for (size_t i = first; known && i < json_array_size(sizes); i++) {
        const json_t *size = json_array_get(sizes, i);
        int64_t value =
            json_is_null(size) && out->rank < input->rank ? input->dim[out->rank] : tc_whole(size);
        known = value > 0 && value <= TC_MAX_COUNT && tc_shape_insert(out, out->rank, value);
    }
    return known;
}

/* An output's shape as Keras saved it, which holds only while the input is the saved one. */
static bool saved_shape(tc_shape *out, const tc_layer *layer, int output) {
    const tc_shape *input = &layer->inputs[0].shape;
    tc_shape before;
    if (!layer->saved_outputs || !read_saved(out, layer->saved_outputs[output], 1, input) ||
        !read_saved(&before, layer->saved_input, 1, input)) {
        return false;
    }
    if (tc_shape_equal(out, &before)) {
        *out = *input;
    } else if (!tc_shape_equal(input, &before)) {
        tc_layer_fail(layer, "its result is known only for the input that the model was built with");
    }
    return true;
}

static void note_unrecorded_shape(const tc_layer *layer) {
    enum { MOST_NAMED = 10 };
    json_t *notes = layer->network->builder->graph->notes;
    if (++layer->network->unrecorded_shapes <= MOST_NAMED) {
        tc_note(notes,
                "The model does not record the shape that \"%.80s\" gives; it is taken to be its input's.",
                layer->name);
    } else {
        tc_note(notes, "So it is with further layers whose shapes are not recorded.");
    }
}

static void by_saved_shapes(tc_layer *layer, tc_op op) {
    int *inputs = tc_layer_alloc(layer, (size_t)layer->input_count, sizeof *inputs);
    for (int i = 0; inputs && i < layer->input_count; i++) {
        inputs[op.input_count++] = layer->inputs[i].op;
    }
    op.inputs = inputs;
    bool found = false;
    tc_shape shape;
    for (int i = 0; i < TC_MOST_LAYER_OUTPUTS; i++) {
        if (saved_shape(&shape, layer, i)) {
            layer->outputs[i] = tc_layer_emit(layer, op, layer->inputs[0], shape);
            layer->output_count = i + 1;
            found = true;
        }
    }
    if (!found && !read_saved(&shape, tc_layer_argument(layer, "output_shape"), 0, &layer->inputs[0].shape)) {
        shape = layer->inputs[0].shape;
        note_unrecorded_shape(layer);
    }
    layer->outputs[0] = found ? layer->outputs[0] : tc_layer_emit(layer, op, layer->inputs[0], shape);
}

static void copy(tc_layer *layer, const char *name) {
    by_saved_shapes(layer, (tc_op){.kind = TC_OP_COPY, .detail = name});
}

static void binary(tc_layer *layer, const char *name) {
    if (layer->input_count > 1) {
        layer->outputs[0] = tc_layer_combine(layer, name, layer->inputs[0], layer->inputs[1]);
    } else {
        give(layer, (tc_op){.kind = TC_OP_ELEMENTWISE, .detail = name}, layer->inputs[0].shape);
    }
}

static void unary(tc_layer *layer, const char *name) {
    layer->outputs[0] = tc_layer_activate(layer, layer->inputs[0], name);
}

static void view(tc_layer *layer, const char *name) {
    give(layer, (tc_op){.kind = TC_OP_VIEW, .detail = name, .detached = strcmp(name, "stop_gradient") == 0},
         layer->inputs[0].shape);
}

static tc_shape without_axes(tc_shape shape, unsigned axes, bool keep) {
    for (int i = TC_MAX_RANK - 1; i >= 0; i--) {
        if (i < shape.rank && axes >> i & 1) {
            shape.dim[i] = 1;
            if (!keep) {
                tc_shape_remove(&shape, i);
            }
        }
    }
    return shape;
}

static void reduce(tc_layer *layer, const char *name) {
    tc_shape shape = layer->inputs[0].shape;
    const json_t *axis = tc_layer_argument(layer, "axis");
    unsigned axes = axis ? tc_setting_axes(layer, "axis", axis, shape.rank) : ~0U;
    tc_op op = {.kind = strcmp(name, "squeeze") == 0 ? TC_OP_VIEW : TC_OP_REDUCE, .detail = name};
    for (int i = 0; op.kind == TC_OP_VIEW && i < shape.rank; i++) {
        axes &= shape.dim[i] == 1 ? ~0U : ~(1U << i);
    }
    give(layer, op, without_axes(shape, axes, json_is_true(tc_layer_argument(layer, "keepdims"))));
}

/* For expand_dims, and stack. */
static void add_axis(tc_layer *layer, const char *name) {
    int axis =
        tc_setting_axis(layer, "axis", tc_layer_argument(layer, "axis"), layer->inputs[0].shape.rank + 1);
    tc_tensor *parts = tc_layer_alloc(layer, (size_t)layer->input_count, sizeof *parts);
    for (int i = 0; parts && i < layer->input_count; i++) {
        tc_shape shape = layer->inputs[i].shape;
        if (axis > shape.rank || !tc_shape_insert(&shape, axis, 1)) {
            tc_layer_fail(layer, "%s cannot add an axis to the shape %s", name,
                          tc_layer_shape_text(layer, &shape));
            return;
        }
        layer->outputs[0] = parts[i] = tc_layer_reshape(layer, layer->inputs[i], shape);
    }
    if (parts && layer->input_count > 1) {
        layer->outputs[0] = tc_layer_concatenate(layer, parts, layer->input_count, axis);
    }
}

static void concatenate(tc_layer *layer, const char *name) {
    (void)name;
    int axis = tc_setting_axis(layer, "axis", tc_layer_argument(layer, "axis"), layer->inputs[0].shape.rank);
    layer->outputs[0] = tc_layer_concatenate(layer, layer->inputs, layer->input_count, axis);
}

static void split(tc_layer *layer, const char *name) {
    const json_t *parts = tc_layer_argument(layer, "indices_or_sections");
    parts = parts ? parts : tc_layer_argument(layer, "num_or_size_splits");
    json_int_t count = tc_whole(parts);
    if (count < 1 || count > TC_MOST_LAYER_OUTPUTS) {
        by_saved_shapes(layer, (tc_op){.kind = TC_OP_SLICE, .detail = name});
        return;
    }
    tc_shape shape = layer->inputs[0].shape;
    shape.dim[tc_setting_axis(layer, "axis", tc_layer_argument(layer, "axis"), shape.rank)] /= count;
    for (layer->output_count = 0; layer->output_count < count; layer->output_count++) {
        tc_op op = {.kind = TC_OP_VIEW, .detail = name};
        layer->outputs[layer->output_count] = tc_layer_emit(layer, op, layer->inputs[0], shape);
    }
}

static void reshape(tc_layer *layer, const char *name) {
    (void)name;
    const json_t *sizes = tc_layer_argument(layer, "newshape");
    sizes = sizes ? sizes : tc_layer_argument(layer, "shape");
    tc_layer_reshape_to(layer, "its shape, after the batch,", sizes, 1);
}

static void transpose(tc_layer *layer, const char *name) {
    const json_t *order = tc_layer_argument(layer, "axes");
    order = order ? order : tc_layer_argument(layer, "perm");
    tc_tensor x = layer->inputs[0];
    tc_shape shape = x.shape;
    for (int i = 0; i < shape.rank; i++) {
        const json_t *axis = json_array_get(order, (size_t)i + 1);
        shape.dim[i] = x.shape.dim[tc_setting_axis(layer, "each axis after the first",
                                                   axis ? axis : json_null(), shape.rank)];
    }
    x.front = 0;
    layer->outputs[0] = tc_layer_emit(layer, (tc_op){.kind = TC_OP_VIEW, .detail = name}, x, shape);
}

static int64_t sliced_size(const json_t *slice, int64_t size) {
    slice = json_object_get(slice, "config") ? json_object_get(slice, "config") : slice;
    const json_t *start = json_object_get(slice, "start"), *stop = json_object_get(slice, "stop");
    json_int_t step = tc_whole(json_object_get(slice, "step"));
    step = step == 0 ? 1 : step;
    int64_t from = json_is_number(start) ? tc_whole(start) : step > 0 ? 0 : INT64_MAX;
    return tc_slice_size(&from,
                         json_is_number(stop) ? tc_whole(stop)
                         : step > 0           ? INT64_MAX
                                              : INT64_MIN,
                         step, size);
}

static bool is_ellipsis(const json_t *item) {
    const char *kind = tc_json_get_string(item, "class_name");
    return kind && strcmp(kind, "__ellipsis__") == 0;
}

static void get_item(tc_layer *layer, const char *name) {
    const json_t *items = tc_layer_argument(layer, "slice_spec");
    items = items ? items : tc_json_at(layer->call, "args.1");
    items = json_is_array(items) ? items : tc_json_at(items, "config.value");
    const tc_shape *input = &layer->inputs[0].shape;
    if (!json_is_array(items) || layer->input_count > 1) {
        copy(layer, name);
        return;
    }
    int spare = input->rank + 1, axis = -1; /* the batch */
    for (size_t i = 0; i < json_array_size(items); i++) {
        spare -= !json_is_null(json_array_get(items, i)) && !is_ellipsis(json_array_get(items, i));
    }
    tc_shape shape = {0};
    for (size_t i = 0; axis < input->rank || i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        int count = is_ellipsis(item) ? spare : !json_is_null(item);
        if (count < 0 || axis + count > input->rank ||
            (json_is_null(item) && !tc_shape_insert(&shape, shape.rank, 1))) {
            tc_layer_fail(layer, "its index does not suit the shape %s", tc_layer_shape_text(layer, input));
            return;
        }
        for (; count > 0; count--, axis++) {
            if (axis >= 0 && !json_is_number(item)) {
                tc_shape_insert(&shape, shape.rank, sliced_size(item, input->dim[axis]));
            }
        }
    }
    give(layer, (tc_op){.kind = TC_OP_SLICE}, shape);
}

static tc_shape operand(const tc_layer *layer, int index, const char *transposed) {
    tc_shape shape = layer->inputs[index].shape;
    if (shape.rank >= 2 && json_is_true(tc_layer_argument(layer, transposed))) {
        int64_t rows = shape.dim[shape.rank - 2];
        tc_shape_remove(&shape, shape.rank - 2);
        tc_shape_insert(&shape, shape.rank, rows);
    }
    return shape;
}

static void matmul(tc_layer *layer, const char *name) {
    if (layer->input_count != 2 || layer->inputs[0].shape.rank < 2 || layer->inputs[1].shape.rank < 2) {
        by_saved_shapes(layer, (tc_op){.kind = TC_OP_UNKNOWN, .detail = name});
        return;
    }
    tc_shape shape = operand(layer, 0, "transpose_a"), right = operand(layer, 1, "transpose_b");
    int inputs[] = {layer->inputs[0].op, layer->inputs[1].op};
    tc_op op = {
        .kind = TC_OP_MATMUL, .inputs = inputs, .input_count = 2, .matmul_depth = tc_shape_last(&shape)};
    shape.dim[shape.rank - 1] = tc_shape_last(&right);
    layer->outputs[0] = tc_layer_emit(layer, op, (tc_tensor){inputs[0]}, shape);
}

static const struct {
    void (*build)(tc_layer *layer, const char *name);
    const char *const *names;
} operations[] = {
    {binary, TC_KEYS("add", "subtract", "multiply", "divide", "true_divide", "truediv", "maximum", "minimum",
                     "power", "pow", "squared_difference", "equal", "not_equal", "greater", "greater_equal",
                     "less", "less_equal", "logical_and", "logical_or", "where", "negative", "bias_add")},
    {unary,
     TC_KEYS("abs", "absolute", "clip", "clip_by_value", "cos", "elu", "erf", "exp", "gelu", "hard_sigmoid",
             "hard_silu", "leaky_relu", "log", "log_softmax", "relu", "relu6", "rsqrt", "selu", "sigmoid",
             "silu", "sin", "softmax", "softplus", "softsign", "sqrt", "square", "swish", "tanh")},
    {view, TC_KEYS("cast", "identity", "convert_to_tensor", "stop_gradient")},
    {reduce, TC_KEYS("mean", "sum", "max", "min", "prod", "std", "var", "any", "all", "reduce_mean",
                     "reduce_sum", "reduce_max", "reduce_min", "reduce_prod", "reduce_std", "squeeze")},
    {add_axis, TC_KEYS("expand_dims", "stack")},
    {concatenate, TC_KEYS("concatenate", "concat")},
    {split, TC_KEYS("split")},
    {reshape, TC_KEYS("reshape")},
    {transpose, TC_KEYS("transpose")},
    {get_item, TC_KEYS("get_item")},
    {matmul, TC_KEYS("matmul")},
    {copy,
     TC_KEYS("pad", "tile", "repeat", "roll", "flip", "resize", "broadcast_to", "swapaxes", "moveaxis")},
};

bool tc_is_operation(const json_t *spec) {
    const char *module = tc_json_get_string(spec, "module"), *type = tc_json_get_string(spec, "class_name");
    return type &&
           (tc_is_among(TC_KEYS("Lambda", "TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer"), type) ||
            (module && (tc_starts_with(module, "keras.src.ops") || tc_starts_with(module, "keras.ops"))));
}

void tc_build_operation(tc_layer *layer) {
    const char *name = tc_layer_type_name(layer->spec),
               *function = tc_json_get_string(layer->config, "function");
    if (function && tc_ends_with(name, "OpLambda")) {
        name = tc_last_part(function);
    }
    for (size_t i = 0; i < TC_COUNT_OF(operations); i++) {
        for (const char *const *known = operations[i].names; *known; known++) {
            if (tc_same_name(*known, name)) {
                operations[i].build(layer, *known);
                return;
            }
        }
    }
    by_saved_shapes(layer, (tc_op){.kind = TC_OP_UNKNOWN, .detail = name});
}
