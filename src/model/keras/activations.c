#include "model/keras/layer.h"

#include "base/field.h"

#include <string.h>

static const char *const functions[] = {
    "linear",      "celu",           "elu",         "exponential", "gelu",      "glu",
    "hard_shrink", "hard_sigmoid",   "hard_silu",   "hard_swish",  "hard_tanh", "leaky_relu",
    "log_sigmoid", "log_softmax",    "mish",        "relu",        "relu6",     "selu",
    "sigmoid",     "silu",           "soft_shrink", "softmax",     "softplus",  "softsign",
    "sparse_plus", "sparse_sigmoid", "sparsemax",   "squareplus",  "swish",     "tanh",
    "tanh_shrink", "threshold",      NULL};

/* Keras also saves a function, or a layer that stands for one, as an object. */
static const char *saved_function(const tc_layer *layer, const json_t *value) {
    const char *name = tc_json_get_string(value, "config");
    name = name ? name : tc_json_get_string(value, "class_name");
    int index = name ? tc_choice_index(functions, name) : -1;
    if (index >= 0) {
        return functions[index];
    }
    if (!tc_json_get_string(value, "config") && !(name && strcmp(name, "__lambda__") == 0)) {
        tc_layer_fail(layer, "its activation is a %.80s, which may have weights; make it a layer of its own",
                      name ? name : "custom object");
    }
    return "custom";
}

const char *tc_setting_activation(const tc_layer *layer, const char *key) {
    const json_t *value = tc_setting(layer, key);
    const char *name = json_string_value(value);
    if (json_is_object(value) || (layer->identity && name && tc_choice_index(functions, name) < 0)) {
        const char *function = name ? "custom" : saved_function(layer, value);
        if (strcmp(function, "custom") == 0) {
            tc_note(layer->network->builder->graph->notes, "A custom activation is costed as one kernel.");
        }
        return function;
    }
    return functions[tc_setting_choice(layer, key, functions)];
}

tc_tensor tc_layer_activate(tc_layer *layer, tc_tensor x, const char *function) {
    if (strcmp(function, "linear") == 0) {
        return x;
    }
    tc_op op = {.kind = TC_OP_SOFTMAX, .detail = strcmp(function, "swish") == 0 ? "silu" : function};
    if (!tc_ends_with(function, "max")) {
        op.kind = TC_OP_ACTIVATION;
        op.activation.saves_output = tc_activation_saves_output(function);
    }
    op.name = x.op == layer->inputs[0].op ? NULL : op.detail;
    tc_shape shape = x.shape;
    if (strcmp(function, "glu") == 0) {
        if (tc_shape_last(&shape) % 2 != 0) {
            tc_layer_fail(layer, "activation glu halves the last axis, so its size %lld must be even",
                          (long long)tc_shape_last(&shape));
            return x;
        }
        shape.dim[shape.rank - 1] /= 2;
    }
    return tc_layer_emit(layer, op, x, shape);
}
