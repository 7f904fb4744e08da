/* Layers that only move elements. */
#include "model/keras/layer.h"

static void flatten(tc_layer *layer) {
    tc_tensor x = layer->inputs[0];
    layer->outputs[0] = tc_layer_reshape(layer, x, TC_SHAPE((int64_t)tc_shape_elements(&x.shape)));
}

void tc_layer_reshape_to(tc_layer *layer, const char *key, const json_t *sizes, size_t first) {
    tc_tensor x = layer->inputs[0];
    if (!json_is_array(sizes) || json_array_size(sizes) - first > TC_MAX_RANK) {
        tc_layer_fail(layer, "%s must be a list of at most %d sizes", key, TC_MAX_RANK);
        return;
    }
    tc_shape shape = {(int)(json_array_size(sizes) - first)};
    int open = -1;
    for (int i = 0; i < shape.rank; i++) {
        const json_t *size = json_array_get(sizes, first + (size_t)i);
        open = open < 0 && json_number_value(size) == -1 ? i : open;
        shape.dim[i] = open == i ? 1 : tc_setting_whole(layer, key, size, 1);
    }
    double elements = tc_shape_elements(&x.shape);
    if (open >= 0) {
        shape.dim[open] = (int64_t)(elements / tc_shape_elements(&shape));
    }
    if (tc_shape_elements(&shape) != elements) {
        tc_layer_fail(layer, "%s must hold the %.0f elements of its input, of shape %s", key, elements,
                      tc_layer_shape_text(layer, &x.shape));
    }
    layer->outputs[0] = tc_layer_reshape(layer, x, shape);
}

static void reshape(tc_layer *layer) {
    tc_layer_reshape_to(layer, "target_shape", tc_setting(layer, "target_shape"), 0);
}

static void permute(tc_layer *layer) {
    const json_t *order = tc_setting(layer, "dims");
    tc_tensor x = layer->inputs[0];
    tc_shape shape = x.shape;
    if (json_array_size(order) != (size_t)shape.rank ||
        tc_setting_axes(layer, "dims", order, shape.rank) != (1U << shape.rank) - 1) {
        tc_layer_fail(layer, "dims must list each axis from 1 to %d once", shape.rank);
    }
    for (int i = 0; tc_layer_ok(layer) && i < shape.rank; i++) {
        shape.dim[i] =
            x.shape.dim[tc_setting_axis(layer, "dims", json_array_get(order, (size_t)i), shape.rank)];
    }
    x.front = 0;
    layer->outputs[0] = tc_layer_emit(layer, (tc_op){.kind = TC_OP_COPY, .detail = "transpose"}, x, shape);
}

static void repeat_vector(tc_layer *layer) {
    tc_shape shape = TC_SHAPE(tc_setting_size(layer, "n", TC_REQUIRED), layer->inputs[0].shape.dim[0]);
    tc_layer_needs_rank(layer, 1, 1, "a vector");
    layer->outputs[0] =
        tc_layer_emit(layer, (tc_op){.kind = TC_OP_COPY, .detail = "repeat"}, layer->inputs[0], shape);
}

/* Both ends together, from one number, one for each axis, or a pair for each axis. */
static int64_t margins(const tc_layer *layer, const char *key, int axis) {
    const json_t *value = tc_setting(layer, key);
    int axes = layer->type->axes;
    if (!value) {
        return layer->type->variant < 0 && axes == 2 ? 0 : 2;
    }
    if (json_is_array(value) && (axes > 1 || json_array_size(value) == 1)) {
        value = json_array_size(value) == (size_t)axes ? json_array_get(value, (size_t)axis) : json_null();
    }
    if (json_is_null(value) || (json_is_array(value) && json_array_size(value) != 2)) {
        tc_layer_fail(layer, "%s must be a number, or %s", key,
                      axes == 1 ? "a pair" : "a list with a number or a pair for each axis");
    }
    return json_is_array(value) ? tc_setting_whole(layer, key, json_array_get(value, 0), 0) +
                                      tc_setting_whole(layer, key, json_array_get(value, 1), 0)
                                : 2 * tc_setting_whole(layer, key, value, 0);
}

enum { CROP = -1, PAD = 1 };

static void pad_or_crop(tc_layer *layer) {
    const char *key = layer->type->keys[0];
    int first = tc_setting_channel_axis(layer) == 0, sign = layer->type->variant;
    tc_shape shape = layer->inputs[0].shape;
    for (int i = 0; i < layer->type->axes; i++) {
        int64_t margin = margins(layer, key, i), size = shape.dim[first + i];
        if ((shape.dim[first + i] += sign * margin) < 1) {
            tc_layer_fail(layer, "%s takes %lld from an axis of size %lld; the most is %lld", key,
                          (long long)margin, (long long)size, (long long)size - 1);
        }
    }
    tc_op op = {.kind = sign == PAD ? TC_OP_COPY : TC_OP_SLICE, .detail = sign == PAD ? "pad" : "crop"};
    layer->outputs[0] = tc_layer_emit(layer, op, layer->inputs[0], shape);
}

static void upsample(tc_layer *layer) {
    int first = tc_setting_channel_axis(layer) == 0;
    int64_t factors[3];
    tc_setting_sizes(factors, layer, "size", 2);
    tc_shape shape = layer->inputs[0].shape;
    for (int i = 0; i < layer->type->axes; i++) {
        shape.dim[first + i] = tc_size_product(shape.dim[first + i], factors[i]);
    }
    layer->outputs[0] =
        tc_layer_emit(layer, (tc_op){.kind = TC_OP_COPY, .detail = "resize"}, layer->inputs[0], shape);
}

static void resize(tc_layer *layer) {
    int first = tc_setting_channel_axis(layer) == 0;
    tc_shape shape = layer->inputs[0].shape;
    shape.dim[first] = tc_setting_size(layer, "height", TC_REQUIRED);
    shape.dim[first + 1] = tc_setting_size(layer, "width", TC_REQUIRED);
    layer->outputs[0] =
        tc_layer_emit(layer, (tc_op){.kind = TC_OP_COPY, .detail = "resize"}, layer->inputs[0], shape);
}

const tc_layer_type tc_shape_layers[] = {
    {"Flatten", flatten, TC_KEYS("data_format")},
    {"Reshape", reshape, TC_KEYS("target_shape")},
    {"Permute", permute, TC_KEYS("dims")},
    {"RepeatVector", repeat_vector, TC_KEYS("n")},
    {"ZeroPadding1D", pad_or_crop, TC_KEYS("padding", "data_format"), 1, PAD},
    {"ZeroPadding2D", pad_or_crop, TC_KEYS("padding", "data_format"), 2, PAD},
    {"ZeroPadding3D", pad_or_crop, TC_KEYS("padding", "data_format"), 3, PAD},
    {"Cropping1D", pad_or_crop, TC_KEYS("cropping"), 1, CROP},
    {"Cropping2D", pad_or_crop, TC_KEYS("cropping", "data_format"), 2, CROP},
    {"Cropping3D", pad_or_crop, TC_KEYS("cropping", "data_format"), 3, CROP},
    {"UpSampling1D", upsample, TC_KEYS("size"), 1},
    {"UpSampling2D", upsample, TC_KEYS("size", "interpolation", "data_format"), 2},
    {"UpSampling3D", upsample, TC_KEYS("size", "data_format"), 3},
    {"Resizing", resize,
     TC_KEYS("height", "width", "interpolation", "crop_to_aspect_ratio", "pad_to_aspect_ratio", "fill_mode",
             "fill_value", "antialias", "data_format"),
     2},
    {"CenterCrop", resize, TC_KEYS("height", "width", "data_format"), 2},
    {"RandomCrop", resize, TC_KEYS("height", "width", "data_format"), 2},
    {0}};
