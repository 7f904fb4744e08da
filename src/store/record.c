#include "store/record.h"

#include "base/random.h"
#include "store/outline.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PROGRESS_ROWS = 5000 };

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

const char *tc_record_kind(const json_t *record) {
    const char *kind = text_at(record, "kind");
    return kind ? kind : TC_KIND_MEASURE;
}

const char *tc_record_status(const json_t *record) {
    const char *status = text_at(record, "status");
    return status ? status : tc_json_get_switch(record, "measured.oom") ? "oom" : "ok";
}

tc_status tc_record_check_version(const json_t *record, tc_error *err) {
    double version = json_number_value(json_object_get(record, "version"));
    return version > TC_RECORD_VERSION
               ? tc_bad_input(err,
                              "this record has version %g, and this traincast reads up to %d; upgrade it",
                              version, TC_RECORD_VERSION)
               : TC_OK;
}

double tc_parse_time(const char *text) {
    struct tm parts = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%d", &parts) : NULL;
    if (rest && (*rest == 'T' || *rest == ' ')) {
        rest = strptime(rest + 1, "%H:%M:%S", &parts);
    }
    if (rest && *rest == '.') {
        rest += 1 + strspn(rest + 1, "0123456789");
    }
    if (rest && *rest) {
        rest = strptime(rest, "%z", &parts);
    }
    double offset_s = (double)parts.tm_gmtoff;
    return rest && !*rest ? (double)timegm(&parts) - offset_s : NAN;
}

tc_label tc_format_time(double seconds) {
    tc_label label = {"-"};
    struct tm parts;
    time_t whole = fabs(seconds) < 1e12 ? (time_t)seconds : 0;
    if (whole != 0 && gmtime_r(&whole, &parts)) {
        strftime(label.text, sizeof label.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    }
    return label;
}

static uint64_t mix(uint64_t value) {
    return tc_random_bits(&(tc_random){value});
}

static uint64_t hash_text(const char *text) {
    return tc_hash(TC_HASH_START, text, strlen(text));
}

static uint64_t hash_value(const json_t *value) {
    if (json_is_string(value)) {
        return hash_text(json_string_value(value));
    }
    if (json_is_number(value)) {
        double number = json_number_value(value);
        uint64_t bits;
        memcpy(&bits, &number, sizeof bits);
        return mix(bits);
    }
    uint64_t hash = mix(value ? json_typeof(value) : JSON_NULL);
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)value, key, member) {
        if (!json_is_null(member)) {
            hash += mix(hash_text(key) ^ mix(hash_value(member)));
        }
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        hash = mix(hash) ^ hash_value(json_array_get(value, i));
    }
    return hash;
}

tc_label tc_json_digest(const json_t *value) {
    tc_label label;
    snprintf(label.text, sizeof label.text, "%016" PRIx64, hash_value(value));
    return label;
}

/* Two records are one if they agree in id, in figures and, as the store checks, in their jobs. Whole records
 * differ once an export has taken the paths out. */
static tc_label identity(const json_t *record) {
    tc_label label;
    snprintf(label.text, sizeof label.text, "%016" PRIx64 "%016" PRIx64,
             hash_value(json_object_get(record, "id")), hash_value(json_object_get(record, "measured")));
    return label;
}

static tc_status check_figures(const json_t *measured, tc_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)measured, key, value) {
        bool figure = tc_ends_with(key, "_s") || tc_ends_with(key, "_bytes");
        if (!figure || json_is_null(value) || (json_is_array(value) && strcmp(key, "step_s") != 0)) {
            continue;
        }
        if (!json_is_number(value) || json_number_value(value) < 0) {
            return tc_bad_input(err, "measured.%s must be a number that is not negative, or null", key);
        }
        if (json_number_value(value) == 0 && strcmp(key, "step_s") == 0) {
            return tc_bad_input(err, "measured.step_s must be positive; write null if it is unknown");
        }
    }
    return TC_OK;
}

static tc_status check(const tc_batch *batch, const json_t *record, tc_error *err) {
    static const char *const texts[] = {"id", "source", "kind", "status", "hardware", "time"};
    const json_t *job = json_object_get(record, "job"), *measured = json_object_get(record, "measured");
    TC_TRY(tc_record_check_version(record, err));
    if (!json_is_object(job) || !json_is_object(measured)) {
        return tc_bad_input(err, "a record is an object with the objects \"job\" and \"measured\", as "
                                 "`traincast db export` writes them");
    }
    for (size_t i = 0; i < TC_COUNT_OF(texts); i++) {
        const json_t *value = json_object_get(record, texts[i]);
        if (value && !json_is_null(value) && !json_is_string(value)) {
            return tc_bad_input(err, "%s must be text, in double quotes", texts[i]);
        }
    }
    const char *when = text_at(record, "time");
    if (when && isnan(tc_parse_time(when))) {
        return tc_bad_input(err, "the time \"%s\" must be written as in ISO 8601: 2026-07-20T09:30:00Z",
                            when);
    }
    TC_TRY(check_figures(measured, err));
    bool timed = strcmp(tc_record_kind(record), TC_KIND_MEASURE) == 0;
    return timed && batch->check_job ? batch->check_job(job, err) : TC_OK;
}

static const char *keep(tc_batch *batch, const char *text, bool *failed) {
    const char *copy = text ? tc_arena_copy(&batch->arena, text) : NULL;
    *failed |= text && !copy;
    return copy;
}

static tc_status add_row(tc_batch *batch, const json_t *record, const char *body, tc_error *err) {
    const json_t *job = json_object_get(record, "job");
    bool failed = !tc_reserve(&batch->rows, &batch->capacity, batch->count + 1, sizeof *batch->rows);
    tc_row row = {.digest = keep(batch, identity(record).text, &failed),
                  .kind = keep(batch, tc_record_kind(record), &failed),
                  .source = keep(batch, text_at(record, "source"), &failed),
                  .status = keep(batch, tc_record_status(record), &failed),
                  .hardware = keep(batch, text_at(record, "hardware"), &failed),
                  .device = keep(batch, text_at(job, "device"), &failed),
                  .framework = keep(batch, text_at(job, "framework"), &failed),
                  .body = keep(batch, body, &failed),
                  .time = tc_parse_time(text_at(record, "time"))};
    if (failed || batch->scratch.failed) {
        return tc_no_memory(err);
    }
    batch->rows[batch->count++] = row;
    if (batch->on_progress && batch->count % PROGRESS_ROWS == 0) {
        batch->on_progress(batch->count, batch->user);
    }
    return TC_OK;
}

tc_status tc_batch_add(tc_batch *batch, json_t *record, tc_error *err) {
    TC_TRY(check(batch, record, err));
    if (!text_at(record, "id")) {
        tc_json_set_string(record, "id", tc_json_digest(record).text);
    }
    tc_text_clear(&batch->scratch);
    tc_json_write(&batch->scratch, record, 0);
    return add_row(batch, record, tc_text_string(&batch->scratch), err);
}

tc_status tc_batch_add_line(tc_batch *batch, const char *line, const char *name, size_t number,
                            tc_error *err) {
    tc_text_clear(&batch->scratch);
    json_t *record = NULL;
    if (tc_record_outline(&batch->scratch, line)) {
        tc_json_parse(&record, batch->scratch.data, name, number, NULL); /* a failure is reported below */
    }
    tc_status status;
    if (text_at(record, "id")) {
        status = check(batch, record, err);
        status = status == TC_OK ? add_row(batch, record, line, err) : status;
    } else {
        json_decref(record);
        TC_TRY(tc_json_parse(&record, line, name, number, err));
        status = tc_batch_add(batch, record, err);
    }
    json_decref(record);
    if (status != TC_OK) {
        tc_error_prefix(err, "%s:%zu", name, number);
    }
    return status;
}

void tc_batch_free(tc_batch *batch) {
    free(batch->rows);
    tc_arena_free(&batch->arena);
    tc_text_free(&batch->scratch);
    *batch = (tc_batch){0};
}
