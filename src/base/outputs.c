#include "base/outputs.h"

#include "base/files.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MARKED_BYTES = 4096 };

static bool leads_to(const char *path, const struct stat *file) {
    struct stat facts;
    return stat(path, &facts) == 0 && facts.st_dev == file->st_dev && facts.st_ino == file->st_ino;
}

/* A word may name a part of a file, as models.py:build and cards.csv:H100 do. */
static bool word_names(const char *word, const struct stat *file) {
    const char *colon = strrchr(word, ':');
    char before[PATH_MAX];
    snprintf(before, sizeof before, "%.*s", colon ? (int)(colon - word) : 0, word);
    return leads_to(strcmp(word, "-") == 0 ? "/dev/stdin" : word, file) || leads_to(before, file);
}

static bool value_names(json_t *value, const json_t *except, const struct stat *file) {
    const char *key;
    json_t *item;
    size_t index;
    json_object_foreach(value, key, item) {
        if (value_names(item, except, file)) {
            return true;
        }
    }
    json_array_foreach(value, index, item) {
        if (value_names(item, except, file)) {
            return true;
        }
    }
    return value != except && json_is_string(value) && word_names(json_string_value(value), file);
}

static bool is_store(const struct stat *file) {
    static const char *const names[] = {TC_STORE_NAME, TC_STORE_NAME "-wal", TC_STORE_NAME "-shm",
                                        TC_STORE_NAME "-journal"};
    bool found = false;
    for (size_t i = 0; i < TC_COUNT_OF(names) && !found; i++) {
        tc_text path = {0};
        found = tc_home_path(&path, TC_HOME_DATA, names[i], NULL) == TC_OK && leads_to(path.data, file);
        tc_text_free(&path);
    }
    return found;
}

static bool has_mark(const char *path, const char *mark) {
    char start[MARKED_BYTES];
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(start, 1, sizeof start, file) : 0;
    if (file) {
        fclose(file);
    }
    return size > 0 && memmem(start, size, mark, strlen(mark));
}

static bool holds_data(struct stat *file, const char *path) {
    return stat(path, file) == 0 && S_ISREG(file->st_mode) && file->st_size > 0;
}

tc_status tc_output_check(const tc_call *call, const char *option, tc_error *err) {
    const json_t *named = tc_call_option(call, option);
    const char *path = json_string_value(named);
    struct stat file;
    if (!path || !holds_data(&file, path)) {
        return TC_OK;
    }
    if (is_store(&file)) {
        return tc_bad_input(err,
                            "%s is the store of measurements, which --%s would replace; name another file",
                            path, option);
    }
    const tc_request *request = call->request;
    if (tc_inputs_include(&file) || value_names(request->arguments, named, &file) ||
        value_names(request->options, named, &file) || value_names(request->job, named, &file) ||
        value_names(request->program, named, &file)) {
        return tc_bad_input(
            err, "%s is an input of this command, which --%s would replace; name another file", path, option);
    }
    return TC_OK;
}

tc_status tc_output_write(const tc_call *call, const char *option, const void *bytes, size_t size,
                          tc_error *err) {
    const char *path = tc_call_text(call, option);
    TC_TRY(tc_output_check(call, option, err));
    return path ? tc_file_write(path, bytes, size, err) : TC_OK;
}

tc_status tc_output_check_ours(const char *path, const char *mark, tc_error *err) {
    struct stat file;
    if (!holds_data(&file, path) || has_mark(path, mark)) {
        return TC_OK;
    }
    return tc_bad_input(err, "%s was not written by traincast, so it is left as it is; move it away first",
                        path);
}
