/* --emit, as `estimate` and `plan` share it. */
#ifndef TC_API_EMITTING_H
#define TC_API_EMITTING_H

#include "api/command.h"

extern const tc_field tc_slurm_options[]; /* `max_time` and `gpu_type` */

/* Refuses those options without --emit sbatch. */
tc_status tc_call_check_emit(const tc_call *call, tc_error *err);

/* Writes `plan` for the call's tool as the result's `script`. */
tc_status tc_call_add_script(json_t *result, const json_t *plan, const tc_call *call, tc_error *err);

#endif
