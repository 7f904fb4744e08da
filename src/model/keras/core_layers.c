/* Dense layers, embeddings, norms, activations and dropout. */
#include "model/keras/layer.h"

static void dense(tc_layer *layer) {
    const tc_network *network = layer->network;
    bool resized = layer->config == network->head && network->args->classes > 0;
    int64_t units = resized ? network->args->classes : tc_setting_size(layer, "units", TC_REQUIRED);
    tc_tensor x = tc_layer_linear(layer, NULL, layer->inputs[0], units, TC_SPLIT_NONE);
    layer->outputs[0] = tc_layer_activate(layer, x, tc_setting_activation(layer, "activation"));
}

/* What led to a lookup held ids. */
static void mark_ids(tc_graph *graph, int op) {
    for (tc_op *ids = &graph->ops[op];; ids = &graph->ops[ids->inputs[0]]) {
        bool moves = ids->kind == TC_OP_VIEW || ids->kind == TC_OP_SLICE || ids->kind == TC_OP_COPY;
        bool marked = ids->integer;
        ids->integer = marked || moves || ids->kind == TC_OP_INPUT;
        if (marked || !moves) {
            return;
        }
    }
}

static void embedding(tc_layer *layer) {
    tc_network *network = layer->network;
    int64_t vocabulary = network->args->vocab_size;
    int64_t rows = tc_setting_size(layer, "input_dim", vocabulary > 0 ? vocabulary : TC_REQUIRED);
    int64_t width = tc_setting_size(layer, "output_dim", TC_REQUIRED);
    network->vocabulary_used |= rows == vocabulary;
    if (!tc_layer_needs_rank(layer, 0, TC_MAX_RANK - 1, "token ids")) {
        return;
    }
    mark_ids(network->builder->graph, layer->inputs[0].op);
    tc_shape shape = layer->inputs[0].shape;
    shape.dim[shape.rank++] = width;
    tc_op op = {.kind = TC_OP_EMBEDDING};
    tc_layer_weight(layer, &op, TC_SHAPE(rows, width));
    layer->outputs[0] = tc_layer_emit(layer, op, layer->inputs[0], shape);
}

static int64_t size_along(const tc_shape *shape, unsigned axes) {
    int64_t size = 1;
    for (int i = 0; i < shape->rank; i++) {
        size = axes >> i & 1 ? tc_size_product(size, shape->dim[i]) : size;
    }
    return size;
}

static void check_groups(const tc_layer *layer, int64_t channels) {
    bool one_each = tc_whole(tc_setting(layer, "groups")) == -1;
    int64_t groups = one_each ? channels : tc_setting_size(layer, "groups", 32);
    if (channels % groups != 0) {
        tc_layer_fail(
            layer, "groups is %lld, which does not divide %lld channels; the nearest valid value is %lld",
            (long long)groups, (long long)channels, (long long)tc_nearest_divisor(channels, groups));
    }
}

static void norm(tc_layer *layer) {
    tc_tensor x = layer->inputs[0];
    tc_op op = {.kind = TC_OP_NORM, .norm = (tc_norm_kind)layer->type->variant};
    unsigned axes = tc_setting_axes(layer, "axis", tc_setting(layer, "axis"), x.shape.rank);
    int64_t width = size_along(&x.shape, axes);
    bool by_channel = op.norm == TC_NORM_BATCH || op.norm == TC_NORM_GROUP;
    int weights_before = layer->network->builder->graph->weight_count;
    if (op.norm == TC_NORM_GROUP) {
        check_groups(layer, width);
    }
    bool rms = op.norm == TC_NORM_RMS || tc_setting_switch(layer, "rms_scaling", false);
    op.norm = rms ? TC_NORM_RMS : op.norm;
    if (rms || tc_setting_switch(layer, "scale", true)) {
        tc_layer_weight(layer, &op, TC_SHAPE(width));
    }
    if (!rms && tc_setting_switch(layer, "center", true)) {
        tc_layer_weight(layer, &op, TC_SHAPE(width));
    }
    bool called_before = op.weight_count > 0 && op.weights[0] < weights_before;
    double vectors = tc_setting_switch(layer, "renorm", false) ? 5 : 2;
    layer->network->statistics += op.norm == TC_NORM_BATCH && !called_before ? vectors * width : 0;
    x = tc_layer_arrange(layer, x, by_channel && axes ? __builtin_ctz(axes) : 0);
    layer->outputs[0] = tc_layer_emit(layer, op, x, x.shape);
}

static void keep_shape(tc_layer *layer, tc_op op) {
    layer->outputs[0] = tc_layer_emit(layer, op, layer->inputs[0], layer->inputs[0].shape);
}

static void unit_norm(tc_layer *layer) {
    keep_shape(layer, (tc_op){.kind = TC_OP_NORM, .norm = TC_NORM_RMS});
}

static void rescale(tc_layer *layer) {
    keep_shape(layer, (tc_op){.kind = TC_OP_ELEMENTWISE, .detail = "scale"});
}

static void standardize(tc_layer *layer) {
    const tc_shape *shape = &layer->inputs[0].shape;
    const json_t *axis = json_object_get(layer->config, "axis");
    if (!tc_setting(layer, "mean")) {
        unsigned axes = json_is_null(axis) ? 0 : tc_setting_axes(layer, "axis", axis, shape->rank);
        layer->network->statistics += 2.0 * size_along(shape, axes) + 1;
    }
    rescale(layer);
}

static void layer_scale(tc_layer *layer) {
    tc_op op = {.kind = TC_OP_ELEMENTWISE, .detail = "multiply", .multiplies = true};
    tc_layer_weight(layer, &op, TC_SHAPE(tc_shape_last(&layer->inputs[0].shape)));
    keep_shape(layer, op);
}

static void activation(tc_layer *layer) {
    if (!layer->identity && !json_object_get(layer->config, "activation")) {
        tc_layer_fail(layer, "activation is missing, and has no default");
    }
    layer->outputs[0] =
        tc_layer_activate(layer, layer->inputs[0], tc_setting_activation(layer, "activation"));
}

enum { RELU, LEAKY_RELU, ELU, THRESHOLD, SOFTMAX };

static void named_activation(tc_layer *layer) {
    static const char *const names[] = {"relu", "leaky_relu", "elu", "threshold", "softmax"};
    const char *function = names[layer->type->variant];
    if (layer->type->variant == RELU && tc_setting(layer, "max_value")) {
        function = "relu6";
    } else if (json_number_value(tc_setting(layer, "negative_slope")) != 0) {
        function = "leaky_relu";
    }
    layer->outputs[0] = tc_layer_activate(layer, layer->inputs[0], function);
}

static void prelu(tc_layer *layer) {
    const tc_shape *shape = &layer->inputs[0].shape;
    const json_t *shared = tc_setting(layer, "shared_axes");
    unsigned own_axes = ~(shared ? tc_setting_axes(layer, "shared_axes", shared, shape->rank) : 0);
    tc_op op = {.kind = TC_OP_ACTIVATION, .detail = "prelu"};
    tc_layer_weight(layer, &op, TC_SHAPE(size_along(shape, own_axes)));
    keep_shape(layer, op);
}

static void dropout(tc_layer *layer) {
    if (tc_setting_rate(layer, layer->type->keys[0], TC_REQUIRED) > 0) {
        keep_shape(layer, (tc_op){.kind = TC_OP_DROPOUT});
    }
}

static void noise(tc_layer *layer) {
    keep_shape(layer, (tc_op){.kind = TC_OP_ELEMENTWISE, .detail = "noise"});
}

static void augment(tc_layer *layer) {
    keep_shape(layer, (tc_op){.kind = TC_OP_COPY, .detail = "augment"});
}

static void identity(tc_layer *layer) {
    (void)layer;
}

#define AFFINE "axis", "epsilon", "center", "scale"
#define FILLED "fill_mode", "fill_value", "interpolation", "data_format"

const tc_layer_type tc_core_layers[] = {
    {"Dense", dense, TC_KEYS("units", "activation", "use_bias", "input_dim")},
    {"EinsumDense", tc_build_einsum_dense, TC_KEYS("equation", "output_shape", "activation", "bias_axes")},
    {"Embedding", embedding, TC_KEYS("input_dim", "output_dim", "mask_zero", "input_length")},
    {"BatchNormalization", norm,
     TC_KEYS(AFFINE, "momentum", "synchronized", "renorm", "renorm_clipping", "renorm_momentum"),
     .variant = TC_NORM_BATCH, .alias = "SyncBatchNormalization"},
    {"LayerNormalization", norm, TC_KEYS(AFFINE, "rms_scaling"), .variant = TC_NORM_LAYER},
    {"GroupNormalization", norm, TC_KEYS(AFFINE, "groups"), .variant = TC_NORM_GROUP},
    {"RMSNormalization", norm, TC_KEYS("axis", "epsilon"), .variant = TC_NORM_RMS},
    {"UnitNormalization", unit_norm, TC_KEYS("axis")},
    {"Normalization", standardize, TC_KEYS("axis", "mean", "variance", "invert")},
    {"Rescaling", rescale, TC_KEYS("scale", "offset")},
    {"Activation", activation, TC_KEYS("activation")},
    {"ReLU", named_activation, TC_KEYS("max_value", "negative_slope", "threshold"), .variant = RELU},
    {"LeakyReLU", named_activation, TC_KEYS("negative_slope", "alpha"), .variant = LEAKY_RELU},
    {"ELU", named_activation, TC_KEYS("alpha"), .variant = ELU},
    {"ThresholdedReLU", named_activation, TC_KEYS("theta"), .variant = THRESHOLD},
    {"Softmax", named_activation, TC_KEYS("axis"), .variant = SOFTMAX},
    {"PReLU", prelu, TC_KEYS("shared_axes")},
    {"Dropout", dropout, TC_KEYS("rate", "noise_shape")},
    {"AlphaDropout", dropout, TC_KEYS("rate", "noise_shape")},
    {"GaussianDropout", dropout, TC_KEYS("rate")},
    {"SpatialDropout1D", dropout, TC_KEYS("rate")},
    {"SpatialDropout2D", dropout, TC_KEYS("rate", "data_format")},
    {"SpatialDropout3D", dropout, TC_KEYS("rate", "data_format")},
    {"GaussianNoise", noise, TC_KEYS("stddev")},
    {"RandomFlip", augment, TC_KEYS("mode", "data_format")},
    {"RandomRotation", augment, TC_KEYS("factor", FILLED)},
    {"RandomZoom", augment, TC_KEYS("height_factor", "width_factor", FILLED)},
    {"RandomTranslation", augment, TC_KEYS("height_factor", "width_factor", FILLED)},
    {"RandomShear", augment, TC_KEYS("x_factor", "y_factor", FILLED)},
    {"RandomContrast", augment, TC_KEYS("factor", "value_range")},
    {"RandomBrightness", augment, TC_KEYS("factor", "value_range")},
    {"RandomHue", augment, TC_KEYS("factor", "value_range", "data_format")},
    {"RandomSaturation", augment, TC_KEYS("factor", "value_range", "data_format")},
    {"InputLayer", identity, TC_KEYS("shape", "batch_shape", "batch_size", "optional"), .alias = "Input"},
    {"Identity", identity},
    {"Masking", identity, TC_KEYS("mask_value")},
    {"ActivityRegularization", identity, TC_KEYS("l1", "l2")},
    /* These two come with the ConvNeXt of keras.applications. */
    {"LayerScale", layer_scale, TC_KEYS("init_values", "projection_dim")},
    {"StochasticDepth", dropout, TC_KEYS("drop_path_rate")},
    {0}};
