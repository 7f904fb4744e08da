/* Files that other tools start a job from. Whatever the strings hold, they stay text. */
#ifndef TC_REPORT_LAUNCH_H
#define TC_REPORT_LAUNCH_H

#include "base/json.h"

/* Appends "# " lines, for a shell script or YAML. */
void tc_write_comment(tc_text *out, const char *format, ...) TC_PRINTF(2, 3);

/* Appends the strings of an array, from `first` on, each after a space and quoted for the shell. */
void tc_write_words(tc_text *out, const json_t *words, size_t first);

/* Appends a name that Slurm, SkyPilot and DNS all take: lower-case letters, digits and inner dashes. */
void tc_write_job_name(tc_text *out, const char *name);

/* Zero, NaN and NULL leave a line out. */
typedef struct tc_sbatch {
    const char *name;
    double nodes, gpus_per_node; /* one task runs on each node */
    const char *gpu_type;
    double cpus, memory_bytes; /* of each node; memory is rounded up to a MiB */
    double time_s;             /* rounded up to a minute */
    double warning_s;          /* SIGTERM comes this long before the limit */
    bool requeue;
} tc_sbatch;

/* The #! line and the #SBATCH lines. The caller appends the commands. */
void tc_write_sbatch(tc_text *out, const tc_sbatch *request);

/* Zero and NULL leave a key out. */
typedef struct tc_sky_task {
    const char *name;
    const char *cloud, *region, *instance; /* as an offer has them */
    const char *accelerator;               /* from tc_skypilot_accelerator in hardware/skypilot_names.h */
    double accelerators, cpus;             /* of each node; cpus is the least */
    double nodes;
    bool spot, fast_network;
    bool workdir;            /* copy the current folder to the machines, and run there */
    const json_t *envs;      /* an object of strings */
    const char *setup, *run; /* shell scripts */
} tc_sky_task;

void tc_write_sky_task(tc_text *out, const tc_sky_task *task);

#endif
