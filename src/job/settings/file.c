#include "job/settings/file.h"

#include "base/files.h"
#include "base/notes.h"
#include "base/units.h"
#include "job/job.h"
#include "model/models.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MOST_SETTINGS = 200000, LONGEST_PATH = 500, MOST_LISTED = 4000, FOLDERS_ABOVE = 5 };

bool tc_settings_next_word(tc_settings_word *word, const char **list) {
    *list += strspn(*list, " \n");
    size_t length = strcspn(*list, " \n"), kept = length < sizeof word->text ? length : sizeof word->text - 1;
    if (length > 0) {
        memcpy(word->text, *list, kept);
        word->text[kept] = '\0';
        *list += length;
    }
    return length > 0;
}

bool tc_settings_among(const char *word, const char *words, char separator) {
    size_t length = strlen(word);
    for (const char *at = words; at;) {
        if (strncasecmp(at, word, length) == 0 && (!at[length] || at[length] == separator)) {
            return true;
        }
        const char *end = strchr(at, separator);
        at = end ? end + 1 : NULL;
    }
    return false;
}

void tc_settings_fail(tc_settings_file *file, const char *format, ...) {
    if (file->status == TC_OK) {
        tc_text message = {0};
        va_list args;
        va_start(args, format);
        tc_text_vprintf(&message, format, args);
        va_end(args);
        file->status = tc_bad_input(file->err, "%s: %s", file->name, tc_text_string(&message));
        tc_text_free(&message);
    }
}

static bool is_text(const json_t *value, const char *text) {
    return json_is_string(value) && tc_same_name(json_string_value(value), text);
}

static json_t *find(tc_settings_word *path, const tc_settings_file *file, const char *paths) {
    while (tc_settings_next_word(path, &paths)) {
        json_t *value = json_object_get(file->values, path->text);
        if (value && !is_text(value, "auto")) {
            return value;
        }
    }
    return NULL;
}

json_t *tc_settings_peek(const tc_settings_file *file, const char *paths) {
    tc_settings_word path;
    return find(&path, file, paths);
}

json_t *tc_settings_take(tc_settings_file *file, const char *paths) {
    tc_settings_word path;
    for (const char *rest = paths; tc_settings_next_word(&path, &rest);) {
        json_object_del(file->unread, path.text);
    }
    return tc_settings_peek(file, paths);
}

double tc_settings_take_number(tc_settings_file *file, const char *paths) {
    tc_settings_word path;
    const json_t *value = find(&path, file, paths);
    double number = json_number_value(value);
    tc_settings_take(file, paths);
    if (value && !json_is_number(value) &&
        !(json_is_string(value) && tc_parse_count(json_string_value(value), &number))) {
        tc_settings_fail(file, "%s must be a number", path.text);
    }
    return number;
}

bool tc_settings_take_switch(tc_settings_file *file, const char *paths) {
    tc_settings_word path;
    json_t *value = find(&path, file, paths), *normal = NULL;
    tc_error why;
    tc_settings_take(file, paths);
    if (value &&
        tc_field_normalize(&normal, &(tc_field){{path.text}, TC_FIELD_SWITCH}, value, &why) != TC_OK) {
        tc_settings_fail(file, "%s", why.message);
    }
    return json_is_true(normal);
}

tc_settings_word tc_settings_peek_word(const tc_settings_file *file, const char *paths) {
    const char *text = json_string_value(tc_settings_peek(file, paths));
    tc_settings_word word = {""};
    for (size_t i = 0; text && text[i] && i + 1 < sizeof word.text; i++) {
        word.text[i] = (char)tolower((unsigned char)text[i]);
    }
    return word;
}

void tc_settings_take_section(tc_settings_file *file, const char *prefix) {
    const char *path;
    json_t *value;
    void *next;
    json_object_foreach_safe(file->unread, next, path, value) {
        if (tc_starts_with(path, prefix)) {
            json_object_del(file->unread, path);
        }
    }
}

/* Checks the value as that of `key`, and blames `path`. Takes the reference. */
static void give(tc_settings_file *file, json_t *keys, const char *key, const char *path, json_t *value) {
    const tc_field *known = tc_field_find(tc_job_fields, key);
    tc_field field = known ? *known : (tc_field){0};
    field.info.name = path;
    json_t *normal = known ? NULL : json_incref(value);
    tc_error why;
    if (!known && *key != '_') {
        tc_settings_fail(file, "its table in data/configs names %s, which is no job key", key);
    } else if (known && value && tc_field_normalize(&normal, &field, value, &why) != TC_OK) {
        tc_settings_fail(file, "%s", why.message);
    } else if (!json_object_get(keys, key) && json_object_set(keys, key, normal) != 0 &&
               file->status == TC_OK) {
        file->status = tc_no_memory(file->err);
    }
    json_decref(normal);
    json_decref(value);
}

bool tc_settings_copy(tc_settings_file *file, const char *key, const char *paths) {
    tc_settings_word path;
    json_t *value = find(&path, file, paths);
    tc_settings_take(file, paths);
    if (value) {
        give(file, file->stated, key, path.text, json_incref(value));
    }
    return value != NULL;
}

void tc_settings_state_value(tc_settings_file *file, const char *key, json_t *value) {
    give(file, file->stated, key, key, value);
}

void tc_settings_state(tc_settings_file *file, const char *key, const char *text) {
    tc_settings_state_value(file, key, tc_json_string(text));
}

void tc_settings_imply(tc_settings_file *file, const char *key, const char *text) {
    give(file, file->implied, key, key, tc_json_string(text));
}

json_t *tc_settings_given(const tc_settings_file *file, const char *key) {
    json_t *value = json_object_get(file->stated, key);
    return value ? value : json_object_get(file->implied, key);
}

bool tc_settings_gives(const tc_settings_file *file, const char *key, const char *text) {
    return is_text(tc_settings_given(file, key), text);
}

bool tc_settings_find_path(tc_text *out, const tc_settings_file *file, const char *given) {
    const char *slash = strrchr(file->name, '/');
    tc_text_puts(out, given);
    for (int above = 0; *given && !tc_file_exists(tc_text_string(out)); above++) {
        if (*given == '/' || above > FOLDERS_ABOVE) {
            return false;
        }
        tc_text_clear(out);
        tc_text_append(out, file->name, slash ? (size_t)(slash - file->name) + 1 : 0);
        for (int i = 0; i < above; i++) {
            tc_text_puts(out, "../");
        }
        tc_text_puts(out, given);
    }
    return *given;
}

void tc_settings_imply_model(tc_settings_file *file, const char *key, const char *paths) {
    const char *name = json_string_value(tc_settings_take(file, paths));
    if (name && *name) {
        tc_text model = {0};
        const char *revision = json_string_value(tc_settings_given(file, "_revision"));
        bool pinned = revision && strcmp(revision, "main") != 0 && strcmp(key, "model") == 0;
        if (strchr("./", *name) || tc_is_folder(name)) {
            tc_text_printf(&model, "%s%s", strchr("./", *name) ? "" : "./", name);
        } else if (pinned) {
            tc_text_printf(&model, "hf:%s@%s", name, revision);
        } else if (strpbrk(name, "/:") || tc_ends_with(name, ".py") || tc_file_exists(name)) {
            tc_text_puts(&model, name);
        } else if (!tc_builtin_of_hub_name(&model, name)) {
            tc_text_printf(&model, "hf:%s", name);
        }
        tc_settings_imply(file, key, tc_text_string(&model));
        tc_text_free(&model);
    }
}

void tc_settings_include(tc_settings_file *file, json_t *object, const char *prefix) {
    for (void *at = json_object_iter(object); at && file->status == TC_OK;
         at = json_object_iter_next(object, at)) {
        json_t *value = json_object_iter_value(at);
        tc_text path = {0};
        tc_text_printf(&path, "%s%s%s", prefix, json_object_iter_key(at), json_is_object(value) ? "." : "");
        if (path.length > LONGEST_PATH) {
            tc_settings_fail(file,
                             "the name %.40s... is over the limit of %d bytes, with those of its sections",
                             path.data, LONGEST_PATH);
        } else if (json_object_size(file->values) == MOST_SETTINGS) {
            tc_settings_fail(file, "it is over the limit of 200,000 settings");
        } else if (json_is_object(value)) {
            tc_settings_include(file, value, tc_text_string(&path));
        } else if (!json_is_null(value)) {
            json_object_set(file->values, tc_text_string(&path), value);
            json_object_set(file->unread, tc_text_string(&path), value);
        }
        tc_text_free(&path);
    }
}

bool tc_settings_is_off(const json_t *value) {
    return !value || json_is_null(value) || json_is_false(value) ||
           (json_is_number(value) && json_number_value(value) == 0) || is_text(value, "") ||
           is_text(value, "none") || is_text(value, "false") ||
           (json_is_array(value) && json_array_size(value) == 0);
}

void tc_settings_describe(tc_text *out, const char *path, const json_t *value) {
    if (tc_ends_with(path, "_key") || tc_ends_with(path, "token") || tc_ends_with(path, "secret") ||
        strcasestr(path, "password")) {
        tc_text_printf(out, "%.120s=...", path); /* answers get shared */
        return;
    }
    tc_text setting = {0};
    tc_text_printf(&setting, "%s=%s", path, json_is_string(value) ? json_string_value(value) : "");
    if (!json_is_string(value)) {
        tc_json_write(&setting, value ? value : json_true(), 0);
    }
    const char *text = tc_text_string(&setting);
    size_t length = strcspn(text, "\n");
    tc_text_printf(out, "%.*s", length < 120 ? (int)length : 120, text);
    tc_text_free(&setting);
}

void tc_settings_refuse(tc_settings_file *file, const char *path, const char *reason) {
    tc_text setting = {0};
    tc_settings_describe(&setting, path, json_object_get(file->values, path));
    json_array_append_new(file->settings->refusals,
                          json_pack("{sosososs}", "file", tc_json_string(file->name), "key",
                                    tc_json_string(path), "setting", tc_json_string(tc_text_string(&setting)),
                                    "reason", reason));
    json_object_del(file->unread, path);
    tc_text_free(&setting);
}

/* "flops_profiler.detailed" means nothing while "flops_profiler.enabled" is false. */
static bool is_in_disabled_section(const tc_settings_file *file, const char *path) {
    const char *dot = strrchr(path, '.');
    tc_settings_word enabled;
    snprintf(enabled.text, sizeof enabled.text, "%.*s.enabled", dot ? (int)(dot - path) : 0, path);
    return json_is_false(json_object_get(file->values, enabled.text));
}

static void note_settings(const tc_settings_file *file, json_t *settings, tc_note_code code,
                          const char *effect) {
    tc_text list = {0};
    const char *path;
    json_t *value;
    json_object_foreach(settings, path, value) {
        if (list.length > MOST_LISTED) {
            tc_text_puts(&list, " and perhaps more");
            break;
        }
        bool idle = settings == file->unread && !json_object_get(file->named, path) &&
                    (tc_settings_is_off(value) || is_text(value, "auto"));
        if (!idle && !is_in_disabled_section(file, path)) {
            tc_text_puts(&list, list.length ? ", " : "");
            tc_settings_describe(&list, path, value);
        }
    }
    if (list.length > 0) {
        tc_note_as(file->settings->notes, code, NULL, "%s from %s, %s: %s.",
                   code == TC_NOTE_CAUTION ? "Not modelled" : "Left out", file->name, effect,
                   tc_text_string(&list));
    }
    tc_text_free(&list);
}

static bool start(tc_settings *settings) {
    if (!settings->stated) {
        *settings = (tc_settings){json_object(), json_object(), json_array(), json_array(), json_array()};
    }
    return settings->stated && settings->implied && settings->notes && settings->names && settings->refusals;
}

/* A key that others refer to is read through them. */
static void take_variables(tc_settings_file *file) {
    for (const char *at = file->text; at && (at = strstr(at, "${"));) {
        at += strlen("${");
        json_object_deln(file->unread, at, strcspn(at, "}$\n"));
    }
}

static void read_file(tc_settings_file *file, const tc_settings_format *format) {
    tc_settings *settings = file->settings;
    format->read(file);
    tc_settings_apply_table(file, format->name);
    if (format->finish && file->status == TC_OK) {
        format->finish(file);
    }
    if (format->interpolates) {
        take_variables(file);
    }
    note_settings(file, file->unread, TC_NOTE_CAUTION, "though each may affect speed or memory");
    note_settings(file, file->minor, TC_NOTE_DETAIL, "as each moves speed or memory only a little");
    json_object_update(settings->stated, file->stated);
    (format->is_trainers ? json_object_update : json_object_update_missing)(settings->implied, file->implied);
    if (format->is_trainers && file->text) {
        json_decref(settings->config);
        settings->config = json_pack("{sssososo*sO*}", "format", format->name, "name",
                                     json_string_nocheck(file->name), "text", json_string_nocheck(file->text),
                                     "program", json_string(file->program), "deepspeed", file->deepspeed);
    }
    if (file->deepspeed && file->status == TC_OK) {
        const tc_settings_file part = {.name = tc_text_string(&file->deepspeed_name),
                                       .json = file->deepspeed};
        file->status = tc_settings_add(settings, &tc_deepspeed_format, &part, file->err);
    }
}

tc_status tc_settings_add(tc_settings *settings, const tc_settings_format *format,
                          const tc_settings_file *source, tc_error *err) {
    tc_settings_file file = {settings, source->name, source->text, source->program, source->json, .err = err};
    json_t **objects[] = {&file.values, &file.unread, &file.stated, &file.implied, &file.minor, &file.named};
    bool ready = start(settings);
    for (size_t i = 0; i < TC_COUNT_OF(objects); i++) {
        ready = (*objects[i] = json_object()) && ready;
    }
    file.status = ready ? TC_OK : tc_no_memory(err);
    tc_settings_include(&file, file.json, "");
    if (file.status == TC_OK) {
        tc_note(settings->names, "%s", file.name);
        read_file(&file, format);
    }
    for (size_t i = 0; i < TC_COUNT_OF(objects); i++) {
        json_decref(*objects[i]);
    }
    json_decref(file.deepspeed);
    tc_text_free(&file.deepspeed_name);
    return file.status;
}
