/* The data sets that a config names. They become `dataset` only if all of them are on this machine. */
#include "job/settings/file.h"

#include "base/files.h"
#include "base/notes.h"
#include "base/yaml.h"

#include <glob.h>
#include <string.h>

static void add_found(tc_settings_file *file, json_t *entry, const char *path) {
    json_t *found = json_copy(entry);
    json_object_del(found, "data_files");
    tc_json_set_string(found, "path", path);
    tc_settings_state_value(file, "_datasets", json_array());
    json_array_append_new(tc_settings_given(file, "_datasets"), found);
}

static void add_path(tc_settings_file *file, json_t *entry, const char *folder, const char *given) {
    tc_text wanted = {0}, path = {0};
    tc_text_printf(&wanted, "%s%s%s", folder, *folder ? "/" : "", given);
    const char *name = tc_text_string(&wanted), *star = strchr(name, '*');
    glob_t matches = {0};
    if (tc_settings_find_path(&path, file, name)) {
        add_found(file, entry, tc_text_string(&path));
    } else if (star && !strchr(star, '/') && glob(name, 0, NULL, &matches) == 0) { /* part-*.jsonl */
        for (size_t i = 0; i < matches.gl_pathc; i++) {
            add_found(file, entry, matches.gl_pathv[i]);
        }
    } else if (json_object_get(entry, "evaluation")) {
        tc_note_detail(file->settings->notes, "%.200s is not on this machine, so evaluation is left out.",
                       name);
    } else {
        tc_settings_state(file, "_missing_dataset", name);
    }
    globfree(&matches);
    tc_text_free(&wanted);
    tc_text_free(&path);
}

void tc_settings_add_dataset(tc_settings_file *file, json_t *entry) {
    const char *path = tc_json_get_string(entry, "path");
    json_t *files = json_object_get(entry, "data_files");
    files = json_is_object(files) ? json_object_get(files, "train") : files;
    if (path && !tc_settings_is_off(files)) {
        bool is_format = tc_settings_among(path, "json csv parquet arrow text", ' ');
        for (size_t i = 0; i < (json_is_array(files) ? json_array_size(files) : 1); i++) {
            const char *name = json_string_value(json_is_array(files) ? json_array_get(files, i) : files);
            add_path(file, entry, is_format || (name && tc_file_exists(name)) ? "" : path, name ? name : "?");
        }
    } else if (path) {
        add_path(file, entry, "", path);
    } else {
        tc_settings_state(file, "_missing_dataset", "without a path");
    }
    json_decref(entry);
}

bool tc_settings_evaluates(const tc_settings_file *file) {
    return (tc_settings_given(file, "eval_steps") || tc_settings_given(file, "evals_per_epoch") ||
            !tc_settings_is_off(tc_settings_peek(file, "evals_per_epoch"))) &&
           tc_settings_given(file, "_datasets");
}

json_t *tc_dataset_fields(const json_t *entry, const char *const (*columns)[2], size_t count) {
    json_t *fields = NULL;
    for (size_t i = 0; i < count; i++) {
        json_t *column = json_object_get(entry, columns[i][1]);
        if (json_is_string(column)) {
            fields = fields ? fields : json_object();
            json_object_set(fields, columns[i][0], column);
        }
    }
    return fields;
}

void tc_settings_copy_dataset_option(tc_settings_file *file, const char *member, const char *paths) {
    json_t *value = tc_settings_take(file, paths);
    if (!tc_settings_is_off(value)) {
        tc_settings_state_value(file, "_dataset_options", json_object());
        tc_tree_set(tc_settings_given(file, "_dataset_options"), member, value);
    }
}
