#include "base/json.h"

#include "base/data.h"
#include "base/exhaustion.h"
#include "base/memory.h"
#include "base/pasted.h"
#include "base/utf8.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef tc_status parser(json_t **out, const char *text, const char *name, size_t first_line, tc_error *err);

static tc_status read_with(tc_status (*read)(tc_text *, const char *, tc_error *), json_t **out,
                           const char *name, parser *parse, tc_error *err) {
    *out = NULL;
    tc_text text = {0};
    tc_status status = read(&text, name, err);
    if (status == TC_OK) {
        status = parse(out, tc_text_string(&text), name, 1, err);
    }
    tc_text_free(&text);
    return status;
}

tc_status tc_json_read(json_t **out, const char *path, tc_error *err) {
    return read_with(tc_input_read, out, path, tc_json_parse, err);
}

tc_status tc_json_read_job(json_t **out, const char *path, tc_error *err) {
    return read_with(tc_input_read, out, path, tc_json_parse_job, err);
}

tc_status tc_json_read_data(json_t **out, const char *name, tc_error *err) {
    return read_with(tc_data_read, out, name, tc_json_parse, err);
}

tc_status tc_json_next_text(char **line, tc_lines *lines, tc_error *err) {
    do {
        TC_TRY(tc_lines_next(lines, line, err));
        *line = *line ? tc_trim(*line) : NULL;
    } while (*line &&
             (**line == '\0' || **line == '#' || tc_starts_with(*line, "//") || tc_is_pasted_line(*line)));
    return TC_OK;
}

static tc_status next_line(json_t **out, bool *more, tc_lines *lines, parser *parse, tc_error *err) {
    *out = NULL;
    *more = false;
    char *line;
    TC_TRY(tc_json_next_text(&line, lines, err));
    if (line && (strcmp(line, "[") == 0 || strcmp(line, "{") == 0)) {
        return tc_bad_input(
            err,
            "%s:%zu: this JSON runs over several lines; give one object on each line, as `jq -c` writes it",
            tc_lines_name(lines), tc_lines_number(lines));
    }
    *more = line != NULL;
    return line ? parse(out, line, tc_lines_name(lines), tc_lines_number(lines), err) : TC_OK;
}

tc_status tc_json_next_line(json_t **out, bool *more, tc_lines *lines, tc_error *err) {
    return next_line(out, more, lines, tc_json_parse, err);
}

tc_status tc_json_next_job(json_t **out, bool *more, tc_lines *lines, tc_error *err) {
    return next_line(out, more, lines, tc_json_parse_job, err);
}

/* jansson hands over a few bytes at a time. */
static int append(const char *bytes, size_t size, void *user) {
    tc_text *text = user;
    if (text->length + size >= text->capacity) {
        tc_text_append(text, bytes, size);
        return 0;
    }
    char *end = text->data + text->length;
    text->length += size;
    end[size] = '\0';
    memcpy(end, bytes, size);
    return 0;
}

static bool reads_back(const json_t *value) {
    if (json_is_real(value)) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.*g", DBL_DIG, json_real_value(value));
        return strtod(digits, NULL) == json_real_value(value);
    }
    bool all = true;
    for (void *at = json_object_iter((json_t *)value); at && all;
         at = json_object_iter_next((json_t *)value, at)) {
        all = reads_back(json_object_iter_value(at));
    }
    for (size_t i = 0; i < json_array_size(value) && all; i++) {
        all = reads_back(json_array_get(value, i));
    }
    return all;
}

/* A copy in which every string is UTF-8, as jansson demands. A path need not be. */
static json_t *repaired(const json_t *value) {
    if (!json_is_object(value) && !json_is_array(value)) {
        return json_is_string(value) ? tc_json_string(json_string_value(value))
                                     : json_incref((json_t *)value);
    }
    json_t *copy = json_is_object(value) ? json_object() : json_array(), *item;
    const char *key;
    json_object_foreach((json_t *)value, key, item) {
        json_t *name = tc_json_string(key);
        json_object_set_new(copy, json_string_value(name), repaired(item));
        json_decref(name);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_array_append_new(copy, repaired(json_array_get(value, i)));
    }
    return copy;
}

void tc_json_write(tc_text *out, const json_t *value, int indent) {
    /* jansson's own 17 digits would print 0.1 as 0.10000000000000001. */
    size_t flags =
        JSON_ENCODE_ANY | JSON_INDENT(indent) | JSON_REAL_PRECISION(reads_back(value) ? DBL_DIG : 0);
    size_t start = out->length;
    if (json_dump_callback(value ? value : json_null(), append, out, flags) != 0) {
        json_t *copy = repaired(value);
        out->length = start;
        out->failed |= json_dump_callback(copy, append, out, flags) != 0;
        json_decref(copy);
    }
}

json_t *tc_json_number(double value) {
    if (!isfinite(value)) {
        return json_null();
    }
    bool whole = fabs(value) <= (double)TC_MAX_COUNT && value == (double)(int64_t)value;
    return whole ? json_integer((json_int_t)value) : json_real(value);
}

json_t *tc_json_string(const char *text) {
    json_t *string = text ? json_string(text) : json_null();
    char *repaired = string || !text ? NULL : strdup(text);
    if (repaired) {
        tc_utf8_repair(repaired, strlen(repaired));
        string = json_string(repaired);
        free(repaired);
    } else if (!string) {
        tc_exhaustion_note();
    }
    return string;
}

void tc_json_set_number(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, tc_json_number(value));
}

void tc_json_set_string(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, tc_json_string(text));
}

json_t *tc_json_at(const json_t *value, const char *path) {
    for (;;) {
        json_t *found = json_object_get(value, path); /* a key may itself hold dots */
        size_t length = strcspn(path, ".");
        if (found || !value) {
            return found;
        }
        if (json_is_array(value) && length > 0 && strspn(path, "0123456789") == length) {
            found = json_array_get(value, strtoul(path, NULL, 10));
        } else {
            found = json_object_getn(value, path, length);
        }
        if (path[length] == '\0') {
            return found;
        }
        value = found;
        path += length + 1;
    }
}

double tc_json_get_number(const json_t *value, const char *path) {
    const json_t *found = tc_json_at(value, path);
    return json_is_number(found) ? json_number_value(found) : NAN;
}

const char *tc_json_get_string(const json_t *value, const char *path) {
    return json_string_value(tc_json_at(value, path));
}

bool tc_json_get_switch(const json_t *value, const char *path) {
    const json_t *found = tc_json_at(value, path);
    return json_is_true(found);
}

void tc_note(json_t *notes, const char *format, ...) {
    if (!notes) {
        return;
    }
    tc_text text = {0};
    va_list args;
    va_start(args, format);
    tc_text_vprintf(&text, format, args);
    va_end(args);
    bool known = false;
    for (size_t i = 0; i < json_array_size(notes) && !known; i++) {
        const char *note = json_string_value(json_array_get(notes, i));
        known = note && strcmp(note, tc_text_string(&text)) == 0;
    }
    if (!known) {
        json_array_append_new(notes, tc_json_string(tc_text_string(&text)));
    }
    tc_text_free(&text);
}
