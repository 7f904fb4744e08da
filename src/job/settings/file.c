#include "job/settings/file.h"

#include "base/files.h"
#include "base/units.h"
#include "job/job.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

enum { MOST_SETTINGS = 200000, LONGEST_PATH = 500, MOST_LISTED = 4000 };

typedef struct {
    char text[96];
} list_item;

/* Takes the next word off a list that has spaces between its words. */
static bool next_item(list_item *item, const char **list) {
    size_t length = *list ? strcspn(*list, " ") : 0;
    if (length > 0) {
        snprintf(item->text, sizeof item->text, "%.*s", (int)length, *list);
        *list += length + ((*list)[length] == ' ');
    }
    return length > 0;
}

bool tc_settings_format_claims(const tc_settings_format *format, json_t *json) {
    list_item mark;
    for (const char *marks = format->marks; next_item(&mark, &marks);) {
        if (tc_json_at(json, mark.text)) {
            return true;
        }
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

static json_t *find(list_item *path, const tc_settings_file *file, const char *paths) {
    while (next_item(path, &paths)) {
        json_t *value = json_object_get(file->values, path->text);
        if (value && !is_text(value, "auto")) {
            return value;
        }
    }
    return NULL;
}

json_t *tc_settings_peek(const tc_settings_file *file, const char *paths) {
    list_item path;
    return find(&path, file, paths);
}

json_t *tc_settings_take(tc_settings_file *file, const char *paths) {
    list_item path;
    for (const char *rest = paths; next_item(&path, &rest);) {
        json_object_del(file->unread, path.text);
    }
    return tc_settings_peek(file, paths);
}

double tc_settings_take_number(tc_settings_file *file, const char *paths) {
    list_item path;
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
    list_item path;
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

bool tc_settings_copy(tc_settings_file *file, const char *key, const char *paths) {
    list_item path;
    json_t *value = find(&path, file, paths), *normal;
    tc_field field = *tc_field_find(tc_job_fields, key);
    tc_error why;
    field.info.name = path.text;
    tc_settings_take(file, paths);
    if (value && tc_field_normalize(&normal, &field, value, &why) != TC_OK) {
        tc_settings_fail(file, "%s", why.message);
    } else if (value) {
        tc_settings_state_value(file, key, normal);
    }
    return value != NULL;
}

void tc_settings_state_value(tc_settings_file *file, const char *key, json_t *value) {
    if (json_object_set_new(file->settings->stated, key, value) != 0 && file->status == TC_OK) {
        file->status = tc_no_memory(file->err);
    }
}

void tc_settings_state(tc_settings_file *file, const char *key, const char *choice) {
    tc_settings_state_value(file, key, json_string(choice));
}

void tc_settings_imply(tc_settings_file *file, const char *key, const char *choice) {
    tc_json_set_string(file->settings->implied, key, choice);
}

void tc_settings_imply_model(tc_settings_file *file, const char *paths) {
    const char *name = json_string_value(tc_settings_take(file, paths));
    if (name && *name) {
        tc_text model = {0};
        tc_text_printf(&model, "%s%s", strchr("./", *name) ? "" : tc_is_folder(name) ? "./" : "hf:", name);
        tc_settings_imply(file, "model", tc_text_string(&model));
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

static bool matches(const char *patterns, const char *path, const char *setting) {
    list_item pattern;
    while (next_item(&pattern, &patterns)) {
        if (fnmatch(pattern.text, strchr(pattern.text, '=') ? setting : path, 0) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_off(const json_t *value) {
    return json_is_false(value) || (json_is_number(value) && json_number_value(value) == 0) ||
           is_text(value, "") || is_text(value, "none") ||
           (json_is_array(value) && json_array_size(value) == 0);
}

/* "flops_profiler.detailed" means nothing while "flops_profiler.enabled" is false. */
static bool is_in_disabled_section(const tc_settings_file *file, const char *path) {
    const char *dot = strrchr(path, '.');
    list_item enabled;
    snprintf(enabled.text, sizeof enabled.text, "%.*s.enabled", dot ? (int)(dot - path) : 0, path);
    return json_is_false(json_object_get(file->values, enabled.text));
}

static void note_unread(const tc_settings_file *file, const tc_settings_format *format) {
    tc_text list = {0}, setting = {0};
    for (void *at = json_object_iter(file->unread); at; at = json_object_iter_next(file->unread, at)) {
        const char *path = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        if (list.length > MOST_LISTED) {
            tc_text_puts(&list, " and perhaps more");
            break;
        }
        tc_text_clear(&setting);
        tc_text_printf(&setting, "%s=%s", path, json_is_string(value) ? json_string_value(value) : "");
        if (!json_is_string(value)) {
            tc_json_write(&setting, value, 0);
        }
        const char *text = tc_text_string(&setting);
        bool usual = matches(format->on_by_default, path, text) ? json_is_true(value) : is_off(value);
        if (!usual && !is_text(value, "auto") && !matches(format->harmless, path, text) &&
            !is_in_disabled_section(file, path)) {
            tc_text_printf(&list, "%s%.120s", list.length ? ", " : "", text);
        }
    }
    if (list.length > 0) {
        tc_note(file->settings->notes, "Not modelled from %s, though each may affect speed or memory: %s.",
                file->name, tc_text_string(&list));
    }
    tc_text_free(&list);
    tc_text_free(&setting);
}

static bool start(tc_settings *settings) {
    if (!settings->stated) {
        *settings = (tc_settings){json_object(), json_object(), json_array(), json_array()};
    }
    return settings->stated && settings->implied && settings->notes && settings->names;
}

tc_status tc_settings_add(tc_settings *settings, const tc_settings_format *format, json_t *json,
                          const char *name, tc_error *err) {
    tc_settings_file file = {settings, name, json_object(), json_object(), .err = err};
    if (start(settings) && file.values && file.unread) {
        tc_settings_include(&file, json, "");
        tc_note(settings->names, "%s", name);
        if (file.status == TC_OK) {
            format->read(&file, json);
            note_unread(&file, format);
        }
    } else {
        file.status = tc_no_memory(err);
    }
    json_decref(file.values);
    json_decref(file.unread);
    return file.status;
}
