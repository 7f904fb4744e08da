/* Which rows hold for a job. */
#include "base/notes.h"
#include "trainer/rows.h"

#include <string.h>

enum { UNKNOWN_VERSION = -1 };

/* The job's place in time. */
typedef struct {
    int own;       /* the trainer's version, if it is known */
    int framework; /* the job's own, or TC_TODAY */
    int era;       /* the framework's version that was current beside the trainer's */
} versions;

typedef void row_visitor(const tc_trainer_row *row, void *user);

/* Every lowering asks. Each size is spelt out so that the compiler needs no call. */
static bool has_value(const tc_job *job, const tc_trainer_setting *setting) {
    const char *member = (const char *)job + setting->field->offset;
    switch (setting->size) {
    case sizeof(bool):
        return memcmp(member, &setting->value, sizeof(bool)) == 0;
    case sizeof(unsigned):
        return memcmp(member, &setting->value, sizeof(unsigned)) == 0;
    default:
        return memcmp(member, &setting->value.count, sizeof(int64_t)) == 0; /* or a number's bits */
    }
}

static inline bool meets_all(const tc_job *job, const tc_trainer_settings *when) {
    bool met = false;
    for (size_t i = 0; i < when->count; i++) {
        met |= has_value(job, &when->items[i]);
        if (i + 1 == when->count || when->items[i + 1].field != when->items[i].field) {
            if (!met) {
                return false;
            }
            met = false;
        }
    }
    return true;
}

static bool is_in_time(const tc_trainer_row *row, int own, int era) {
    if (row->before > 0 && own != UNKNOWN_VERSION) {
        return own < row->before;
    }
    return row->before_framework > 0 ? era < row->before_framework : row->before == 0;
}

static bool holds(const tc_trainer_row *row, const tc_job *job, int own, int era) {
    if (!is_in_time(row, own, era)) {
        return false;
    }
    for (size_t i = 0; i < row->unless.count; i++) {
        if (has_value(job, &row->unless.items[i])) {
            return false;
        }
    }
    return meets_all(job, &row->when);
}

/* From the most general row to the most particular. The root's rows are about the framework itself. */
static void visit_rows(const tc_trainer *trainer, const tc_job *job, versions at, row_visitor *visit,
                       void *user) {
    if (trainer->like) {
        visit_rows(trainer->like, job, (versions){trainer->like_version - 1, at.framework, at.era}, visit,
                   user);
    }
    for (const tc_trainer_row *row = trainer->rows; row; row = row->next) {
        if (holds(row, job, at.own, trainer->like ? at.era : at.framework)) {
            visit(row, user);
        }
    }
}

static versions versions_of(const tc_trainer *trainer, const tc_job *job) {
    versions at = {job->trainer_version ? tc_parse_version(job->trainer_version) : UNKNOWN_VERSION,
                   job->framework_version ? tc_parse_version(job->framework_version) : TC_TODAY};
    at.era = at.framework;
    for (const tc_trainer_row *row = trainer->rows; row && !job->framework_version; row = row->next) {
        if (at.own != UNKNOWN_VERSION && at.own < row->before && row->before_framework > 0 &&
            row->before_framework <= at.era) {
            at.era = row->before_framework - 1;
        }
    }
    return at;
}

static void set_traits(const tc_trainer_row *row, void *traits) {
    for (const tc_trainer_setting *s = row->traits.items; s && s < row->traits.items + row->traits.count;
         s++) {
        memcpy((char *)traits + s->field->offset, &s->value, s->size);
    }
}

tc_traits tc_trainer_traits(const tc_trainers *trainers, const tc_job *job) {
    tc_traits traits = {0};
    const tc_trainer *trainer = tc_trainer_find(trainers, job->trainer);
    trainer = trainer ? trainer : trainers->first;
    visit_rows(trainer, job, versions_of(trainer, job), set_traits, &traits);
    return traits;
}

typedef struct {
    const tc_job *given;
    tc_job *job;
} defaulting;

static void set_defaults(const tc_trainer_row *row, void *user) {
    const defaulting *d = user;
    for (const tc_trainer_setting *s = row->defaults.items;
         s && s < row->defaults.items + row->defaults.count; s++) {
        tc_trainer_setting unset = {s->field, s->size};
        if (!tc_job_states(d->given, s->field->offset) && has_value(d->given, &unset)) {
            memcpy((char *)d->job + s->field->offset, &s->value, s->size);
        }
    }
}

static void note_defaults(json_t *notes, const tc_trainer *trainer, const tc_job *job, const tc_job *given) {
    json_t *changes = tc_job_changes(job, given), *value;
    const char *key;
    json_object_foreach(changes, key, value) {
        tc_text text = {0};
        tc_json_write(&text, value, 0);
        tc_note_default(notes, tc_field_find(tc_job_fields, key)->info.name, "%s is %s, as usual with %s.",
                        key, json_is_string(value) ? json_string_value(value) : tc_text_string(&text),
                        trainer->name);
        tc_text_free(&text);
    }
    json_decref(changes);
}

/* The release that the last row in force was read from. */
static const char *release_of(const tc_trainer *trainer, const tc_job *job) {
    versions at = versions_of(trainer, job);
    const char *release = NULL;
    for (const tc_trainer_row *row = trainer->rows; row; row = row->next) {
        const char *version = json_string_value(json_object_get(row->json, "version"));
        release = version && is_in_time(row, UNKNOWN_VERSION, at.era) ? version : release;
    }
    return release;
}

static tc_status choose_trainer(const tc_trainer **out, const tc_trainers *trainers, const tc_job *job,
                                const tc_graph *graph, tc_error *err) {
    if (job->trainer && (*out = tc_trainer_find(trainers, job->trainer))) {
        return TC_OK;
    }
    bool pytorch = job->framework == 0 || job->framework == TC_PYTORCH;
    const char *name = job->trainer                    ? json_string_value(job->trainer)
                       : job->framework == TC_MEGATRON ? "megatron"
                       : pytorch && json_object_get(graph->facts, "pipeline") ? "diffusers"
                       : pytorch && json_object_get(graph->facts, "family")   ? "transformers"
                                                                              : "plain";
    return tc_trainer_named(out, trainers, name ? name : "", err);
}

static tc_status check_version(const char *key, const char *version, tc_error *err) {
    return !version || tc_parse_version(version) >= 0
               ? TC_OK
               : tc_bad_input(err, "%s must be like \"2.4\", not \"%.40s\"", key, version);
}

static void choose_framework(tc_job *job, const tc_trainer *trainer, json_t *notes) {
    tc_framework own = trainer->framework                                ? trainer->framework
                       : job->framework && job->framework != TC_MEGATRON ? job->framework
                                                                         : TC_PYTORCH;
    if (job->framework == 0) {
        tc_note_default(notes, "framework", "framework is %s%s.", tc_job_choice("framework", (int)own),
                        job->framework_version ? "" : ", in a current version");
    } else if (job->framework != own) {
        tc_note(notes, "framework is %s, which the trainer %s runs on.", tc_job_choice("framework", (int)own),
                trainer->name);
        job->framework_version = NULL;
    }
    job->framework = own;
}

tc_status tc_trainer_complete(tc_job *job, const tc_trainers *trainers, const tc_graph *graph, json_t *notes,
                              tc_error *err) {
    const tc_trainer *trainer;
    TC_TRY(check_version("framework_version", job->framework_version, err));
    TC_TRY(check_version("trainer_version", job->trainer_version, err));
    TC_TRY(choose_trainer(&trainer, trainers, job, graph, err));
    if (!job->trainer) {
        tc_note_default(notes, "trainer",
                        "trainer is %s; others have habits that move time and memory (`traincast trainers`).",
                        trainer->name);
    }
    job->trainer = trainer->key;
    choose_framework(job, trainer, notes);
    if (!job->trainer_version) {
        /* A trainer that is its own framework has one version. */
        bool same = job->framework_version &&
                    strcmp(trainer->name, tc_job_choice("framework", (int)job->framework)) == 0;
        job->trainer_version = same ? job->framework_version : release_of(trainer, job);
    }
    const tc_job given = *job;
    visit_rows(trainer, job, versions_of(trainer, job), set_defaults, &(defaulting){&given, job});
    if (notes) {
        note_defaults(notes, trainer, job, &given);
    }
    return TC_OK;
}

static void merge_row(const tc_trainer_row *row, void *user) {
    json_object_update(json_object_get(user, "traits"), json_object_get(row->json, "traits"));
    json_object_update(json_object_get(user, "defaults"), json_object_get(row->json, "defaults"));
}

static json_t *describe(const tc_trainer *trainer) {
    tc_job job = {.framework = trainer->framework ? trainer->framework : TC_PYTORCH};
    const json_t *first = trainer->rows->json;
    json_t *rows = json_array();
    for (const tc_trainer_row *row = trainer->rows; row; row = row->next) {
        json_array_append(rows, row->json);
    }
    json_t *result = json_pack(
        "{sssO?sO?sO?sss{}s{}so}", "name", trainer->name, "about", json_object_get(first, "about"), "version",
        json_object_get(first, "version"), "like", json_object_get(first, "like"), "framework",
        tc_job_choice("framework", (int)job.framework), "traits", "defaults", "rows", rows);
    visit_rows(trainer, &job, versions_of(trainer, &job), merge_row, result);
    return result;
}

tc_status tc_trainers_describe(json_t **out, const tc_trainers *trainers, const json_t *names,
                               tc_error *err) {
    const tc_trainer *trainer;
    for (size_t i = 0; i < json_array_size(names); i++) {
        TC_TRY(tc_trainer_named(&trainer, trainers, json_string_value(json_array_get(names, i)), err));
    }
    *out = json_array();
    for (trainer = trainers->first->next; trainer; trainer = trainer->next) {
        bool wanted = json_array_size(names) == 0;
        for (size_t i = 0; i < json_array_size(names); i++) {
            wanted |= tc_same_name(trainer->name, json_string_value(json_array_get(names, i)));
        }
        if (wanted && json_is_string(trainer->key) && json_array_append_new(*out, describe(trainer)) != 0) {
            json_decref(*out);
            return tc_no_memory(err);
        }
    }
    return TC_OK;
}
