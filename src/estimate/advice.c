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

/* A changed job, with its batch shrunk to what is safe. */
typedef struct {
    tc_scenario scenario;
    bool safe;
    double needed_bytes; /* if it is safe */
} candidate;

/* Trades batch_size for grad_accum until the job is safe, if that can be done. */
static tc_status shrink_batch(candidate *trial, tc_footprint *footprint, tc_error *err) {
    tc_scenario *scenario = &trial->scenario;
    tc_job *job = &scenario->job;
    int64_t most, batch = job->batch_size, passes = job->grad_accum;
    TC_TRY(tc_footprint_max_batch(&most, footprint, scenario, true, batch, err));
    if (most < batch && most > 0) {
        /* With more passes, gradients outlive the forward pass and a pipeline holds more micro-batches. */
        job->grad_accum = passes * batch;
        TC_TRY(tc_footprint_max_batch(&most, footprint, scenario, true, batch, err));
    }
    if (!(trial->safe = most > 0)) {
        return TC_OK;
    }
    int64_t pieces = (batch + most - 1) / most;
    for (int64_t even = pieces; even <= 2 * pieces && even <= pieces + 1000; even++) {
        if (batch % even == 0) {
            pieces = even;
            break;
        }
    }
    job->batch_size = (batch + pieces - 1) / pieces;
    job->grad_accum = passes * pieces;
    tc_memory memory;
    TC_TRY(tc_footprint_memory(&memory, footprint, scenario, err));
    trial->needed_bytes = memory.needed_bytes;
    return TC_OK;
}

static tc_status try_levers(candidate *out, const tc_scenario *scenario, unsigned levers, tc_error *err) {
    tc_footprint footprint = {0};
    *out = (candidate){with_levers(scenario, levers)};
    /* Sharding and a quantized base bring defaults of their own, which whoever follows the advice gets. */
    candidate followed = *out;
    tc_job *job = &followed.scenario.job;
    job->precision = job->weight_bits > 0 && !TC_JOB_STATES(job, precision) ? 0 : job->precision;
    if (tc_scenario_complete(&followed.scenario, NULL, NULL) != TC_OK) {
        return TC_OK;
    }
    tc_status status = shrink_batch(&followed, &footprint, err);
    out->safe = followed.safe;
    out->needed_bytes = followed.needed_bytes;
    out->scenario.job.batch_size = job->batch_size;
    out->scenario.job.grad_accum = job->grad_accum;
    tc_footprint_free(&footprint);
    return status;
}

static void append_remedy(tc_advice *advice, const candidate *remedy, const tc_job *old) {
    const tc_job *job = &remedy->scenario.job;
    bool learns_otherwise = job->lora_rank != old->lora_rank || job->weight_bits != old->weight_bits;
    advice->remedies[advice->count++] = (tc_remedy){*job, remedy->needed_bytes, learns_otherwise};
}

/* Given that `trial` is safe with all the levers, as `remedy`, advises the fewest that keep it so. */
static tc_status release_levers(tc_advice *advice, candidate *remedy, const tc_scenario *trial,
                                const tc_job *old, tc_error *err) {
    unsigned levers = ALL_LEVERS;
    for (unsigned one = RECOMPUTE; one <= FUSE_ATTENTION; one *= 2) {
        candidate fewer = {with_levers(trial, levers & ~one)};
        if (changes_job(&fewer.scenario, one)) {
            TC_TRY(try_levers(&fewer, trial, levers & ~one, err));
        }
        if (fewer.safe) {
            levers &= ~one;
            *remedy = fewer;
        }
    }
    append_remedy(advice, remedy, old);
    return TC_OK;
}

static tc_status try_job(bool *found, tc_advice *advice, const tc_scenario *trial, const tc_job *old,
                         tc_error *err) {
    candidate remedy;
    TC_TRY(try_levers(&remedy, trial, ALL_LEVERS, err));
    *found = remedy.safe;
    return *found ? release_levers(advice, &remedy, trial, old, err) : TC_OK;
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
    candidate trial, fewest;
    while (enough - too_few > 1 && scenario->device->vendor != TC_VENDOR_CPU) {
        int middle = (too_few + enough) / 2;
        tc_scenario more = with_more_devices(scenario, middle);
        TC_TRY(try_levers(&trial, &more, ALL_LEVERS, err));
        if (trial.safe) {
            enough = middle;
            fewest = trial;
        } else {
            too_few = middle;
        }
    }
    tc_scenario more = with_more_devices(scenario, enough);
    return enough < beyond ? release_levers(advice, &fewest, &more, &scenario->job, err) : TC_OK;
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

tc_status tc_advise_on_memory(tc_advice *advice, tc_footprint *footprint, const tc_scenario *scenario,
                              tc_error *err) {
    candidate smaller = {*scenario};
    advice->count = 0;
    TC_TRY(shrink_batch(&smaller, footprint, err));
    if (smaller.safe) {
        append_remedy(advice, &smaller, &scenario->job);
        return TC_OK;
    }
    bool found;
    TC_TRY(try_job(&found, advice, scenario, &scenario->job, err));
    if (found) {
        return TC_OK;
    }
    TC_TRY(try_more_devices(advice, scenario, err));
    return try_adapters(advice, scenario, err);
}
