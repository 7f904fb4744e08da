/* Which layers get LoRA adapters, by peft's rules. */
#ifndef TC_JOB_LORA_H
#define TC_JOB_LORA_H

#include "job/job.h"

bool tc_lora_adapts(const tc_job *job, const tc_op *op);

/* The weights of one layer's adapter. */
double tc_lora_params(const tc_job *job, const tc_op *op);

/* Refuses targets that name no linear layer. */
tc_status tc_lora_check(const tc_job *job, const tc_graph *graph, tc_error *err);

/* What the job trains, LoRA included. `job` need not be resolved. */
tc_status tc_trainable_params(double *out, const tc_graph *graph, const tc_job *job, tc_error *err);

#endif
