#include "plan/bounds.h"

#include "cost/timeline.h"
#include "job/workload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Room for what the bounds do not follow, such as the embeddings' place in a pipeline. */
#define MARGIN 0.98
#define HALF_BYTES 2.0 /* no gradient or activation travels in less */

enum { CACHE_SIZE = 1 << 16, MANY_REPLICAS = 1024 };

typedef enum { PEAK = 1, KERNELS, MEMORY } question;

typedef struct {
    const tc_scenario *base;
    int32_t tensor, context, expert, batch_size, pipeline;
    int16_t recompute, sequence_parallel, question, zero, grad_accum, unused;
} key;

typedef struct {
    double value; /* seconds; or bytes, but for the state and what is outside */
    double head_s;
    double each_bytes;    /* what a second sample in the micro-batch adds */
    double state_bytes;   /* the optimizer's, were it not sharded */
    double outside_bytes; /* the context and libraries, which are fewer within one node */
} reply;

typedef struct tc_remembered {
    key key;
    reply reply;
} remembered;

/* fmax is a call into the C library, for the sake of NaN. */
static double larger(double a, double b) {
    return a > b ? a : b;
}

/* Fibonacci hashing, a word at a time: a search asks millions of times. */
static size_t slot_of(const key *asked) {
    uint64_t words[(sizeof *asked + 7) / 8] = {0}, hash = 0;
    memcpy(words, asked, sizeof *asked);
    for (size_t i = 0; i < TC_COUNT_OF(words); i++) {
        hash = (hash ^ (hash >> 32) ^ words[i]) * UINT64_C(0x9E3779B97F4A7C15);
    }
    return (size_t)(hash >> 32) % CACHE_SIZE;
}

void tc_bounds_free(tc_bounds *bounds) {
    free(bounds->cache);
    bounds->cache = NULL;
}

static double unshardable_bytes(const tc_memory *memory) {
    return memory->needed_bytes - memory->part_bytes[TC_MEMORY_OPTIMIZER] -
           memory->part_bytes[TC_MEMORY_CONTEXT];
}

/* At a micro-batch of one, and of two. */
static reply weigh(tc_scenario *scenario) {
    tc_footprint footprint = {0};
    tc_memory one, two;
    bool weighed = tc_footprint_memory(&one, &footprint, scenario, NULL) == TC_OK;
    scenario->job.batch_size = 2;
    weighed = weighed && tc_footprint_memory(&two, &footprint, scenario, NULL) == TC_OK;
    tc_footprint_free(&footprint);
    if (!weighed) {
        return (reply){0};
    }
    return (reply){
        unshardable_bytes(&one), .each_bytes = fmax(0, unshardable_bytes(&two) - unshardable_bytes(&one)),
        one.part_bytes[TC_MEMORY_OPTIMIZER] * MANY_REPLICAS * (double)scenario->job.context_parallel,
        one.part_bytes[TC_MEMORY_CONTEXT]};
}

static double kernels_s(const tc_time *time) {
    return time->part_s[TC_TIME_COMPUTE] + time->part_s[TC_TIME_RECOMPUTE] +
           time->part_s[TC_TIME_TENSOR_PARALLEL];
}

/* Drops the step's other kernels. */
static double time_head(tc_step *step, const tc_scenario *scenario) {
    size_t kept = 0;
    for (size_t i = 0; i < step->kernel_runs.count; i++) {
        if (step->kernel_runs.items[i].section == TC_BACK) {
            step->kernel_runs.items[kept++] = step->kernel_runs.items[i];
        }
    }
    if ((step->kernel_runs.count = kept) == 0) {
        return 0;
    }
    tc_time time;
    tc_cost_time(&time, NULL, step, scenario);
    return kernels_s(&time);
}

static reply time_pass(const tc_scenario *scenario, question what) {
    tc_step step;
    tc_time time;
    if (tc_step_lower(&step, scenario, TC_WANTS_KERNELS, NULL) != TC_OK) {
        return (reply){0};
    }
    tc_cost_time(&time, NULL, &step, scenario);
    reply answer =
        what == PEAK ? (reply){time.least_step_s} : (reply){kernels_s(&time), time_head(&step, scenario)};
    tc_step_free(&step);
    return answer;
}

/* Among many replicas that shard what they can, the least work and the least state are left to each. */
static reply forecast(const key *asked) {
    tc_arrangement arrangement = {.tensor = asked->tensor,
                                  .context = asked->context,
                                  .pipeline = asked->pipeline,
                                  .interleave = 1,
                                  .expert = asked->expert,
                                  .zero = asked->zero,
                                  .batch_size = asked->batch_size,
                                  .grad_accum = asked->grad_accum,
                                  .recompute = (tc_recompute)asked->recompute,
                                  .sequence_parallel = asked->sequence_parallel};
    int64_t devices = arrangement.tensor * arrangement.context * arrangement.pipeline * arrangement.expert;
    tc_fleet many = {asked->base, devices * MANY_REPLICAS, arrangement.tensor, 1e6};
    tc_scenario scenario = tc_arranged(&many, &arrangement);
    if (tc_job_generates(&scenario.job) || scenario.job.group_by_length) {
        return (reply){0}; /* a pass is then cheaper among many than alone */
    }
    if (tc_scenario_resolve(&scenario, NULL, NULL) != TC_OK) {
        return (reply){0};
    }
    return asked->question == MEMORY ? weigh(&scenario) : time_pass(&scenario, (question)asked->question);
}

static reply recall(tc_bounds *bounds, question what, const tc_fleet *fleet, const tc_arrangement *at) {
    if (!bounds->cache && !(bounds->cache = calloc(CACHE_SIZE, sizeof *bounds->cache))) {
        return (reply){0};
    }
    key asked = {fleet->base,
                 (int32_t)at->tensor,
                 (int32_t)at->context,
                 (int32_t)at->expert,
                 (int32_t)at->batch_size,
                 (int32_t)at->pipeline,
                 (int16_t)at->recompute,
                 at->sequence_parallel,
                 (int16_t)what,
                 (int16_t)at->zero,
                 (int16_t)at->grad_accum};
    remembered *known = &bounds->cache[slot_of(&asked)];
    if (memcmp(&known->key, &asked, sizeof asked) != 0) {
        *known = (remembered){asked, forecast(&asked)};
    }
    return known->reply;
}

/* A device changes what a step holds only through the kernels that it has. */
static bool holds_the_same(const tc_scenario *a, const tc_scenario *b) {
    return a->job.precision == b->job.precision && a->job.offload == b->job.offload &&
           a->job.lora_rank == b->job.lora_rank && a->job.weight_bits == b->job.weight_bits &&
           a->device->design.library == b->device->design.library &&
           (a->device->bf16 > 0) == (b->device->bf16 > 0) && (a->device->fp16 > 0) == (b->device->fp16 > 0);
}

const tc_scenario *tc_memory_twin(const tc_plan_problem *problem, const tc_scenario *base) {
    const tc_scenario *twin = problem->bases;
    while (!holds_the_same(twin, base)) {
        twin++;
    }
    return twin;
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

double tc_bound_by_peak(tc_bounds *bounds, const tc_fleet *fleet) {
    tc_arrangement whole = {.tensor = 1,
                            .context = 1,
                            .expert = 1,
                            .pipeline = 1,
                            .batch_size = 1,
                            .grad_accum = 1,
                            .recompute = TC_NO_RECOMPUTE};
    return MARGIN * recall(bounds, PEAK, fleet, &whole).value;
}

tc_pass_time tc_bound_by_kernels(tc_bounds *bounds, const tc_fleet *fleet,
                                 const tc_arrangement *arrangement) {
    tc_arrangement pass = *arrangement;
    pass.pipeline = pass.grad_accum = 1;
    pass.zero = 2;
    reply known = recall(bounds, KERNELS, fleet, &pass);
    return (tc_pass_time){known.value, known.head_s};
}

/* What a stage's nodes send to sum their gradients, or to shard them. */
static double gradient_traffic_s(const tc_fleet_work *work, const tc_fleet *fleet, const tc_arrangement *at) {
    double stages = (double)at->pipeline, machines = work->nodes / stages;
    if (machines < 2 || at->expert > 1 || (double)at->tensor > (double)fleet->devices / work->nodes) {
        return 0;
    }
    /* Summing takes two crossings. ZeRO 3 across nodes gathers the weights twice in each pass. */
    double crossings = at->shard_group == 0 && at->zero == 3 ? 2 * (double)at->grad_accum : 2;
    return crossings * HALF_BYTES * work->trained_weights / stages * (1 - 1 / machines) /
           (work->network_gbps * 1e9 / 8);
}

/* Each chunk passes its activations on and their gradients back, and waits for both. */
static double pipeline_traffic_s(const tc_fleet_work *work, const tc_fleet *fleet, const tc_arrangement *at) {
    double per_node = (double)fleet->devices / work->nodes,
           in_stage = (double)fleet->devices / (double)at->pipeline;
    if (at->pipeline == 1 || work->nodes < 2) {
        return 0;
    }
    double bytes = work->boundary_bytes * (double)at->batch_size / (double)(at->tensor * at->context);
    return 2 * (double)at->interleave * bytes * (per_node < in_stage ? per_node : in_stage) /
           (work->network_gbps * 1e9 / 8);
}

/* Each micro-batch waits for the slowest stage: the last, or one that has a layer more. */
static double slowest_stage_s(const tc_fleet_work *work, const tc_arrangement *at, tc_pass_time pass) {
    double stages = (double)at->pipeline, layer_s = (pass.whole_s - pass.head_s) / work->layers;
    double most = ceil(work->layers / stages), last = most * stages > work->layers ? most - 1 : most;
    return larger(most * layer_s, last * layer_s + pass.head_s);
}

double tc_bound_on_step(const tc_fleet_work *work, const tc_fleet *fleet, const tc_arrangement *at,
                        tc_pass_time pass) {
    double pass_s = pass.whole_s;
    double stages = (double)at->pipeline, passes = (double)at->grad_accum, chunks = (double)at->interleave;
    double bubble = larger((stages - 1) / chunks, stages - passes + (passes - 1) / chunks);
    double sends_s = pipeline_traffic_s(work, fleet, at), traffic_s = gradient_traffic_s(work, fleet, at);
    /* The bubble holds no share of the head, which is at most one stage's worth unless it sets the pace. */
    double work_s = pass_s / stages * (passes + bubble * (1 - 1 / stages));
    if (pass.head_s > 0 && at->pipeline > 1) {
        work_s = larger(work_s,
                        passes * slowest_stage_s(work, at, pass) + bubble * (pass_s - pass.head_s) / stages);
    }
    work_s += sends_s * (passes + bubble);
    /* Unless they are sharded, gradients travel beside the last pass alone. */
    double before_s = at->zero <= 1 ? (pass_s / stages + sends_s) * (passes - 1) : 0;
    return MARGIN * work->straggling * larger(work_s, before_s + traffic_s);
}

static double share_of_weights(const tc_fleet_work *work, const tc_arrangement *at) {
    return work->trained_weights / (double)(at->tensor * at->pipeline * at->expert);
}

static double shards_of(const tc_fleet *fleet, const tc_arrangement *at) {
    return at->shard_group > 0 ? (double)(at->shard_group * at->context)
                               : (double)fleet->devices / (double)(at->tensor * at->pipeline);
}

double tc_bound_on_state(const tc_fleet_work *work, const tc_fleet *fleet, const tc_arrangement *at) {
    double shards = shards_of(fleet, at);
    /* ZeRO 1 shards the optimizer's state, 2 the gradients too, and 3 the weights. */
    double bytes = work->state_bytes / (at->zero >= 1 ? shards : 1) +
                   HALF_BYTES / (at->zero >= 2 ? shards : 1) + HALF_BYTES / (at->zero >= 3 ? shards : 1);
    return fleet->base->job.offload > TC_NO_OFFLOAD ? 0 : share_of_weights(work, at) * bytes;
}

double tc_bound_on_memory(tc_bounds *bounds, const tc_fleet_work *work, const tc_fleet *fleet,
                          const tc_arrangement *at) {
    bool alone = at->pipeline == 1 && shards_of(fleet, at) == 1; /* and so without the buffers of replicas */
    if (alone || fleet->base->job.offload > TC_NO_OFFLOAD || at->pipeline > INT16_MAX) {
        return 0;
    }
    tc_arrangement lean = *at;
    int64_t full = at->pipeline > 2 ? at->pipeline : 2; /* more passes than this add nothing */
    lean.grad_accum = at->grad_accum >= full ? full : 1;
    lean.zero = at->zero > 1 ? at->zero : 1;
    lean.batch_size = 1;
    reply one = recall(bounds, MEMORY, &(tc_fleet){work->twin}, &lean);
    /* The peak is the highest of several lines in the batch, so it never falls below a chord carried on. */
    double shards = at->zero > 0 ? shards_of(fleet, at) : 1;
    double sharded = HALF_BYTES * share_of_weights(work, at) * (double)(at->zero > 1 ? at->zero - 1 : 0);
    return MARGIN * (one.value + one.each_bytes * (double)(at->batch_size - 1) +
                     (one.state_bytes + sharded) * larger(0, 1 / shards - 1.0 / MANY_REPLICAS) +
                     (work->nodes > 1 ? one.outside_bytes : 0));
}
