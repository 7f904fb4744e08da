#include "estimate/advice.h"

#include <math.h>

enum { MOST_DEVICES = 4096, USUAL_LORA_RANK = 16 };

/* Changes that leave what is learnt as it is, the dearest in time first. */
typedef enum { RECOMPUTE = 1, SHARD = 2, CHUNK_LOSS = 4, FUSE_ATTENTION = 8, ALL_LEVERS = 15 } lever;

static tc_scenario with_levers(const tc_scenario *scenario, unsigned levers) {
    tc_scenario changed = *scenario;
    tc_job *job = &changed.job;
    if (levers & RECOMPUTE) {
        job->recompute = TC_RECOMPUTE_FULL;
    }
    bool has_partners =
        job->devices > job->tensor_parallel * job->pipeline_parallel || job->offload != TC_NO_OFFLOAD;
    if ((levers & SHARD) && has_partners) {
        job->zero = job->pipeline_parallel > 1 && job->zero < 2 ? 1 : 3;
        job->shard_group = 0;
    }
    if ((levers & CHUNK_LOSS) && scenario->graph->tokens > 0) {
        job->chunked_loss = true;
    }
    if ((levers & FUSE_ATTENTION) && job->attention == TC_EAGER) {
        job->attention = TC_SDPA;
    }
    return changed;
}

static bool changes_job(const tc_scenario *scenario, unsigned levers) {
    const tc_job *old = &scenario->job, job = with_levers(scenario, levers).job;
    return job.recompute != old->recompute || job.zero != old->zero || job.shard_group != old->shard_group ||
           job.chunked_loss != old->chunked_loss || job.attention != old->attention;
}

/* Trades batch_size for grad_accum until the job is safe. Sets *safe to whether that can be done. */
static tc_status shrink_batch(bool *safe, tc_scenario *scenario, tc_error *err) {
    tc_job *job = &scenario->job;
    int64_t most, batch = job->batch_size, passes = job->grad_accum;
    TC_TRY(tc_forecast_max_batch(&most, scenario, true, err));
    if (most < batch && most > 0) {
        /* With more passes, gradients outlive the forward pass and a pipeline holds more micro-batches. */
        job->grad_accum = passes * batch;
        TC_TRY(tc_forecast_max_batch(&most, scenario, true, err));
    }
    *safe = most > 0;
    int64_t pieces = *safe ? (batch + most - 1) / most : 1;
    for (int64_t even = pieces; even <= 2 * pieces && even <= pieces + 1000; even++) {
        if (batch % even == 0) {
            pieces = even;
            break;
        }
    }
    job->batch_size = (batch + pieces - 1) / pieces;
    job->grad_accum = passes * pieces;
    return TC_OK;
}

/* Pulls the fewest levers that make the job safe. */
static tc_status find_remedy(bool *found, tc_scenario *remedy, const tc_scenario *scenario, tc_error *err) {
    unsigned levers = ALL_LEVERS;
    *remedy = with_levers(scenario, levers);
    TC_TRY(shrink_batch(found, remedy, err));
    for (unsigned one = RECOMPUTE; *found && one <= FUSE_ATTENTION; one *= 2) {
        tc_scenario fewer = with_levers(scenario, levers & ~one);
        bool safe = false;
        if (changes_job(&fewer, one)) {
            TC_TRY(shrink_batch(&safe, &fewer, err));
        }
        if (safe) {
            levers &= ~one;
            *remedy = fewer;
        }
    }
    return TC_OK;
}

static tc_status append_remedy(tc_advice *advice, const tc_scenario *remedy, const tc_job *old,
                               tc_error *err) {
    tc_memory memory;
    TC_TRY(tc_forecast_memory(&memory, remedy, err));
    bool learns_otherwise =
        remedy->job.lora_rank != old->lora_rank || remedy->job.weight_bits != old->weight_bits;
    advice->remedies[advice->count++] = (tc_remedy){remedy->job, memory.needed_bytes, learns_otherwise};
    return TC_OK;
}

static tc_status try_job(bool *found, tc_advice *advice, const tc_scenario *trial, const tc_job *old,
                         tc_error *err) {
    tc_scenario remedy;
    TC_TRY(find_remedy(found, &remedy, trial, err));
    return *found ? append_remedy(advice, &remedy, old, err) : TC_OK;
}

static tc_scenario with_more_devices(const tc_scenario *scenario, int doublings) {
    tc_scenario trial = *scenario;
    tc_job *job = &trial.job;
    for (int i = 0; i < doublings; i++) {
        job->devices_per_node *= job->devices == job->devices_per_node && job->devices <= 4 ? 2 : 1;
        job->devices *= 2;
        job->grad_accum /= job->grad_accum % 2 == 0 ? 2 : 1;
    }
    return trial;
}

/* Finds the fewest doublings that will do, by bisection. */
static tc_status try_more_devices(tc_advice *advice, const tc_scenario *scenario, tc_error *err) {
    int too_few = 0, beyond = 1 + (int)fmax(0, log2((double)MOST_DEVICES / (double)scenario->job.devices)),
        enough = beyond;
    bool safe;
    while (enough - too_few > 1 && scenario->device->vendor != TC_VENDOR_CPU) {
        int middle = (too_few + enough) / 2;
        tc_scenario more = with_more_devices(scenario, middle), trial = with_levers(&more, ALL_LEVERS);
        TC_TRY(shrink_batch(&safe, &trial, err));
        *(safe ? &enough : &too_few) = middle;
    }
    tc_scenario more = with_more_devices(scenario, enough);
    return enough < beyond ? try_job(&safe, advice, &more, &scenario->job, err) : TC_OK;
}

static tc_status try_adapters(tc_advice *advice, const tc_scenario *scenario, tc_error *err) {
    tc_scenario trial = *scenario;
    bool found = scenario->graph->tokens == 0;
    if (!found && trial.job.lora_rank == 0) {
        double adapters;
        trial.job.lora_rank = USUAL_LORA_RANK;
        if (tc_trainable_params(&adapters, trial.graph, &trial.job, NULL) != TC_OK) {
            return TC_OK;
        }
        TC_TRY(try_job(&found, advice, &trial, &scenario->job, err));
    }
    if (!found && trial.job.weight_bits != 4) {
        trial.job.weight_bits = 4;
        TC_TRY(try_job(&found, advice, &trial, &scenario->job, err));
    }
    return TC_OK;
}

tc_status tc_advise_on_memory(tc_advice *advice, const tc_scenario *scenario, tc_error *err) {
    tc_scenario smaller = *scenario;
    advice->count = 0;
    bool found;
    TC_TRY(shrink_batch(&found, &smaller, err));
    if (found) {
        return append_remedy(advice, &smaller, &scenario->job, err);
    }
    TC_TRY(try_job(&found, advice, scenario, &scenario->job, err));
    if (found) {
        return TC_OK;
    }
    TC_TRY(try_more_devices(advice, scenario, err));
    return try_adapters(advice, scenario, err);
}
