#include "plan/space.h"

#include "base/units.h"
#include "plan/fleets.h"
#include "trainer/trainer.h"

#include <stdlib.h>
#include <string.h>
#include <math.h>

#define MOST_SPLITS 1e8
#define MOST_SPLITS_WITHOUT_BOUNDS 1e6

enum {
    MOST_TENSOR = 16,
    MOST_INTERLEAVE = 5,
    SHORTEST_CONTEXT_SHARE = 4096, /* tokens; below it, attention cannot hide the exchange of keys */
};

bool tc_problem_fixes(const tc_plan_problem *problem, const char *key) {
    const json_t *value = json_object_get(problem->stated, key);
    return value && !json_is_null(value);
}

tc_scenario tc_arranged(const tc_fleet *fleet, const tc_arrangement *arrangement) {
    tc_scenario scenario = *fleet->base;
    tc_job *job = &scenario.job;
    job->devices = fleet->devices;
    job->devices_per_node = fleet->per_node ? fleet->per_node : job->devices_per_node;
    job->network_gbps = fleet->network_gbps > 0 ? fleet->network_gbps : job->network_gbps;
    job->tensor_parallel = arrangement->tensor;
    job->context_parallel = arrangement->context;
    job->pipeline_parallel = arrangement->pipeline;
    job->pipeline_interleave = arrangement->interleave;
    job->expert_parallel = arrangement->expert;
    TC_JOB_SET(job, sequence_parallel, arrangement->sequence_parallel);
    TC_JOB_SET(job, zero, arrangement->zero);
    job->shard_group = arrangement->shard_group;
    job->batch_size = arrangement->batch_size;
    job->grad_accum = arrangement->grad_accum;
    job->recompute = arrangement->recompute;
    return scenario;
}

/* How many of the choices are `value` or less. */
static size_t count_up_to(const tc_choices *choices, int64_t value) {
    size_t low = 0;
    for (size_t high = choices->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (choices->values[middle] <= value) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool add_choice(tc_choices *choices, int64_t value) {
    if (!tc_reserve(&choices->values, &choices->capacity, choices->count + 1, sizeof value)) {
        return false;
    }
    size_t at = count_up_to(choices, value);
    if (at > 0 && choices->values[at - 1] == value) {
        return true;
    }
    memmove(choices->values + at + 1, choices->values + at, (choices->count++ - at) * sizeof value);
    choices->values[at] = value;
    return true;
}

static bool add_range(tc_choices *choices, int64_t first, int64_t last) {
    while (first <= last && add_choice(choices, first)) {
        first++;
    }
    return first > last;
}

static bool add_divisors(tc_choices *choices, int64_t number, int64_t most) {
    bool added = add_choice(choices, 1);
    for (int64_t divisor = 1; divisor * divisor <= number && divisor <= most; divisor++) {
        if (number % divisor == 0) {
            added &= add_choice(choices, divisor) &&
                     (number / divisor > most || add_choice(choices, number / divisor));
        }
    }
    return added;
}

static bool add_powers_of_two(tc_choices *choices, int64_t most) {
    bool added = add_choice(choices, 1);
    for (int64_t power = 2; power <= most; power *= 2) {
        added &= add_choice(choices, power);
    }
    return added;
}

/* What the model offers to be split by. */
typedef struct {
    int64_t heads, experts;
    bool splits;
} seams;

static seams find_seams(const tc_graph *graph) {
    seams found = {0};
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        found.heads = op->kind == TC_OP_ATTENTION ? op->attention.heads : found.heads;
        found.experts = op->kind == TC_OP_DISPATCH ? op->experts : found.experts;
        found.splits |= op->split != TC_SPLIT_NONE;
    }
    return found;
}

/* What the job's trainer can be told to do. */
typedef struct {
    bool tensor, pipeline, context, expert;
    bool shards, shards_optimizer_alone, groups_shards;
    bool recomputes, recomputes_selectively;
    bool megatron;
} abilities;

/* The job as two replicas would run it at this stage of ZeRO; false if they cannot. */
static bool resolve_sharded(tc_scenario *out, const tc_scenario *base, int64_t stage) {
    *out = tc_arranged(&(tc_fleet){base, 2, 2}, &(tc_arrangement){.batch_size = 1, .zero = stage});
    return tc_scenario_resolve(out, NULL, NULL) == TC_OK;
}

static abilities abilities_of(const tc_scenario *base) {
    tc_scenario one = tc_arranged(&(tc_fleet){base, 1, 1}, &(tc_arrangement){.batch_size = 1}), sharded;
    if (base->recording || tc_scenario_resolve(&one, NULL, NULL) != TC_OK) {
        return (abilities){0};
    }
    bool megatron = one.job.framework == TC_MEGATRON;
    /* A script whose trainer is only assumed is an ordinary one, whatever that trainer could do. */
    tc_traits traits = base->job.trainer ? tc_trainer_traits(one.trainers, &one.job) : (tc_traits){0};
    abilities can = {megatron || traits.tensor_parallel,
                     megatron || traits.pipeline_parallel,
                     megatron || traits.context_parallel,
                     megatron || traits.expert_parallel,
                     .shards = one.job.framework != TC_TENSORFLOW && one.job.framework != TC_KERAS,
                     .recomputes = true,
                     .megatron = megatron};
    /* FSDP has no first stage, and DeepSpeed no longer shards within groups. */
    can.shards_optimizer_alone =
        megatron || (resolve_sharded(&sharded, base, 1) && sharded.job.sharding <= TC_DEEPSPEED);
    can.groups_shards = resolve_sharded(&sharded, base, 3) && sharded.job.sharding != TC_DEEPSPEED;
    can.recomputes_selectively = can.pipeline || traits.selective != TC_KEEP_ALTERNATE;
    return can;
}

bool tc_space_lacks_splits(const tc_plan_problem *problem) {
    if (problem->base_count == 0 || problem->bases->recording || problem->bases->job.lora_rank) {
        return false;
    }
    seams model = find_seams(problem->bases->graph);
    abilities can = abilities_of(problem->bases);
    return model.splits && model.heads > 0 && can.shards && !can.tensor && !can.pipeline;
}

static bool list_memory_savers(tc_space *space, const tc_plan_problem *problem, abilities can) {
    const tc_job *job = &problem->bases->job;
    if (problem->for_config && !can.megatron) {
        can.groups_shards = can.recomputes_selectively = false;
    }
    bool listed = add_choice(&space->zero, job->zero);
    if (!job->zero && !tc_problem_fixes(problem, "zero") && can.shards) {
        listed &= add_range(&space->zero, can.shards_optimizer_alone ? 1 : 2, 3);
    }
    listed &= add_choice(&space->recompute, job->recompute ? job->recompute : TC_NO_RECOMPUTE);
    if (!job->recompute && can.recomputes) {
        listed &= add_range(&space->recompute,
                            can.recomputes_selectively ? TC_RECOMPUTE_SELECTIVE : TC_RECOMPUTE_FULL,
                            TC_RECOMPUTE_FULL);
    }
    space->groups_shards = can.groups_shards;
    return listed;
}

static bool list_degrees(tc_space *space, const tc_plan_problem *problem) {
    const tc_scenario *base = problem->bases;
    const tc_job *job = &base->job;
    seams model = find_seams(base->graph);
    abilities can = abilities_of(base);
    bool splits = model.splits && model.heads > 0;
    space->layers = splits ? tc_graph_counts(base->graph).layers : 1;
    int64_t layers = can.pipeline ? space->layers : 1;
    bool listed = job->tensor_parallel
                      ? add_choice(&space->tensor, job->tensor_parallel)
                      : add_divisors(&space->tensor, splits && can.tensor ? model.heads : 1, MOST_TENSOR);
    listed &=
        job->context_parallel
            ? add_choice(&space->context, job->context_parallel)
            : add_powers_of_two(&space->context,
                                splits && can.context ? base->graph->tokens / SHORTEST_CONTEXT_SHARE : 1);
    /* A pipeline's stages keep their gradients whole. */
    bool shards_gradients = (job->zero >= 2 || job->shard_group) && job->pipeline_interleave <= 1;
    listed &= job->pipeline_parallel ? add_choice(&space->pipeline, job->pipeline_parallel)
              : shards_gradients     ? add_choice(&space->pipeline, 1)
              : job->devices         ? add_divisors(&space->pipeline, job->devices, layers)
                                     : add_divisors(&space->pipeline, layers, layers) &&
                                   add_powers_of_two(&space->pipeline, layers);
    listed &= job->pipeline_interleave ? add_choice(&space->interleave, job->pipeline_interleave)
                                       : add_range(&space->interleave, 1, MOST_INTERLEAVE);
    listed &= job->expert_parallel
                  ? add_choice(&space->expert, job->expert_parallel)
                  : add_divisors(&space->expert, splits && can.expert ? model.experts : 1, model.experts);
    return listed && list_memory_savers(space, problem, can) &&
           add_divisors(&space->batch_sizes, problem->global_batch, problem->global_batch);
}

static bool multiply_choices(tc_choices *products, const tc_choices *factors, int64_t most) {
    tc_choices next = {0};
    bool added = true;
    for (size_t i = 0; i < products->count; i++) {
        for (size_t j = 0; j < factors->count && factors->values[j] <= most / products->values[i]; j++) {
            added &= add_choice(&next, products->values[i] * factors->values[j]);
        }
    }
    free(products->values);
    *products = next;
    return added;
}

static bool list_device_counts(tc_space *space, const tc_plan_problem *problem) {
    tc_choices *counts = &space->device_counts;
    int64_t fixed = problem->bases->job.devices, most = problem->max_devices;
    return fixed ? add_choice(counts, fixed)
                 : add_choice(counts, 1) && multiply_choices(counts, &space->batch_sizes, most) &&
                       multiply_choices(counts, &space->tensor, most) &&
                       multiply_choices(counts, &space->context, most) &&
                       multiply_choices(counts, &space->pipeline, most);
}

/* The smallest output of a block that repeats, in 16 bits. */
static double boundary_bytes(const tc_graph *graph) {
    double elements = INFINITY;
    for (const tc_block *block = graph->blocks; block < graph->blocks + graph->block_count; block++) {
        if (block->repeat > 1 && block->op_count > 0) {
            elements = fmin(elements, graph->ops[block->first_op + block->op_count - 1].elements);
        }
    }
    return isinf(elements) ? 0 : 2 * elements;
}

static void measure_run(tc_space *space, const tc_plan_problem *problem) {
    for (size_t i = 0; i < problem->base_count && space->steps == 0; i++) {
        tc_fleet one = {&problem->bases[i], 1, 1};
        /* A data set's samples are padded least one at a time. */
        int64_t batch = one.base->job.dataset ? 1 : problem->global_batch;
        tc_scenario whole = tc_arranged(
            &one, &(tc_arrangement){.batch_size = batch, .grad_accum = problem->global_batch / batch});
        tc_time time;
        if (tc_scenario_resolve(&whole, NULL, NULL) == TC_OK &&
            tc_forecast_time(&time, &whole, NULL) == TC_OK) {
            space->steps = time.steps;
        }
    }
}

tc_status tc_space_refuse(double limit, const char *what, tc_error *err) {
    return tc_bad_input(
        err,
        "the search is over the limit of %s %s; narrow it with --max-devices, --device, --cloud or "
        "the parallel degrees, or take a --global-batch with fewer divisors",
        tc_format_integer(limit).text, what);
}

static double count_divisors(const tc_choices *candidates, int64_t number) {
    double count = 0;
    for (size_t i = 0; i < candidates->count && candidates->values[i] <= number / candidates->values[i];
         i++) {
        int64_t divisor = candidates->values[i];
        count += number % divisor != 0 ? 0 : divisor * divisor == number ? 1 : 2;
    }
    return count;
}

/* The ways to split the model and the global batch over so many devices. */
static double count_splits(const tc_space *space, int64_t devices, int64_t global_batch) {
    double count = 0;
    for (size_t p = 0; p < space->pipeline.count; p++) {
        int64_t in_stage = devices / space->pipeline.values[p];
        for (size_t c = 0; c < space->context.count && devices % space->pipeline.values[p] == 0; c++) {
            int64_t rest = in_stage / space->context.values[c];
            for (size_t t = 0; t < space->tensor.count && in_stage % space->context.values[c] == 0; t++) {
                int64_t tensor = space->tensor.values[t];
                if (rest % tensor == 0 && global_batch % (rest / tensor) == 0) {
                    count += count_divisors(&space->batch_sizes, global_batch / (rest / tensor));
                }
            }
        }
    }
    return count * (double)space->expert.count;
}

static tc_status check_size(const tc_space *space, const tc_plan_problem *problem, tc_error *err) {
    double *splits = calloc(space->device_counts.count + 1, sizeof *splits), total = 0;
    double most = problem->exhaustive ? MOST_SPLITS_WITHOUT_BOUNDS : MOST_SPLITS;
    if (!splits) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < space->fleet_count && total <= most; i++) {
        int64_t devices = space->fleets[i].devices;
        double *known = &splits[count_up_to(&space->device_counts, devices)];
        total += *known = *known > 0 ? *known : count_splits(space, devices, problem->global_batch);
    }
    free(splits);
    return total > most ? tc_space_refuse(most, "ways to split the model and the batch over machines", err)
                        : TC_OK;
}

static tc_status fill(tc_space *space, const tc_plan_problem *problem, tc_error *err) {
    measure_run(space, problem);
    space->boundary_bytes = problem->bases->job.dataset ? 0 : boundary_bytes(problem->bases->mean_graph);
    if (!list_degrees(space, problem) || !list_device_counts(space, problem)) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < problem->base_count; i++) {
        TC_TRY(tc_space_add_fleets(space, &problem->bases[i], problem, err));
    }
    return check_size(space, problem, err);
}

tc_status tc_space_open(tc_space *out, const tc_plan_problem *problem, tc_error *err) {
    *out = (tc_space){0};
    tc_status status = fill(out, problem, err);
    if (status != TC_OK) {
        tc_space_close(out);
    }
    return status;
}

void tc_space_close(tc_space *space) {
    tc_choices *all[] = {&space->tensor,     &space->context,     &space->pipeline,
                         &space->interleave, &space->expert,      &space->zero,
                         &space->recompute,  &space->batch_sizes, &space->device_counts};
    for (size_t i = 0; i < TC_COUNT_OF(all); i++) {
        free(all[i]->values);
    }
    free(space->fleets);
    *space = (tc_space){0};
}
