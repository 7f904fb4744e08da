/* The one forecast: a pure function of graph, job, device and calibration. docs/method.md explains it. */
#ifndef TC_COST_FORECAST_H
#define TC_COST_FORECAST_H

#include "cost/calibration.h"
#include "job/lora.h"
#include "trainer/trainer.h"
#include "hardware/device.h"

/* What the user's own measurements say about this device or job. Zeroed, it changes nothing. */
typedef struct tc_correction {
    double log_factor; /* on the time that one device computes for; communication keeps its own */
    double setup_log_factor;
    double spread; /* the standard deviation of log time, in place of the calibration's; 0 keeps that */
    int pilots, fitted_records; /* how much evidence moved the forecast, for the answer to say */
} tc_correction;

/* How a published measurement differs from a training step. No job carries these. */
typedef struct tc_harness {
    bool kernels_only;   /* library calls, with no framework, bias, loss or optimizer */
    bool input_gradient; /* the first layer's input takes a gradient too */
    bool skip_input;     /* recurrent layers leave out their input projection */
    bool forward_only;
} tc_harness;

typedef struct tc_scenario {
    tc_job job;
    const tc_graph *graph;                /* at seq_len, for memory */
    const tc_graph *mean_graph;           /* at mean_seq_len, for time; often the same */
    const tc_graph *teacher;              /* for distillation, at seq_len */
    const struct tc_recording *recording; /* the step that a script ran, in place of the graphs' */
    const tc_device *device;
    const tc_trainers *trainers;
    const tc_calibration *calibration;
    tc_correction correction;
    tc_harness harness;
} tc_scenario;

/* Gives every key that the job leaves out its default, adding a sentence to `notes` (which may be NULL) for
 * each, and refuses a job that cannot run. The functions below take only a scenario that passed. */
tc_status tc_scenario_resolve(tc_scenario *scenario, json_t *notes, tc_error *err);

/* Where one optimizer step goes. Communication counts only where compute does not hide it. */
typedef enum {
    TC_TIME_COMPUTE,
    TC_TIME_RECOMPUTE,
    TC_TIME_HOST, /* the device waits for launches or for the batch's copy */
    TC_TIME_LOADER,
    TC_TIME_OPTIMIZER,
    TC_TIME_OFFLOAD,
    TC_TIME_DATA_PARALLEL,
    TC_TIME_TENSOR_PARALLEL,
    TC_TIME_CONTEXT_PARALLEL,
    TC_TIME_EXPERT_PARALLEL,
    TC_TIME_PIPELINE_PARALLEL,
    TC_TIME_BUBBLE,
    TC_TIME_PART_COUNT
} tc_time_part;

typedef struct tc_time {
    double step_s, step_s_low, step_s_high; /* the median and an 80% interval */
    double spread;                          /* the standard deviation of log time */
    double part_s[TC_TIME_PART_COUNT];      /* these add up to step_s */
    double setup_s;
    double global_batch;        /* samples in a step */
    double steps;               /* in the run; NaN if the job gives no length */
    double total_s;             /* steps, set-up and overhead; NaN likewise */
    double model_flops;         /* of a step, forward and backward, without recomputation */
    double host_share;          /* how much step_s follows the host's speed, from 0 to 1 */
    double convolution_share;   /* and that of convolution kernels */
    double communication_share; /* and that of links */
    double power_w;             /* the mean draw of all devices */
} tc_time;

tc_status tc_forecast_time(tc_time *out, const tc_scenario *scenario, tc_error *err);

typedef enum {
    TC_MEMORY_WEIGHTS,
    TC_MEMORY_GRADIENTS,
    TC_MEMORY_OPTIMIZER,
    TC_MEMORY_ACTIVATIONS,
    TC_MEMORY_WORKSPACE,
    TC_MEMORY_ALLOCATOR,
    TC_MEMORY_CONTEXT,
    TC_MEMORY_PART_COUNT
} tc_memory_part;

/* The fullest device at its peak. */
typedef struct tc_memory {
    double part_bytes[TC_MEMORY_PART_COUNT]; /* these add up to device_bytes */
    double allocated_bytes, reserved_bytes, device_bytes;
    double needed_bytes;   /* the least that the job runs in, once the allocator gives up its cache */
    double capacity_bytes; /* what the device really offers */
    double host_bytes;     /* offloaded, for each device */
    double saved_bytes;    /* by one forward pass, for the backward pass */
    bool fits;
    bool tight; /* the limit is within the forecast's error */
} tc_memory;

tc_status tc_forecast_memory(tc_memory *out, const tc_scenario *scenario, tc_error *err);

/* The largest batch_size that fits, with all else as it is; 0 if none does. A `safe` one is not tight. */
tc_status tc_forecast_max_batch(int64_t *out, const tc_scenario *scenario, bool safe, tc_error *err);

/* What one replica sends when it shares its work. */
typedef struct tc_payload {
    double weight_bytes, gradient_bytes, optimizer_bytes; /* of the trainable weights */
    double tensors;
} tc_payload;

tc_status tc_forecast_payload(tc_payload *out, const tc_scenario *scenario, tc_error *err);

#endif
