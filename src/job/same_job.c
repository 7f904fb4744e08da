#include "job/same_job.h"

#include <string.h>

/* A data set matters only through the lengths that it fills in. */
static const char *const beside_the_step[] = {"steps",      "tokens",          "samples",    "epochs",
                                              "dataset",    "tokenizer",       "overhead_s", "eval_samples",
                                              "eval_steps", "save_steps",      "market",     "cloud",
                                              "region",     "usd_device_hour", "usd_kwh",    NULL};
static const char *const compared_by_caller[] = {"model", "device", NULL};

static bool is_among(const char *key, const char *const *keys) {
    while (keys && *keys && strcmp(*keys, key) != 0) {
        keys++;
    }
    return keys && *keys;
}

bool tc_job_key_shapes_step(const char *key) {
    return !is_among(key, beside_the_step);
}

#define AS(type, member) (*(type const *)(member))

static bool same_value(tc_field_type type, const void *a, const void *b) {
    switch (type) {
    case TC_FIELD_SWITCH:
        return AS(bool, a) == AS(bool, b);
    case TC_FIELD_CHOICE:
        return AS(unsigned, a) == AS(unsigned, b);
    case TC_FIELD_COUNT:
        return AS(int64_t, a) == AS(int64_t, b);
    case TC_FIELD_NUMBER:
    case TC_FIELD_DURATION:
        return AS(double, a) == AS(double, b);
    case TC_FIELD_TEXT:
        return AS(char *, a) && AS(char *, b) ? strcmp(AS(char *, a), AS(char *, b)) == 0
                                              : AS(char *, a) == AS(char *, b);
    case TC_FIELD_SHAPE:
        return AS(tc_shape, a).rank == AS(tc_shape, b).rank &&
               memcmp(AS(tc_shape, a).dim, AS(tc_shape, b).dim,
                      (size_t)AS(tc_shape, a).rank * sizeof(int64_t)) == 0;
    default:
        return AS(json_t *, a) == AS(json_t *, b) || json_equal(AS(json_t *, a), AS(json_t *, b));
    }
}

const char *tc_job_difference(const tc_job *a, const tc_job *b, const char *const *apart_from) {
    for (const tc_field *field = tc_job_fields; field->info.name; field++) {
        const char *key = field->info.name;
        if (!same_value(field->type, (const char *)a + field->offset, (const char *)b + field->offset) &&
            tc_job_key_shapes_step(key) && !is_among(key, compared_by_caller) && !is_among(key, apart_from)) {
            return key;
        }
    }
    return NULL;
}
