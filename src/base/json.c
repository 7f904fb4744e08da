#include "base/json.h"

#include "base/data.h"
#include "base/memory.h"
#include "base/utf8.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t string_length(const char *text) {
    size_t length = 1;
    while (text[length] && text[length] != '"') {
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    }
    return length + (text[length] == '"');
}

static size_t comment_length(const char *text) {
    if (tc_starts_with(text, "//")) {
        return strcspn(text, "\n");
    }
    if (!tc_starts_with(text, "/*")) {
        return 0;
    }
    const char *end = strstr(text + 2, "*/");
    return end ? (size_t)(end + 2 - text) : strlen(text);
}

static size_t append_foreign_word(tc_text *out, const char *text, bool quote) {
    static const struct {
        const char *from, *to;
    } words[] = {{"NaN", "null"},  {"Infinity", "null"}, {"-Infinity", "null"},
                 {"None", "null"}, {"True", "true"},     {"False", "false"}};
    for (size_t i = 0; i < TC_COUNT_OF(words); i++) {
        if (*text == *words[i].from && tc_starts_with(text, words[i].from)) {
            bool number = i < 3;
            tc_text_printf(out, quote && number ? "\"%s\"" : "%s",
                           quote && number ? words[i].from : words[i].to);
            return strlen(words[i].from);
        }
    }
    return 0;
}

/* jansson refuses integers beyond 64 bits, such as the 10^30 that Hugging Face writes for "no limit". */
static size_t append_number(tc_text *out, const char *text) {
    size_t length = strspn(text, "0123456789.eE+-");
    tc_text_append(out, text, length);
    if (length > 18 && strspn(text, "0123456789") == length) {
        tc_text_puts(out, ".0");
    }
    return length;
}

/* Rewrites the text as strict JSON, keeping its line numbers. */
static void make_strict(tc_text *out, const char *text, bool quote) {
    size_t open_comma = 0; /* the output's length just after a comma that no value has followed */
    for (size_t length; *text; text += length) {
        if ((length = comment_length(text)) > 0 || (length = strspn(text, " \t\n")) > 0) {
            for (size_t i = 0; i < length; i++) {
                tc_text_puts(out, text[i] == '\n' ? "\n" : " ");
            }
            continue;
        }
        if ((*text == '}' || *text == ']') && open_comma > 0) {
            out->data[open_comma - 1] = ' ';
        }
        if (*text >= '0' && *text <= '9') {
            length = append_number(out, text);
        } else if ((length = append_foreign_word(out, text, quote)) == 0) {
            length = *text == '"' ? string_length(text) : 1;
            tc_text_append(out, text, length);
        }
        open_comma = *text == ',' ? out->length : 0;
    }
}

static const char *remedy_for(const json_error_t *problem) {
    if (json_error_code(problem) == json_error_premature_end_of_input) {
        return "it looks cut off, so copy or save it again";
    }
    if (json_error_code(problem) == json_error_duplicate_key) {
        return "keep one of the two";
    }
    if (strstr(problem->text, "'''") || strstr(problem->text, "“") || strstr(problem->text, "”")) {
        return "JSON takes only plain double quotes (\")";
    }
    return "correct it there";
}

/* With `quote`, NaN and Infinity become strings. */
static tc_status parse(json_t **out, const char *text, const char *name, size_t first_line, bool quote,
                       tc_error *err) {
    const size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES;
    json_error_t problem;
    if ((*out = json_loads(text, flags, &problem))) {
        return TC_OK;
    }
    if (text[strspn(text, " \t\n")] == '\0') {
        return tc_bad_input(err, "%s: it is empty, where JSON was expected", name);
    }
    tc_text strict = {0};
    make_strict(&strict, text, quote);
    bool failed = strict.failed;
    *out = failed ? NULL : json_loads(tc_text_string(&strict), flags, &problem);
    tc_text_free(&strict);
    if (*out) {
        return TC_OK;
    }
    if (failed || json_error_code(&problem) == json_error_out_of_memory) {
        return tc_no_memory(err);
    }
    return tc_bad_input(err, "%s:%zu:%d: not valid JSON (%s); %s", name,
                        first_line + (size_t)problem.line - 1, problem.column, problem.text,
                        remedy_for(&problem));
}

tc_status tc_json_parse(json_t **out, const char *text, const char *name, size_t first_line, tc_error *err) {
    return parse(out, text, name, first_line, false, err);
}

static tc_status read_with(tc_status (*read)(tc_text *, const char *, tc_error *), json_t **out,
                           const char *name, bool quote, tc_error *err) {
    tc_text text = {0};
    tc_status status = read(&text, name, err);
    if (status == TC_OK) {
        status = parse(out, tc_text_string(&text), name, 1, quote, err);
    }
    tc_text_free(&text);
    return status;
}

tc_status tc_json_read(json_t **out, const char *path, tc_error *err) {
    return read_with(tc_input_read, out, path, false, err);
}

tc_status tc_json_read_job(json_t **out, const char *path, tc_error *err) {
    return read_with(tc_input_read, out, path, true, err);
}

tc_status tc_json_read_data(json_t **out, const char *name, tc_error *err) {
    return read_with(tc_data_read, out, name, false, err);
}

static tc_status next_line(json_t **out, bool *more, tc_lines *lines, bool quote, tc_error *err) {
    *out = NULL;
    *more = false;
    char *line;
    do {
        TC_TRY(tc_lines_next(lines, &line, err));
        line = line ? tc_trim(line) : NULL;
    } while (line && (*line == '\0' || *line == '#' || tc_starts_with(line, "//")));
    if (line && (strcmp(line, "[") == 0 || strcmp(line, "{") == 0)) {
        return tc_bad_input(
            err,
            "%s:%zu: this JSON runs over several lines; give one object on each line, as `jq -c` writes it",
            tc_lines_name(lines), tc_lines_number(lines));
    }
    *more = line != NULL;
    return line ? parse(out, line, tc_lines_name(lines), tc_lines_number(lines), quote, err) : TC_OK;
}

tc_status tc_json_next_line(json_t **out, bool *more, tc_lines *lines, tc_error *err) {
    return next_line(out, more, lines, false, err);
}

tc_status tc_json_next_job(json_t **out, bool *more, tc_lines *lines, tc_error *err) {
    return next_line(out, more, lines, true, err);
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
