#include "model/diffusion/part.h"

#include <stdio.h>
#include <string.h>

static const tc_part_class *const classes[] = {&tc_part_unet,       &tc_part_sd3,     &tc_part_flux,
                                               &tc_part_qwen_image, &tc_part_wan,     &tc_part_vae,
                                               &tc_part_wan_vae,    &tc_part_qwen_vae};

const tc_part_class *tc_part_class_of(const json_t *config) {
    const char *name = tc_json_get_string(config, "_class_name");
    for (size_t i = 0; name && i < TC_COUNT_OF(classes); i++) {
        if (strcmp(name, classes[i]->name) == 0) {
            return classes[i];
        }
    }
    return NULL;
}

/* Whether `words` has one that starts with `start`, followed by `end` or by the end of `words`. */
static bool has_word(const char *words, const char *start, char end) {
    size_t length = strlen(start);
    for (const char *at = words; length > 0 && (at = strstr(at, start)); at++) {
        if ((at == words || at[-1] == ' ') && (at[length] == end || at[length] == '\0')) {
            return true;
        }
    }
    return false;
}

static bool is_honoured(const tc_part_class *row, const char *key, const json_t *value) {
    if (*key == '_' || has_word(row->keys, key, ' ')) {
        return true;
    }
    if (!has_word(row->fixed, key, '=')) {
        return json_is_null(value) || json_is_false(value) ||
               (json_is_array(value) && json_array_size(value) == 0) ||
               (json_is_number(value) && json_number_value(value) == 0);
    }
    tc_text setting = {0};
    tc_text_printf(&setting, "%s=", key);
    tc_json_write(&setting, value, 0);
    bool usual = has_word(row->fixed, tc_text_string(&setting), ' ');
    tc_text_free(&setting);
    return usual;
}

void tc_part_read(tc_builder *builder, const json_t *config, const tc_model_args *args) {
    const tc_part_class *row = tc_part_class_of(config);
    if (!row) {
        builder->needs_trace = true;
        tc_builder_fail(builder, "%.60s is not built in", tc_json_get_string(config, "_class_name"));
        return;
    }
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)config, key, value) {
        if (!is_honoured(row, key, value)) {
            builder->needs_trace = true;
            tc_builder_fail(builder, "the built-in %s has no such %.60s", row->name, key);
            return;
        }
    }
    row->add(&(tc_part){builder, config, args->input, args->seq_len});
}

int64_t tc_part_size_at(tc_part *part, const char *key, size_t level, int64_t usual) {
    enum { LARGEST = 1 << 20 }; /* so that a product of three fits */
    const json_t *value = json_object_get(part->config, key);
    if (!value || json_is_null(value)) {
        return usual;
    }
    json_int_t size = json_integer_value(json_is_array(value) ? json_array_get(value, level) : value);
    if (size < 1 || size > LARGEST) {
        tc_builder_fail(part->builder, "%s must be a whole number from 1 to %d, or one for each level", key,
                        LARGEST);
        return 1;
    }
    return size;
}

int64_t tc_part_size(tc_part *part, const char *key, int64_t usual) {
    return tc_part_size_at(part, key, 0, usual);
}

bool tc_part_switch(const tc_part *part, const char *key, bool usual) {
    const json_t *value = json_object_get(part->config, key);
    return value ? json_is_true(value) : usual;
}

size_t tc_part_levels(tc_part *part, const char *key, size_t usual) {
    const json_t *list = json_object_get(part->config, key);
    size_t levels = list ? json_array_size(list) : usual;
    if (levels < 1 || levels > TC_MOST_LEVELS) {
        tc_builder_fail(part->builder, "%s must be a list of 1 to %d sizes", key, TC_MOST_LEVELS);
        return 0;
    }
    return levels;
}

tc_part_label tc_part_format(const char *format, ...) {
    tc_part_label name;
    va_list args;
    va_start(args, format);
    vsnprintf(name.text, sizeof name.text, format, args);
    va_end(args);
    return name;
}
