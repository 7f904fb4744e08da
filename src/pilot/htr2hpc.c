/* The arithmetic of Princeton-CDH/htr2hpc, which trains kraken models on Slurm. Its GB and MB are decimal. */
#include "base/units.h"
#include "pilot/request.h"

#include <math.h>

#define MB 1e6
#define GB 1e9
#define MINUTE_S 60.0

enum {
    GOAL_EPOCHS = 50,
    FEW_EPOCHS = 11,
    LEAST_EPOCHS = 5,
    LEAST_TIMED_EPOCHS = 15,
    LONG_PILOT_MINUTES = 14
};
#define NO_EPOCH_MINUTES 841.5

static void ask_per_core(tc_slurm_request *request, double gigabytes, double cpus) {
    request->asks_per_cpu = request->in_gigabytes = true;
    request->cpus = cpus;
    request->memory_per_cpu_bytes = gigabytes * GB;
    request->memory_bytes = gigabytes * GB * fmax(1, cpus);
    if (isnan(cpus) && !isnan(gigabytes)) {
        tc_note(request->notes, "The number of cores is unknown, so memory_bytes is that of one.");
    }
}

static void ask_after_epochs(tc_slurm_request *request, const tc_observed *observed, double goal) {
    tc_lap timed = tc_pace_sum(&observed->epochs, 0, observed->epochs.count);
    double finished = observed->epochs_seen, left = goal - finished;
    request->each_s = fmax(1, ceil(timed.seconds / timed.count - 1e-9));
    request->setup_s = observed->elapsed_s - finished * request->each_s;
    request->epochs = left < FEW_EPOCHS ? LEAST_EPOCHS : left;
    request->margin = 0.1;
    request->expected_s = request->setup_s + request->epochs * request->each_s;
    double allowed = left < FEW_EPOCHS ? LEAST_TIMED_EPOCHS : left;
    /* In tenths of a second, since 1.1 is not exact in binary. */
    request->time_s =
        MINUTE_S * fmax(1, ceil((10 * request->setup_s + 11 * allowed * request->each_s) / (10 * MINUTE_S)));
    tc_note(request->reasoning,
            "The mean of %.0f epochs is %.0f s, rounded up, which leaves %.0f s for set-up.", finished,
            request->each_s, request->setup_s);
    tc_note(request->reasoning, "Ask for %.0f more epochs, with time for set-up and 1.1 times %.0f of them.",
            request->epochs, allowed);
    if (request->setup_s < 0) {
        tc_note(request->reasoning,
                "Warning: set-up is negative, and the rule takes those %.0f s off the request. %s",
                -request->setup_s,
                timed.seconds > observed->elapsed_s
                    ? "The log spans more than the job did; check that both are of one job."
                    : "It comes from rounding the epochs up.");
    }
}

void tc_htr2hpc_request(tc_slurm_request *request, const tc_observed *observed, const tc_full_run *run) {
    double goal = isnan(run->epochs) ? GOAL_EPOCHS : run->epochs;
    if (isnan(observed->elapsed_s)) {
        tc_slurm_request_refuse(
            request,
            "the rule needs the job's run time; add the report of jobstats, seff or sacct, or --job-id");
    } else if (observed->epochs_seen > 0 && !tc_pace_is_timed(&observed->epochs)) {
        tc_slurm_request_refuse(request,
                                "the rule needs the epochs' times, which this log lacks; leave out --rule");
    } else if (observed->epochs_seen > 0) {
        ask_after_epochs(request, observed, goal);
    } else if (observed->elapsed_s > LONG_PILOT_MINUTES * MINUTE_S) {
        request->epochs = GOAL_EPOCHS;
        request->time_s = NO_EPOCH_MINUTES * MINUTE_S;
        tc_note(request->reasoning, "No file shows a finished epoch after more than 14 minutes: the rule "
                                    "asks for 50 epochs and 841.5 minutes.");
    } else {
        tc_slurm_request_refuse(
            request, "no file shows a finished epoch, and the rule asks for nothing after a pilot of "
                     "14 minutes or less; add the training log, or run a longer pilot");
    }
    if (request->time_s > run->max_time_s) {
        tc_slurm_request_refuse(
            request,
            "the rule asks for %s, which is over --max-time, and it writes no chain; leave out --rule",
            tc_format_duration(request->time_s).text);
    }
    if (goal != GOAL_EPOCHS && observed->epochs_seen > 0) {
        tc_note(request->reasoning,
                "--epochs %.0f replaces the rule's goal of 50 epochs; htr2hpc itself always uses 50.", goal);
    } else if (goal != GOAL_EPOCHS) {
        tc_note(request->reasoning,
                "--epochs %.0f is not used: with no finished epoch, the rule's request is fixed.", goal);
    }
    request->jobs = 1;
    request->in_epochs = true;
    request->start = fmax(0, observed->epochs_done);
    request->per_job = request->epochs;
    request->nodes = observed->nodes;
    request->tasks = observed->tasks;
    request->gpus = observed->gpus;
    ask_per_core(request, ceil((observed->peak_host_bytes_per_core + 300 * MB) / GB), observed->cpus);
    if (request->memory_bytes > 0) {
        tc_note(request->reasoning, "Memory: the %.3f GB used a core, plus 0.3, rounded up.",
                observed->peak_host_bytes_per_core / GB);
    }
}

static double segmenting_gigabytes(double megabytes) {
    static const double below[] = {10, 20, 40, 120, 200};
    for (size_t i = 0; i < TC_COUNT_OF(below); i++) {
        if (megabytes < below[i]) {
            return (double)i + 1;
        }
    }
    return 6 + floor((megabytes - 200) / 100);
}

void tc_htr2hpc_pilot(tc_slurm_request *request, double data_bytes, bool segmenting, double cpus) {
    double megabytes = data_bytes / MB;
    bool small = megabytes < (segmenting ? 20 : 50);
    request->jobs = 1;
    request->time_s = (small ? 5 : 15) * MINUTE_S;
    ask_per_core(request, segmenting ? segmenting_gigabytes(megabytes) : small ? 1 : 2, cpus);
    tc_note(request->reasoning, "The rule's pilot for %s on %s MB of data: %.0f minutes and %.0f GB a core.",
            segmenting ? "segmentation" : "recognition", tc_format_number(megabytes).text,
            request->time_s / MINUTE_S, request->memory_per_cpu_bytes / GB);
}
