/* Layers that join branches. */
#include "model/keras/layer.h"

static bool has_branches(const tc_layer *layer) {
    if (layer->input_count < 2 && !layer->identity) {
        tc_layer_fail(layer, "it joins two or more layers; name them in its \"inputs\"");
    }
    return tc_layer_ok(layer);
}

enum { ADD, SUBTRACT, MULTIPLY, MAXIMUM, MINIMUM };

static void merge(tc_layer *layer) {
    static const char *const names[] = {"add", "subtract", "multiply", "maximum", "minimum"};
    for (int i = 1; has_branches(layer) && i < layer->input_count; i++) {
        layer->outputs[0] =
            tc_layer_combine(layer, names[layer->type->variant], layer->outputs[0], layer->inputs[i]);
    }
}

static void concatenate(tc_layer *layer) {
    int axis = tc_setting_axis(layer, "axis", tc_setting(layer, "axis"), layer->inputs[0].shape.rank);
    if (has_branches(layer)) {
        layer->outputs[0] = tc_layer_concatenate(layer, layer->inputs, layer->input_count, axis);
    }
}

static void dot(tc_layer *layer) {
    const json_t *axes = tc_setting(layer, "axes");
    if (layer->input_count != 2 || !axes) {
        tc_layer_fail(layer, "it needs two inputs, and axes");
        return;
    }
    tc_shape shape = {0};
    int64_t depths[2];
    for (int i = 0; i < 2; i++) {
        const tc_shape *own = &layer->inputs[i].shape;
        int axis = tc_setting_axis(layer, "axes",
                                   json_is_array(axes) ? json_array_get(axes, (size_t)i) : axes, own->rank);
        depths[i] = own->dim[axis];
        for (int j = 0; j < own->rank; j++) {
            if (j != axis && !tc_shape_insert(&shape, shape.rank, own->dim[j])) {
                tc_layer_fail(layer, "its result has over %d axes", TC_MAX_RANK);
            }
        }
    }
    if (depths[0] != depths[1]) {
        tc_layer_fail(layer, "axes names sizes of %lld and %lld, which must be equal", (long long)depths[0],
                      (long long)depths[1]);
    }
    int inputs[] = {layer->inputs[0].op, layer->inputs[1].op};
    tc_op op = {.kind = TC_OP_MATMUL, .inputs = inputs, .input_count = 2, .matmul_depth = depths[0]};
    layer->outputs[0] =
        tc_layer_emit(layer, op, (tc_tensor){inputs[0]}, shape.rank > 0 ? shape : TC_SHAPE(1));
}

const tc_layer_type tc_merge_layers[] = {{"Add", merge, .variant = ADD},
                                         {"Average", merge, .variant = ADD},
                                         {"Subtract", merge, .variant = SUBTRACT},
                                         {"Multiply", merge, .variant = MULTIPLY},
                                         {"Maximum", merge, .variant = MAXIMUM},
                                         {"Minimum", merge, .variant = MINIMUM},
                                         {"Concatenate", concatenate, TC_KEYS("axis")},
                                         {"Dot", dot, TC_KEYS("axes", "normalize")},
                                         /* The scaled sum of InceptionResNetV2, in keras.applications. */
                                         {"CustomScaleLayer", merge, TC_KEYS("scale"), .variant = ADD},
                                         {0}};
