/* Records of how many spot machines could be had, moment by moment. */
#ifndef TC_PLAN_SPOT_TRACE_H
#define TC_PLAN_SPOT_TRACE_H

#include "base/json.h"
#include "base/memory.h"

typedef struct tc_spot_step {
    double time_s; /* from the trace's start; the count holds until the next step */
    double instances;
} tc_spot_step;

/* A window of time in which enough machines can be had. */
typedef struct tc_spot_window {
    double start_s, end_s;
} tc_spot_window;

typedef struct tc_spot_trace {
    const char *name;
    tc_spot_step *steps; /* at least two; the last marks the end */
    size_t step_count, step_capacity;
    double length_s, peak;
    tc_spot_window *windows; /* of a trace that repeats, so the last may end after length_s, or never */
    size_t window_count;
} tc_spot_trace;

typedef struct tc_spot_traces {
    tc_spot_trace *traces;
    size_t count, capacity;
    json_t *positions; /* by name, while the file is read */
    tc_arena arena;
} tc_spot_traces;

/* Reads a table with the columns time_s, instances and optionally trace, or a JSON file of SkyPilot's
 * spot-traces. `name` picks a trace, or several as a shell pattern; it may be NULL if the file holds one.
 * The windows are those with at least `machines` instances. Free *out even after a failure. */
tc_status tc_spot_traces_read(tc_spot_traces *out, const char *path, const char *name, double machines,
                              tc_error *err);
void tc_spot_traces_free(tc_spot_traces *traces);

#endif
