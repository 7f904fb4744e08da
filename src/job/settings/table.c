/* The tables of data/configs, whose README describes their rows. */
#include "job/settings/file.h"

#include "base/data.h"
#include "base/notes.h"
#include "base/yaml.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

enum { MOST_NESTING = 4 };

typedef struct {
    const char *verb;
    const char *words;
    const char *remark;   /* what follows " : " */
    const char *argument; /* what $ stands for in a path */
} table_row;

typedef void (*row_visitor)(const table_row *row, void *user);

/* A row goes on over the lines that start with a space. */
static tc_status visit_rows(const char *name, const char *argument, int nesting, row_visitor visit,
                            void *user, tc_error *err) {
    char path[160];
    snprintf(path, sizeof path, "configs/%s.txt", name);
    tc_text table = {0};
    tc_status status = nesting < MOST_NESTING ? tc_data_read(&table, path, err)
                                              : tc_bad_input(err, "%s is like itself", path);
    for (char *next = table.data, *start; status == TC_OK && (start = next);) {
        while ((next = strchr(next, '\n')) && next[1] == ' ') {
            *next = ' ';
        }
        if (next) {
            *next++ = '\0';
        }
        char *remark = strstr(start, " : "), *words = strchr(start, ' ');
        if (*start == '#' || !words) {
            continue;
        }
        if (remark) {
            *remark = '\0';
        }
        *words = '\0';
        table_row current = {start, words + 1, remark ? remark + 3 : "", argument};
        tc_settings_word other, its_argument = {""};
        if (strcmp(start, "like") == 0 && tc_settings_next_word(&other, &current.words)) {
            tc_settings_next_word(&its_argument, &current.words);
            status = visit_rows(other.text, its_argument.text, nesting + 1, visit, user, err);
        } else {
            visit(&current, user);
        }
    }
    tc_text_free(&table);
    return status;
}

/* Cuts PATH=VALUE in two. NULL without a value. */
static char *cut_value(char *word) {
    char *equals = strchr(word, '=');
    if (equals) {
        *equals++ = '\0';
    }
    return equals;
}

static bool has_value(const json_t *value, const char *wanted) {
    const char *text =
        json_is_boolean(value) ? json_is_true(value) ? "true" : "false" : json_string_value(value);
    if (!wanted || strcmp(wanted, "*") == 0) {
        return !tc_settings_is_off(value) && !(text && strcmp(text, "auto") == 0);
    }
    char number[32], choices[sizeof(tc_settings_word)];
    if (json_is_number(value)) {
        snprintf(number, sizeof number, "%g", json_number_value(value));
        text = number;
    }
    snprintf(choices, sizeof choices, "%s", wanted);
    for (char *rest = choices, *choice; text && (choice = strsep(&rest, "|"));) {
        if (fnmatch(choice, text, FNM_CASEFOLD) == 0) {
            return true;
        }
    }
    return false;
}

static void give_all(tc_settings_file *file, const char *assignments,
                     void (*give)(tc_settings_file *, const char *, const char *)) {
    char list[sizeof(tc_settings_word)];
    snprintf(list, sizeof list, "%s", assignments);
    for (char *rest = list, *key; (key = strsep(&rest, ","));) {
        const char *value = cut_value(key);
        if (value) {
            give(file, key, value);
        }
    }
}

static bool is(const table_row *row, const char *verb) {
    return *row->verb == *verb && strcmp(row->verb, verb) == 0;
}

static void act(tc_settings_file *file, const table_row *row, const char *keys, const char *path,
                const char *wanted) {
    json_t *value = json_object_get(file->unread, path);
    if (value && !wanted && is(row, "set")) {
        if (tc_settings_take_switch(file, path)) {
            give_all(file, keys, tc_settings_state);
        }
        return;
    }
    if (!value || !(has_value(value, wanted) || (!wanted && is(row, "harmless")))) {
        return;
    }
    if (is(row, "refuse")) {
        tc_settings_refuse(file, path, row->remark);
        return;
    }
    if (is(row, "name")) {
        json_object_set(file->named, path, value);
        return;
    }
    give_all(file, keys, tc_settings_state);
    if (is(row, "minor")) {
        json_object_set(file->minor, path, value);
    } else if (is(row, "near")) {
        tc_text setting = {0};
        tc_settings_describe(&setting, path, value);
        tc_note(file->settings->notes, "%s in %s is not modelled: %s.", tc_text_string(&setting), file->name,
                row->remark);
        tc_text_free(&setting);
    }
    json_object_del(file->unread, path);
}

static void act_on_matches(tc_settings_file *file, const table_row *row, const char *keys, char *word) {
    const char *wanted = cut_value(word), *pattern = strcmp(word, "$") == 0 ? row->argument : word;
    size_t fixed = strcspn(pattern, "*");
    if (!pattern[fixed]) {
        act(file, row, keys, pattern, wanted);
        return;
    }
    const char *path, *tail = strrchr(pattern, '*') + 1;
    json_t *value;
    void *next;
    json_object_foreach_safe(file->unread, next, path, value) {
        if (strncmp(path, pattern, fixed) == 0 && tc_ends_with(path, tail) &&
            fnmatch(pattern, path, 0) == 0) {
            json_t *kept = json_string_nocheck(path); /* taking the setting frees its path */
            act(file, row, keys, kept ? json_string_value(kept) : "", wanted);
            json_decref(kept);
        }
    }
}

static bool any_unread(const tc_settings_file *file, const char *paths) {
    tc_settings_word path;
    while (tc_settings_next_word(&path, &paths)) {
        if (json_object_get(file->unread, path.text)) {
            return true;
        }
    }
    return false;
}

static void apply_row(const table_row *row, void *user) {
    tc_settings_file *file = user;
    const char *words = row->words;
    tc_settings_word keys = {""}, word;
    if (file->status != TC_OK || is(row, "write")) {
        return;
    }
    if (is(row, "copy") || is(row, "count") || is(row, "set") || is(row, "near")) {
        tc_settings_next_word(&keys, &words);
    }
    if (is(row, "copy") || is(row, "count")) {
        if (any_unread(file, words) && (is(row, "copy") || tc_settings_take_number(file, words) > 0)) {
            tc_settings_copy(file, keys.text, words);
        }
        return;
    }
    while (tc_settings_next_word(&word, &words)) {
        if (is(row, "default")) {
            give_all(file, word.text, tc_settings_imply);
        } else {
            act_on_matches(file, row, keys.text, word.text);
        }
    }
}

void tc_settings_apply_table(tc_settings_file *file, const char *name) {
    tc_status status = file->status == TC_OK ? visit_rows(name, "", 0, apply_row, file, file->err) : TC_OK;
    file->status = file->status == TC_OK ? status : file->status;
}

typedef struct {
    json_t *edits;
    const json_t *config;
    const char *key;
    json_t *value;
    bool found;
} spelling;

static void spell_row(const table_row *row, void *user) {
    spelling *wanted = user;
    const char *words = row->words;
    tc_settings_word word;
    if (wanted->found || !is(row, "write") || !tc_settings_next_word(&word, &words)) {
        return;
    }
    const char *value = cut_value(word.text);
    if (strcmp(word.text, wanted->key) != 0 || !has_value(wanted->value, value)) {
        return;
    }
    while (tc_settings_next_word(&word, &words)) {
        const char *text = cut_value(word.text), *path = word.text + (*word.text == '?' || *word.text == '!');
        path = strcmp(path, "$") == 0 ? row->argument : path;
        bool present = tc_json_at(wanted->config, path) != NULL;
        if (*word.text == '!' && !present) {
            return;
        }
        wanted->found = true;
        if (text && (present || *word.text != '?')) {
            json_object_set_new(wanted->edits, path,
                                strcmp(text, "$") == 0 ? json_incref(wanted->value) : tc_yaml_scalar(text));
        }
    }
}

bool tc_settings_spell(json_t *edits, const char *name, const json_t *config, const char *key,
                       json_t *value) {
    spelling wanted = {edits, config, key, value};
    tc_error ignored;
    return visit_rows(name, "", 0, spell_row, &wanted, &ignored) == TC_OK && wanted.found;
}
