#include "plan/plan_json.h"

#include "base/units.h"

#include <math.h>

bool tc_plan_assumes_network(const tc_plan *plan) {
    return plan->quote.offer && plan->quote.nodes > 1 && isnan(plan->quote.offer->network_gbps) &&
           !(plan->fleet.base->job.network_gbps > 0);
}

static json_t *job_of(const tc_plan *plan, const tc_problem *problem) {
    static const char *const degrees[] = {"tensor_parallel", "pipeline_parallel", "context_parallel",
                                          "pipeline_interleave", "expert_parallel"};
    tc_job job = tc_arranged(&plan->fleet, &plan->arrangement).job;
    const tc_offer *offer = plan->quote.offer;
    /* `estimate` knows the user's own clouds only if it is given their list again. */
    if (offer && !problem->prices->offers.own) {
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

static void put_layout(json_t *object, const tc_plan *plan, const tc_problem *problem) {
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
    tc_text_puts(&text, at->megatron ? ", megatron" : "");
    tc_json_set_string(object, "layout", tc_text_string(&text));
    tc_text_free(&text);
}

/* One end of the interval. Revocations widen those of the elapsed time and the cost, but never shorten the
 * run. */
static void put_interval(json_t *object, const tc_plan *plan, double step_s, const char *const keys[3]) {
    const tc_time *time = &plan->time;
    double total_s = time->total_s + time->steps * (step_s - time->step_s), startup_s = plan->quote.startup_s;
    double stretch = total_s / time->total_s;
    double elapsed_s = startup_s + total_s;
    if (plan->outlook.median_s > 0) {
        double widening = hypot(1, plan->outlook.spread / fmax(time->spread, 1e-9));
        elapsed_s = fmax(elapsed_s, plan->outlook.median_s * pow(stretch, widening));
    }
    stretch = pow(stretch, hypot(1, plan->outlook.paid_spread / fmax(time->spread, 1e-9)));
    double billed_s = plan->quote.cost_usd / plan->quote.usd_hour * TC_HOUR_S;
    tc_json_set_number(object, keys[0], total_s);
    tc_json_set_number(object, keys[1], elapsed_s);
    tc_json_set_number(object, keys[2],
                       plan->quote.usd_hour * (startup_s + (billed_s - startup_s) * stretch) / TC_HOUR_S);
}

static void put_outcome(json_t *object, const tc_plan *plan, const tc_problem *problem) {
    bool revocable = plan->outlook.paid_s > 0;
    tc_json_set_number(object, "devices", (double)plan->fleet.devices);
    tc_json_set_number(object, "steps", plan->time.steps);
    tc_json_set_number(object, "step_s", plan->time.step_s);
    tc_json_set_number(object, "total_s", plan->time.total_s);
    tc_json_set_number(object, "startup_s", plan->quote.startup_s);
    tc_json_set_number(object, "elapsed_s", plan->elapsed_s);
    tc_json_set_number(object, "cost_usd", plan->quote.cost_usd);
    put_interval(object, plan, plan->time.step_s_low,
                 (const char *const[]){"total_s_low", "elapsed_s_low", "cost_usd_low"});
    put_interval(object, plan, plan->time.step_s_high,
                 (const char *const[]){"total_s_high", "elapsed_s_high", "cost_usd_high"});
    tc_json_set_number(object, "usd_hour", plan->quote.usd_hour);
    tc_json_set_number(object, "gpu_hours", plan->gpu_hours);
    tc_json_set_number(object, "deadline_chance", tc_plan_deadline_chance(plan, problem->deadline_s));
    tc_json_set_number(object, "budget_chance", tc_plan_budget_chance(plan, problem->budget_usd));
    json_object_set_new(object, "device_is_unmeasured", json_boolean(tc_plan_is_unmeasured(plan)));
    json_object_set_new(object, "within_limits", json_boolean(tc_plan_within_limits(plan, problem)));
    tc_json_set_number(object, "revocations", revocable ? plan->outlook.revocations : NAN);
    tc_json_set_number(object, "checkpoint_interval_s", revocable ? plan->outlook.interval_s : NAN);
    tc_json_set_number(object, "memory_bytes", round(plan->memory.device_bytes));
    tc_json_set_number(object, "memory_needed_bytes", round(plan->memory.needed_bytes));
    tc_json_set_number(object, "memory_capacity_bytes", round(plan->memory.capacity_bytes));
    json_object_set_new(object, "tight", json_boolean(plan->memory.tight));
    json_object_set_new(object, "network_assumed", json_boolean(tc_plan_assumes_network(plan)));
}

json_t *tc_plan_to_json(const tc_plan *plan, const tc_problem *problem) {
    json_t *object = json_object();
    json_object_set_new(object, "job", job_of(plan, problem));
    json_object_set_new(object, "offer", tc_quote_to_json(&plan->quote));
    tc_json_set_string(object, "device", plan->fleet.base->device->name);
    tc_json_set_number(object, "nodes", plan->quote.nodes);
    put_layout(object, plan, problem);
    put_outcome(object, plan, problem);
    return object;
}

json_t *tc_cluster_plan_to_json(const tc_plan *plan, const tc_problem *problem) {
    const json_t *estimate = plan->estimate;
    json_t *object = json_object(), *workers = json_object_get(estimate, "workers");
    double servers = fmax(0, tc_json_get_number(estimate, "servers.count")), nodes = 0;
    double per_node = fmax(1, tc_json_get_number(estimate, "devices_per_node"));
    for (size_t i = 0; i < json_array_size(workers); i++) {
        nodes += ceil(tc_json_get_number(json_array_get(workers, i), "count") / per_node);
    }
    const char *device = json_array_size(workers) == 1 ? tc_json_get_string(workers, "0.device") : NULL;
    json_object_set(object, "job", json_object_get(estimate, "job"));
    json_object_set(object, "offer", problem->prices ? json_object_get(estimate, "offer") : json_null());
    tc_json_set_string(object, "device", device ? device : "workers");
    tc_json_set_number(object, "nodes", nodes);
    const char *strategy = tc_json_get_string(estimate, "strategy");
    json_object_set_new(object, "layout",
                        servers > 0 ? json_sprintf("%.0f parameter server%s", servers, servers > 1 ? "s" : "")
                                    : tc_json_string(strategy));
    put_outcome(object, plan, problem);
    /* The estimate knows which part of the cost is traffic, and so does not stretch with the time. */
    double revoked = plan->quote.cost_usd / tc_json_get_number(estimate, "cost_usd");
    tc_json_set_number(object, "cost_usd_low", revoked * tc_json_get_number(estimate, "cost_usd_low"));
    tc_json_set_number(object, "cost_usd_high", revoked * tc_json_get_number(estimate, "cost_usd_high"));
    json_object_set(object, "workers", workers);
    tc_json_set_number(object, "parameter_servers", servers > 0 ? servers : NAN);
    return object;
}

static json_t *obstacle(const char *limit, double needed, double allowed, json_t *message) {
    return json_pack("{sssososo}", "limit", limit, "needed", tc_json_number(needed), "allowed",
                     tc_json_number(allowed), "message", message);
}

static json_t *blame_limits(const tc_ranking *ranking) {
    const tc_problem *problem = ranking->problem;
    const tc_plan *fastest = ranking->front, *cheapest = fastest + ranking->front_count - 1;
    double deadline_s = problem->deadline_s, budget_usd = problem->budget_usd;
    bool too_dear = cheapest->quote.cost_usd > budget_usd;
    if (fastest->elapsed_s > deadline_s) {
        tc_text more = {0};
        if (too_dear) {
            tc_text_printf(&more, " The budget is too: the cheapest plan costs %s.",
                           tc_format_usd(cheapest->quote.cost_usd).text);
        } else if (2 * fastest->fleet.devices > problem->max_devices &&
                   !tc_problem_fixes(problem, "devices")) {
            tc_text_puts(&more, " A larger --max-devices may help.");
        } else if (!tc_problem_fixes(problem, "devices") && !fastest->estimate) {
            tc_text_puts(&more, " A larger --global-batch would keep more devices busy.");
        }
        json_t *message =
            json_sprintf("The deadline of %s is in the way: the fastest plan takes %s, which is %s more.%s",
                         tc_format_duration(deadline_s).text, tc_format_duration(fastest->elapsed_s).text,
                         tc_format_duration(fastest->elapsed_s - deadline_s).text, tc_text_string(&more));
        tc_text_free(&more);
        return obstacle("deadline", fastest->elapsed_s, deadline_s, message);
    }
    if (too_dear && cheapest->elapsed_s <= deadline_s) {
        return obstacle(
            "budget", cheapest->quote.cost_usd, budget_usd,
            json_sprintf("The budget of %s is in the way: the cheapest plan costs %s, which is %s more.",
                         tc_format_usd(budget_usd).text, tc_format_usd(cheapest->quote.cost_usd).text,
                         tc_format_usd(cheapest->quote.cost_usd - budget_usd).text));
    }
    const tc_plan *punctual = fastest, *affordable = fastest;
    for (const tc_plan *plan = fastest; plan <= cheapest; plan++) {
        punctual = plan->elapsed_s <= deadline_s ? plan : punctual;
        affordable = affordable->quote.cost_usd > budget_usd ? plan : affordable;
    }
    return obstacle(
        "budget", punctual->quote.cost_usd, budget_usd,
        json_sprintf(
            "The budget of %s is in the way: meeting the deadline costs %s, which is %s more. %s %s.",
            tc_format_usd(budget_usd).text, tc_format_usd(punctual->quote.cost_usd).text,
            tc_format_usd(punctual->quote.cost_usd - budget_usd).text,
            too_dear ? "With no deadline, the cheapest plan still costs"
                     : "Within the budget, the fastest plan takes",
            (too_dear ? tc_format_usd(cheapest->quote.cost_usd) : tc_format_duration(affordable->elapsed_s))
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
                json_string("Risk is in the way: some plans keep the limits, but none is both on measured "
                            "hardware and 90% likely to. Loosen the limits, or leave out --safe."));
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
