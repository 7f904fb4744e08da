/* What logs and reports say about one run. A figure that none gives is NaN, and a text empty. */
#ifndef TC_PILOT_OBSERVED_H
#define TC_PILOT_OBSERVED_H

#include "pilot/pace.h"
#include "pilot/scores.h"

/* Those that interrupt a run of steps. */
typedef struct tc_evaluations {
    double last_step, total_s;
    double timed_s; /* the part of it that lies within the steps' laps */
    double steps;   /* that they stand for; 0 for all up to the last */
} tc_evaluations;

/* docs/pilot.md explains those that are keys of `observed`. */
typedef struct tc_observed {
    /* The job. */
    char state[32], job_id[48], gpu_name[96];
    char gpu_type[64]; /* as the cluster's --gres names it */
    char gres[160];    /* a node's GPUs, where they are of several types: gpu:a100:1,gpu:t4:1 */
    bool mixed_gpus;
    bool ended_by_us; /* at --duration or Ctrl-C, as a pilot is meant to be */
    double jobs, elapsed_s, time_limit_s, cpu_s, nodes, tasks, cpus, requested_bytes;
    double max_rss_bytes, peak_host_bytes, peak_host_bytes_per_node, peak_host_bytes_per_core;
    double gpus, total_gpu_bytes, driver_reserved_bytes, peak_gpu_bytes, peak_gpu_reserved_bytes;
    double gpu_utilization_percent, peak_power_w, mig, gpu_out_of_memory;

    /* The training. */
    double epochs_seen, first_epoch, epochs_done, epochs_planned, steps_per_epoch;
    double steps_seen, steps_planned, resumed_at_step, steps_run, log_lines;
    double total_s, step_s, first_step_s, claimed_step_s, batch_size, samples_per_step;
    double patience, stopped_early;
    tc_lap unfinished; /* steps of the epoch that was under way */
    double last_at_s;  /* the clock at the last epoch or step */
    double last_epoch; /* as the log numbers it */
    tc_pace epochs, steps;
    tc_evaluations evaluations;
    bool on_one_clock;       /* the laps leave out nothing between the first and the last */
    bool has_untimed_pauses; /* lines tell of evaluation or saving, but not of how long it took */
    bool hides_validation;   /* the run validates, and its epochs' times are known to leave that out */
    tc_scores scores;

    json_t *details; /* further keys of `observed`, or NULL */
} tc_observed;

tc_observed *tc_observed_new(void);
void tc_observed_free(tc_observed *observed);

/* Forgets the training, for a log in which another run begins. What was planned stays. */
void tc_observed_restart(tc_observed *observed);

typedef struct tc_epoch {
    double number;
    double base; /* the number of a run's first epoch: 0 or 1 */
    double seconds, rounding_s;
    double at_s; /* a clock's reading at its end, which also sees the time between epochs */
} tc_epoch;

/* Adds a finished epoch. True if it began another run, and so replaced what was known. */
bool tc_observed_add_epoch(tc_observed *observed, tc_epoch epoch);

/* Takes over the reference. */
void tc_observed_set_detail(tc_observed *observed, const char *key, json_t *value);

/* Takes the first word, which may be cut short: "CANCELLED by 1000", "OUT_OF_ME+". Of two, the worse stays.
 */
void tc_observed_set_state(tc_observed *observed, const char *text);

/* The files tell of this job too, and nothing says which of them was the pilot. */
void tc_observed_add_other_job(tc_observed *observed, const char *id);

bool tc_observed_is_timed(const tc_observed *observed);
double
tc_observed_timed_s(const tc_observed *observed); /* the time that the training seen took, pauses and all */

/* Peaks become the larger of the two; otherwise `into` is trusted more. It may take parts of `other`. */
void tc_observed_merge(tc_observed *into, tc_observed *other);

/* Works out the figures that follow from others. */
void tc_observed_complete(tc_observed *observed);

json_t *tc_observed_to_json(const tc_observed *observed, const tc_metric *judged);

/* For each unknown figure that a request uses, the command that would tell it. */
json_t *tc_observed_missing(const tc_observed *observed);

#define TC_SACCT_COLUMNS                                                                                     \
    "JobID,State,Elapsed,Timelimit,AllocCPUS,NNodes,NTasks,ReqMem,MaxRSS,TotalCPU,AllocTRES,"                \
    "TRESUsageInMax,AdminComment"

#endif
