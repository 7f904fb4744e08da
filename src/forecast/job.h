/* A training job: the keys that a user gives, and what we choose for the rest. docs/jobs.md explains each. */
#ifndef TC_FORECAST_JOB_H
#define TC_FORECAST_JOB_H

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
} tc_optimizer;

typedef enum { TC_CROSSENTROPY = 1, TC_MSE, TC_MAE, TC_MAPE, TC_MSLE, TC_POISSON } tc_loss;
typedef enum { TC_PYTORCH = 1, TC_TENSORFLOW, TC_KERAS, TC_MEGATRON } tc_framework;
typedef enum { TC_NO_OFFLOAD = 1, TC_OFFLOAD_OPTIMIZER, TC_OFFLOAD_PARAMETERS } tc_offload;
typedef enum { TC_CONTIGUOUS = 1, TC_CHANNELS_LAST } tc_memory_format;
typedef enum { TC_EAGER = 1, TC_SDPA, TC_FLASH, TC_FLASH2, TC_FLASH3 } tc_attention_kernel;
typedef enum { TC_NO_RECOMPUTE = 1, TC_RECOMPUTE_SELECTIVE, TC_RECOMPUTE_FULL } tc_recompute;
typedef enum { TC_NVLINK_BRIDGE = 1 } tc_link;
typedef enum { TC_DATA_PARALLEL = 1, TC_PARAMETER_SERVER, TC_PARAMETER_AVERAGING } tc_strategy;
typedef enum { TC_ON_DEMAND = 1, TC_SPOT } tc_market;

/* Zero and NULL mean not given. Strings and JSON are borrowed from the object that was parsed. */
typedef struct tc_job {
    json_t *model; /* a string or an object */
    tc_model_args model_args;
    double mean_seq_len;

    int64_t batch_size, grad_accum;
    int64_t steps, tokens, samples;
    double epochs;
    double loader_samples_per_s, overhead_s;

    tc_precision precision;
    bool half_weights;
    tc_optimizer optimizer;
    tc_loss loss;
    tc_framework framework;
    const char *framework_version;
    bool compile, fused_norm, fused_softmax, fused_loss, chunked_loss, host_copy, tensor_overlap;
    tc_offload offload;
    tc_memory_format memory_format;
    tc_attention_kernel attention;
    tc_recompute recompute;
    int64_t lora_rank, weight_bits;
    json_t *lora_targets; /* an array of strings */
    double host_speed;

    json_t *device; /* a string or an object */
    int64_t devices, devices_per_node;
    double network_gbps;
    tc_link link;
    int64_t tensor_parallel, pipeline_parallel, context_parallel, pipeline_interleave, expert_parallel;
    bool sequence_parallel;
    int64_t zero, shard_group;

    tc_strategy strategy;
    json_t *workers;
    int64_t parameter_servers;
    const char *parameter_server_region;
    int64_t averaging_frequency;
    bool average_optimizer_state;

    tc_market market;
    const char *cloud, *region;
    double usd_device_hour, usd_kwh;

    double
        offloaded_bytes; /* no key: what the forecast puts in one machine's memory, for choosing an offer */
} tc_job;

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
