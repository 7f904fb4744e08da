#include "plan/space.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_TENSOR = 16,
    MOST_INTERLEAVE = 5,
    SHORTEST_CONTEXT_SHARE = 4096, /* tokens; below it, attention cannot hide the exchange of keys */
};

bool tc_problem_fixes(const tc_problem *problem, const char *key) {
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
    job->sequence_parallel = arrangement->sequence_parallel;
    job->zero = arrangement->zero;
    job->shard_group = arrangement->shard_group;
    job->batch_size = arrangement->batch_size;
    job->grad_accum = arrangement->grad_accum;
    job->recompute = arrangement->recompute;
    job->framework = arrangement->megatron ? TC_MEGATRON : job->framework;
    return scenario;
}

static bool add_choice(tc_choices *choices, int64_t value) {
    size_t at = choices->count;
    while (at > 0 && choices->values[at - 1] > value) {
        at--;
    }
    if (at > 0 && choices->values[at - 1] == value) {
        return true;
    }
    if (!tc_reserve(&choices->values, &choices->capacity, choices->count + 1, sizeof value)) {
        return false;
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

static bool list_degrees(tc_space *space, const tc_problem *problem) {
    const tc_scenario *base = problem->bases;
    const tc_job *job = &base->job;
    seams model = find_seams(base->graph);
    /* Outside PyTorch and Megatron, the usual strategies only copy the model. */
    bool shards = job->framework != TC_TENSORFLOW && job->framework != TC_KERAS;
    bool splits = shards && model.splits && model.heads > 0;
    int64_t layers = space->layers = splits ? tc_graph_counts(base->graph).layers : 1;
    bool listed = job->tensor_parallel ? add_choice(&space->tensor, job->tensor_parallel)
                                       : add_divisors(&space->tensor, splits ? model.heads : 1, MOST_TENSOR);
    listed &=
        job->context_parallel
            ? add_choice(&space->context, job->context_parallel)
            : add_powers_of_two(&space->context, splits ? base->graph->tokens / SHORTEST_CONTEXT_SHARE : 1);
    listed &= job->pipeline_parallel ? add_choice(&space->pipeline, job->pipeline_parallel)
              : job->devices         ? add_divisors(&space->pipeline, job->devices, layers)
                                     : add_divisors(&space->pipeline, layers, layers) &&
                                   add_powers_of_two(&space->pipeline, layers);
    listed &= job->pipeline_interleave ? add_choice(&space->interleave, job->pipeline_interleave)
                                       : add_range(&space->interleave, 1, MOST_INTERLEAVE);
    listed &= job->expert_parallel ? add_choice(&space->expert, job->expert_parallel)
                                   : add_divisors(&space->expert, splits ? model.experts : 1, model.experts);
    listed &= job->zero || tc_problem_fixes(problem, "zero") ? add_choice(&space->zero, job->zero)
                                                             : add_range(&space->zero, 0, shards ? 3 : 0);
    listed &= job->recompute ? add_choice(&space->recompute, job->recompute)
                             : add_range(&space->recompute, TC_NO_RECOMPUTE, TC_RECOMPUTE_FULL);
    return listed && add_divisors(&space->batch_sizes, problem->global_batch, problem->global_batch);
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

static bool list_device_counts(tc_space *space, const tc_problem *problem) {
    tc_choices *counts = &space->device_counts;
    int64_t fixed = problem->bases->job.devices, most = problem->max_devices;
    return fixed ? add_choice(counts, fixed)
                 : add_choice(counts, 1) && multiply_choices(counts, &space->batch_sizes, most) &&
                       multiply_choices(counts, &space->tensor, most) &&
                       multiply_choices(counts, &space->context, most) &&
                       multiply_choices(counts, &space->pipeline, most);
}

/* Time and GPU-hours need no price, so a machine that is listed with none at all still counts. */
static bool usable(const tc_offer *offer, const tc_job *job, const tc_problem *problem) {
    return tc_offer_admitted(offer, job) ||
           (problem->objective != TC_LEAST_COST && offer->count >= 1 && isnan(offer->usd_hour) &&
            isnan(offer->spot_usd_hour) && tc_offer_within(offer, job));
}

/* The rate that a plan across such machines is forecast at; 0 if they cannot be joined as the job asks. */
static double network_for(const tc_offer *offer, const tc_job *job, const tc_problem *problem) {
    if (offer->cloud && strcmp(offer->cloud, "vast") == 0) {
        return 0; /* each offer is one machine */
    }
    if (job->network_gbps > 0) {
        return tc_offer_has_network(offer, &problem->prices->offers, job->network_gbps, true)
                   ? job->network_gbps
                   : 0;
    }
    return isnan(offer->network_gbps) ? TC_SLOW_NETWORK_GBPS : offer->network_gbps;
}

bool tc_fleet_takes(const tc_fleet *fleet, const tc_offer *offer, const tc_problem *problem) {
    const tc_job *job = &fleet->base->job;
    bool shaped = fleet->machine_size > 0 ? offer->count == fleet->machine_size &&
                                                network_for(offer, job, problem) == fleet->network_gbps
                                          : offer->count >= (double)fleet->devices;
    return shaped && usable(offer, job, problem);
}

static bool add_fleet(tc_space *space, const tc_fleet *fleet) {
    if (!tc_reserve(&space->fleets, &space->fleet_capacity, space->fleet_count + 1, sizeof *fleet)) {
        return false;
    }
    space->fleets[space->fleet_count++] = *fleet;
    return true;
}

/* False if no offer serves the fleet. */
static bool find_least_price(double *usd_hour, const tc_fleet *fleet, const tc_offer *offers, size_t count,
                             const tc_problem *problem) {
    bool served = false;
    *usd_hour = NAN;
    for (const tc_offer *offer = offers; offer < offers + count; offer++) {
        if (tc_fleet_takes(fleet, offer, problem)) {
            served = true;
            *usd_hour =
                fmin(*usd_hour, fleet->base->job.market == TC_SPOT ? offer->spot_usd_hour : offer->usd_hour);
        }
    }
    return served;
}

/* Machines are filled, unless the job's own figures or an odd size such as 5 leave devices idle. */
static int64_t devices_to_use(const tc_job *job, int64_t devices, int64_t size) {
    if (job->devices_per_node) {
        return job->devices_per_node <= size && devices % job->devices_per_node == 0 ? job->devices_per_node
                                                                                     : 0;
    }
    int64_t used = size < devices ? size : devices;
    while (devices % used != 0 && (job->devices || (used & (used - 1)) != 0)) {
        used--;
    }
    return devices % used == 0 ? used : 0;
}

static bool add_clusters(tc_space *space, tc_fleet fleet, double machine_usd_hour) {
    for (size_t i = 0; i < space->device_counts.count; i++) {
        fleet.devices = space->device_counts.values[i];
        fleet.per_node = devices_to_use(&fleet.base->job, fleet.devices, (int64_t)fleet.machine_size);
        if (fleet.per_node > 0 && fleet.per_node < fleet.devices) {
            fleet.least_usd_hour = machine_usd_hour * (double)fleet.devices / (double)fleet.per_node;
            if (!add_fleet(space, &fleet)) {
                return false;
            }
        }
    }
    return true;
}

static bool add_rented_fleets(tc_space *space, const tc_scenario *base, const tc_problem *problem) {
    size_t count;
    const tc_offer *offers = tc_offers_for(&count, &problem->prices->offers, base->device);
    int64_t fixed = base->job.devices_per_node;
    for (size_t i = 0; i < space->device_counts.count; i++) {
        int64_t devices = space->device_counts.values[i];
        tc_fleet one = {base, devices, fixed ? fixed : devices};
        if ((fixed && (base->job.devices ? devices > fixed : devices != fixed)) ||
            !find_least_price(&one.least_usd_hour, &one, offers, count, problem)) {
            continue;
        }
        if (!add_fleet(space, &one)) {
            return false;
        }
    }
    for (size_t i = 0; i < count; i++) {
        tc_fleet kind = {base, .network_gbps = network_for(&offers[i], &base->job, problem),
                         .machine_size = offers[i].count};
        double usd_hour;
        bool first_of_kind = kind.network_gbps > 0 && usable(&offers[i], &base->job, problem) &&
                             !find_least_price(&usd_hour, &kind, offers, i, problem);
        if (first_of_kind && find_least_price(&usd_hour, &kind, offers + i, count - i, problem) &&
            !add_clusters(space, kind, usd_hour)) {
            return false;
        }
    }
    return true;
}

static bool add_own_fleets(tc_space *space, const tc_scenario *base) {
    const tc_job *job = &base->job;
    for (size_t i = 0; i < space->device_counts.count; i++) {
        int64_t devices = space->device_counts.values[i];
        tc_fleet fleet = {base, devices,
                          .least_usd_hour =
                              tc_job_has_own_price(job) ? job->usd_device_hour * (double)devices : NAN};
        if (!add_fleet(space, &fleet)) {
            return false;
        }
    }
    return true;
}

/* The forward pass's products are a bound on a step's work, even where attention skips half of its own. */
static void measure_run(tc_space *space, const tc_problem *problem) {
    for (size_t i = 0; i < problem->base_count && space->steps == 0; i++) {
        tc_fleet one = {&problem->bases[i], 1, 1};
        tc_scenario whole = tc_arranged(&one, &(tc_arrangement){.batch_size = problem->global_batch});
        tc_time time;
        if (tc_scenario_resolve(&whole, NULL, NULL) == TC_OK &&
            tc_forecast_time(&time, &whole, NULL) == TC_OK) {
            space->steps = time.steps;
            space->least_step_flops = time.model_flops / 3;
        }
    }
}

tc_status tc_space_open(tc_space *out, const tc_problem *problem, tc_error *err) {
    *out = (tc_space){0};
    measure_run(out, problem);
    bool listed = list_degrees(out, problem) && list_device_counts(out, problem);
    for (const tc_scenario *base = problem->bases; listed && base < problem->bases + problem->base_count;
         base++) {
        listed = problem->prices ? add_rented_fleets(out, base, problem) : add_own_fleets(out, base);
    }
    if (!listed) {
        tc_space_close(out);
        return tc_no_memory(err);
    }
    return TC_OK;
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
