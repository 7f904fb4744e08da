/* Convolutions and pools. */
#include "model/keras/layer.h"

enum { PLAIN, TRANSPOSED, DEPTHWISE, SEPARABLE };
enum { MEAN, MAXIMUM };
enum { VALID, SAME, CAUSAL };

static int padding_of(const tc_layer *layer) {
    bool may_be_causal = layer->type->axes == 1;
    return tc_setting_choice(layer, "padding",
                             may_be_causal ? TC_KEYS("valid", "same", "causal") : TC_KEYS("valid", "same"));
}

static int64_t transposed_size(const tc_layer *layer, int axis, int64_t size, int64_t span, int64_t stride) {
    const json_t *extra = tc_setting(layer, "output_padding");
    bool same = padding_of(layer) != VALID;
    if (!extra) {
        return tc_size_product(size, stride) + (!same && span > stride ? span - stride : 0);
    }
    extra = json_is_array(extra) ? json_array_get(extra, (size_t)axis) : extra;
    return tc_size_product(size - 1, stride) + (same ? span % 2 : span) +
           tc_setting_whole(layer, "output_padding", extra, 0);
}

/* The shape that a window leaves, with the channels as they were. */
static tc_shape slide(const tc_layer *layer, const tc_window *window, int channel_axis, const char *key) {
    tc_shape shape = layer->inputs[0].shape;
    int64_t dilation[3];
    tc_setting_sizes(dilation, layer, "dilation_rate", 1);
    bool padded = padding_of(layer) != VALID;
    for (int i = 0; i < window->axes; i++) {
        int64_t *size = &shape.dim[i + (channel_axis == 0)], stride = window->stride[i];
        int64_t span = (window->kernel[i] - 1) * dilation[i] + 1;
        if (window->transposed) {
            *size = transposed_size(layer, i, *size, span, stride);
        } else if (padded || span <= *size) {
            *size = (*size - (padded ? 1 : span)) / stride + 1;
        } else {
            tc_layer_fail(
                layer,
                "%s %lld does not fit an axis of size %lld; the nearest valid value is %lld, or set "
                "padding to \"same\"%s",
                key, (long long)window->kernel[i], (long long)*size, (long long)(*size - 1) / dilation[i] + 1,
                window->axes > 1 ? " (a job's input has its channels first)" : "");
        }
    }
    return shape;
}

static tc_tensor convolve(tc_layer *layer, tc_op op, tc_tensor x, tc_shape shape, bool bias) {
    int64_t filters = shape.dim[x.front];
    tc_shape kernel = TC_SHAPE(filters, x.shape.dim[x.front] / op.window.groups);
    for (int i = 0; i < op.window.axes; i++) {
        kernel.dim[kernel.rank++] = op.window.kernel[i];
    }
    tc_layer_weight(layer, &op, kernel);
    if (bias) {
        tc_layer_weight(layer, &op, TC_SHAPE(filters));
    }
    return tc_layer_emit(layer, op, x, shape);
}

static int64_t groups_of(const tc_layer *layer, int64_t channels, int64_t filters) {
    int64_t groups = tc_setting_size(layer, "groups", 1), common = channels;
    for (int64_t other = filters; other != 0;) {
        int64_t rest = common % other;
        common = other;
        other = rest;
    }
    if (common % groups != 0) {
        tc_layer_fail(
            layer,
            "groups is %lld, which must divide both %lld channels and %lld filters; the nearest valid "
            "value is %lld",
            (long long)groups, (long long)channels, (long long)filters,
            (long long)tc_nearest_divisor(common, groups));
    }
    return groups;
}

static void convolution(tc_layer *layer) {
    int variant = layer->type->variant, axes = layer->type->axes, axis = tc_setting_channel_axis(layer);
    tc_op op = {.kind = TC_OP_CONV, .window = {.axes = axes, .transposed = variant == TRANSPOSED}};
    int64_t filters = variant == DEPTHWISE ? 1 : tc_setting_size(layer, "filters", TC_REQUIRED);
    tc_setting_sizes(op.window.kernel, layer, "kernel_size", TC_REQUIRED);
    tc_setting_sizes(op.window.stride, layer, "strides", 1);
    tc_shape shape = slide(layer, &op.window, axis, "kernel_size");
    if (!tc_layer_ok(layer)) {
        return;
    }
    int64_t channels = shape.dim[axis];
    bool depthwise = variant == DEPTHWISE || variant == SEPARABLE;
    bool bias = tc_setting_switch(layer, "use_bias", true);
    op.name = variant == SEPARABLE ? "depthwise" : NULL;
    op.window.groups = depthwise ? channels : groups_of(layer, channels, filters);
    shape.dim[axis] =
        depthwise ? tc_size_product(channels, tc_setting_size(layer, "depth_multiplier", 1)) : filters;
    tc_tensor x = tc_layer_arrange(layer, layer->inputs[0], axis);
    x = convolve(layer, op, x, shape, bias && variant != SEPARABLE);
    if (variant == SEPARABLE) {
        op = (tc_op){.kind = TC_OP_CONV, .name = "pointwise", .window = {axes, {1, 1, 1}, {1, 1, 1}, 1}};
        shape.dim[axis] = filters;
        x = convolve(layer, op, x, shape, bias);
    }
    layer->outputs[0] = tc_layer_activate(layer, x, tc_setting_activation(layer, "activation"));
}

static tc_op pool_of(const tc_layer *layer) {
    bool maximum = layer->type->variant == MAXIMUM;
    return (tc_op){.kind = TC_OP_POOL,
                   .detail = maximum ? "max" : "mean",
                   .window = {.axes = layer->type->axes, .maximum = maximum}};
}

static void pool(tc_layer *layer) {
    int axis = tc_setting_channel_axis(layer);
    tc_op op = pool_of(layer);
    tc_setting_sizes(op.window.kernel, layer, "pool_size", 2);
    tc_setting_sizes(op.window.stride, layer, tc_setting(layer, "strides") ? "strides" : "pool_size", 2);
    tc_shape shape = slide(layer, &op.window, axis, "pool_size");
    layer->outputs[0] = tc_layer_emit(layer, op, tc_layer_arrange(layer, layer->inputs[0], axis), shape);
}

static tc_tensor pool_to(tc_layer *layer, const int64_t sizes[3]) {
    int axis = tc_setting_channel_axis(layer);
    tc_op op = pool_of(layer);
    tc_shape shape = layer->inputs[0].shape;
    for (int i = 0; i < op.window.axes && i < 3; i++) {
        int64_t *size = &shape.dim[i + (axis == 0)];
        op.window.kernel[i] = op.window.stride[i] = (*size + sizes[i] - 1) / sizes[i];
        *size = sizes[i];
    }
    return tc_layer_emit(layer, op, tc_layer_arrange(layer, layer->inputs[0], axis), shape);
}

static void adaptive_pool(tc_layer *layer) {
    int64_t sizes[3] = {1, 1, 1};
    tc_setting_sizes(sizes, layer, "output_size", TC_REQUIRED);
    layer->outputs[0] = pool_to(layer, sizes);
}

static void global_pool(tc_layer *layer) {
    tc_tensor x = pool_to(layer, (int64_t[]){1, 1, 1});
    bool keeps_axes = tc_setting_switch(layer, "keepdims", false);
    layer->outputs[0] = keeps_axes ? x : tc_layer_reshape(layer, x, TC_SHAPE(x.shape.dim[x.front]));
}

#define WINDOW "kernel_size", "strides", "padding", "data_format", "dilation_rate", "activation", "use_bias"
static const char *const plain_keys[] = {"filters", WINDOW, "groups", NULL};
static const char *const transposed_keys[] = {"filters", WINDOW, "output_padding", NULL};
static const char *const depthwise_keys[] = {WINDOW, "depth_multiplier", NULL};
static const char *const separable_keys[] = {"filters", WINDOW, "depth_multiplier", NULL};
static const char *const pool_keys[] = {"pool_size", "strides", "padding", "data_format", NULL};
static const char *const global_keys[] = {"keepdims", "data_format", NULL};
static const char *const adaptive_keys[] = {"output_size", "data_format", NULL};

const tc_layer_type tc_window_layers[] = {
    {"Conv1D", convolution, plain_keys, 1, PLAIN, "Convolution1D"},
    {"Conv2D", convolution, plain_keys, 2, PLAIN, "Convolution2D"},
    {"Conv3D", convolution, plain_keys, 3, PLAIN, "Convolution3D"},
    {"Conv1DTranspose", convolution, transposed_keys, 1, TRANSPOSED, "Convolution1DTranspose"},
    {"Conv2DTranspose", convolution, transposed_keys, 2, TRANSPOSED, "Convolution2DTranspose"},
    {"Conv3DTranspose", convolution, transposed_keys, 3, TRANSPOSED, "Convolution3DTranspose"},
    {"DepthwiseConv1D", convolution, depthwise_keys, 1, DEPTHWISE},
    {"DepthwiseConv2D", convolution, depthwise_keys, 2, DEPTHWISE},
    {"SeparableConv1D", convolution, separable_keys, 1, SEPARABLE, "SeparableConvolution1D"},
    {"SeparableConv2D", convolution, separable_keys, 2, SEPARABLE, "SeparableConvolution2D"},
    {"MaxPooling1D", pool, pool_keys, 1, MAXIMUM, "MaxPool1D"},
    {"MaxPooling2D", pool, pool_keys, 2, MAXIMUM, "MaxPool2D"},
    {"MaxPooling3D", pool, pool_keys, 3, MAXIMUM, "MaxPool3D"},
    {"AveragePooling1D", pool, pool_keys, 1, MEAN, "AvgPool1D"},
    {"AveragePooling2D", pool, pool_keys, 2, MEAN, "AvgPool2D"},
    {"AveragePooling3D", pool, pool_keys, 3, MEAN, "AvgPool3D"},
    {"GlobalMaxPooling1D", global_pool, global_keys, 1, MAXIMUM, "GlobalMaxPool1D"},
    {"GlobalMaxPooling2D", global_pool, global_keys, 2, MAXIMUM, "GlobalMaxPool2D"},
    {"GlobalMaxPooling3D", global_pool, global_keys, 3, MAXIMUM, "GlobalMaxPool3D"},
    {"GlobalAveragePooling1D", global_pool, global_keys, 1, MEAN, "GlobalAvgPool1D"},
    {"GlobalAveragePooling2D", global_pool, global_keys, 2, MEAN, "GlobalAvgPool2D"},
    {"GlobalAveragePooling3D", global_pool, global_keys, 3, MEAN, "GlobalAvgPool3D"},
    {"AdaptiveMaxPooling1D", adaptive_pool, adaptive_keys, 1, MAXIMUM},
    {"AdaptiveMaxPooling2D", adaptive_pool, adaptive_keys, 2, MAXIMUM},
    {"AdaptiveMaxPooling3D", adaptive_pool, adaptive_keys, 3, MAXIMUM},
    {"AdaptiveAveragePooling1D", adaptive_pool, adaptive_keys, 1, MEAN},
    {"AdaptiveAveragePooling2D", adaptive_pool, adaptive_keys, 2, MEAN},
    {"AdaptiveAveragePooling3D", adaptive_pool, adaptive_keys, 3, MEAN},
    {0}};
