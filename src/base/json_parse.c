/* jansson's own parser takes none of the forms that Python and people write, and has no limit on values. */
#include "base/json.h"
#include "base/utf8.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 2048, MOST_VALUES = 8000000 };

typedef struct {
    const char *at;
    const char *problem, *remedy; /* about the text at `at`; without them, a failure is a lack of memory */
    bool spells_out;              /* NaN and Infinity become strings, not null */
    tc_text strings;              /* a stack: the keys of the open objects, then the string being read */
} parser;

static json_t *refuse(parser *p, const char *problem, const char *remedy) {
    bool curly = tc_starts_with(p->at, "“") || tc_starts_with(p->at, "”");
    p->problem = problem;
    p->remedy = *p->at == '\0'            ? "it looks cut off, so copy or save it again"
                : remedy                  ? remedy
                : *p->at == '\'' || curly ? "JSON takes only plain double quotes (\")"
                                          : "correct it there";
    return NULL;
}

static void skip_blanks(parser *p) {
    for (;;) {
        while (*p->at == ' ' || *p->at == '\n' || *p->at == '\t' || *p->at == '\r') {
            p->at++;
        }
        if (p->at[0] != '/' || (p->at[1] != '/' && p->at[1] != '*')) {
            return;
        }
        bool block = p->at[1] == '*';
        const char *end = strstr(p->at + 2, block ? "*/" : "\n");
        p->at = end ? end + (block ? 2 : 1) : p->at + strlen(p->at);
    }
}

/* The value of the \uXXXX at `at`, or 0. */
static uint32_t escaped_unit(const char *at) {
    char digits[5] = "";
    for (size_t i = 0; i < 4; i++) {
        if (at[0] != '\\' || at[1] != 'u' || !isxdigit((unsigned char)at[2 + i])) {
            return 0;
        }
        digits[i] = at[2 + i];
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

static bool read_escape(parser *p) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = p->at[1] ? strchr(letters, p->at[1]) : NULL;
    uint32_t point = letter ? (uint32_t)meanings[letter - letters] : escaped_unit(p->at);
    if (point == 0) {
        p->at += strchr(p->at, '"') ? 0 : strlen(p->at);
        return refuse(p, "a bad escape", "write a backslash as \\\\, and no \\u0000");
    }
    p->at += letter ? 2 : 6;
    if ((point & 0xFC00) == 0xD800 && (escaped_unit(p->at) & 0xFC00) == 0xDC00) {
        point = 0x10000 + ((point & 0x3FF) << 10) + (escaped_unit(p->at) & 0x3FF);
        p->at += 6;
    } else if ((point & 0xF800) == 0xD800) {
        point = 0xFFFD; /* as Python writes a byte of a path that is not UTF-8 */
    }
    char encoded[4];
    tc_text_append(&p->strings, encoded, tc_utf8_encode(encoded, point));
    return true;
}

/* Pushes the string at `at` on `strings`. */
static bool read_string(parser *p) {
    for (p->at++;;) {
        const char *start = p->at;
        for (size_t step; (unsigned char)*p->at >= ' ' && *p->at != '"' && *p->at != '\\'; p->at += step) {
            if ((step = (unsigned char)*p->at < 0x80 ? 1 : tc_utf8_next(p->at, strnlen(p->at, 4))) == 0) {
                return refuse(p, "a byte that is not UTF-8", "save it as UTF-8");
            }
        }
        tc_text_append(&p->strings, start, (size_t)(p->at - start));
        if (*p->at == '"') {
            p->at++;
            return !p->strings.failed;
        }
        if (*p->at != '\\') {
            p->at += p->at[strspn(p->at, "\n")] ? 0 : strlen(p->at);
            return refuse(p, "a string is not closed",
                          "close it, or write a line break as \\n and a tab as \\t");
        }
        if (!read_escape(p)) {
            return false;
        }
    }
}

static bool skip_digits(parser *p) {
    const char *start = p->at;
    while (*p->at >= '0' && *p->at <= '9') {
        p->at++;
    }
    return p->at > start;
}

static json_t *read_number(parser *p) {
    const char *start = p->at, *digits = p->at += *p->at == '-';
    bool valid = skip_digits(p) && (*digits != '0' || p->at == digits + 1);
    const char *whole_end = p->at;
    if (valid && *p->at == '.') {
        p->at++;
        valid = skip_digits(p);
    }
    if (valid && (*p->at == 'e' || *p->at == 'E')) {
        p->at += p->at[1] == '-' || p->at[1] == '+' ? 2 : 1;
        valid = skip_digits(p);
    }
    if (!valid) {
        return refuse(p, "a bad number", "write it with a decimal point, and no commas or leading zeros");
    }
    double value = p->at == whole_end && p->at - digits <= 18 ? 0 : strtod(start, NULL);
    if (!isfinite(value)) {
        p->at = start;
        return refuse(p, "a number is too large", NULL);
    }
    /* An integer beyond 64 bits, such as Hugging Face's 10^30 for "no limit", becomes a real. */
    return p->at == whole_end && fabs(value) < 0x1p63 ? json_integer(strtoll(start, NULL, 10))
                                                      : json_real(value);
}

static json_t *read_word(parser *p) {
    static const char *const words[] = {"true", "True", "false",    "False",    "null",
                                        "None", "NaN",  "Infinity", "-Infinity"};
    for (size_t i = 0; i < TC_COUNT_OF(words); i++) {
        if (tc_starts_with(p->at, words[i])) {
            p->at += strlen(words[i]);
            return i < 4                     ? json_boolean(i < 2)
                   : i >= 6 && p->spells_out ? json_string(words[i])
                                             : json_null();
        }
        if (tc_starts_with(words[i], p->at)) {
            p->at += strlen(p->at);
        }
    }
    return refuse(p, "a value was expected", NULL);
}

static json_t *read_value(parser *p, int depth);

static bool read_member(parser *p, json_t *object, int depth) {
    const char *start = p->at;
    size_t key = p->strings.length;
    if (*p->at != '"') {
        return refuse(p, "a key in double quotes was expected", NULL);
    }
    if (!read_string(p)) {
        return false;
    }
    size_t length = p->strings.length - key, count = json_object_size(object);
    skip_blanks(p);
    if (*p->at != ':') {
        return refuse(p, "':' was expected", NULL);
    }
    p->at++;
    json_t *value = read_value(p, depth);
    p->strings.length = key;
    if (!value ||
        json_object_setn_new_nocheck(object, tc_text_string(&p->strings) + key, length, value) != 0) {
        return false;
    }
    if (json_object_size(object) == count) {
        p->at = start;
        return refuse(p, "a duplicate key", "keep one of the two");
    }
    return true;
}

static bool read_items(parser *p, json_t *container, int depth) {
    char close = *p->at++ == '{' ? '}' : ']';
    for (skip_blanks(p); *p->at != close; skip_blanks(p)) {
        if (close == '}' ? !read_member(p, container, depth)
                         : json_array_append_new(container, read_value(p, depth)) != 0) {
            return false;
        }
        skip_blanks(p);
        if (*p->at != ',' && *p->at != close) {
            return refuse(p, close == '}' ? "',' or '}' was expected" : "',' or ']' was expected", NULL);
        }
        p->at += *p->at == ',';
    }
    p->at++;
    return true;
}

static json_t *read_value(parser *p, int depth) {
    skip_blanks(p);
    if (*p->at == '{' || *p->at == '[') {
        if (depth == MOST_DEPTH) {
            return refuse(p, "nesting is over the limit of 2,048 levels",
                          "check that this is the file you meant");
        }
        json_t *container = *p->at == '{' ? json_object() : json_array();
        if (container && !read_items(p, container, depth + 1)) {
            json_decref(container);
            return NULL;
        }
        return container;
    }
    if (*p->at == '"') {
        size_t start = p->strings.length;
        json_t *string = read_string(p) ? json_stringn_nocheck(tc_text_string(&p->strings) + start,
                                                               p->strings.length - start)
                                        : NULL;
        p->strings.length = start;
        return string;
    }
    bool negative = p->at[0] == '-' && p->at[1] != 'I';
    return negative || (*p->at >= '0' && *p->at <= '9') ? read_number(p) : read_word(p);
}

/* A value takes up to 80 times its text in memory, so they are counted before any is made. */
static bool has_too_many_values(const char *text) {
    if (strnlen(text, MOST_VALUES) < MOST_VALUES) {
        return false;
    }
    size_t count = 0;
    for (bool quoted = false; *text && count <= MOST_VALUES; text++) {
        quoted ^= *text == '"';
        count += !quoted && (*text == ',' || *text == '[' || *text == '{');
        text += *text == '\\' && text[1];
    }
    return count > MOST_VALUES;
}

static tc_status explain(const parser *p, const char *text, const char *name, size_t line, tc_error *err) {
    const char *line_start = text;
    for (const char *end; (end = memchr(line_start, '\n', (size_t)(p->at - line_start))); line++) {
        line_start = end + 1;
    }
    size_t shown = strcspn(p->at, " \n,:");
    return tc_bad_input(err, "%s:%zu:%zu: not valid JSON (%s%s%.*s); %s", name, line,
                        tc_utf8_width(line_start, (size_t)(p->at - line_start)) + 1, p->problem,
                        shown ? ", at " : "", shown < 40 ? (int)shown : 40, p->at, p->remedy);
}

static tc_status parse(json_t **out, parser *p, const char *name, size_t first_line, tc_error *err) {
    const char *text = p->at;
    *out = NULL;
    skip_blanks(p);
    if (*p->at == '\0') {
        return tc_bad_input(err, "%s: it is empty, where JSON was expected", name);
    }
    if (has_too_many_values(text)) {
        return tc_bad_input(err, "%s: this JSON is over the limit of 8,000,000 values; split it up", name);
    }
    json_t *value = read_value(p, 0);
    tc_text_free(&p->strings);
    if (value && (skip_blanks(p), *p->at != '\0')) {
        json_decref(value);
        value = refuse(p, "more follows the end of the value", "keep one value, and nothing after it");
    }
    *out = value;
    return value ? TC_OK : p->problem ? explain(p, text, name, first_line, err) : tc_no_memory(err);
}

tc_status tc_json_parse(json_t **out, const char *text, const char *name, size_t first_line, tc_error *err) {
    return parse(out, &(parser){.at = text}, name, first_line, err);
}

tc_status tc_json_parse_job(json_t **out, const char *text, const char *name, size_t first_line,
                            tc_error *err) {
    return parse(out, &(parser){.at = text, .spells_out = true}, name, first_line, err);
}
