/* From a job back to its trainer's words. `config` is that of tc_settings, or NULL: {format, name, text,
 * program, deepspeed}, and for a plan also `keys`, the job keys that the file must come to agree with. */
#ifndef TC_JOB_SETTINGS_REWRITE_H
#define TC_JOB_SETTINGS_REWRITE_H

#include "base/json.h"

/* The user's own file with the job's settings in it, its comments and order kept; for Megatron, its flags. */
tc_status tc_config_write(tc_text *out, const json_t *config, const json_t *job, json_t *warnings,
                          tc_error *err);

/* Appends a change of `job` as the file would say it: "micro_batch_size: 2, gradient_accumulation_steps: 8".
 */
void tc_config_advise(tc_text *out, const json_t *config, const json_t *job, json_t *change);

/* False where only the user knows the script, as for the Trainer's bare arguments. */
bool tc_config_has_launcher(const json_t *config);

/* `setup` gets shell lines that save the rewritten file beside the user's. `command` gets one line, which
 * starts with a space: the trainer's own launcher on one of `nodes` machines, of which the first is $HEAD.
 * `rank` is shell text for this machine's number; NULL lets the machines of a Slurm job settle it among
 * themselves. */
tc_status tc_config_launch(tc_text *setup, tc_text *command, const json_t *config, const json_t *job,
                           double nodes, double per_node, const char *rank, json_t *warnings, tc_error *err);

#endif
