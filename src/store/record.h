/* A record is one JSON object; docs/store.md lists its keys.
 *
 *     {"id", "source", "job": {...}, "measured": {...}}                      in every record
 *     {"version", "kind", "time", "status", "hardware", "environment", ...}  in those made here
 *
 * Other keys are kept as they are. */
#ifndef TC_STORE_RECORD_H
#define TC_STORE_RECORD_H

#include "base/json.h"
#include "base/memory.h"
#include "base/units.h"

enum { TC_RECORD_VERSION = 1 };

/* The kind of a timed job, and of any record that names no kind. */
#define TC_KIND_MEASURE "measure"

const char *tc_record_kind(const json_t *record);
const char *tc_record_status(const json_t *record); /* "ok" unless it says otherwise */

/* Refuses a record from a newer release. One that states no version is of the first. */
tc_status tc_record_check_version(const json_t *record, tc_error *err);

/* Seconds since 1970, from ISO 8601, in UTC if it names no zone. NaN for any other text, or NULL. */
double tc_parse_time(const char *text);
tc_label tc_format_time(double seconds);

/* Sixteen hex digits that depend on neither the order of keys nor the spelling of numbers. */
tc_label tc_json_digest(const json_t *value);

/* A checked record, with the columns that the store finds it by. Strings may be NULL. */
typedef struct tc_row {
    const char *digest, *kind, *source, *status, *hardware, *device, *framework, *body;
    double time;
} tc_row;

/* Records on their way into the store. A zeroed batch is empty. */
typedef struct tc_batch {
    tc_row *rows;
    size_t count, capacity;
    tc_arena arena;
    tc_text scratch;
    tc_status (*check_job)(const json_t *job, tc_error *err); /* for timed jobs; may be NULL */
    void (*on_progress)(size_t count, void *user);            /* now and then; may be NULL */
    void *user;
} tc_batch;

/* Checks the record, and gives it an id if it has none. */
tc_status tc_batch_add(tc_batch *batch, json_t *record, tc_error *err);

/* The same for one line of JSON Lines. Errors name the place. */
tc_status tc_batch_add_line(tc_batch *batch, const char *line, const char *name, size_t number,
                            tc_error *err);

void tc_batch_free(tc_batch *batch);

#endif
