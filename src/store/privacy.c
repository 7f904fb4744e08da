#include "store/privacy.h"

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

/* The length of the folders of an absolute path that starts here, or 0. */
static size_t folders_length(const char *text, const char *at) {
    bool rooted = (at[0] == '/' && at[1] != '/') || at[0] == '~';
    if (!rooted || (at > text && !strchr(" \"'=(:,[", at[-1]))) {
        return 0;
    }
    size_t length = at == text ? strlen(at) : strcspn(at, " \"'),]"); /* a lone path may hold spaces */
    while (length > 0 && at[length - 1] == '/') {
        length--;
    }
    while (length > 0 && at[length - 1] != '/') {
        length--;
    }
    return length;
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

static void clean_text(json_t *string, const json_t *names) {
    const char *text = json_string_value(string);
    if (!names && !strchr(text, '/')) {
        return;
    }
    tc_text clean = {0};
    for (const char *at = text; *at;) {
        size_t length = folders_length(text, at);
        if (length == 0 && (length = name_length(text, at, names)) > 0) {
            tc_text_puts(&clean, "anonymous");
        } else if (length == 0) {
            tc_text_append(&clean, at, length = 1);
        }
        at += length;
    }
    json_string_set(string, tc_text_string(&clean));
    tc_text_free(&clean);
}

static void clean(json_t *value, const json_t *names) {
    static const char *const private_keys[] = {"user", "username", "host",    "hostname", "nodelist",
                                               "uuid", "serial",   "account", NULL};
    /* These hold our own words, which must stay as they are for a user who is called adam. */
    static const char *const own_words[] = {"id",          "kind",           "status", "job",
                                            "environment", "implementation", "source", NULL};
    if (json_is_string(value)) {
        clean_text(value, names);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        clean(json_array_get(value, i), names);
    }
    const char *key;
    json_t *member;
    void *next;
    json_object_foreach_safe(value, next, key, member) {
        if (is_among(key, private_keys) && json_is_string(member)) {
            json_object_del(value, key);
        } else {
            clean(member, is_among(key, own_words) || strcmp(key, "memory_kind") == 0 ? NULL : names);
        }
    }
}

void tc_record_anonymize(json_t *record, const json_t *names) {
    json_t *model = tc_json_at(record, "job.model");
    if (json_is_string(model) && strpbrk(json_string_value(model), "/.")) {
        clean_text(model, names);
    }
    clean(record, names);
}
