/* The one forecast: a pure function of graph, job, device and calibration. docs/method.md explains it. */
#ifndef TC_COST_FORECAST_H
#define TC_COST_FORECAST_H

#include "cost/calibration.h"
#include "step/step.h"

/* Gives every key that the job leaves out its default, adding a sentence to `notes` (which may be NULL) for
 * each, and refuses a job that cannot run. The functions below take only a scenario that passed. */
tc_status tc_scenario_resolve(tc_scenario *scenario, json_t *notes, tc_error *err);

typedef struct tc_time {
    double step_s, step_s_low, step_s_high; /* the median and an 80% interval */
    double spread;                          /* the standard deviation of log time */
    double part_s[TC_TIME_PART_COUNT];      /* these add up to step_s */
    double setup_s;
    double evaluation_s, saving_s; /* in the run */
    double global_batch;           /* samples in a step */
    double steps;                  /* in the run; NaN if the job gives no length */
    double total_s;                /* steps, set-up and overhead; NaN likewise */
    double model_flops;            /* of a step, forward and backward, without recomputation */
    double step_flops;             /* the matmuls and convolutions that one device runs in a step */
    double least_step_s;           /* those at the data sheet's peak: no real step is faster */
    double unmeasured_spread;      /* what phases that no measurement backs add to `spread` */
    bool hand_written;             /* the trainer's habits are unknown */
    double host_share;             /* how much step_s follows the host's speed, from 0 to 1 */
    double convolution_share;      /* and that of convolution kernels */
    double communication_share;    /* and that of links */
    double offload_share;          /* and that of the slot and the host's CPUs */
    double power_w;                /* the mean draw of all devices */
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
    double needed_bytes; /* the least that the job runs in, once the allocator gives up its cache */
    double needed_bytes_low, needed_bytes_high; /* its 80% interval */
    double uncertain_bytes;                     /* the part that is not weights or state; more if in doubt */
    double fit_chance;
    double capacity_bytes; /* what the device really offers */
    double host_bytes;     /* offloaded, for each device */
    double saved_bytes;    /* by one forward pass, for the backward pass */
    bool fits;
    bool tight; /* the limit is within the interval */
} tc_memory;

tc_status tc_forecast_memory(tc_memory *out, const tc_scenario *scenario, tc_error *err);

/* The largest batch_size that fits, with all else as it is; 0 if none does. A `safe` one is not tight. */
tc_status tc_forecast_max_batch(int64_t *out, const tc_scenario *scenario, bool safe, tc_error *err);

/* A job's allocations, lowered once for several questions. It starts zeroed, and the scenarios that are asked
 * of one may differ only in batch_size and grad_accum. */
typedef struct tc_footprint {
    int64_t passes; /* that the step was lowered for; 0 until it is */
    tc_step step;
} tc_footprint;

/* As the two functions above. No batch above `limit` is tried. */
tc_status tc_footprint_memory(tc_memory *out, tc_footprint *footprint, const tc_scenario *scenario,
                              tc_error *err);
tc_status tc_footprint_max_batch(int64_t *out, tc_footprint *footprint, const tc_scenario *scenario,
                                 bool safe, int64_t limit, tc_error *err);
void tc_footprint_free(tc_footprint *footprint);

/* One all-reduce among all the job's devices, with nothing to hide it. */
double tc_forecast_all_reduce_s(const tc_scenario *scenario, double bytes);

#endif
