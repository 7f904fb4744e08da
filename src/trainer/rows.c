/* Reads data/trainers.jsonl, and the rows that users bring. */
#include "trainer/rows.h"

#include "base/data.h"
#include "base/files.h"

#include <stdlib.h>
#include <string.h>

#define ROW(key, kind, ...)                                                                                  \
    {.info = {#key, __VA_ARGS__}, .type = kind, .zero_allowed = true, .offset = offsetof(tc_traits, key)},
#define SWITCH(key, help) ROW(key, TC_FIELD_SWITCH, NULL, help)
#define COUNT(key, help) ROW(key, TC_FIELD_COUNT, "N", help)
#define CHOICE(type, key, help, ...)                                                                         \
    ROW(key, TC_FIELD_CHOICE, "NAME", help, (const char *const[]){__VA_ARGS__, NULL})
const tc_field tc_trait_fields[] = {
#include "trainer/traits.def"
    {{0}}};

static const char table_name[] = "trainers.jsonl";

int tc_parse_version(const char *text) {
    text += *text == 'v';
    if (*text < '0' || *text > '9') {
        return -1;
    }
    char *rest;
    long major = strtol(text, &rest, 10), minor = *rest == '.' ? strtol(rest + 1, &rest, 10) : 0;
    return major < TC_TODAY / 100 && minor >= 0 && minor < 100 ? (int)(100 * major + minor) : -1;
}

const tc_trainer *tc_trainer_find(const tc_trainers *trainers, const json_t *key) {
    const tc_trainer *found = trainers->first;
    while (found && found->key != key) {
        found = found->next;
    }
    for (const tc_trainer *other = trainers->first; other && !found; other = other->next) {
        found = json_equal(other->key, key) ? other : NULL;
    }
    return found;
}

tc_status tc_trainer_named(const tc_trainer **out, const tc_trainers *trainers, const char *name,
                           tc_error *err) {
    for (*out = trainers->first->next; *out; *out = (*out)->next) {
        if (json_is_string((*out)->key) && tc_same_name((*out)->name, name)) {
            return TC_OK;
        }
    }
    return tc_bad_input(err,
                        "\"%.80s\" is neither a known trainer nor a file; `traincast trainers` lists them, "
                        "and plain is any hand-written loop",
                        name);
}

static tc_status read_setting(tc_trainer_setting *out, const tc_field *field, json_t *value, bool of_job,
                              tc_error *err) {
    json_t *normal;
    TC_TRY(tc_field_normalize(&normal, field, value, err));
    *out = (tc_trainer_setting){.field = field, .size = sizeof out->value};
    if (field->type == TC_FIELD_SWITCH) {
        out->value.on = json_is_true(normal);
        out->size = sizeof out->value.on;
    } else if (field->type == TC_FIELD_CHOICE) {
        /* A job's choices start at 1. */
        out->value.choice =
            of_job + (unsigned)tc_choice_index(field->info.choices, json_string_value(normal));
        out->size = sizeof out->value.choice;
    } else if (field->type == TC_FIELD_COUNT) {
        out->value.count = json_integer_value(normal);
    } else {
        out->value.number = json_number_value(normal);
    }
    json_decref(normal);
    return TC_OK;
}

static tc_status find_field(const tc_field **out, const tc_field *table, const char *part, const char *key,
                            tc_error *err) {
    if (!(*out = tc_field_find(table, key))) {
        tc_nearest nearest = {.wanted = key};
        tc_field_offer_names(&nearest, table);
        return tc_bad_input(err, "%s has no key \"%.80s\"; the nearest is \"%s\"", part, key, nearest.best);
    }
    tc_field_type type = (*out)->type;
    if (type != TC_FIELD_SWITCH && type != TC_FIELD_CHOICE && type != TC_FIELD_COUNT &&
        type != TC_FIELD_NUMBER) {
        return tc_bad_input(err, "%s takes only switches, numbers and choices; give %s in the job", part,
                            key);
    }
    return TC_OK;
}

/* In a condition, a key may list several values. */
static tc_status read_settings(tc_trainer_settings *out, tc_arena *arena, const json_t *row, const char *part,
                               bool condition, tc_error *err) {
    const tc_field *table = strcmp(part, "traits") == 0 ? tc_trait_fields : tc_job_fields, *field;
    json_t *object = json_object_get(row, part), *value;
    const char *key;
    if (!json_is_object(object)) {
        return object ? tc_bad_input(err, "%s must be an object of keys and values", part) : TC_OK;
    }
    size_t room = 0;
    json_object_foreach(object, key, value) {
        room += 1 + json_array_size(value);
    }
    if (!(out->items = tc_arena_alloc(arena, room + 1, sizeof *out->items))) {
        return tc_no_memory(err);
    }
    json_object_foreach(object, key, value) {
        TC_TRY(find_field(&field, table, part, key, err));
        size_t listed = condition ? json_array_size(value) : 0;
        for (size_t i = 0; i == 0 || i < listed; i++) {
            TC_TRY(read_setting(&out->items[out->count++], field, listed ? json_array_get(value, i) : value,
                                table == tc_job_fields, err));
        }
    }
    return TC_OK;
}

static tc_status read_version(int *out, const json_t *row, const char *key, tc_error *err) {
    const json_t *value = json_object_get(row, key);
    *out = !value ? 0 : json_is_string(value) ? tc_parse_version(json_string_value(value)) : -1;
    return *out >= 0 ? TC_OK : tc_bad_input(err, "%s must be a version in quotes, such as \"4.46\"", key);
}

static tc_status check_keys(json_t *json, tc_error *err) {
    static const char *const keys[] = {"name",      "about",    "version",          "like", "like_version",
                                       "framework", "before",   "before_framework", "when", "unless",
                                       "traits",    "defaults", "source",           NULL};
    if (!tc_json_get_string(json, "name")) {
        return tc_bad_input(err, "a trainer is one JSON object, such as {\"name\": \"ours\", \"like\": "
                                 "\"plain\", \"traits\": {\"update\": \"fused\"}}");
    }
    for (void *entry = json_object_iter(json); entry; entry = json_object_iter_next(json, entry)) {
        if (tc_choice_index(keys, json_object_iter_key(entry)) < 0) {
            return tc_bad_input(
                err,
                "a trainer has no key \"%.80s\"; its habits go under traits, and job keys under defaults",
                json_object_iter_key(entry));
        }
    }
    return TC_OK;
}

static tc_status read_row(tc_trainer_row **out, tc_trainers *trainers, json_t *json, tc_error *err) {
    tc_arena *arena = &trainers->arena;
    TC_TRY(check_keys(json, err));
    tc_trainer_row *row = *out = tc_arena_alloc(arena, 1, sizeof *row);
    if (!row || json_array_append(trainers->kept, json) != 0) {
        return tc_no_memory(err);
    }
    row->json = json;
    int version;
    TC_TRY(read_version(&version, json, "version", err));
    TC_TRY(read_version(&row->before, json, "before", err));
    TC_TRY(read_version(&row->before_framework, json, "before_framework", err));
    /* Memory is lowered once for every batch. */
    if (tc_json_at(json, "when.batch_size") || tc_json_at(json, "unless.batch_size") ||
        tc_json_at(json, "when.grad_accum") || tc_json_at(json, "unless.grad_accum")) {
        return tc_bad_input(err,
                            "a trainer's habits cannot depend on batch_size or grad_accum; leave it out");
    }
    TC_TRY(read_settings(&row->when, arena, json, "when", true, err));
    TC_TRY(read_settings(&row->unless, arena, json, "unless", true, err));
    TC_TRY(read_settings(&row->traits, arena, json, "traits", false, err));
    return read_settings(&row->defaults, arena, json, "defaults", false, err);
}

static tc_status start_trainer(tc_trainer **out, tc_trainers *trainers, tc_trainer_row *row, tc_error *err) {
    tc_trainer trainer = {.key = json_object_get(row->json, "name"), .like = trainers->first, .rows = row};
    const char *like = tc_json_get_string(row->json, "like");
    json_t *framework = json_object_get(row->json, "framework");
    trainer.name = json_string_value(trainer.key);
    if (json_object_get(row->json, "like") && trainers->first) {
        TC_TRY(tc_trainer_named(&trainer.like, trainers, like ? like : "", err));
        trainer.framework = trainer.like->framework;
    }
    if (framework) {
        tc_trainer_setting setting;
        TC_TRY(read_setting(&setting, tc_field_find(tc_job_fields, "framework"), framework, true, err));
        trainer.framework = setting.value.choice;
    }
    TC_TRY(read_version(&trainer.like_version, row->json, "like_version", err));
    trainer.like_version += json_object_get(row->json, "like_version") != NULL;
    if (!(*out = tc_arena_alloc(&trainers->arena, 1, sizeof trainer))) {
        return tc_no_memory(err);
    }
    **out = trainer;
    return TC_OK;
}

/* A user's row stands alone, whatever its name. */
static tc_status add_row(tc_trainers *trainers, json_t *json, bool own, tc_error *err) {
    tc_trainer_row *row;
    TC_TRY(read_row(&row, trainers, json, err));
    tc_trainer **trainer = &trainers->first;
    while (*trainer && (own || !json_equal((*trainer)->key, json_object_get(json, "name")))) {
        trainer = &(*trainer)->next;
    }
    if (*trainer) {
        tc_trainer_row *last = (*trainer)->rows;
        while (last->next) {
            last = last->next;
        }
        last->next = row;
        return TC_OK;
    }
    TC_TRY(start_trainer(trainer, trainers, row, err));
    (*trainer)->key = own ? json : (*trainer)->key;
    return TC_OK;
}

static tc_status read_table(tc_trainers *trainers, char *text, tc_error *err) {
    size_t number = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        json_t *json;
        number++;
        if (*tc_trim(line) == '\0') {
            continue;
        }
        TC_TRY(tc_json_parse(&json, line, table_name, number, err));
        tc_status status = add_row(trainers, json, false, err);
        json_decref(json);
        if (status != TC_OK) {
            tc_error_prefix(err, "%s:%zu", table_name, number);
            return status;
        }
    }
    return trainers->first ? TC_OK : tc_bad_input(err, "%s has no rows; remove the file", table_name);
}

static void close_trainers(void *state) {
    tc_trainers *trainers = state;
    json_decref(trainers->kept);
    tc_arena_free(&trainers->arena);
    free(trainers);
}

static tc_status open_trainers(void **out, tc_session *session, tc_error *err) {
    (void)session;
    tc_trainers *trainers = calloc(1, sizeof *trainers);
    if (!trainers) {
        return tc_no_memory(err);
    }
    tc_text text = {0};
    tc_status status =
        (trainers->kept = json_array()) ? tc_data_read(&text, table_name, err) : tc_no_memory(err);
    status = status == TC_OK ? read_table(trainers, text.data, err) : status;
    tc_text_free(&text);
    if (status != TC_OK) {
        close_trainers(trainers);
        return status;
    }
    *out = trainers;
    return TC_OK;
}

static tc_status find_or_add(const tc_trainer **out, tc_trainers *trainers, json_t *given, tc_error *err) {
    const char *name = json_string_value(given);
    if (name && (tc_trainer_named(out, trainers, name, NULL) == TC_OK || !tc_file_exists(name))) {
        return tc_trainer_named(out, trainers, name, err);
    }
    json_t *row = name ? NULL : json_deep_copy(given);
    if (name) {
        TC_TRY(tc_json_read(&row, name, err));
    }
    tc_status status = !row ? tc_no_memory(err)
                       : json_is_object(row) && tc_trainer_find(trainers, row)
                           ? TC_OK
                           : add_row(trainers, row, true, err);
    *out = tc_trainer_find(trainers, row);
    json_decref(row);
    if (status == TC_BAD_INPUT && name) {
        tc_error_prefix(err, "%s", name);
    }
    return status;
}

/* The model is loaded before the job is completed, so its keys take their defaults now. */
static void default_model_keys(json_t *job, const tc_trainer *trainer) {
    for (; trainer; trainer = trainer->like) {
        const tc_trainer_row *row = trainer->rows;
        for (size_t i = 0; i < row->defaults.count; i++) {
            const tc_field *field = row->defaults.items[i].field;
            if (field->offset < sizeof(tc_model_args) && !json_object_get(job, field->info.name)) {
                json_object_set(job, field->info.name,
                                json_object_get(json_object_get(row->json, "defaults"), field->info.name));
            }
        }
    }
}

tc_status tc_session_trainers(const tc_trainers **out, tc_session *session, json_t *job, tc_error *err) {
    static const tc_service service = {open_trainers, close_trainers};
    tc_trainers *trainers;
    TC_TRY(tc_session_service(&trainers, session, &service, err));
    *out = trainers;
    json_t *given = json_object_get(job, "trainer");
    if (!given || json_is_null(given)) {
        return TC_OK;
    }
    const tc_trainer *trainer;
    tc_status status = find_or_add(&trainer, trainers, given, err);
    if (status != TC_OK) {
        tc_error_prefix(err, "trainer");
        return status;
    }
    default_model_keys(job, trainer);
    return json_object_set(job, "trainer", trainer->key) == 0 ? TC_OK : tc_no_memory(err);
}
