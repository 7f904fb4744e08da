/* What to ask Slurm for, from what a pilot showed. docs/pilot.md explains the arithmetic. */
#ifndef TC_PILOT_REQUEST_H
#define TC_PILOT_REQUEST_H

#include "base/units.h"
#include "pilot/observed.h"

/* NaN means not given. */
typedef struct tc_full_run {
    double epochs, steps; /* of the whole run */
    double max_time_s;    /* of one job */
    bool resume;          /* from where the pilot stopped */
    bool memory_per_cpu;
} tc_full_run;

/* NaN means unknown, and leaves the line out of the request. */
typedef struct tc_slurm_request {
    double jobs, time_s; /* each job's, in a chain */
    double nodes, tasks, cpus, gpus;
    const char *gpu_type; /* borrowed; empty for any */
    const char *gres;     /* likewise: a node's GPUs in full, where they are of several types */
    double memory_bytes, memory_per_node_bytes, memory_per_cpu_bytes, gpu_memory_bytes;
    double epochs, steps;  /* that the jobs together run */
    double start, per_job; /* in epochs if `in_epochs`, else in steps */
    bool in_epochs, asks_per_cpu, in_gigabytes;
    bool memory_is_lower_bound;
    double expected_s, setup_s, warm_up_s, each_s, margin;

    char reason[512];          /* why there is no request; else empty */
    json_t *reasoning, *notes; /* borrowed lists of sentences */
} tc_slurm_request;

tc_slurm_request tc_slurm_request_blank(json_t *reasoning, json_t *notes);
void tc_slurm_request_refuse(tc_slurm_request *request, const char *format, ...) TC_PRINTF(2, 3);

void tc_slurm_request_time(tc_slurm_request *request, const tc_observed *observed, const tc_full_run *run);
void tc_slurm_request_hardware(tc_slurm_request *request, const tc_observed *observed,
                               const tc_full_run *run);

/* Princeton's htr2hpc: its request after a pilot, and the size of the pilot itself. */
void tc_htr2hpc_request(tc_slurm_request *request, const tc_observed *observed, const tc_full_run *run);
void tc_htr2hpc_pilot(tc_slurm_request *request, double data_bytes, bool segmenting, double cpus);

/* Refuses a finished request whose figures no real job has. */
void tc_slurm_request_check(tc_slurm_request *request);

/* With the #SBATCH lines, and the script that submits the jobs. Null if it was refused. */
json_t *tc_slurm_request_to_json(const tc_slurm_request *request);

/* Every script that we write has these words, and only such a file is ever replaced. */
#define TC_SCRIPT_MARK ": sh THIS_FILE [SBATCH_OPTION...] JOB_SCRIPT"

json_t *tc_slurm_request_script(const tc_slurm_request *request, const json_t *flags);
tc_label tc_slurm_size(double bytes);

/* Adds `settled` and `idle_gpu` to a result's `observed`, and a sentence for each thing worth knowing. */
void tc_observed_judge(json_t *object, json_t *findings, const tc_observed *observed);

/* Whether the scheduler or the user ended the job before it was done. */
bool tc_observed_was_killed(const tc_observed *observed);

/* Whether a framework seems to have taken the whole card, so that its use says nothing about its need. */
bool tc_observed_hogs_gpu(const tc_observed *observed);

#endif
