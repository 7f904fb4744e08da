/* The program that runs a step, as rows of data. docs/trainers.md describes a row. */
#ifndef TC_TRAINER_TRAINER_H
#define TC_TRAINER_TRAINER_H

#include "base/session.h"
#include "job/job.h"

/* Each follows the order of its trait's choices. */
typedef enum { TC_BY_PYTHON, TC_BY_WRAPPERS, TC_BY_COMPILED_CODE, TC_BY_GRAPH, TC_BY_REPLAY } tc_launcher;
typedef enum { TC_INDUCTOR, TC_XLA } tc_compiler;
typedef enum { TC_MASTERS_AUTOCAST, TC_MASTERS_LAYER, TC_MASTERS_BESIDE, TC_MASTERS_SHARDED } tc_masters;
typedef enum { TC_GRADIENTS_MODEL, TC_GRADIENTS_FP32, TC_GRADIENTS_FP32_FOR_BF16 } tc_gradient_format;
typedef enum { TC_EXCHANGE_BUCKETS, TC_EXCHANGE_TENSORS, TC_EXCHANGE_AFTER } tc_exchange;
typedef enum { TC_UPDATE_FOREACH, TC_UPDATE_FUSED, TC_UPDATE_LOOP, TC_UPDATE_EXPRESSIONS } tc_update;
typedef enum { TC_HOOKS_LAYER, TC_HOOKS_MODULE } tc_hooks;
typedef enum { TC_KEEP_ALTERNATE, TC_KEEP_MATMULS, TC_REPEAT_ATTENTION } tc_selective;
typedef enum { TC_SDPA_CUDNN, TC_SDPA_FLASH, TC_SDPA_EFFICIENT, TC_SDPA_NONE } tc_sdpa;
typedef enum { TC_LOSS_UPCAST, TC_LOSS_PIECES, TC_LOSS_IN_PLACE, TC_LOSS_IN_PLACE_COPIED } tc_loss_code;
typedef enum { TC_CHUNKS_FORWARD, TC_CHUNKS_TILES, TC_CHUNKS_EIGHTHS } tc_chunks;
typedef enum { TC_ADAPTERS_FP32, TC_ADAPTERS_BASE, TC_ADAPTERS_BASE_IF_QUANTIZED } tc_adapter_format;

typedef enum { TC_KBIT_NEVER, TC_KBIT_UNDER_AMP, TC_KBIT_ALWAYS } tc_kbit;

typedef struct tc_traits {
#define SWITCH(name, help) bool name;
#define COUNT(name, help) int64_t name;
#define CHOICE(type, name, ...) type name;
#include "trainer/traits.def"
#undef SWITCH
#undef COUNT
#undef CHOICE
} tc_traits;

/* The built-in rows, and those that jobs have brought. */
typedef struct tc_trainers tc_trainers;

/* The session owns them. Given a job's object, which may be NULL, this also checks its `trainer` and rewrites
 * that: a name to its usual spelling, and a file to the row that it holds. Call it before tc_job_parse. */
tc_status tc_session_trainers(const tc_trainers **out, tc_session *session, json_t *job, tc_error *err);

/* Names the trainer, its version and its framework if the job does not, and gives each key that the job
 * leaves out the trainer's default. */
tc_status tc_trainer_complete(tc_job *job, const tc_trainers *trainers, const tc_graph *graph, json_t *notes,
                              tc_error *err);

/* For a job that has been completed. */
tc_traits tc_trainer_traits(const tc_trainers *trainers, const tc_job *job);

/* A new array, with all the traits and defaults of each trainer whose name is given, or of every one. */
tc_status tc_trainers_describe(json_t **out, const tc_trainers *trainers, const json_t *names, tc_error *err);

#endif
