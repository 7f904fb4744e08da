#include "plan/spot_trace.h"

#include "base/csv.h"
#include "base/json.h"
#include "base/units.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LATEST_S 1e11 /* seconds since 1970 pass; milliseconds since then do not */

enum { MOST_TRACES = 10000 };

static tc_status find_or_add(tc_spot_trace **out, tc_spot_traces *set, const char *name, tc_error *err) {
    const json_t *position = json_object_get(set->positions, name);
    if (position) {
        *out = &set->traces[json_integer_value(position)];
        return TC_OK;
    }
    if (set->count == MOST_TRACES) {
        return tc_bad_input(err,
                            "the file is over the limit of %s traces; is the column named trace their names?",
                            tc_format_integer(MOST_TRACES).text);
    }
    const char *copy = tc_arena_copy(&set->arena, name);
    if (!copy || !tc_reserve(&set->traces, &set->capacity, set->count + 1, sizeof *set->traces) ||
        json_object_set_new_nocheck(set->positions, name, json_integer((json_int_t)set->count)) != 0) {
        return tc_no_memory(err);
    }
    *out = &set->traces[set->count++];
    **out = (tc_spot_trace){.name = copy};
    return TC_OK;
}

static tc_status add_step(tc_spot_traces *set, const char *name, tc_spot_step step, tc_error *err) {
    if (!(step.time_s >= 0 && step.time_s <= LATEST_S)) {
        return tc_bad_input(err, "the time must be a number of seconds from 0 to %g", LATEST_S);
    }
    if (!(step.instances >= 0) || step.instances != floor(step.instances)) {
        return tc_bad_input(err, "the number of instances must be a whole number, 0 or more");
    }
    tc_spot_trace *trace;
    TC_TRY(find_or_add(&trace, set, name, err));
    if (!tc_reserve(&trace->steps, &trace->step_capacity, trace->step_count + 1, sizeof step)) {
        return tc_no_memory(err);
    }
    double before_s = trace->step_count > 0 ? trace->steps[trace->step_count - 1].time_s : 0;
    if (step.time_s < before_s) {
        return tc_bad_input(
            err,
            "time_s goes back from %.15g to %.15g; sort the rows by time, and tell traces apart "
            "with a column named trace",
            before_s, step.time_s);
    }
    trace->step_count -= trace->step_count > 0 && step.time_s == before_s; /* the later row stands */
    /* A step that changes nothing was kept only as the end so far. */
    size_t count = trace->step_count;
    trace->step_count -= count > 1 && trace->steps[count - 1].instances == trace->steps[count - 2].instances;
    trace->steps[trace->step_count++] = step;
    return TC_OK;
}

static tc_status read_rows(tc_spot_traces *out, const tc_csv *csv, tc_error *err) {
    int time_column, count_column, name_column = tc_csv_column(csv, "trace");
    TC_TRY(tc_csv_require(&time_column, csv, "time_s", err));
    TC_TRY(tc_csv_require(&count_column, csv, "instances", err));
    for (size_t row = 0; row < csv->row_count; row++) {
        tc_spot_step step;
        TC_TRY(tc_csv_number(&step.time_s, csv, row, time_column, err));
        TC_TRY(tc_csv_number(&step.instances, csv, row, count_column, err));
        tc_status status = add_step(out, tc_csv_cell(csv, row, name_column), step, err);
        if (status != TC_OK) {
            tc_error_prefix(err, "%s:%zu", csv->name, csv->lines[row]);
            return status;
        }
    }
    return TC_OK;
}

static tc_status read_table(tc_spot_traces *out, const char *text, const char *path, tc_error *err) {
    static const char *const known[] = {"trace", "time_s", "instances", NULL};
    tc_csv csv;
    TC_TRY(tc_csv_parse(&csv, text, path, known, err));
    tc_status status = read_rows(out, &csv, err);
    tc_csv_free(&csv);
    return status;
}

/* {"metadata": {"gap_seconds": 300}, "data": [1, 1, 0]}: a count at every probe. */
static tc_status read_probes(tc_spot_traces *out, const char *text, const char *path, tc_error *err) {
    json_t *file;
    TC_TRY(tc_json_parse(&file, text, path, 1, err));
    const json_t *counts = tc_json_at(file, "data");
    double gap_s = tc_json_get_number(file, "metadata.gap_seconds");
    size_t probes = json_array_size(counts);
    tc_status status = gap_s > 0 && probes > 0
                           ? TC_OK
                           : tc_bad_input(err,
                                          "%s: a JSON trace needs metadata.gap_seconds and a list of counts "
                                          "under data",
                                          path);
    for (size_t i = 0; i <= probes && status == TC_OK; i++) {
        const json_t *count = json_array_get(counts, i < probes ? i : i - 1);
        status = add_step(
            out, "", (tc_spot_step){i * gap_s, json_is_number(count) ? json_number_value(count) : NAN}, err);
        if (status != TC_OK) {
            tc_error_prefix(err, "%s: data[%zu]", path, i);
        }
    }
    json_decref(file);
    return status;
}

static tc_status select_traces(tc_spot_traces *set, const char *path, const char *name, tc_error *err) {
    if (set->count == 0) {
        return tc_bad_input(err, "%s has no rows under its heading", path);
    }
    if (!name) {
        return set->count == 1
                   ? TC_OK
                   : tc_bad_input(err,
                                  "%s holds %zu traces; pick one with --trace-name, such as \"%s\", or "
                                  "several with a pattern such as '*'",
                                  path, set->count, set->traces[0].name);
    }
    tc_nearest nearest = {.wanted = name};
    bool exact = false;
    for (size_t i = 0; i < set->count; i++) {
        tc_nearest_offer(&nearest, set->traces[i].name);
        exact = exact || strcmp(set->traces[i].name, name) == 0;
    }
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        if ((exact ? strcmp(name, set->traces[i].name) : fnmatch(name, set->traces[i].name, 0)) == 0) {
            set->traces[kept++] = set->traces[i];
        } else {
            free(set->traces[i].steps);
        }
    }
    set->count = kept;
    if (kept == 0 && !nearest.best[0]) {
        return tc_bad_input(err, "%s names no traces; leave out --trace-name", path);
    }
    return kept > 0
               ? TC_OK
               : tc_bad_input(err, "%s has no trace \"%s\"; the nearest is \"%s\"", path, name, nearest.best);
}

static void find_windows(tc_spot_trace *trace, double machines) {
    tc_spot_window *windows = trace->windows;
    size_t count = 0;
    for (const tc_spot_step *step = trace->steps; step + 1 < trace->steps + trace->step_count; step++) {
        trace->peak = fmax(trace->peak, step->instances);
        if (step->instances >= machines) {
            if (count == 0 || windows[count - 1].end_s < step->time_s) {
                windows[count++].start_s = step->time_s;
            }
            windows[count - 1].end_s = step[1].time_s;
        }
    }
    /* The trace's end is no revocation: a window that reaches it goes on into the first. */
    if (count > 0 && windows[0].start_s == 0 && windows[count - 1].end_s == trace->length_s) {
        windows[count - 1].end_s += count == 1 ? INFINITY : windows[0].end_s;
        trace->windows += count > 1;
        count -= count > 1;
    }
    trace->window_count = count;
}

static tc_status prepare(tc_spot_trace *trace, tc_arena *arena, const char *path, double machines,
                         tc_error *err) {
    if (trace->step_count < 2) {
        return tc_bad_input(err, "%s: %s%sa trace needs a last row, at a later time, that marks its end",
                            path, trace->name, trace->name[0] ? ": " : "");
    }
    for (size_t i = trace->step_count; i-- > 0;) {
        trace->steps[i].time_s -= trace->steps[0].time_s;
    }
    trace->length_s = trace->steps[trace->step_count - 1].time_s;
    if (trace->length_s < 1) {
        return tc_bad_input(err, "%s: the trace lasts less than a second; time_s is in seconds", path);
    }
    trace->windows = tc_arena_alloc(arena, trace->step_count, sizeof *trace->windows);
    if (!trace->windows) {
        return tc_no_memory(err);
    }
    find_windows(trace, machines);
    return TC_OK;
}

tc_status tc_spot_traces_read(tc_spot_traces *out, const char *path, const char *name, double machines,
                              tc_error *err) {
    *out = (tc_spot_traces){.positions = json_object()};
    tc_text file = {0};
    tc_status status = tc_input_read(&file, path, err);
    if (status == TC_OK) {
        const char *text = tc_text_string(&file);
        bool is_json = tc_ends_with(path, ".json") || text[strspn(text, " \t\n")] == '{';
        status = (is_json ? read_probes : read_table)(out, text, path, err);
    }
    tc_text_free(&file);
    TC_TRY(status);
    TC_TRY(select_traces(out, path, name, err));
    for (size_t i = 0; i < out->count; i++) {
        TC_TRY(prepare(&out->traces[i], &out->arena, path, machines, err));
    }
    return TC_OK;
}

void tc_spot_traces_free(tc_spot_traces *traces) {
    for (size_t i = 0; i < traces->count; i++) {
        free(traces->traces[i].steps);
    }
    free(traces->traces);
    json_decref(traces->positions);
    tc_arena_free(&traces->arena);
    *traces = (tc_spot_traces){0};
}
