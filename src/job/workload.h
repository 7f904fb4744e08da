/* What a job's data set and objective mean for its batches and for the length of its run. */
#ifndef TC_JOB_WORKLOAD_H
#define TC_JOB_WORKLOAD_H

#include "job/lengths.h"

/* The values of the key `reference`. */
enum { TC_REFERENCE_MODEL = 1, TC_REFERENCE_BASE, TC_REFERENCE_PRECOMPUTED, TC_NO_REFERENCE };

/* What a job with a data set or a teacher needs beside its graph. It lasts until the request ends. */
typedef struct tc_workload {
    tc_lengths *lengths; /* NULL without a data set of text */
    json_t *facts;       /* the answer's `dataset`; or NULL */
    /* The job's model or its teacher for samples of this length, and of this target's if it is not 0. NULL
     * if that cannot be made. */
    const tc_graph *(*graph_at)(struct tc_workload *self, bool teacher, int64_t tokens,
                                int64_t target_tokens);
} tc_workload;

/* Whether the model writes the completions that it is trained on. */
bool tc_job_generates(const tc_job *job);

/* Sequences in one of batch_size's samples. */
int tc_sample_sequences(const tc_job *job);

/* Before the model is loaded: the length and the head that the objective asks of it. */
void tc_objective_size_model(tc_job *job, json_t *notes);

/* That, and the defaults of the objective's other keys. Refuses keys of another objective. */
tc_status tc_objective_complete(tc_job *job, json_t *notes, tc_error *err);

/* Generation: the passes that one round feeds, and the completions that one replica writes in it. */
double tc_round_passes(const tc_job *job);
double tc_round_completions(const tc_job *job);

/* The length that the job's batches are padded to, at its batch_size. `longest` is its graph's. */
tc_padding tc_job_padding(const tc_job *job, int64_t longest);

/* Once the batch is known: sets mean_seq_len from the data set, and warns of a batch that the objective
 * cannot split. */
void tc_workload_settle(tc_job *job, int64_t longest, json_t *notes);

/* Optimizer steps in an epoch and in the run; NaN where the job does not say. */
double tc_epoch_steps(const tc_job *job, double global_batch);
double tc_run_steps(const tc_job *job, int64_t longest, double global_batch);

/* How often the run stops to evaluate, and to save. */
double tc_run_evaluations(const tc_job *job, double steps, double global_batch);
double tc_run_saves(const tc_job *job, double steps, double global_batch);

#endif
