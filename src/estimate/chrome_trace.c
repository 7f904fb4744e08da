/* Kernels follow each other on one lane. A collective has a lane of its own, and holds the kernels up only if
 * nothing can hide it. Waits for the host are left out. */
#include "cost/rates.h"
#include "estimate/explain.h"

/* A longer step shows each block's repeats as one. */
enum { MOST_EVENTS = 100000 };

typedef enum { PHASES = 1, KERNELS, COLLECTIVES } lane;

typedef struct {
    json_t *events;
    tc_rates rates;
    const tc_step *step;
    bool folds;
    double now_s, link_free_s;
} tracer;

static void add_event(tracer *t, lane on, const char *module, const char *name, const char *category,
                      double start_s, double seconds) {
    json_array_append_new(t->events,
                          json_pack("{sosssssisisfsfs{so}}", "name", tc_json_string(name), "cat", category,
                                    "ph", "X", "pid", 1, "tid", on, "ts", start_s * 1e6, "dur", seconds * 1e6,
                                    "args", "module", tc_json_string(module)));
}

static void add_kernel(tracer *t, const tc_kernel *kernel, const char *category, double runs) {
    double seconds = runs * tc_cost_kernel(&t->rates, kernel).seconds;
    if (seconds > 0 && kernel->kind == TC_KERNEL_COLLECTIVE) {
        double start_s = fmax(t->now_s, t->link_free_s);
        add_event(t, COLLECTIVES, kernel->module, kernel->name, category, start_s, seconds);
        t->link_free_s = start_s + seconds;
        t->now_s = kernel->collective.overlap == TC_BESIDE_NOTHING ? t->link_free_s : t->now_s;
    } else if (seconds > 0) {
        add_event(t, KERNELS, kernel->module, kernel->name, category, t->now_s,
                  seconds * t->rates.kernel_scale);
        t->now_s += seconds * t->rates.kernel_scale;
    }
}

static void add_run(tracer *t, const tc_run_of *run, tc_pass pass) {
    const tc_kernel *kernels = t->step->kernels.items + run->first;
    double repeats = t->folds ? 1 : ceil(run->repeat), each = run->repeat / repeats;
    for (int repeat = 0; repeat < repeats; repeat++) {
        for (size_t i = 0; i < run->count; i++) {
            if (kernels[i].pass == TC_FORWARD) {
                add_kernel(t, &kernels[i], pass == TC_FORWARD ? "forward" : "recompute",
                           each * kernels[i].runs * (pass == TC_FORWARD ? 1 : kernels[i].again));
            }
        }
        for (size_t i = run->count; pass == TC_BACKWARD && i-- > 0;) {
            if (kernels[i].pass == TC_BACKWARD) {
                add_kernel(t, &kernels[i], "backward", each * kernels[i].runs);
            }
        }
    }
}

json_t *tc_chrome_trace(const tc_step *step, const tc_scenario *scenario) {
    static const char *const lanes[] = {
        [PHASES] = "phases", [KERNELS] = "kernels", [COLLECTIVES] = "collectives"};
    const tc_run_of *runs = step->kernel_runs.items;
    tracer t = {.events = json_array(), .step = step};
    tc_rates_for(&t.rates, scenario, &step->runtime);
    double events = 0;
    for (size_t r = 0; r < step->kernel_runs.count; r++) {
        events += ceil(runs[r].repeat) * (double)runs[r].count;
    }
    t.folds = events > MOST_EVENTS;
    for (lane on = PHASES; on <= COLLECTIVES; on++) {
        json_array_append_new(t.events, json_pack("{sssssisis{ss}}", "name", "thread_name", "ph", "M", "pid",
                                                  1, "tid", on, "args", "name", lanes[on]));
    }
    for (size_t first = 0, end = 0; first < step->kernel_runs.count; first = end) {
        double start_s = t.now_s;
        for (; end < step->kernel_runs.count && runs[end].phase == runs[first].phase; end++) {
            add_run(&t, &runs[end], TC_FORWARD);
        }
        for (size_t r = end; r-- > first;) {
            add_run(&t, &runs[r], TC_BACKWARD);
        }
        t.now_s = fmax(t.now_s, t.link_free_s);
        add_event(&t, PHASES, NULL, step->phases.items[runs[first].phase].name, "phase", start_s,
                  t.now_s - start_s);
    }
    return json_pack("{sos{si}}", "traceEvents", t.events, "otherData", "version", 1);
}
