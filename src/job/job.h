/* A training job: the keys that a user gives, and what we choose for the rest. docs/jobs.md explains each. */
#ifndef TC_JOB_JOB_H
#define TC_JOB_JOB_H

#include "base/field.h"
#include "model/reader.h"

enum { TC_MAX_BATCH = 1 << 30, TC_MAX_DEVICES = 1 << 24 };

/* In each enum, 0 means not given, and the rest follow the order of the key's choices. */
typedef enum {
    TC_FP32 = 1,
    TC_TF32_CONV,
    TC_TF32,
    TC_AMP_FP16,
    TC_AMP_BF16,
    TC_FP16,
    TC_BF16,
    TC_FP8,
    TC_FP64,
    TC_MXFP8,
    TC_NVFP4,
} tc_precision;

typedef enum {
    TC_NO_OPTIMIZER = 1,
    TC_SGD,
    TC_MOMENTUM,
    TC_RMSPROP,
    TC_ADAM,
    TC_ADAMW,
    TC_ADAMW_8BIT,
    TC_ADAFACTOR,
    TC_ADADELTA,
    TC_ADAGRAD,
    TC_ADAMAX,
    TC_NADAM,
    TC_FTRL,
    TC_MUON,
    TC_LAMB,
    TC_LION,
    TC_LION_8BIT,
    TC_ADAMW_4BIT,
} tc_optimizer;

typedef enum { TC_CROSSENTROPY = 1, TC_MSE, TC_MAE, TC_MAPE, TC_MSLE, TC_POISSON } tc_loss;
typedef enum { TC_PYTORCH = 1, TC_TENSORFLOW, TC_KERAS, TC_MEGATRON, TC_JAX } tc_framework;
typedef enum {
    TC_NO_OFFLOAD = 1,
    TC_OFFLOAD_OPTIMIZER,
    TC_OFFLOAD_PARAMETERS,
    TC_OFFLOAD_PARAMETERS_ONLY
} tc_offload;
typedef enum { TC_CONTIGUOUS = 1, TC_CHANNELS_LAST } tc_memory_format;
typedef enum { TC_EAGER = 1, TC_SDPA, TC_FLASH, TC_FLASH2, TC_FLASH3 } tc_attention_kernel;
typedef enum { TC_NO_RECOMPUTE = 1, TC_RECOMPUTE_SELECTIVE, TC_RECOMPUTE_FULL } tc_recompute;
typedef enum { TC_DEEPSPEED = 1, TC_FSDP1, TC_FSDP2 } tc_sharding;
typedef enum { TC_SFT = 1, TC_DPO, TC_KTO, TC_ORPO, TC_REWARD, TC_DISTILL, TC_GRPO } tc_objective;
typedef enum { TC_ROLLOUT_TRANSFORMERS = 1, TC_ROLLOUT_VLLM } tc_rollout;
typedef enum { TC_NVLINK_BRIDGE = 1 } tc_link;
typedef enum { TC_DATA_PARALLEL = 1, TC_PARAMETER_SERVER, TC_PARAMETER_AVERAGING } tc_strategy;
typedef enum { TC_ON_DEMAND = 1, TC_SPOT } tc_market;

enum { TC_JOB_MOST_BYTES = 1280 };

/* Zero and NULL mean not given, unless TC_JOB_STATES says otherwise. Strings and JSON are borrowed from the
 * object that was parsed. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): its members are the keys, in their order */
typedef struct tc_job {
    tc_model_args model_args;
#define TC_KEY(type, name, ...) type name;
#define TC_MODEL_KEY(...)
#include "job/keys.def"

    /* No keys: */
    struct tc_workload *workload; /* with a data set or a teacher: see job/workload.h */
    double offloaded_bytes;       /* what the forecast puts in one machine's memory, for choosing an offer */
    unsigned char stated[TC_JOB_MOST_BYTES / 8]; /* a bit for each key that was given, at its offset */
} tc_job;

_Static_assert(offsetof(tc_job, stated) <= TC_JOB_MOST_BYTES, "every key needs a bit");

static inline bool tc_job_states(const tc_job *job, size_t offset) {
    return job->stated[offset / 8] >> offset % 8 & 1;
}

static inline void tc_job_mark(tc_job *job, size_t offset) {
    job->stated[offset / 8] |= (unsigned char)(1 << offset % 8);
}

/* Whether the job gives the key, be it false or 0. */
#define TC_JOB_STATES(job, key) tc_job_states(job, offsetof(tc_job, key))

/* Gives a key as the user would, so that no trainer's default replaces a false or a 0. */
#define TC_JOB_SET(job, key, value) ((job)->key = (value), tc_job_mark(job, offsetof(tc_job, key)))

extern const tc_field tc_job_fields[];

/* Checks each key of `object` and rewrites its value in normal form; a null counts as not given. The object
 * must outlive the job. */
tc_status tc_job_parse(tc_job *out, json_t *object, tc_error *err);

/* The keys that are set, as an object that parses to the same job. */
json_t *tc_job_to_json(const tc_job *job);

/* The keys of `job` that differ from those of `old`, with their new values. */
json_t *tc_job_changes(const tc_job *job, const tc_job *old);

/* The spelling of an enum's value: tc_job_choice("precision", TC_BF16). */
const char *tc_job_choice(const char *key, int value);

#endif
