#include "plan/plan_json.h"

#include "base/units.h"
#include "estimate/forecast_json.h"
#include "estimate/workloads.h"

#include <math.h>

bool tc_plan_assumes_network(const tc_plan *plan) {
    return plan->rental.quote.offer && plan->rental.quote.nodes > 1 &&
           isnan(plan->rental.quote.offer->network_gbps) && !(plan->fleet.base->job.network_gbps > 0);
}

static json_t *job_of(const tc_plan *plan, const tc_scenario *placed, const tc_plan_problem *problem) {
    static const char *const degrees[] = {"tensor_parallel", "pipeline_parallel", "context_parallel",
                                          "pipeline_interleave", "expert_parallel"};
    tc_job job = tc_arranged(&plan->fleet, &plan->arrangement).job;
    const tc_offer *offer = plan->rental.quote.offer;
    job.sharding = placed->job.sharding;
    /* `estimate` knows the user's own clouds only if it is given their list again. */
    if (offer && !problem->passing_prices) {
        job.cloud = job.cloud ? job.cloud : offer->cloud;
        job.region =
            job.region || !offer->region || tc_same_name(offer->region, "any") ? job.region : offer->region;
    }
    json_t *object = tc_job_to_json(&job);
    for (size_t i = 0; i < TC_COUNT_OF(degrees); i++) {
        if (tc_json_get_number(object, degrees[i]) == 1) {
            json_object_del(object, degrees[i]);
        }
    }
    tc_json_set_number(object, "zero", (double)job.zero);
    json_object_update_missing(object, (json_t *)problem->stated);
    return object;
}

static void put_layout(json_t *object, const tc_plan *plan, const tc_plan_problem *problem) {
    const tc_arrangement *at = &plan->arrangement;
    const tc_job *job = &plan->fleet.base->job;
    const struct {
        const char *name;
        int64_t value, usual;
    } parts[] = {{"tensor", at->tensor, 1},
                 {"context", at->context, 1},
                 {"pipeline", at->pipeline, 1},
                 {"interleave", at->interleave, 1},
                 {"expert", at->expert, 1},
                 {"zero", at->zero, 0},
                 {"shard group", at->shard_group, 0},
                 {"LoRA", tc_problem_fixes(problem, "lora_rank") ? 0 : job->lora_rank, 0},
                 {"weight bits", tc_problem_fixes(problem, "weight_bits") ? 0 : job->weight_bits, 0}};
    tc_text text = {0};
    tc_text_printf(&text, "batch %lld", (long long)at->batch_size);
    if (at->grad_accum > 1) {
        tc_text_printf(&text, "x%lld", (long long)at->grad_accum);
    }
    for (size_t i = 0; i < TC_COUNT_OF(parts); i++) {
        if (parts[i].value != parts[i].usual) {
            tc_text_printf(&text, ", %s %lld%s", parts[i].name, (long long)parts[i].value,
                           i == 0 && at->sequence_parallel ? " with sequence" : "");
        }
    }
    if (at->recompute != TC_NO_RECOMPUTE) {
        tc_text_printf(&text, ", %s recompute", tc_job_choice("recompute", (int)at->recompute));
    }
    const char *precision = tc_job_choice("precision", (int)job->precision),
               *stated = tc_json_get_string(problem->stated, "precision");
    if (!tc_same_name(precision, stated ? stated : "amp-bf16")) {
        tc_text_printf(&text, ", %s", precision);
    }
    tc_text_puts(&text,
                 job->offload > TC_NO_OFFLOAD && !tc_problem_fixes(problem, "offload") ? ", offload" : "");
    tc_json_set_string(object, "layout", tc_text_string(&text));
    tc_text_free(&text);
}

static json_t *risks_to_json(unsigned risks) {
    static const char *const names[] = {"memory",      "deadline", "budget", "unmeasured",
                                        "host-memory", "price",    "porting"};
    json_t *list = json_array();
    for (size_t i = 0; i < TC_COUNT_OF(names); i++) {
        if (risks >> i & 1) {
            json_array_append_new(list, json_string(names[i]));
        }
    }
    return list;
}

static void put_outcome(json_t *object, const tc_plan *plan, const tc_ranking *ranking) {
    const tc_plan_problem *problem = ranking->problem;
    const tc_time *time = &plan->time;
    unsigned risks = tc_plan_risks(plan, ranking);
    json_object_set_new(object, "safe", json_boolean(risks == 0));
    json_object_set_new(object, "risks", risks_to_json(risks));
    tc_json_set_number(object, "devices", (double)plan->fleet.devices);
    tc_json_set_number(object, "nodes", plan->rental.quote.nodes);
    tc_json_set_number(object, "steps", time->steps);
    tc_json_set_number(object, "step_s", time->step_s);
    tc_json_set_number(object, "setup_s", time->setup_s);
    tc_json_set_number(object, "total_s", time->total_s);
    tc_json_set_number(object, "total_s_low", tc_rental_at(&plan->rental, time, time->step_s_low).total_s);
    tc_json_set_number(object, "total_s_high", tc_rental_at(&plan->rental, time, time->step_s_high).total_s);
    tc_put_rental(object, &plan->rental, time);
    tc_json_set_number(object, "deadline_chance", tc_plan_deadline_chance(plan, problem->deadline_s));
    tc_json_set_number(object, "budget_chance", tc_plan_budget_chance(plan, problem->budget_usd));
    json_object_set_new(object, "device_is_unmeasured", json_boolean(plan->unmeasured));
    json_object_set_new(object, "within_limits", json_boolean(tc_plan_within_limits(plan, problem)));
    tc_json_set_number(object, "memory_bytes", round(plan->memory.device_bytes));
    tc_json_set_number(object, "memory_needed_bytes", round(plan->memory.needed_bytes));
    tc_json_set_number(object, "memory_capacity_bytes", round(plan->memory.capacity_bytes));
    tc_json_set_number(object, "fit_chance",
                       isnan(plan->memory.needed_bytes) ? NAN : plan->memory.fit_chance);
    tc_json_set_number(object, "offloaded_bytes", round(plan->memory.host_bytes));
    json_object_set_new(object, "tight", json_boolean(plan->memory.tight));
    json_object_set_new(object, "network_assumed", json_boolean(tc_plan_assumes_network(plan)));
}

json_t *tc_plan_to_json(const tc_plan *plan, const tc_scenario *placed, const tc_ranking *ranking) {
    json_t *object = json_object();
    json_object_set_new(object, "job", job_of(plan, placed, ranking->problem));
    tc_json_set_string(object, "device", placed->device->name);
    tc_put_basis(object, placed);
    tc_put_time(object, placed, &plan->time);
    tc_put_dataset(object, &placed->job);
    put_layout(object, plan, ranking->problem);
    put_outcome(object, plan, ranking);
    tc_json_set_number(object, "host_memory_bytes", round(tc_host_memory_bytes(&placed->job, &plan->memory)));
    return object;
}

json_t *tc_cluster_plan_to_json(const tc_plan *plan, const tc_ranking *ranking) {
    json_t *object = json_object();
    put_outcome(object, plan, ranking);
    json_object_update(object, json_object_get(plan->answer, "plan"));
    return object;
}

static json_t *obstacle(const char *limit, double needed, double allowed, json_t *message) {
    return json_pack("{sssososo}", "limit", limit, "needed", tc_json_number(needed), "allowed",
                     tc_json_number(allowed), "message", message);
}

static json_t *blame_limits(const tc_ranking *ranking) {
    const tc_plan_problem *problem = ranking->problem;
    const tc_plan *fastest = ranking->front, *cheapest = fastest + ranking->front_count - 1;
    double deadline_s = problem->deadline_s, budget_usd = problem->budget_usd;
    bool too_dear = cheapest->rental.quote.cost_usd > budget_usd;
    if (fastest->rental.elapsed_s > deadline_s) {
        tc_text more = {0};
        if (too_dear) {
            tc_text_printf(&more, " The budget is too: the cheapest plan costs %s.",
                           tc_format_usd(cheapest->rental.quote.cost_usd).text);
        } else if (2 * fastest->fleet.devices > problem->max_devices &&
                   !tc_problem_fixes(problem, "devices")) {
            tc_text_puts(&more, " A larger --max-devices may help.");
        } else if (!tc_problem_fixes(problem, "devices") && !fastest->answer) {
            tc_text_puts(&more, " A larger --global-batch would keep more devices busy.");
        }
        json_t *message = json_sprintf(
            "The deadline of %s is in the way: the fastest plan takes %s, which is %s more.%s",
            tc_format_duration(deadline_s).text, tc_format_duration(fastest->rental.elapsed_s).text,
            tc_format_duration(fastest->rental.elapsed_s - deadline_s).text, tc_text_string(&more));
        tc_text_free(&more);
        return obstacle("deadline", fastest->rental.elapsed_s, deadline_s, message);
    }
    if (too_dear && cheapest->rental.elapsed_s <= deadline_s) {
        return obstacle(
            "budget", cheapest->rental.quote.cost_usd, budget_usd,
            json_sprintf("The budget of %s is in the way: the cheapest plan costs %s, which is %s more.",
                         tc_format_usd(budget_usd).text, tc_format_usd(cheapest->rental.quote.cost_usd).text,
                         tc_format_usd(cheapest->rental.quote.cost_usd - budget_usd).text));
    }
    const tc_plan *punctual = fastest, *affordable = fastest;
    for (const tc_plan *plan = fastest; plan <= cheapest; plan++) {
        punctual = plan->rental.elapsed_s <= deadline_s ? plan : punctual;
        affordable = affordable->rental.quote.cost_usd > budget_usd ? plan : affordable;
    }
    return obstacle(
        "budget", punctual->rental.quote.cost_usd, budget_usd,
        json_sprintf(
            "The budget of %s is in the way: meeting the deadline costs %s, which is %s more. %s %s.",
            tc_format_usd(budget_usd).text, tc_format_usd(punctual->rental.quote.cost_usd).text,
            tc_format_usd(punctual->rental.quote.cost_usd - budget_usd).text,
            too_dear ? "With no deadline, the cheapest plan still costs"
                     : "Within the budget, the fastest plan takes",
            (too_dear ? tc_format_usd(cheapest->rental.quote.cost_usd)
                      : tc_format_duration(affordable->rental.elapsed_s))
                .text));
}

static json_t *blame_memory(const tc_plan *nearest) {
    const tc_memory *memory = &nearest->memory;
    const tc_device *device = nearest->fleet.base->device;
    return obstacle(
        "memory", memory->needed_bytes, memory->capacity_bytes,
        json_sprintf("Memory is in the way: the nearest plan, on %lld x %s, needs %s of %s%s. "
                     "Try a larger --max-devices, a smaller "
                     "batch or seq_len, or whichever of lora, quantization and offload --allow lacks.",
                     (long long)nearest->fleet.devices, device ? device->name : "workers",
                     tc_format_bytes(memory->needed_bytes).text, tc_format_bytes(memory->capacity_bytes).text,
                     memory->fits ? ", which is tight" : ""));
}

json_t *tc_obstacle_to_json(const tc_ranking *ranking) {
    for (size_t i = 0; ranking->problem->safe_only && i < ranking->front_count; i++) {
        if (tc_plan_within_limits(&ranking->front[i], ranking->problem)) {
            return obstacle(
                "risk", NAN, NAN,
                json_string("Risk is in the way: some plans keep the limits, but none is safe. Loosen the "
                            "limits, or leave out --safe to see their risks."));
        }
    }
    if (ranking->front_count > 0) {
        return blame_limits(ranking);
    }
    if (ranking->unfinished > 0) {
        return obstacle("revocations", NAN, NAN,
                        json_string("Revocations are in the way: no plan's machines last from one checkpoint "
                                    "to the next. Rent on demand."));
    }
    if (isfinite(ranking->least_host_bytes)) {
        return obstacle(
            "host-memory", ranking->least_host_bytes, NAN,
            json_sprintf("The host's memory is in the way: the job offloads %s on each node, and no "
                         "offer has room for it. Try a larger --max-devices.",
                         tc_format_bytes(ranking->least_host_bytes).text));
    }
    if (ranking->nearest_to_fit.fleet.base && ranking->unpriced == 0) {
        return blame_memory(&ranking->nearest_to_fit);
    }
    if (ranking->fleet_count == 0 && ranking->problem->for_skypilot) {
        return obstacle(
            "offers", NAN, NAN,
            json_string("No offer has such machines in a cloud where SkyPilot can join them. Try another "
                        "--cloud or --device, or your own list with --prices."));
    }
    if (ranking->fleet_count == 0 || ranking->unpriced > 0) {
        return obstacle(
            "offers", NAN, NAN,
            json_string(
                "No offer prices such machines. Give your own list with --prices, your own price with "
                "--usd-device-hour, or --minimize time, which needs none."));
    }
    return obstacle("global-batch", NAN, NAN,
                    json_sprintf("No layout shares a global batch of %lld evenly with the keys that the job "
                                 "fixes; change --global-batch, or leave more keys open.",
                                 (long long)ranking->problem->global_batch));
}
