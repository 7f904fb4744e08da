#include "store/privacy.h"

#include "base/paths.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static void add_name(json_t *names, const char *name) {
    if (name && *name) {
        tc_note(names, "%s", name);
    }
}

json_t *tc_private_names(void) {
    json_t *names = json_array();
    char host[256] = "", buffer[4096];
    gethostname(host, sizeof host - 1);
    add_name(names, host);
    host[strcspn(host, ".")] = '\0';
    add_name(names, host);
    struct passwd entry, *found = NULL;
    getpwuid_r(getuid(), &entry, buffer, sizeof buffer, &found);
    add_name(names, found ? found->pw_name : NULL);
    add_name(names, getenv("USER"));
    add_name(names, getenv("LOGNAME"));
    return names;
}

static bool is_among(const char *key, const char *const *keys) {
    while (*keys && strcasecmp(*keys, key) != 0) {
        keys++;
    }
    return *keys != NULL;
}

static size_t name_length(const char *text, const char *at, const json_t *names) {
    for (size_t i = 0; i < json_array_size(names) && (at == text || !isalnum((unsigned char)at[-1])); i++) {
        const json_t *name = json_array_get(names, i);
        size_t length = json_string_length(name);
        if (strncasecmp(at, json_string_value(name), length) == 0 && !isalnum((unsigned char)at[length])) {
            return length;
        }
    }
    return 0;
}

static void set_without_names(json_t *string, const char *text, const json_t *names) {
    tc_text clean = {0};
    for (const char *at = text; *at;) {
        size_t length = name_length(text, at, names);
        tc_text_append(&clean, length ? "anonymous" : at, length ? strlen("anonymous") : 1);
        at += length ? length : 1;
    }
    json_string_set(string, tc_text_string(&clean));
    tc_text_free(&clean);
}

static void clean_text(json_t *string, const json_t *names, bool is_path) {
    if (!names && !strpbrk(json_string_value(string), "/\\")) {
        return;
    }
    tc_text shortened = {0};
    tc_paths_shorten(&shortened, json_string_value(string), is_path);
    set_without_names(string, tc_text_string(&shortened), names);
    tc_text_free(&shortened);
}

/* An id such as suite/V100/5 only looks like a path. Cut short, it would no longer tell its record. */
static bool is_chosen_id(const char *key, const json_t *value) {
    const char *text = json_string_value(value);
    return strcmp(key, "id") == 0 && text && strpbrk(text, "/\\") && !tc_paths_have_root(text);
}

static void clean(json_t *value, const json_t *names, bool is_path) {
    static const char *const path_keys[] = {"command", "file",   "files",   "logs", "path",
                                            "folder",  "script", "dataset", NULL};
    static const char *const private_keys[] = {"user", "username", "host",    "hostname", "nodelist",
                                               "uuid", "serial",   "account", NULL};
    /* These hold our own words, which must stay as they are for a user who is called adam. */
    static const char *const own_words[] = {"id",          "kind",           "status", "job",
                                            "environment", "implementation", "source", NULL};
    if (json_is_string(value)) {
        clean_text(value, names, is_path);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        clean(json_array_get(value, i), names, is_path);
    }
    const char *key;
    json_t *member;
    void *next;
    json_object_foreach_safe(value, next, key, member) {
        if (is_among(key, private_keys) && json_is_string(member)) {
            json_object_del(value, key);
        } else if (is_chosen_id(key, member)) {
            set_without_names(member, json_string_value(member), names);
        } else {
            clean(member, is_among(key, own_words) || strcmp(key, "memory_kind") == 0 ? NULL : names,
                  is_among(key, path_keys));
        }
    }
}

void tc_record_anonymize(json_t *record, const json_t *names) {
    static const char *const named[] = {"model", "teacher", "dataset", "tokenizer", "device", "trainer"};
    for (size_t i = 0; i < TC_COUNT_OF(named); i++) {
        json_t *value = json_object_get(json_object_get(record, "job"), named[i]);
        if (json_is_string(value)) {
            json_string_set(value, tc_path_file_name(json_string_value(value)));
        }
    }
    json_t *model = tc_json_at(record, "job.model");
    if (json_is_string(model) && strpbrk(json_string_value(model), "/\\.")) {
        clean_text(model, names, false);
    }
    clean(record, names, false);
}
