/* sacct --json, put into the cells of sacct's tables. */
#include "pilot/logs/document.h"
#include "pilot/logs/sacct_records.h"

#include <string.h>

typedef struct {
    tc_document document;
    tc_sacct_records records;
    tc_text cells[TC_SACCT_CELLS];
} state;

/* Later versions wrap a number as {"set": true, "infinite": false, "number": 5}. */
static void put_number(tc_text *cell, const json_t *record, const char *path) {
    const json_t *value = tc_json_at(record, path);
    if (tc_json_get_switch(value, "set") && !tc_json_get_switch(value, "infinite")) {
        value = json_object_get(value, "number");
    }
    if (json_is_number(value)) {
        tc_text_printf(cell, "%.0f", json_number_value(value));
    }
}

/* And a state as a list. */
static void put_word(tc_text *cell, const json_t *record, const char *path) {
    const json_t *value = tc_json_at(record, path);
    const char *word = json_string_value(json_is_array(value) ? json_array_get(value, 0) : value);
    tc_text_puts(cell, word ? word : "");
}

static void put_resources(tc_text *cell, const json_t *record, const char *path) {
    const json_t *list = tc_json_at(record, path);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *resource = json_array_get(list, i);
        const char *name = tc_json_get_string(resource, "name");
        put_word(cell, resource, "type");
        tc_text_printf(cell, "%s%s=%.0f,", name && *name ? "/" : "", name ? name : "",
                       tc_json_get_number(resource, "count"));
    }
}

static void add_record(tc_reading *reading) {
    state *sacct = reading->state;
    const char *cells[TC_SACCT_CELLS];
    for (size_t i = 0; i < TC_SACCT_CELLS; i++) {
        cells[i] = tc_text_string(&sacct->cells[i]);
    }
    tc_sacct_add(&sacct->records, reading, cells, false);
    for (size_t i = 0; i < TC_SACCT_CELLS; i++) {
        tc_text_clear(&sacct->cells[i]);
    }
}

/* The job's own total may be left at zero, so its steps' are added up. */
static void put_cpu_time(tc_text *cell, const json_t *steps) {
    double seconds = 0;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *total = tc_json_at(json_array_get(steps, i), "time.total");
        seconds += tc_json_get_number(total, "seconds") + tc_json_get_number(total, "microseconds") / 1e6;
    }
    if (seconds > 0) {
        tc_text_printf(cell, "0:%06.3f", seconds);
    }
}

static void read_job(tc_reading *reading, const json_t *job) {
    tc_text *cells = ((state *)reading->state)->cells;
    put_number(&cells[TC_SACCT_ID], job, "job_id");
    put_word(&cells[TC_SACCT_STATE], job, "state.current");
    put_number(&cells[TC_SACCT_RAW_ELAPSED], job, "time.elapsed");
    put_number(&cells[TC_SACCT_RAW_LIMIT], job, "time.limit");
    put_resources(&cells[TC_SACCT_GIVEN], job, "tres.allocated");
    put_word(&cells[TC_SACCT_COMMENT], job, "comment.administrator");
    const json_t *steps = json_object_get(job, "steps");
    put_cpu_time(&cells[TC_SACCT_CPU_TIME], steps);
    add_record(reading);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        const char *name = tc_json_get_string(step, "step.name");
        bool is_launcher = name && (strcmp(name, "batch") == 0 || strcmp(name, "extern") == 0);
        tc_text_puts(&cells[TC_SACCT_ID], is_launcher ? "0.batch" : "0.0");
        put_word(&cells[TC_SACCT_STATE], step, "state");
        put_number(&cells[TC_SACCT_TASKS], step, "tasks.count");
        put_number(&cells[TC_SACCT_NODES], step, "nodes.count");
        /* What a step used is, oddly, under "requested". */
        put_resources(&cells[TC_SACCT_USED_MOST], step, "tres.requested.max");
        put_resources(&cells[TC_SACCT_USED_TOTAL], step, "tres.requested.total");
        add_record(reading);
    }
}

static void start(tc_reading *reading) {
    reading->following = true;
}

static void follow(tc_reading *reading) {
    json_t *listing =
        tc_document_follow(&((state *)reading->state)->document, reading, "\"allocation_nodes\"");
    const json_t *jobs = json_object_get(listing, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        read_job(reading, json_array_get(jobs, i));
    }
    json_decref(listing);
}

static void finish(tc_reading *reading) {
    state *sacct = reading->state;
    tc_document_finish(&sacct->document, reading);
    tc_sacct_finish(&sacct->records, reading);
    for (size_t i = 0; i < TC_SACCT_CELLS; i++) {
        tc_text_free(&sacct->cells[i]);
    }
}

const tc_log_format tc_log_sacct_json = {NULL, sizeof(state), start, follow, finish};
