/* From a recording to a step. The host runs ahead of the GPU only until it waits for it, so each stretch
 * between two waits is a phase of its own. */
#include "step/recorded.h"

#include <math.h>

typedef struct {
    tc_step *step;
    const tc_scenario *scenario;
    const tc_recorded_run *run;
    double weight; /* of this recorded step in the mean */
    double scale;  /* of the passes' kernels, for a batch size beyond those recorded */
    double times;  /* of the stretch that is being walked */
    bool is_open, updates;
    const tc_recorded_event *chain; /* the largest of the operators that a compiler is joining */
    double chain_times;
} walk;

static bool is_fusible(const tc_recorded_event *event) {
    return event->compiled && event->op->runs <= TC_RUNS_LOG_SOFTMAX;
}

static bool is_bucket(const tc_recorded_run *run, const tc_recorded_event *event) {
    return event->op->runs == TC_RUNS_ALL_REDUCE && event->phase == TC_IN_BACKWARD && !run->sharded &&
           tc_is_among_replicas(run, event->op);
}

static void open_phase(tc_step *step, const char *name, double times, bool closing) {
    tc_step_phase(step, (tc_phase){name, times, closing});
    tc_step_kernel_run(step, name, TC_EVERY_STAGE, 1);
}

static void lower(walk *w, const tc_recorded_event *event, double times) {
    bool updates = event->phase == TC_IN_OPTIMIZER;
    if (!w->is_open || updates != w->updates) {
        double passes = updates ? 1 : (double)w->scenario->job.grad_accum / w->run->grad_accum;
        open_phase(w->step, updates ? "update" : "train", w->weight * w->times * passes, updates);
        w->is_open = true, w->updates = updates;
    }
    size_t first = w->step->kernels.count;
    tc_lower_recorded_event(w->step, w->scenario, w->run, event, times);
    for (size_t i = first; !updates && w->scale != 1 && i < w->step->kernels.count; i++) {
        tc_kernel *kernel = &w->step->kernels.items[i];
        if (kernel->kind != TC_KERNEL_COLLECTIVE) {
            kernel->runs *= w->scale;
            kernel->calls /= (float)w->scale;
        }
    }
}

/* Inductor makes one kernel of a chain of element-wise operators and reductions. It keeps their temporaries
 * in registers, and so moves about what the largest of them does. */
static void end_chain(walk *w) {
    if (w->chain) {
        lower(w, w->chain, w->chain_times);
        w->chain = NULL;
    }
}

static void meet(walk *w, const tc_recorded_event *event, double times) {
    if (is_bucket(w->run, event)) {
        return;
    }
    if (is_fusible(event)) {
        w->chain = w->chain && w->chain->op->bytes >= event->op->bytes ? w->chain : event;
        w->chain_times = times;
        return;
    }
    end_chain(w);
    w->is_open &= event->op->runs != TC_RUNS_WAIT;
    lower(w, event, times);
    w->is_open &= !tc_event_waits(event);
}

/* A loop that waits repeats as phases, and any other within its phase. */
static void walk_items(walk *w, const tc_recorded_item *items, int count, double times) {
    for (const tc_recorded_item *item = items; item < items + count; item += 1 + item->span) {
        if (item->has_kernels && item->span == 0) {
            meet(w, &w->run->events[item->event], times);
        } else if (item->has_kernels) {
            double before = w->times, turns = (double)item->count;
            end_chain(w);
            w->is_open &= !item->has_waits;
            w->times *= item->has_waits ? turns : 1;
            walk_items(w, item + 1, item->span, item->has_waits ? times : times * turns);
            end_chain(w);
            w->is_open &= !item->has_waits;
            w->times = before;
        }
    }
}

/* DDP sends its buckets during each backward pass that is not under no_sync. */
static void lower_exchange(const walk *w) {
    const tc_recorded_run *run = w->run;
    const tc_job *job = &w->scenario->job;
    tc_collective sum = {run->reduces ? 0 : run->gradient_bytes,
                         (double)job->devices,
                         1,
                         1,
                         TC_ALL_REDUCE,
                         TC_BESIDE_BACKWARD};
    for (const tc_recorded_event *event = run->events; event < run->events + run->event_count; event++) {
        if (event->kind == TC_EVENT_RUN && is_bucket(run, event)) {
            sum.bytes += event->times * event->op->bytes;
            sum.ranks = run->divided ? event->op->group.ranks : sum.ranks;
            sum.stride = event->op->group.stride;
        }
    }
    if (sum.ranks > 1 && sum.bytes > 0) {
        double rounds = fmax(1, round(sum.bytes / fmax(1, run->gradient_bytes)));
        sum.bytes /= rounds;
        open_phase(w->step, "exchange",
                   w->weight * rounds * (rounds > 1 ? (double)job->grad_accum / run->grad_accum : 1), true);
        *tc_step_kernel(w->step) = (tc_kernel){.name = "all-reduce of gradients",
                                               .runs = 1,
                                               .kind = TC_KERNEL_COLLECTIVE,
                                               .part = TC_TIME_DATA_PARALLEL,
                                               .call = TC_CALL_COLLECTIVE,
                                               .collective = sum};
    }
}

static void lower_run(tc_step *step, const tc_scenario *scenario, const tc_recorded_run *run, double share,
                      double scale) {
    const tc_job *job = &scenario->job;
    double passes = (double)job->grad_accum;
    walk w = {step, scenario, run, .scale = scale, .times = 1};
    for (const tc_recorded_step *sampled = run->sampled; sampled < run->sampled + run->sampled_count;
         sampled++) {
        if ((w.weight = share * sampled->weight) > 0) {
            w.is_open = false;
            walk_items(&w, sampled->events.items, sampled->events.count, 1);
            end_chain(&w);
        }
    }
    w.weight = share;
    lower_exchange(&w);
    if (run->has_trainer) {
        open_phase(step, "the trainer's loop", share * passes, false);
        *tc_step_kernel(step) = (tc_kernel){.name = "the trainer's loop",
                                            .runs = 1,
                                            .calls = 1,
                                            .kind = TC_KERNEL_NONE,
                                            .call = TC_CALL_LOOP};
    }
    step->model_flops += share * scale * run->model_flops * passes / run->grad_accum * (double)job->devices;
}

tc_runtime tc_recorded_runtime(const tc_scenario *scenario) {
    const tc_recorded_run *run = scenario->recording->runs;
    return (tc_runtime){.launcher = run->cuda_graphs ? TC_BY_REPLAY
                                    : run->compiled  ? TC_BY_COMPILED_CODE
                                                     : TC_BY_PYTHON,
                        .launching_for = 1,
                        .exchange = TC_EXCHANGE_BUCKETS,
                        .uniform = run->seq_len > 0,
                        .compiles = run->compiled,
                        .communicators = (scenario->job.devices > 1) + run->divided,
                        .element_bytes = run->element == TC_OF_FP16 || run->element == TC_OF_BF16 ? 2 : 4};
}

void tc_lower_recording(tc_step *step, const tc_scenario *scenario) {
    double batch_size = (double)scenario->job.batch_size;
    tc_bracket around = tc_recording_bracket(scenario->recording, batch_size);
    const tc_recorded_run *nearest = tc_recording_nearest(scenario->recording, batch_size);
    step->runtime = tc_recorded_runtime(scenario);
    step->stages[step->stage_count++] = (tc_stage){{1, 1, 1, 1}, 1};
    step->loaded_bytes = nearest->memory.most[TC_FOR_WEIGHTS];
    if (around.share > 0 && around.share < 1) {
        lower_run(step, scenario, around.low, 1 - around.share, 1);
        lower_run(step, scenario, around.high, around.share, 1);
    } else {
        lower_run(step, scenario, nearest, 1, batch_size / nearest->batch_size);
    }
}
