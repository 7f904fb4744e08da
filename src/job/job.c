#include "job/job.h"

#include <string.h>

static tc_status store_shape(tc_shape *shape, const json_t *value, const char *key, tc_error *err) {
    if (json_array_size(value) > TC_MAX_RANK) {
        return tc_bad_input(err, "%s has %zu axes; the most is %d", key, json_array_size(value), TC_MAX_RANK);
    }
    for (shape->rank = 0; (size_t)shape->rank < json_array_size(value); shape->rank++) {
        shape->dim[shape->rank] = json_integer_value(json_array_get(value, (size_t)shape->rank));
    }
    return TC_OK;
}

static tc_status store(tc_job *job, const tc_field *field, json_t *value, tc_error *err) {
    void *member = (char *)job + field->offset;
    tc_job_mark(job, field->offset);
    switch (field->type) {
    case TC_FIELD_SWITCH:
        *(bool *)member = json_is_true(value);
        break;
    case TC_FIELD_COUNT:
        *(int64_t *)member = json_integer_value(value);
        break;
    case TC_FIELD_NUMBER:
    case TC_FIELD_DURATION:
        *(double *)member = json_number_value(value);
        break;
    case TC_FIELD_TEXT:
        *(const char **)member = json_string_value(value);
        break;
    case TC_FIELD_CHOICE:
        *(unsigned *)member = 1 + (unsigned)tc_choice_index(field->info.choices, json_string_value(value));
        break;
    case TC_FIELD_SHAPE:
        return store_shape(member, value, field->info.name, err);
    default:
        *(json_t **)member = value;
    }
    return TC_OK;
}

static tc_status parse_key(tc_job *job, json_t *object, void *entry, tc_error *err) {
    const char *key = json_object_iter_key(entry);
    json_t *value = json_object_iter_value(entry), *normal;
    const tc_field *field = tc_field_find(tc_job_fields, key);
    if (!field || strchr(key, '-')) {
        tc_nearest nearest = {.wanted = key};
        tc_field_offer_names(&nearest, tc_job_fields);
        return tc_bad_input(err, "unknown key \"%.80s\"%s; `traincast estimate --help` lists the keys", key,
                            tc_nearest_hint(&nearest).text);
    }
    if (json_is_null(value)) {
        return TC_OK;
    }
    TC_TRY(tc_field_normalize(&normal, field, value, err));
    json_object_iter_set_new(object, entry, normal);
    return store(job, field, normal, err);
}

tc_status tc_job_parse(tc_job *out, json_t *object, tc_error *err) {
    if (!json_is_object(object)) {
        return tc_bad_input(err, "a job is one JSON object, such as {\"model\": \"resnet50\"}");
    }
    *out = (tc_job){0};
    for (void *entry = json_object_iter(object); entry; entry = json_object_iter_next(object, entry)) {
        TC_TRY(parse_key(out, object, entry, err));
    }
    out->model_args.text_only = TC_JOB_STATES(out, model_args.images) && !out->model_args.images;
    return TC_OK;
}

static json_t *load(const tc_job *job, const tc_field *field) {
    const void *member = (const char *)job + field->offset;
    bool stated = tc_job_states(job, field->offset), zero_counts = stated && field->zero_allowed;
    switch (field->type) {
    case TC_FIELD_SWITCH:
        return *(const bool *)member || stated ? json_boolean(*(const bool *)member) : NULL;
    case TC_FIELD_COUNT:
        return *(const int64_t *)member || zero_counts ? json_integer(*(const int64_t *)member) : NULL;
    case TC_FIELD_NUMBER:
    case TC_FIELD_DURATION:
        return *(const double *)member > 0 || zero_counts ? tc_json_number(*(const double *)member) : NULL;
    case TC_FIELD_TEXT:
        return json_string(*(const char *const *)member);
    case TC_FIELD_CHOICE:
        return *(const unsigned *)member ? json_string(field->info.choices[*(const unsigned *)member - 1])
                                         : NULL;
    case TC_FIELD_SHAPE:
        return ((const tc_shape *)member)->rank ? tc_shape_to_json(member) : NULL;
    default:
        return json_incref(*(json_t *const *)member);
    }
}

static size_t member_size(const tc_field *field) {
    switch (field->type) {
    case TC_FIELD_SWITCH:
        return sizeof(bool);
    case TC_FIELD_CHOICE:
        return sizeof(unsigned);
    case TC_FIELD_COUNT:
    case TC_FIELD_NUMBER:
    case TC_FIELD_DURATION:
        return sizeof(int64_t);
    case TC_FIELD_SHAPE:
        return sizeof(tc_shape);
    default:
        return sizeof(void *);
    }
}

json_t *tc_job_changes(const tc_job *job, const tc_job *old) {
    json_t *object = json_object();
    for (const tc_field *field = tc_job_fields; field->info.name; field++) {
        if (memcmp((const char *)job + field->offset, (const char *)old + field->offset,
                   member_size(field)) != 0) {
            json_t *value = load(job, field);
            json_object_set_new_nocheck(object, field->info.name, value ? value : json_null());
        }
    }
    return object;
}

json_t *tc_job_to_json(const tc_job *job) {
    json_t *object = json_object();
    for (const tc_field *field = tc_job_fields; field->info.name; field++) {
        json_t *value = load(job, field);
        if (value) {
            json_object_set_new_nocheck(object, field->info.name, value);
        }
    }
    return object;
}

const char *tc_job_choice(const char *key, int value) {
    return tc_field_find(tc_job_fields, key)->info.choices[value - 1];
}
