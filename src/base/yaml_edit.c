#include "base/yaml.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void write_word(tc_text *out, const char *word) {
    json_t *read_back = tc_yaml_scalar(word), *string = tc_json_string(word);
    bool plain = json_is_string(read_back) && (isalpha((unsigned char)*word) || *word == '_' || *word == '/');
    for (const char *letter = word; plain && *letter; letter++) {
        plain = isalnum((unsigned char)*letter) || strchr("_-./", *letter);
    }
    if (plain) {
        tc_text_puts(out, word);
    } else {
        tc_json_write(out, string, 0);
    }
    json_decref(read_back);
    json_decref(string);
}

/* PyYAML takes 1e-08 for text, and 1.0e-08 for a number. */
static void write_number(tc_text *out, const json_t *value) {
    tc_text number = {0};
    json_t *plain = tc_json_number(json_real_value(value)); /* as it will be read back */
    tc_json_write(&number, plain, 0);
    json_decref(plain);
    const char *digits = tc_text_string(&number), *exponent = strchr(digits, 'e');
    if (exponent) {
        tc_text_printf(out, "%.*s%se%s%s", (int)(exponent - digits), digits, strchr(digits, '.') ? "" : ".0",
                       isdigit((unsigned char)exponent[1]) ? "+" : "", exponent + 1);
    } else {
        tc_text_puts(out, digits);
    }
    tc_text_free(&number);
}

void tc_yaml_write_flow(tc_text *out, const json_t *value) {
    if (json_is_string(value)) {
        write_word(out, json_string_value(value));
    } else if (json_is_real(value)) {
        write_number(out, value);
    } else if (json_is_array(value)) {
        tc_text_puts(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            tc_text_puts(out, i ? ", " : "");
            tc_yaml_write_flow(out, json_array_get(value, i));
        }
        tc_text_puts(out, "]");
    } else if (json_is_object(value)) {
        const char *key, *separator = "";
        json_t *member;
        tc_text_puts(out, "{");
        json_object_foreach((json_t *)value, key, member) {
            tc_text_puts(out, separator);
            write_word(out, key);
            tc_text_puts(out, ": ");
            tc_yaml_write_flow(out, member);
            separator = ", ";
        }
        tc_text_puts(out, "}");
    } else {
        tc_json_write(out, value, 0);
    }
}

static void write_member(tc_text *out, const char *key, const json_t *value, size_t indent) {
    tc_text_repeat(out, ' ', indent);
    write_word(out, key);
    if (json_object_size(value) > 0) {
        tc_text_puts(out, ":\n");
        tc_yaml_write_block(out, value, indent + 2);
    } else {
        tc_text_puts(out, ": ");
        tc_yaml_write_flow(out, value);
        tc_text_puts(out, "\n");
    }
}

void tc_yaml_write_block(tc_text *out, const json_t *object, size_t indent) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        write_member(out, key, value, indent);
    }
}

void tc_tree_set(json_t *object, const char *path, json_t *value) {
    size_t length = strcspn(path, ".");
    json_t *child = json_object_getn(object, path, length);
    if (!path[length] && value) {
        json_object_set(object, path, value);
    } else if (!path[length]) {
        json_object_del(object, path);
    } else if (value || json_is_object(child)) {
        child = json_is_object(child) ? json_copy(child) : json_object();
        tc_tree_set(child, path + length + 1, value);
        json_object_setn_new(object, path, length, child);
    }
}

/* The length of the line break at `at`, as libyaml counts them: NEL, LS and PS too. */
static size_t break_length(const char *at) {
    return tc_starts_with(at, "\r\n") || tc_starts_with(at, "\xc2\x85") ? 2
           : tc_starts_with(at, "\xe2\x80\xa8") || tc_starts_with(at, "\xe2\x80\xa9")
               ? 3
               : *at == '\n' || *at == '\r';
}

static size_t offset_of(const char *text, tc_yaml_mark mark) {
    const char *at = text;
    for (size_t line = 0; *at && line < mark.line;) {
        size_t length = break_length(at);
        line += length > 0;
        at += length > 0 ? length : 1;
    }
    for (size_t column = 0; *at && column < mark.column; column++) {
        while ((*++at & 0xc0) == 0x80) {
        }
    }
    return (size_t)(at - text);
}

/* Where the line after a value starts. A block scalar ends there itself. */
static size_t line_after(const char *text, tc_yaml_mark end) {
    return offset_of(text, (tc_yaml_mark){end.line + (end.column > 0), 0});
}

static void splice(tc_text *text, size_t start, size_t end, tc_text *middle) {
    tc_text whole = {0};
    tc_text_append(&whole, tc_text_string(text), start);
    tc_text_puts(&whole, tc_text_string(middle));
    tc_text_puts(&whole, tc_text_string(text) + end);
    whole.failed |= middle->failed;
    tc_text_free(text);
    tc_text_free(middle);
    *text = whole;
}

static void comment_out(tc_text *text, const tc_yaml_place *place) {
    const char *old = tc_text_string(text);
    size_t start = offset_of(old, (tc_yaml_mark){place->key.line, 0}),
           end = line_after(old, place->value_end);
    tc_text lines = {0};
    for (size_t at = start; at < end; at++) {
        tc_text_puts(&lines, at == start || old[at - 1] == '\n' ? "# " : "");
        tc_text_append(&lines, old + at, 1);
    }
    splice(text, start, end, &lines);
}

static void replace(tc_text *text, const tc_yaml_place *place, const json_t *value) {
    const char *old = tc_text_string(text);
    size_t end = offset_of(old, place->value_end), next_line = line_after(old, place->value_end);
    tc_text new = {0};
    tc_text_printf(&new, ":%s%s", *place->anchor ? " &" : "", place->anchor);
    if (json_object_size(value) > 0) {
        tc_text_append(&new, old + end, next_line - end); /* the line's comment */
        tc_text_puts(&new, next_line > end ? "" : "\n");
        tc_yaml_write_block(&new, value, place->key.column + 2);
        splice(text, offset_of(old, place->key_end), next_line, &new);
        return;
    }
    tc_text_puts(&new, " ");
    tc_yaml_write_flow(&new, value);
    tc_text_puts(&new, next_line > end ? "" : "\n");
    splice(text, offset_of(old, place->key_end), end, &new);
}

static void insert(tc_text *text, size_t at, size_t indent, const char *key, const json_t *value) {
    tc_text line = {0};
    write_member(&line, key, value, indent);
    splice(text, at, at, &line);
}

static tc_status locate(tc_yaml_place *place, const tc_text *text, const char *path, const char *name,
                        tc_error *err) {
    json_t *tree;
    *place = (tc_yaml_place){.path = path};
    TC_TRY(tc_yaml_parse(&tree, tc_text_string(text), name, place, err));
    json_decref(tree);
    return TC_OK;
}

/* Writes what `tree` holds at `path`. Where the text has no place for that, it writes the section above. */
static tc_status write_path(tc_text *text, char *path, const json_t *tree, const char *name, tc_error *err) {
    const json_t *value = tc_json_at(tree, path);
    tc_yaml_place place;
    TC_TRY(locate(&place, text, path, name, err));
    char *dot = strrchr(path, '.');
    if (place.found && value) {
        replace(text, &place, value);
    } else if (place.found) {
        comment_out(text, &place);
    } else if (!dot) {
        insert(text, text->length, 0, path, value ? value : json_null());
    } else {
        *dot = '\0';
        TC_TRY(locate(&place, text, path, name, err));
        if (!place.found || place.child_column == 0) {
            return write_path(text, path, tree, name, err);
        }
        insert(text, line_after(tc_text_string(text), place.value_end), place.child_column, dot + 1,
               value ? value : json_null());
    }
    return text->failed ? tc_no_memory(err) : TC_OK;
}

static bool holds(const tc_text *text, const char *path, const json_t *value) {
    json_t *tree = NULL;
    tc_error ignored;
    bool parsed = tc_yaml_parse(&tree, tc_text_string(text), "", NULL, &ignored) == TC_OK;
    const json_t *found = tc_json_at(tree, path);
    tc_text ours = {0}, theirs = {0};
    tc_yaml_write_flow(&ours, value ? value : json_null());
    tc_yaml_write_flow(&theirs, found ? found : json_null());
    bool same = parsed && strcmp(tc_text_string(&ours), tc_text_string(&theirs)) == 0;
    tc_text_free(&ours);
    tc_text_free(&theirs);
    json_decref(tree);
    return same;
}

tc_status tc_yaml_set(tc_text *text, const char *path, json_t *value, const char *name, tc_error *err) {
    json_t *tree;
    if (holds(text, path, value)) {
        return TC_OK;
    }
    TC_TRY(tc_yaml_parse(&tree, tc_text_string(text), name, NULL, err));
    tree = json_is_null(tree) ? json_object() : tree;
    tc_tree_set(tree, path, value);
    tc_text_puts(text, text->length > 0 && !tc_ends_with(text->data, "\n") ? "\n" : "");
    char *copy = strdup(path);
    tc_status status = copy && tree ? write_path(text, copy, tree, name, err) : tc_no_memory(err);
    if (status == TC_OK && !holds(text, path, value)) {
        status = tc_bad_input(err,
                              "%s: %.100s cannot be set in this file; write the file as plain `key: value` "
                              "lines, from the first column",
                              name, path);
    }
    free(copy);
    json_decref(tree);
    return status;
}
