#include "estimate/explain.h"

#include "base/outputs.h"
#include "cost/memory.h"
#include "cost/rates.h"
#include "cost/timeline.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_KERNELS = 12, MOST_TENSORS = 10, CURVE_POINTS = 240 };

const tc_field tc_explain_options[] = {
    {{"explain", NULL, "list the step's phases, its costliest kernels and its largest tensors"},
     TC_FIELD_SWITCH},
    {{"chrome_trace", "FILE", "save the step as a trace that Perfetto opens"}, TC_FIELD_TEXT},
    {{0}}};

/* Rows that are summed by name. */
static json_t *row_named(json_t *rows, const char *module, const char *name, const char *more) {
    json_t *key = json_sprintf("%p %s %s", (const void *)module, name, more),
           *row = json_object_get(rows, key ? json_string_value(key) : "");
    if (key && !row) {
        row = json_pack("{soso}", "module", tc_json_string(module && *module ? module : NULL), "name",
                        tc_json_string(name));
        row = json_object_set_new(rows, json_string_value(key), row) == 0 ? row : NULL;
    }
    json_decref(key);
    return row;
}

static void add_to(json_t *row, const char *key, double value) {
    json_object_set_new(row, key, json_real(json_number_value(json_object_get(row, key)) + value));
}

/* Takes the largest rows out of the object, and frees it. */
static json_t *largest(json_t *rows, const char *key, size_t most) {
    json_t *list = json_array(), *row;
    const char *name;
    for (const char *best = ""; best && json_array_size(list) < most && list;) {
        double size = 0;
        best = NULL;
        json_object_foreach(rows, name, row) {
            best = json_number_value(json_object_get(row, key)) > size ? name : best;
            size = fmax(size, json_number_value(json_object_get(row, key)));
        }
        if (best) {
            json_array_append(list, json_object_get(rows, best));
            json_object_del(rows, best);
        }
    }
    json_decref(rows);
    return list;
}

static const char *limit_of(const tc_rates *rates, const tc_kernel *kernel, tc_kernel_time time) {
    const tc_collective *c = &kernel->collective;
    if (kernel->kind == TC_KERNEL_COLLECTIVE) {
        return c->transfer == TC_HOST_UPDATE                                 ? "host's memory"
               : c->transfer >= TC_PINNED_COPY                               ? "link to the host"
               : c->ranks * c->stride > (double)rates->job->devices_per_node ? "network"
                                                                             : rates->device->link;
    }
    double longest_s = fmax(time.compute_s, time.memory_s);
    return longest_s < time.seconds / 2      ? "latency"
           : time.compute_s >= time.memory_s ? "compute"
                                             : "bandwidth";
}

static void add_kernel(json_t *rows, tc_rates *rates, const tc_kernel *kernel, double repeats) {
    tc_kernel_time time = tc_cost_kernel(rates, kernel);
    bool collective = kernel->kind == TC_KERNEL_COLLECTIVE;
    double runs = repeats * kernel->runs * (1 + kernel->again),
           seconds = time.seconds * (collective ? 1 : rates->kernel_scale);
    const char *limit = limit_of(rates, kernel, time);
    json_t *row = seconds > 0 ? row_named(rows, kernel->module, kernel->name, limit) : NULL;
    add_to(row, "runs", runs * (collective ? kernel->collective.pieces : 1));
    add_to(row, "seconds", runs * seconds);
    tc_json_set_string(row, "limit", limit);
}

/* On a pipeline, of an average stage. */
static void put_kernels(json_t *explanation, const tc_step *step, const tc_scenario *scenario) {
    json_t *kernels = json_object(), *collectives = json_object();
    tc_rates rates;
    tc_rates_for(&rates, scenario, &step->runtime);
    for (size_t r = 0; r < step->kernel_runs.count; r++) {
        const tc_run_of *run = &step->kernel_runs.items[r];
        double stages = run->section == TC_EVERY_STAGE ? 1 : (double)scenario->job.pipeline_parallel;
        for (size_t i = run->first; i < run->first + run->count; i++) {
            const tc_kernel *kernel = &step->kernels.items[i];
            add_kernel(kernel->kind == TC_KERNEL_COLLECTIVE ? collectives : kernels, &rates, kernel,
                       step->phases.items[run->phase].times * run->repeat / stages);
        }
    }
    json_object_set_new(explanation, "kernels", largest(kernels, "seconds", MOST_KERNELS));
    json_object_set_new(explanation, "collectives", largest(collectives, "seconds", MOST_KERNELS));
}

typedef struct {
    json_t *rows;
    const tc_replay *replay;
} census;

static void add_tensor(const tc_allocation *allocation, double bytes, void *user) {
    const census *taken = user;
    double weight = taken->replay->weight[allocation->holds];
    if (weight > 0) {
        add_to(row_named(taken->rows, allocation->module, allocation->name, ""), "bytes", weight * bytes);
    }
}

static json_t *list_tensors(const tc_replay *replay) {
    census taken = {json_object(), replay};
    tc_moment peak = tc_replay_peak(replay, NULL);
    tc_replay_to(replay, &peak, add_tensor, &taken);
    return largest(taken.rows, "bytes", MOST_TENSORS);
}

typedef struct {
    double most[CURVE_POINTS];
    double lasting, passing, done, all;
} curve;

/* A run of many repeats is drawn as fewer, each standing for several. */
static double drawn_repeats(const tc_replay *replay, const tc_run_of *run) {
    return replay->step->phases.items[run->phase].resident
               ? 0
               : fmin(ceil(tc_replay_repeats(replay, run)), CURVE_POINTS);
}

static void draw_run(curve *c, const tc_replay *replay, const tc_run_of *run) {
    double drawn = drawn_repeats(replay, run), stands_for = tc_replay_repeats(replay, run) / fmax(drawn, 1);
    for (int repeat = 0; repeat < fmax(drawn, 1); repeat++) {
        double net[2] = {0};
        for (size_t i = run->first; i < run->first + run->count; i++) {
            const tc_allocation *a = &replay->step->allocations.items[i];
            double bytes = tc_allocation_bytes(a, replay->batch) * replay->weight[a->holds];
            if (drawn > 0) {
                double *most = &c->most[(int)(c->done++ / c->all * CURVE_POINTS)];
                *most = fmax(*most, c->lasting + c->passing + net[0] + net[1] + bytes);
            }
            net[tc_lasts(a->holds)] += a->brief ? 0 : bytes;
        }
        c->passing += stands_for * net[0];
        c->lasting += stands_for * net[1];
    }
}

/* Bytes against the share of the step's allocations that have happened, and where each phase starts. */
static json_t *draw_memory(const tc_replay *replay) {
    const tc_step *step = replay->step;
    curve c = {0};
    json_t *points = json_array(), *marks = json_array();
    for (size_t r = 0; r < step->memory_runs.count; r++) {
        c.all +=
            drawn_repeats(replay, &step->memory_runs.items[r]) * (double)step->memory_runs.items[r].count;
    }
    for (size_t r = 0; r < step->memory_runs.count && c.all > 0; r++) {
        const tc_run_of *run = &step->memory_runs.items[r];
        if (r > 0 && run[-1].phase != run->phase && !step->phases.items[run->phase].resident) {
            c.passing = 0;
            json_array_append_new(marks, json_pack("{sssf}", "name", step->phases.items[run->phase].name,
                                                   "at", c.done / c.all));
        }
        draw_run(&c, replay, run);
    }
    for (int i = 0; i < CURVE_POINTS; i++) {
        if (c.most[i] > 0) {
            json_array_append_new(points, json_pack("[ff]", (i + 0.5) / CURVE_POINTS, round(c.most[i])));
        }
    }
    return json_pack("{soso}", "points", points, "phases", marks);
}

static json_t *phase_named(json_t *phases, const char *name) {
    for (size_t i = 0; i < json_array_size(phases); i++) {
        if (strcmp(tc_json_get_string(json_array_get(phases, i), "name"), name) == 0) {
            return json_array_get(phases, i);
        }
    }
    json_t *phase = json_pack("{sssfsf}", "name", name, "runs", 0.0, "seconds", 0.0);
    return json_array_append_new(phases, phase) == 0 ? phase : NULL;
}

static json_t *list_phases(const tc_step *timed, const tc_replay *replay, const tc_scenario *scenario) {
    double *seconds = calloc(timed->phases.count + replay->step->phases.count + 1, sizeof *seconds);
    if (!seconds) {
        return NULL;
    }
    double *bytes = seconds + timed->phases.count;
    json_t *phases = json_array();
    tc_time time;
    tc_cost_time(&time, seconds, timed, scenario);
    tc_replay_peak(replay, bytes);
    for (size_t i = 0; i < timed->phases.count; i++) {
        json_t *phase = seconds[i] > 0 ? phase_named(phases, timed->phases.items[i].name) : NULL;
        add_to(phase, "runs", timed->phases.items[i].times);
        add_to(phase, "seconds", seconds[i]);
    }
    for (size_t i = 0; i < replay->step->phases.count; i++) {
        const tc_phase *own = &replay->step->phases.items[i];
        json_t *phase = bytes[i] > 0 && !own->resident ? phase_named(phases, own->name) : NULL;
        tc_json_set_number(phase, "peak_bytes",
                           round(fmax(bytes[i], tc_json_get_number(phase, "peak_bytes"))));
    }
    free(seconds);
    return phases;
}

static tc_status save_trace(const tc_call *call, const tc_step *step, const tc_scenario *scenario,
                            tc_error *err) {
    json_t *trace = tc_chrome_trace(step, scenario);
    tc_text text = {0};
    tc_json_write(&text, trace, 0);
    tc_status status = !trace || text.failed
                           ? tc_no_memory(err)
                           : tc_output_write(call, "chrome_trace", text.data, text.length, err);
    json_decref(trace);
    tc_text_free(&text);
    return status;
}

static tc_status explain(json_t *result, const tc_call *call, const tc_scenario *scenario,
                         const tc_step *timed, const tc_step *held, tc_error *err) {
    tc_replay replay = tc_fullest_replay(held, scenario);
    if (json_object_set_new(result, "phases", list_phases(timed, &replay, scenario)) != 0) {
        return tc_no_memory(err);
    }
    if (tc_call_switch(call, "explain") || tc_call_option(call, "html")) {
        json_t *explanation = json_pack("{sososb}", "tensors", list_tensors(&replay), "memory",
                                        draw_memory(&replay), "asked", tc_call_switch(call, "explain"));
        put_kernels(explanation, timed, scenario);
        if (json_object_set_new(result, "explain", explanation) != 0) {
            return tc_no_memory(err);
        }
    }
    return tc_call_option(call, "chrome_trace") ? save_trace(call, timed, scenario, err) : TC_OK;
}

tc_status tc_call_explain(json_t *result, const tc_call *call, const tc_scenario *scenario, tc_error *err) {
    if (scenario->job.objective <= TC_SFT && !tc_call_switch(call, "explain") &&
        !tc_call_option(call, "html") && !tc_call_option(call, "chrome_trace")) {
        return TC_OK;
    }
    tc_step timed, held;
    TC_TRY(tc_step_lower(&timed, scenario, TC_WANTS_KERNELS, err));
    tc_status status = tc_step_lower(&held, scenario, TC_WANTS_MEMORY, err);
    if (status == TC_OK) {
        status = explain(result, call, scenario, &timed, &held, err);
        tc_step_free(&held);
    }
    tc_step_free(&timed);
    return status;
}
