#include "model/keras/layer.h"

#include "base/field.h"

#include <math.h>

int64_t tc_whole(const json_t *value) {
    return json_is_real(value)
               ? (int64_t)fmax(-(double)TC_MAX_COUNT, fmin(json_real_value(value), (double)TC_MAX_COUNT))
               : json_integer_value(value);
}

json_t *tc_setting(const tc_layer *layer, const char *key) {
    json_t *value = json_object_get(layer->config, key);
    return json_is_null(value) ? NULL : value;
}

json_t *tc_layer_argument(const tc_layer *layer, const char *key) {
    json_t *value = tc_setting(layer, key);
    for (const char *const *place = TC_KEYS("kwargs", "3", "0.3"); !value && *place; place++) {
        value = json_object_get(tc_json_at(layer->call, *place), key);
    }
    json_t *tuple = json_object_get(value, "class_name") ? tc_json_at(value, "config.value") : NULL;
    return tuple ? tuple : json_is_null(value) ? NULL : value;
}

/* The checks and messages of a job's keys. Returns a new reference, or NULL. */
static json_t *normalize(const tc_layer *layer, tc_field field, const json_t *value) {
    json_t *normal = NULL;
    tc_error err;
    if (!value) {
        tc_layer_fail(layer, "%s is missing, and has no default", field.info.name);
    } else if (tc_field_normalize(&normal, &field, (json_t *)value, &err) != TC_OK) {
        tc_layer_fail(layer, "%s", err.message);
    }
    return normal;
}

int64_t tc_setting_whole(const tc_layer *layer, const char *key, const json_t *value, int64_t least) {
    tc_field field = {{key}, TC_FIELD_COUNT, .zero_allowed = least == 0, .most = INT32_MAX};
    json_t *normal = normalize(layer, field, value);
    int64_t whole = normal ? json_integer_value(normal) : 1;
    json_decref(normal);
    return whole;
}

int64_t tc_setting_size(const tc_layer *layer, const char *key, int64_t fallback) {
    const json_t *value = tc_setting(layer, key);
    return value || fallback == TC_REQUIRED ? tc_setting_whole(layer, key, value, 1) : fallback;
}

bool tc_setting_switch(const tc_layer *layer, const char *key, bool fallback) {
    const json_t *value = tc_setting(layer, key);
    return value ? json_is_true(normalize(layer, (tc_field){{key}, TC_FIELD_SWITCH}, value)) : fallback;
}

double tc_setting_rate(const tc_layer *layer, const char *key, double fallback) {
    const json_t *value = tc_setting(layer, key);
    if (!value && fallback != TC_REQUIRED) {
        return fallback;
    }
    json_t *normal =
        normalize(layer, (tc_field){{key}, TC_FIELD_NUMBER, .zero_allowed = true, .most = 1}, value);
    double rate = json_number_value(normal);
    json_decref(normal);
    return rate;
}

int tc_setting_choice(const tc_layer *layer, const char *key, const char *const *choices) {
    const json_t *value = tc_setting(layer, key);
    tc_field field = {{.name = key, .choices = choices}, TC_FIELD_CHOICE};
    json_t *normal = value ? normalize(layer, field, value) : NULL;
    int index = normal ? tc_choice_index(choices, json_string_value(normal)) : 0;
    json_decref(normal);
    return index;
}

void tc_setting_sizes(int64_t sizes[3], const tc_layer *layer, const char *key, int64_t fallback) {
    const json_t *value = tc_setting(layer, key);
    int axes = layer->type->axes;
    if (json_is_array(value) && json_array_size(value) != (size_t)axes) {
        tc_layer_fail(layer, "%s has %zu sizes; give one number, or a list of %d", key,
                      json_array_size(value), axes);
    }
    for (int i = 0; i < axes; i++) {
        sizes[i] = json_is_array(value) ? tc_setting_whole(layer, key, json_array_get(value, (size_t)i), 1)
                                        : tc_setting_size(layer, key, fallback);
    }
}

int tc_setting_axis(const tc_layer *layer, const char *key, const json_t *value, int rank) {
    double axis = value ? json_number_value(value) : -1;
    if (axis == 0 || axis < -rank || axis > rank || axis != (int)axis) {
        tc_layer_fail(layer, "%s must be an axis from 1 to %d, or from -1 to -%d (axis 0 is the batch)", key,
                      rank, rank);
        return 0;
    }
    return (int)(axis < 0 ? axis + rank : axis - 1);
}

unsigned tc_setting_axes(const tc_layer *layer, const char *key, const json_t *value, int rank) {
    unsigned axes = json_is_array(value) ? 0 : 1U << tc_setting_axis(layer, key, value, rank);
    for (size_t i = 0; i < json_array_size(value); i++) {
        axes |= 1U << tc_setting_axis(layer, key, json_array_get(value, i), rank);
    }
    return axes;
}

int tc_setting_channel_axis(const tc_layer *layer) {
    static const char *const wanted[] = {"channels", "steps and features", "channels, height and width",
                                         "channels, depth, height and width"};
    int axes = layer->type->axes;
    bool first = tc_setting_choice(layer, "data_format", TC_KEYS("channels_last", "channels_first")) == 1;
    return tc_layer_needs_rank(layer, axes + 1, axes + 1, wanted[axes]) && !first ? axes : 0;
}
