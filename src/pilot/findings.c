/* What a pilot shows besides its size: a waste, an early stop, a rate that had not settled. */
#include "base/units.h"
#include "pilot/request.h"

#include <math.h>
#include <string.h>

#define IDLE_GPU_PERCENT 15.0
#define FULL_GPU_SHARE 0.95
#define IDLE_CPU_SHARE 0.4

bool tc_observed_was_killed(const tc_observed *observed) {
    return *observed->state && strcmp(observed->state, "COMPLETED") != 0 &&
           strcmp(observed->state, "PENDING") != 0;
}

bool tc_observed_hogs_gpu(const tc_observed *observed) {
    return observed->peak_gpu_bytes >= FULL_GPU_SHARE * observed->total_gpu_bytes &&
           observed->gpu_utilization_percent < IDLE_GPU_PERCENT;
}

static void judge_pace(json_t *object, json_t *findings, const tc_observed *observed) {
    bool in_epochs = tc_pace_is_timed(&observed->epochs);
    tc_steady steady = tc_pace_steady(in_epochs ? &observed->epochs : &observed->steps);
    bool timed = tc_observed_is_timed(observed), settled = steady.laps > 1 && steady.settled;
    json_object_set_new(object, "settled", timed ? json_boolean(settled) : json_null());
    if (timed && steady.laps < 2 && in_epochs && observed->epochs_done > observed->epochs_seen + 1) {
        tc_note(findings, "The log shows too few of its epochs to tell whether their rate had settled.");
    } else if (timed && steady.laps < 2) {
        tc_note(findings, "The pilot is too short to show whether its rate had settled; %s would tell.",
                tc_pace_is_timed(&observed->steps) ? "a few minutes" : "three epochs");
    } else if (timed && !settled) {
        tc_note(findings,
                "The rate had not settled: the later half ran %s %s than the mean. A longer pilot is safer.",
                tc_format_percent(fabs(steady.recent_s / steady.each_s - 1)).text,
                steady.recent_s > steady.each_s ? "slower" : "faster");
    }
}

static void judge_hardware(json_t *object, json_t *findings, const tc_observed *observed) {
    double busy = observed->gpu_utilization_percent, cores_used = observed->cpu_s / observed->elapsed_s;
    json_object_set_new(object, "idle_gpu",
                        isnan(busy) ? json_null() : json_boolean(busy < IDLE_GPU_PERCENT));
    if (busy < IDLE_GPU_PERCENT) {
        tc_note(findings,
                "The GPU was almost idle, at %s. Check that the code uses it, and try more loader workers, a "
                "larger batch or fewer GPUs.",
                tc_format_percent(busy / 100).text);
    }
    if (observed->mixed_gpus) {
        tc_note(findings, "The pilot ran on GPUs of several types, and the slowest set its pace.");
    }
    if (tc_observed_hogs_gpu(observed)) {
        tc_note(
            findings,
            "The GPU's memory was full while it idled, as when TensorFlow or JAX reserves it all, so that is "
            "no measure of need. Set TF_FORCE_GPU_ALLOW_GROWTH=true or XLA_PYTHON_CLIENT_PREALLOCATE=false.");
    }
    if (observed->gpu_out_of_memory > 0) {
        tc_note(findings, "The GPU ran out of memory, so its use is only a lower bound; `traincast estimate` "
                          "says what fits.");
    }
    if (observed->cpus > 2 && cores_used < IDLE_CPU_SHARE * observed->cpus) {
        tc_note(findings,
                "On average %s of the %.0f cores were busy. Fewer may do, and start sooner; run a pilot with "
                "them.",
                tc_format_number(cores_used).text, observed->cpus);
    }
}

static void judge_ending(json_t *object, json_t *findings, const tc_observed *observed) {
    bool killed = tc_observed_was_killed(observed);
    json_object_set_new(object, "lower_bound", *observed->state ? json_boolean(killed) : json_null());
    if (strcmp(observed->state, "OUT_OF_MEMORY") == 0) {
        tc_note(findings,
                "The job was killed for memory: what it used is only a lower bound on what it needs.");
    } else if (strcmp(observed->state, "FAILED") == 0) {
        tc_note(findings,
                "The job failed, so its figures are only lower bounds. Find out why before the full run.");
    } else if (killed && !observed->ended_by_us) {
        tc_note(findings, "The job did not run to its end (%s), so its time is only a lower bound.",
                observed->state);
    }
    if (tc_json_get_switch(object, "diverged")) {
        tc_note(findings, "The run diverged: its last training loss is NaN or infinite. Check the learning "
                          "rate, the precision and the data before you submit the full run.");
    }
    double waited = observed->last_epoch - tc_json_get_number(object, "best.epoch");
    if (observed->stopped_early > 0) {
        tc_note(findings, "Training stopped early, so a longer run may stop at the same point.");
    } else if (observed->patience > 0 && waited >= 0) {
        tc_note(findings,
                "Early stopping ends the run after %.0f epochs without a better score; the best was %s%s.",
                observed->patience, waited > 0 ? tc_format_integer(waited).text : "the last",
                waited > 1   ? " epochs ago"
                : waited > 0 ? " epoch ago"
                             : "");
    }
}

void tc_observed_judge(json_t *object, json_t *findings, const tc_observed *observed) {
    judge_ending(object, findings, observed);
    judge_pace(object, findings, observed);
    judge_hardware(object, findings, observed);
}
