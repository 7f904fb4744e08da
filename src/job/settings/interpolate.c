/* OmegaConf's ${a.b}, ${.sibling} and ${oc.env:NAME,default}. */
#include "job/settings/file.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 100, MOST_WORK = 16 << 20, NODE_WORK = 16 };

typedef struct {
    json_t *root;
    size_t work; /* bytes and nodes made so far */
    bool too_deep;
} resolver;

static json_t *resolve(resolver *state, json_t *value, json_t *parent, int depth);

static json_t *from_environment(char *reference) {
    char *comma = strchr(reference, ',');
    if (comma) {
        *comma = '\0';
    }
    const char *value = getenv(tc_trim(reference));
    return value ? tc_json_string(value) : comma ? tc_json_string(tc_trim(comma + 1)) : NULL;
}

/* NULL if the reference leads nowhere. */
static json_t *look_up(resolver *state, const char *reference, size_t length, json_t *parent, int depth) {
    char path[512];
    if (length >= sizeof path) {
        return NULL;
    }
    memcpy(path, reference, length);
    path[length] = '\0';
    if (tc_starts_with(path, "oc.env:")) {
        return from_environment(path + strlen("oc.env:"));
    }
    json_t *from = *path == '.' ? parent : state->root;
    char *key = path + (*path == '.'), *dot = strrchr(key, '.');
    json_t *value = *key ? tc_json_at(from, key) : NULL;
    if (dot) {
        *dot = '\0';
    }
    return value ? resolve(state, value, dot ? tc_json_at(from, key) : from, depth + 1) : NULL;
}

static bool is_stopped(const resolver *state) {
    return state->too_deep || state->work > MOST_WORK;
}

static json_t *resolve_text(resolver *state, const char *text, json_t *parent, int depth) {
    tc_text out = {0};
    const char *rest = text, *open, *close;
    while (!is_stopped(state) && (open = strstr(rest, "${")) && (close = strchr(open, '}'))) {
        json_t *value = look_up(state, open + 2, (size_t)(close - open - 2), parent, depth);
        if (value && open == text && !close[1]) {
            return value;
        }
        tc_text_append(&out, rest, (size_t)((value ? open : close + 1) - rest));
        if (json_is_string(value)) {
            tc_text_puts(&out, json_string_value(value));
            state->work += json_string_length(value);
        } else if (value) {
            tc_json_write(&out, value, 0);
        }
        json_decref(value);
        rest = close + 1;
    }
    tc_text_puts(&out, rest);
    json_t *whole = tc_json_string(tc_text_string(&out));
    tc_text_free(&out);
    return whole;
}

static json_t *resolve(resolver *state, json_t *value, json_t *parent, int depth) {
    state->work += NODE_WORK + json_string_length(value);
    state->too_deep |= depth > MOST_DEPTH;
    if (is_stopped(state)) {
        return NULL;
    }
    if (json_is_string(value)) {
        return resolve_text(state, json_string_value(value), parent, depth);
    }
    json_t *copy = json_is_object(value)  ? json_object()
                   : json_is_array(value) ? json_array()
                                          : json_incref(value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_array_append_new(copy, resolve(state, json_array_get(value, i), value, depth + 1));
    }
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member) {
        state->work += strlen(key);
        json_object_set_new(copy, key, resolve(state, member, value, depth + 1));
    }
    return copy;
}

tc_status tc_settings_interpolate(json_t **out, json_t *json, const char *name, tc_error *err) {
    resolver state = {json};
    *out = json_object();
    const char *key;
    json_t *member;
    json_object_foreach(json, key, member) {
        int failed = json_object_set_new(*out, key, resolve(&state, member, json, 0));
        if (failed || is_stopped(&state)) {
            json_decref(*out);
            *out = NULL;
            return !is_stopped(&state)
                       ? tc_no_memory(err)
                       : tc_bad_input(err, "%s: %.100s %s", name, key,
                                      state.too_deep
                                          ? "refers to itself through ${...}; give it a value"
                                          : "is over the limit of 16 MiB once each ${...} is replaced");
        }
    }
    return TC_OK;
}
