/* jansson parses. What it refuses is tried once more, after the forms that Python and people write have been
 * spelt as JSON. */
#include "base/json.h"

#include <ctype.h>
#include <string.h>

enum { MOST_VALUES = 8000000, MOST_INTEGER_DIGITS = 18 };

#define DIGITS "0123456789"
#define BLANKS " \t\r\n"
#define NO_BREAK_SPACE "\xC2\xA0"

static size_t comment_length(const char *at) {
    if (at[0] != '/' || (at[1] != '/' && at[1] != '*')) {
        return 0;
    }
    const char *end = strstr(at + 2, at[1] == '*' ? "*/" : "\n");
    return end ? (size_t)(end - at) + (at[1] == '*' ? 2 : 0) : strlen(at);
}

static const char *skip_blanks(const char *at) {
    for (size_t length = 1; length > 0; at += length) {
        length = tc_starts_with(at, NO_BREAK_SPACE) ? 2 : strspn(at, BLANKS);
        length = length ? length : comment_length(at);
    }
    return at;
}

/* Python writes a byte of a path that is not UTF-8 as a lone low surrogate, \udc80 to \udcff. */
static size_t respell_string(tc_text *out, const char *start) {
    const char *at = start + 1, *copied = start;
    for (; *at && *at != '"'; at += *at == '\\' && at[1] ? 2 : 1) {
        bool after_high = at - start > 6 && tc_starts_with(at - 6, "\\ud") && strchr("89ab", at[-3]);
        if (!after_high && tc_starts_with(at, "\\udc") && strnlen(at, 6) == 6 &&
            isxdigit((unsigned char)at[4]) && isxdigit((unsigned char)at[5])) {
            tc_text_append(out, copied, (size_t)(at - copied));
            tc_text_puts(out, "\\ufffd");
            copied = at + 6;
        }
    }
    at += *at == '"';
    tc_text_append(out, copied, (size_t)(at - copied));
    return (size_t)(at - start);
}

/* Returns the length of the token that it took. Lines keep their numbers. */
static size_t respell_token(tc_text *out, const char *at, bool spells_out) {
    static const struct {
        const char *word, *json;
    } words[] = {{"True", "true"}, {"False", "false"}, {"None", "null"},
                 {"NaN"},          {"Infinity"},       {"-Infinity"}};
    if (*at == '"') {
        return respell_string(out, at);
    }
    size_t length = (size_t)(skip_blanks(at) - at);
    if (length > 0) {
        for (size_t i = 0; i < length; i++) {
            tc_text_append(out, at[i] == '\n' ? "\n" : " ", 1);
        }
        return length;
    }
    for (size_t i = 0; i < TC_COUNT_OF(words); i++) {
        if (*at == *words[i].word && tc_starts_with(at, words[i].word)) {
            tc_text_printf(out, !words[i].json && spells_out ? "\"%s\"" : "%s",
                           words[i].json ? words[i].json
                           : spells_out  ? words[i].word
                                         : "null");
            return strlen(words[i].word);
        }
    }
    if (isdigit((unsigned char)*at)) { /* Hugging Face writes 10^30 for "no limit" */
        length = strspn(at, DIGITS ".eE+-");
        tc_text_append(out, at, length);
        tc_text_puts(out, length > MOST_INTEGER_DIGITS && strspn(at, DIGITS) == length ? ".0" : "");
        return length;
    }
    const char *next = *at == ',' ? skip_blanks(at + 1) : "";
    tc_text_append(out, *next == '}' || *next == ']' ? " " : at, 1);
    return 1;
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

static const char *remedy_for(const json_error_t *problem, const char *text) {
    switch (json_error_code(problem)) {
    case json_error_stack_overflow:
        return "its nesting is over the limit of 2,048 levels";
    case json_error_invalid_utf8:
        return "save it as UTF-8";
    case json_error_duplicate_key:
        return "keep one of the two";
    case json_error_end_of_input_expected:
        return "keep one value, and nothing after it";
    default:
        break;
    }
    const char *rest = text + strnlen(text, (size_t)problem->position);
    if (json_error_code(problem) == json_error_premature_end_of_input ||
        (*skip_blanks(rest) == '\0' && rest > text && !strchr("}]", rest[-1]))) {
        return "it looks cut off, so copy or save it again";
    }
    return strstr(problem->text, "'''") || strstr(problem->text, "“")
               ? "JSON takes only plain double quotes (\")"
           : strstr(problem->text, "escape") ? "write a backslash as \\\\"
                                             : "correct it there";
}

static tc_status parse(json_t **out, const char *text, bool spells_out, const char *name, size_t first_line,
                       tc_error *err) {
    const size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES;
    *out = NULL;
    if (*skip_blanks(text) == '\0') {
        return tc_bad_input(err, "%s: it is empty, where JSON was expected", name);
    }
    if (has_too_many_values(text)) {
        return tc_bad_input(err, "%s: this JSON is over the limit of 8,000,000 values; split it up", name);
    }
    if ((*out = json_loads(text, flags, NULL))) {
        return TC_OK;
    }
    tc_text respelt = {0};
    for (const char *at = text; *at;) {
        at += respell_token(&respelt, at, spells_out);
    }
    json_error_t problem = {0};
    *out = respelt.failed ? NULL : json_loads(respelt.data, flags, &problem);
    /* jansson gives no text when it could not allocate. */
    tc_status status = *out ? TC_OK
                       : !problem.text[0]
                           ? tc_no_memory(err)
                           : tc_bad_input(err, "%s:%zu:%d: not valid JSON (%s); %s", name,
                                          first_line + (size_t)problem.line - 1, problem.column, problem.text,
                                          remedy_for(&problem, tc_text_string(&respelt)));
    tc_text_free(&respelt);
    return status;
}

tc_status tc_json_parse(json_t **out, const char *text, const char *name, size_t first_line, tc_error *err) {
    return parse(out, text, false, name, first_line, err);
}

tc_status tc_json_parse_job(json_t **out, const char *text, const char *name, size_t first_line,
                            tc_error *err) {
    return parse(out, text, true, name, first_line, err);
}
