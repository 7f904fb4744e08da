/* A plan as a file for another tool, around the user's own command. */
#ifndef TC_REPORT_EMIT_H
#define TC_REPORT_EMIT_H

#include "base/json.h"

typedef struct tc_emit_options {
    const char *tool;      /* skypilot, sbatch, torchrun, deepspeed or config */
    const json_t *program; /* an array of words; may be NULL */
    const json_t *config;  /* the trainer's own file, as job/settings/rewrite.h has it; may be NULL */
    const char *gpu_type;  /* Slurm's name; NULL for the usual one */
    double max_time_s;     /* of one Slurm job; may be infinite */
} tc_emit_options;

/* `plan` is one of the result's plans, or NULL if the result is an estimate. */
tc_status tc_emit(tc_text *out, const tc_emit_options *options, const json_t *result, const json_t *plan,
                  json_t *warnings, tc_error *err);

#define TC_WARNING_S 120 /* between SIGTERM and the end, for a job that saves on it */
#define TC_DEEPSPEED_CONFIG "traincast-deepspeed.json"

/* What the writers share. */
typedef struct tc_launch {
    const json_t *result, *plan, *job;
    const json_t
        *words;   /* the user's command, with the plan's values in place of {batch_size} and the like */
    json_t *envs; /* the same values, as TRAINCAST_BATCH_SIZE and the like */
    json_t *warnings;
    const tc_emit_options *options;
    bool runs_config; /* the trainer's own launcher on the rewritten file stands for the command */
    const char *name;
    double nodes, per_node;
} tc_launch;

bool tc_launch_has(const tc_launch *launch, const char *key, const char *value);
void tc_launch_write_summary(tc_text *out, const tc_launch *launch);
void tc_launch_write_exports(tc_text *out, const tc_launch *launch);
tc_status tc_launch_write_sbatch(tc_text *out, const tc_launch *launch, double nodes, tc_error *err);

/* How often a chain of jobs must save; NaN if one job will do. */
double tc_chain_checkpoint_s(const tc_launch *launch);

bool tc_launch_has_several(const tc_launch *launch); /* devices */

/* False for TensorFlow, and for a command that is a launcher itself. */
bool tc_launch_needs_launcher(const tc_launch *launch);

/* The whole line, after `before`, and under torchrun if that is asked for and needed. `rank` is shell text
 * for this machine's number; NULL lets the machines settle it among themselves. */
tc_status tc_launch_write_command(tc_text *out, const char *before, const tc_launch *launch, const char *rank,
                                  bool torchrun, tc_error *err);

/* The user's command, without a launcher. It starts with a space. */
void tc_launch_write_plain(tc_text *out, const tc_launch *launch);

/* A task on `nodes` machines of a plan or of one of its groups of workers. */
tc_status tc_launch_write_task(tc_text *out, const tc_launch *launch, const char *name,
                               const json_t *machines, double nodes, const char *run, tc_error *err);

tc_status tc_emit_sbatch(tc_text *out, const tc_launch *launch, tc_error *err);
tc_status tc_emit_skypilot(tc_text *out, const tc_launch *launch, tc_error *err);
tc_status tc_emit_deepspeed(tc_text *out, const tc_launch *launch, bool has_program, tc_error *err);
tc_status tc_emit_parameter_servers(tc_text *out, const char *tool, const tc_launch *launch, tc_error *err);

#endif
