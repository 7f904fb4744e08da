/* A plan as a file for another tool, around the user's own command. */
#ifndef TC_REPORT_EMIT_H
#define TC_REPORT_EMIT_H

#include "base/json.h"

/* Writes the first plan of `result` for skypilot, sbatch, torchrun or deepspeed. `program` is an array of
 * words, and may be NULL. */
tc_status tc_emit(tc_text *out, const char *tool, const json_t *result, const json_t *program,
                  json_t *warnings, tc_error *err);

#define TC_DEEPSPEED_CONFIG "traincast-deepspeed.json"

/* What the writers share. */
typedef struct tc_launch {
    const json_t *result, *plan, *job;
    const json_t
        *words;   /* the user's command, with the plan's values in place of {batch_size} and the like */
    json_t *envs; /* the same values, as TRAINCAST_BATCH_SIZE and the like */
    json_t *warnings;
    const char *name;
    double nodes, per_node;
} tc_launch;

bool tc_launch_has(const tc_launch *launch, const char *key, const char *value);
void tc_launch_write_summary(tc_text *out, const tc_launch *launch);
void tc_launch_write_exports(tc_text *out, const tc_launch *launch);
void tc_launch_write_sbatch(tc_text *out, const tc_launch *launch, double nodes);

bool tc_launch_has_several(const tc_launch *launch); /* devices */

/* False for TensorFlow, and for a command that is a launcher itself. */
bool tc_launch_needs_launcher(const tc_launch *launch);

/* The whole line, after `before`, and under torchrun if that is asked for and needed. `rank` is shell text
 * for this machine's number; NULL lets the machines settle it among themselves. */
void tc_launch_write_command(tc_text *out, const char *before, const tc_launch *launch, const char *rank,
                             bool torchrun);

/* The user's command, without a launcher. It starts with a space. */
void tc_launch_write_plain(tc_text *out, const tc_launch *launch);

/* A task on `nodes` machines of a plan or of one of its groups of workers. */
tc_status tc_launch_write_task(tc_text *out, const tc_launch *launch, const char *name,
                               const json_t *machines, double nodes, const char *run, tc_error *err);

tc_status tc_emit_skypilot(tc_text *out, const tc_launch *launch, tc_error *err);
tc_status tc_emit_deepspeed(tc_text *out, const tc_launch *launch, bool has_program, tc_error *err);
tc_status tc_emit_parameter_servers(tc_text *out, const char *tool, const tc_launch *launch, tc_error *err);

#endif
