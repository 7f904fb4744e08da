/* Which layers get LoRA adapters, by peft's rules. */
#ifndef TC_FORECAST_LORA_H
#define TC_FORECAST_LORA_H

#include "forecast/job.h"

bool tc_lora_adapts(const tc_job *job, const tc_op *op);

/* The weights of one layer's adapter. */
double tc_lora_params(const tc_job *job, const tc_op *op);

/* Refuses targets that name no linear layer. */
tc_status tc_lora_check(const tc_job *job, const tc_graph *graph, tc_error *err);

#endif
