#include "store/outline.h"

#include <string.h>

enum { MOST_DEPTH = 64, MOST_DIGITS = 18, MOST_EXPONENT_DIGITS = 2 };

typedef struct {
    tc_text *out;
    const char *copied; /* the line is in `out` up to here */
} outline;

/* Each skip function returns the place after what it skipped, or NULL. */
static const char *skip_value(outline *line, const char *at, int depth);

static const char *skip_spaces(const char *at) {
    while (*at == ' ') {
        at++;
    }
    return at;
}

static const char *skip_string(const char *at) {
    if (*at != '"') {
        return NULL;
    }
    do {
        at++;
    } while ((unsigned char)*at >= ' ' && *at != '"' && *at != '\\');
    return *at == '"' ? at + 1 : NULL;
}

static const char *skip_digits(const char *at, int most) {
    const char *start = at;
    while (*at >= '0' && *at <= '9') {
        at++;
    }
    return at > start && at - start <= most ? at : NULL;
}

static const char *skip_number(const char *at) {
    at += *at == '-';
    at = *at == '0' ? at + 1 : skip_digits(at, MOST_DIGITS);
    if (at && *at == '.') {
        at = skip_digits(at + 1, 2 * MOST_DIGITS);
    }
    if (at && (*at == 'e' || *at == 'E')) {
        at = skip_digits(at + 1 + (at[1] == '-' || at[1] == '+'), MOST_EXPONENT_DIGITS);
    }
    return at;
}

static const char *skip_member(outline *line, const char *key, int depth) {
    const char *at = skip_string(key);
    if (!at || *(at = skip_spaces(at)) != ':') {
        return NULL;
    }
    at = skip_spaces(at + 1);
    bool bulky = line && *at == '{' &&
                 (depth == 1 ? tc_starts_with(key, "\"environment\"") : tc_starts_with(key, "\"model\""));
    bool holds_model = depth == 1 && tc_starts_with(key, "\"job\"");
    const char *end = skip_value(holds_model ? line : NULL, at, depth);
    if (bulky && end) {
        tc_text_append(line->out, line->copied, (size_t)(at + 1 - line->copied));
        line->copied = end - 1;
    }
    return end;
}

static const char *skip_container(outline *line, const char *at, int depth) {
    char close = *at == '{' ? '}' : ']';
    at = skip_spaces(at + 1);
    if (*at == close) {
        return at + 1;
    }
    while ((at = close == '}' ? skip_member(line, at, depth) : skip_value(NULL, at, depth))) {
        at = skip_spaces(at);
        if (*at != ',') {
            return *at == close ? at + 1 : NULL;
        }
        at = skip_spaces(at + 1);
    }
    return NULL;
}

static const char *skip_value(outline *line, const char *at, int depth) {
    switch (*at) {
    case '{':
    case '[':
        return depth < MOST_DEPTH ? skip_container(line, at, depth + 1) : NULL;
    case '"':
        return skip_string(at);
    case 't':
        return tc_starts_with(at, "true") ? at + strlen("true") : NULL;
    case 'f':
        return tc_starts_with(at, "false") ? at + strlen("false") : NULL;
    case 'n':
        return tc_starts_with(at, "null") ? at + strlen("null") : NULL;
    default:
        return skip_number(at);
    }
}

bool tc_record_outline(tc_text *out, const char *line) {
    outline state = {out, line};
    const char *end = skip_value(&state, line, 0);
    tc_text_puts(out, state.copied);
    return end && *end == '\0' && !out->failed;
}
