#include "plan/arrange.h"

#include "plan/search.h"
#include "estimate/scenario.h"
#include "cost/interval.h"
#include "cost/memory.h"

#include <math.h>
#include <string.h>

/* The bounds know the correction of one arrangement; that of another is taken to be within this factor. */
#define CORRECTION_ALLOWANCE 3.0

/* A user's config is not made to depend on DeepSpeed or FSDP for a smaller gain than this. */
#define WORTH_SHARDING 1.02

enum { MOST_PASSES = 1000000 }; /* the largest grad_accum that a job may have */

/* One lowering serves all the micro-batches of a layout. */
typedef struct {
    tc_job job; /* without batch_size and grad_accum */
    tc_footprint footprint;
} lowered_layout;

typedef struct {
    tc_ranking *ranking;
    const tc_plan_problem *problem;
    const tc_space *space;
    tc_bounds *bounds;
    const tc_job *stated;
    tc_fleet_work work;
    double sample_s; /* on one device at its peak */
    int64_t per_node;
    bool by_energy; /* the fastest arrangement need not be the cheapest */
    bool prunes;
    bool corrected; /* by the user's records, in a way that depends on the arrangement */

    lowered_layout lowered[TC_RECOMPUTE_FULL + 1]; /* the latest, for each way to recompute */
    tc_plan trial;
    size_t too_big_in_chunks;       /* so many of the ways to recompute, for the trial's micro-batch */
    tc_plan fastest, fastest_roomy; /* their fleets are zeroed until one fits */
    tc_cutoff cutoff;
    tc_status status;
    tc_error *err;
} arranger;

typedef enum { CANNOT_RUN, TOO_BIG, TIGHT, ROOMY } fit;

static double least_total_s(const arranger *self, double least_step_s) {
    return least_step_s * self->work.steps + self->work.least_fixed_s;
}

static bool could_matter(const arranger *self, double least_step_s) {
    double allowance = self->corrected ? CORRECTION_ALLOWANCE : 1;
    return !self->prunes ||
           least_total_s(self, least_step_s) <= allowance * fmax(self->cutoff.any_s, self->cutoff.roomy_s);
}

/* With every kernel at the peak rate, which needs no forecast. */
static double rough_bound(const arranger *self) {
    const tc_arrangement *at = &self->trial.arrangement;
    double pass_s = self->sample_s * (double)at->batch_size / (double)(at->tensor * at->context);
    return tc_bound_on_step(&self->work, &self->trial.fleet, at, (tc_pass_time){pass_s});
}

static double bound(arranger *self) {
    const tc_plan *trial = &self->trial;
    double rough_s = self->prunes ? rough_bound(self) : 0;
    return !self->prunes || !could_matter(self, rough_s)
               ? rough_s
               : tc_bound_on_step(&self->work, &trial->fleet, &trial->arrangement,
                                  tc_bound_by_kernels(self->bounds, &trial->fleet, &trial->arrangement));
}

/* Until some plan fits, the one that comes nearest is worth knowing. Whole models have too few layouts to
 * repay the bound's own forecasts. */
static bool bounds_memory(const arranger *self) {
    return self->prunes && self->ranking->front_count > 0 &&
           self->space->tensor.count * self->space->pipeline.count > 1;
}

static bool cannot_fit(arranger *self) {
    const tc_plan *trial = &self->trial;
    return bounds_memory(self) &&
           tc_bound_on_memory(self->bounds, &self->work, &trial->fleet, &trial->arrangement) >
               tc_usable_bytes(trial->fleet.base->device);
}

static bool resolve(arranger *self, tc_scenario *scenario) {
    tc_error *refusal = self->ranking->refusal.message[0] ? NULL : &self->ranking->refusal;
    *scenario = tc_arranged(&self->trial.fleet, &self->trial.arrangement);
    bool runs = self->status == TC_OK && tc_scenario_resolve(scenario, NULL, refusal) == TC_OK;
    self->ranking->considered += runs;
    return runs;
}

static tc_footprint *footprint_of(arranger *self, const tc_scenario *scenario) {
    lowered_layout *last = &self->lowered[scenario->job.recompute];
    tc_job job;
    memcpy(&job, &scenario->job, sizeof job);
    job.batch_size = job.grad_accum = 0;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a false difference costs only a lowering */
    if (memcmp(&job, &last->job, sizeof job) != 0) {
        tc_footprint_free(&last->footprint);
        memcpy(&last->job, &job, sizeof job);
    }
    return &last->footprint;
}

static fit weigh(arranger *self, const tc_scenario *scenario) {
    tc_plan *trial = &self->trial;
    self->status = tc_footprint_memory(&trial->memory, footprint_of(self, scenario), scenario, self->err);
    if (self->status != TC_OK) {
        return CANNOT_RUN;
    }
    if (!trial->memory.fits || (trial->memory.tight && self->problem->roomy_only)) {
        tc_ranking_add_misfit(self->ranking, trial);
        return TOO_BIG;
    }
    return trial->memory.tight ? TIGHT : ROOMY;
}

static tc_status time_trial(arranger *self, tc_scenario *scenario) {
    if (self->corrected) {
        TC_TRY(tc_session_place(scenario, self->problem->session, scenario->device, NULL, self->err));
    }
    return tc_forecast_time(&self->trial.time, scenario, self->err);
}

static void keep_if_faster(const arranger *self, tc_plan *best, double *cutoff_s) {
    const tc_plan *trial = &self->trial;
    bool adds_library =
        self->problem->for_config && best->arrangement.zero == 0 && trial->arrangement.zero > 0;
    if (!best->fleet.base || trial->time.total_s * (adds_library ? WORTH_SHARDING : 1) < best->time.total_s) {
        *best = *trial;
        *cutoff_s = fmin(*cutoff_s, trial->time.total_s);
    }
}

/* Recomputing saves memory and costs time, so no more of it is tried once there is room. */
static void try_recomputing(arranger *self) {
    tc_plan *trial = &self->trial;
    for (size_t i = 0; i < self->space->recompute.count; i++) {
        trial->arrangement.recompute = (tc_recompute)self->space->recompute.values[i];
        /* Fewer chunks hold more micro-batches, unless there is only one. */
        bool chunked = self->prunes && trial->arrangement.interleave > 1;
        if ((chunked && i < self->too_big_in_chunks) || cannot_fit(self)) {
            continue;
        }
        double least_s = bound(self);
        if (!could_matter(self, least_s)) {
            return;
        }
        tc_scenario scenario;
        if (!resolve(self, &scenario)) {
            continue;
        }
        /* Most of what the bound on memory lets through does fit, and is too slow. */
        bool timed = bounds_memory(self) && !self->corrected;
        if (timed && ((self->status = time_trial(self, &scenario)) != TC_OK ||
                      !could_matter(self, trial->time.step_s))) {
            return;
        }
        fit room = weigh(self, &scenario);
        self->too_big_in_chunks = chunked && room == TOO_BIG ? i + 1 : self->too_big_in_chunks;
        if (room < TIGHT ||
            (self->prunes && !self->corrected && room == TIGHT &&
             least_total_s(self, least_s) > self->cutoff.any_s) ||
            (!timed && (self->status = time_trial(self, &scenario)) != TC_OK)) {
            continue;
        }
        if (self->by_energy) {
            self->status = tc_search_add(self->ranking, trial, self->err);
        } else {
            keep_if_faster(self, &self->fastest, &self->cutoff.any_s);
            if (room == ROOMY) {
                keep_if_faster(self, &self->fastest_roomy, &self->cutoff.roomy_s);
            }
        }
        if (!self->problem->exhaustive && (room == ROOMY || !could_matter(self, trial->time.step_s))) {
            return;
        }
    }
}

/* Megatron's interleaved schedule needs whole rounds of micro-batches, and chunks of equal depth. */
static bool interleaves(const arranger *self, int64_t chunks) {
    const tc_arrangement *at = &self->trial.arrangement;
    return chunks == 1 || self->stated->pipeline_interleave ||
           (at->pipeline > 1 && at->grad_accum % at->pipeline == 0 &&
            self->space->layers % (at->pipeline * chunks) == 0);
}

/* False if the micro-batch cannot fit, however much is recomputed. */
static bool try_micro_batch(arranger *self) {
    const tc_space *space = self->space;
    tc_arrangement *at = &self->trial.arrangement;
    self->too_big_in_chunks = 0;
    bool probed = self->problem->exhaustive || space->recompute.count == 1;
    for (size_t i = space->interleave.count; i-- > 0;) {
        int64_t chunks = at->interleave = space->interleave.values[i];
        at->recompute = (tc_recompute)space->recompute.values[0];
        if (!interleaves(self, chunks) ||
            !could_matter(self, bounds_memory(self) ? rough_bound(self) : bound(self))) {
            continue;
        }
        if (!probed) {
            tc_scenario leanest;
            at->interleave = space->interleave.values[0];
            at->recompute = TC_RECOMPUTE_FULL;
            probed = true;
            if (bounds_memory(self) ? cannot_fit(self)
                                    : resolve(self, &leanest) && weigh(self, &leanest) == TOO_BIG) {
                return false;
            }
            at->interleave = chunks;
        }
        try_recomputing(self);
    }
    return true;
}

/* Memory grows with the micro-batch, except that a step of one pass need not hold its gradients for long. */
static void try_micro_batches(arranger *self, int64_t share) {
    const tc_choices *sizes = &self->space->batch_sizes;
    tc_arrangement *at = &self->trial.arrangement;
    /* Until some plan fits, the one that comes nearest is worth knowing. */
    if (self->prunes && self->ranking->front_count > 0 &&
        tc_bound_on_state(&self->work, &self->trial.fleet, at) >
            self->trial.fleet.base->device->memory_bytes) {
        return;
    }
    bool fits = true;
    for (size_t i = 0; i < sizes->count && sizes->values[i] <= share; i++) {
        at->batch_size = sizes->values[i];
        at->grad_accum = share / at->batch_size;
        if (share % at->batch_size == 0 && (fits || at->grad_accum == 1) && at->grad_accum <= MOST_PASSES &&
            (!self->stated->batch_size || self->stated->batch_size == at->batch_size) &&
            (!self->stated->grad_accum || self->stated->grad_accum == at->grad_accum)) {
            fits = try_micro_batch(self);
        }
    }
}

static void try_sharding(arranger *self, int64_t replicas) {
    const tc_job *job = self->stated;
    const tc_choices *stages = &self->space->zero;
    tc_arrangement *at = &self->trial.arrangement;
    int64_t neighbours = self->per_node / (at->tensor * at->context); /* replicas in one machine */
    for (size_t i = 0; i < stages->count; i++) {
        at->zero = stages->values[i];
        /* There must be others, or the host, to shard to, and a pipeline's stages keep their gradients whole.
         */
        if (stages->count > 1 && !job->shard_group &&
            at->zero > (replicas * at->context == 1 && job->offload <= TC_NO_OFFLOAD ? 0
                        : at->pipeline > 1                                           ? 1
                                                                                     : 3)) {
            break;
        }
        at->shard_group = job->shard_group;
        try_micro_batches(self, self->problem->global_batch / replicas);
        if (at->zero == 3 && self->space->groups_shards && !job->shard_group && neighbours > 1 &&
            neighbours < replicas && replicas % neighbours == 0) {
            at->shard_group = neighbours;
            try_micro_batches(self, self->problem->global_batch / replicas);
        }
    }
}

static void try_replicas(arranger *self, int64_t replicas) {
    const tc_choices *degrees = &self->space->expert;
    tc_arrangement *at = &self->trial.arrangement;
    bool open = at->tensor > 1 && !self->stated->sequence_parallel &&
                !tc_problem_fixes(self->problem, "sequence_parallel");
    for (size_t i = 0; i < degrees->count; i++) {
        at->expert = degrees->values[i];
        if (replicas % at->expert != 0 && !self->stated->expert_parallel) {
            continue;
        }
        at->sequence_parallel = open || self->stated->sequence_parallel;
        try_sharding(self, replicas);
        if (open) {
            at->sequence_parallel = false;
            try_sharding(self, replicas);
        }
    }
}

/* Simple layouts come first, and so win ties. Tensor-parallel groups stay inside a machine. */
static void try_degrees(arranger *self) {
    const tc_space *space = self->space;
    tc_arrangement *at = &self->trial.arrangement;
    int64_t devices = self->trial.fleet.devices;
    for (size_t p = 0; p < space->pipeline.count; p++) {
        at->pipeline = space->pipeline.values[p];
        for (size_t c = 0; c < space->context.count && devices % at->pipeline == 0; c++) {
            at->context = space->context.values[c];
            for (size_t t = 0; t < space->tensor.count && devices / at->pipeline % at->context == 0; t++) {
                at->tensor = space->tensor.values[t];
                int64_t rest = devices / at->pipeline / at->context;
                if (rest % at->tensor == 0 && self->problem->global_batch % (rest / at->tensor) == 0 &&
                    (self->stated->tensor_parallel || self->per_node % at->tensor == 0)) {
                    try_replicas(self, rest / at->tensor);
                }
            }
        }
    }
}

/* False if the job cannot run on the device in any arrangement. */
static bool measure_work(arranger *self) {
    const tc_fleet *fleet = &self->trial.fleet;
    tc_scenario plain = tc_arranged(fleet, &(tc_arrangement){.batch_size = 1});
    tc_error *refusal = self->ranking->refusal.message[0] ? NULL : &self->ranking->refusal;
    if (tc_scenario_resolve(&plain, NULL, refusal) != TC_OK) {
        return false;
    }
    bool adam = plain.job.optimizer == TC_ADAM || plain.job.optimizer == TC_ADAMW;
    bool pure = plain.job.precision == TC_FP16 || plain.job.precision == TC_BF16;
    self->sample_s = tc_bound_by_peak(self->bounds, fleet);
    self->per_node = plain.job.devices_per_node;
    self->work = (tc_fleet_work){
        .twin = tc_memory_twin(self->problem, fleet->base),
        .layers = (double)self->space->layers,
        .steps = self->space->steps,
        .least_fixed_s = tc_bound_on_fixed_time(&plain),
        .least_step_s = self->sample_s * (double)self->problem->global_batch / (double)fleet->devices,
        .straggling = 1 + plain.calibration->straggling * log2((double)fleet->devices),
        .boundary_bytes = self->space->boundary_bytes,
        .state_bytes = !adam  ? 0
                       : pure ? 4
                              : 8,
        .nodes = ceil((double)fleet->devices / (double)self->per_node),
        .network_gbps = plain.job.network_gbps};
    self->status = tc_trainable_params(&self->work.trained_weights, plain.graph, &plain.job, self->err);
    return self->status == TC_OK;
}

tc_status tc_arrange_fleet(tc_ranking *ranking, const tc_space *space, tc_bounds *bounds,
                           const tc_fleet *fleet, tc_error *err) {
    const tc_job *job = &fleet->base->job;
    arranger self = {.ranking = ranking,
                     .problem = ranking->problem,
                     .space = space,
                     .bounds = bounds,
                     .stated = job,
                     .by_energy = job->usd_kwh > 0,
                     .prunes = !ranking->problem->exhaustive,
                     .corrected = fleet->base->correction.log_factor != 0,
                     .trial = {*fleet, .unmeasured = tc_is_unmeasured(fleet->base->device)},
                     .cutoff = tc_ranking_cutoff(ranking, fleet),
                     .err = err};
    if (measure_work(&self) && could_matter(&self, self.work.least_step_s)) {
        try_degrees(&self);
    }
    for (size_t i = 0; i < TC_COUNT_OF(self.lowered); i++) {
        tc_footprint_free(&self.lowered[i].footprint);
    }
    TC_TRY(self.status);
    if (self.fastest_roomy.fleet.base) {
        TC_TRY(tc_search_add(ranking, &self.fastest_roomy, err));
    }
    return self.fastest.fleet.base && self.fastest.memory.tight ? tc_search_add(ranking, &self.fastest, err)
                                                                : TC_OK;
}
