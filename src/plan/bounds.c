#include "plan/bounds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Room for what the bounds do not follow, such as the embeddings' place in a pipeline. */
#define MARGIN 0.98

enum { CACHE_SIZE = 1 << 14, MANY_REPLICAS = 1024 };

typedef struct {
    const tc_scenario *base;
    int32_t tensor, context, expert, batch_size;
    int32_t recompute, sequence_parallel;
} kernel_key;

typedef struct tc_kernel_time {
    kernel_key key;
    double seconds;
} kernel_time;

/* Fibonacci hashing, a word at a time: a search asks millions of times. */
static size_t slot_of(const kernel_key *key) {
    uint64_t words[(sizeof *key + 7) / 8] = {0}, hash = 0;
    memcpy(words, key, sizeof *key);
    for (size_t i = 0; i < TC_COUNT_OF(words); i++) {
        hash = (hash ^ (hash >> 32) ^ words[i]) * UINT64_C(0x9E3779B97F4A7C15);
    }
    return (size_t)(hash >> 32) % CACHE_SIZE;
}

void tc_bounds_free(tc_bounds *bounds) {
    free(bounds->cache);
    bounds->cache = NULL;
}

double tc_bound_on_fixed_time(const tc_scenario *scenario) {
    const tc_calibration *c = scenario->calibration;
    const tc_job *job = &scenario->job;
    bool as_shipped = scenario->device->vendor != TC_VENDOR_CPU && scenario->correction.log_factor == 0 &&
                      scenario->correction.setup_log_factor == 0;
    double setup_s =
        c->setup_s + job->compile * c->setup_compile_s + c->setup_group_s * log2((double)job->devices);
    return (1 - 1e-9) * (job->overhead_s + (as_shipped ? setup_s : 0));
}

double tc_bound_by_network(const tc_fleet_work *work, const tc_fleet *fleet,
                           const tc_arrangement *arrangement) {
    double stages = (double)arrangement->pipeline, machines = work->nodes / stages; /* that hold each stage */
    double per_node = (double)fleet->devices / work->nodes;
    if (machines < 2 || arrangement->expert > 1 || (double)arrangement->tensor > per_node) {
        return 0;
    }
    /* Summing gradients takes two crossings. Sharding across machines repeats some for each micro-batch. */
    bool across = arrangement->shard_group == 0 && arrangement->zero >= 2;
    double passes = (double)arrangement->grad_accum;
    double crossings = !across ? 2 : arrangement->zero == 3 ? 3 * passes : passes;
    double bytes = 2 * work->trained_weights / stages * (1 - 1 / machines);
    return MARGIN * crossings * bytes / (work->network_gbps * 1e9 / 8);
}

double tc_bound_on_memory(const tc_fleet_work *work, const tc_fleet *fleet,
                          const tc_arrangement *arrangement) {
    double parts = (double)(arrangement->tensor * arrangement->pipeline),
           copies = (double)fleet->devices / parts;
    double shards =
        arrangement->shard_group > 0 ? (double)(arrangement->shard_group * arrangement->context) : copies;
    /* ZeRO 1 shards the optimizer's state, 2 the gradients too, and 3 the weights. */
    double bytes = work->state_bytes / (arrangement->zero >= 1 ? shards : 1) +
                   2 / (arrangement->zero >= 2 ? shards : 1) + 2 / (arrangement->zero >= 3 ? shards : 1);
    return fleet->base->job.offload > TC_NO_OFFLOAD
               ? 0
               : work->trained_weights * bytes / parts / (double)arrangement->expert;
}

/* Among many replicas that shard their gradients, the least work is left to each. */
static double forecast_kernels(const tc_fleet *fleet, tc_arrangement arrangement) {
    arrangement.pipeline = arrangement.interleave = arrangement.grad_accum = 1;
    arrangement.zero = 2;
    arrangement.shard_group = 0;
    tc_fleet many = {fleet->base,
                     arrangement.tensor * arrangement.context * arrangement.expert * MANY_REPLICAS,
                     arrangement.tensor, 1e6};
    tc_scenario scenario = tc_arranged(&many, &arrangement);
    tc_time time;
    if (tc_scenario_resolve(&scenario, NULL, NULL) != TC_OK ||
        tc_forecast_time(&time, &scenario, NULL) != TC_OK) {
        return 0;
    }
    return time.part_s[TC_TIME_COMPUTE] + time.part_s[TC_TIME_RECOMPUTE] +
           time.part_s[TC_TIME_TENSOR_PARALLEL];
}

double tc_bound_by_kernels(tc_bounds *bounds, const tc_fleet *fleet, const tc_arrangement *arrangement) {
    if (!bounds->cache && !(bounds->cache = calloc(CACHE_SIZE, sizeof *bounds->cache))) {
        return 0;
    }
    kernel_key key = {fleet->base,
                      (int32_t)arrangement->tensor,
                      (int32_t)arrangement->context,
                      (int32_t)arrangement->expert,
                      (int32_t)arrangement->batch_size,
                      (int32_t)arrangement->recompute,
                      arrangement->sequence_parallel};
    kernel_time *known = &bounds->cache[slot_of(&key)];
    if (memcmp(&known->key, &key, sizeof key) != 0) {
        *known = (kernel_time){key, forecast_kernels(fleet, *arrangement)};
    }
    /* The bubble holds no share of the head, which is at most one stage's worth unless it sets the pace. */
    double stages = (double)arrangement->pipeline;
    double bubble = (stages - 1) / (double)arrangement->interleave * (1 - 1 / stages);
    return MARGIN * known->seconds * ((double)arrangement->grad_accum + bubble) / stages;
}
