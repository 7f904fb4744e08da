/* What a job trains: adapters by peft's rules, and the modules that it freezes or trains whole. */
#ifndef TC_JOB_LORA_H
#define TC_JOB_LORA_H

#include "job/job.h"

/* Of one operator. A share is of its block's repeats. */
typedef struct tc_tuning {
    double trained; /* the share in which its own weights are trained */
    double adapted; /* the share that have an adapter: a linear layer, an embedding or a convolution */
    double reached; /* the share from the first that has either on: the backward pass can stop there */
    double rank;    /* of an adapter, and */
    double params;  /* its weights, for all experts and with DoRA's magnitudes; means, where layers differ */
    bool copied;    /* peft trains a copy, for this operator alone, and keeps the frozen original */
} tc_tuning;

/* Quick enough for every forecast. */
tc_tuning tc_tuning_of(const tc_job *job, const tc_graph *graph, const tc_op *op);

/* The same for a weight that no operator uses, such as an idle tower's. It never gets a gradient. */
tc_tuning tc_idle_tuning(const tc_job *job, const tc_graph *graph, const tc_weight *weight);

/* Refuses keys that contradict each other, and a job that trains nothing. */
tc_status tc_lora_check(const tc_job *job, const tc_graph *graph, tc_error *err);

/* Names each item of the job's lists that matches no module, and says what a default leaves out. */
void tc_lora_note(const tc_job *job, const tc_graph *graph, json_t *notes);

/* What the job trains, LoRA included. `job` need not be resolved. */
tc_status tc_trainable_params(double *out, const tc_graph *graph, const tc_job *job, tc_error *err);

#endif
