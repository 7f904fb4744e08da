/* From a ranking to the answer of `plan`. */
#include "hardware/catalog.h"
#include "plan/planning.h"
#include "estimate/scenario.h"
#include "plan/search.h"
#include "plan/plan_json.h"

#include <string.h>

#define GPU_HOURS_TO_A_FAULT 50000 /* an order of magnitude, for a note only */

static void explain(const tc_planning *planning, const tc_plan *plan, const tc_scenario *scenario,
                    json_t *notes) {
    if (!planning->unplaced.job.precision) {
        tc_note(notes, "precision is the usual one on each device: %s on the %s.",
                tc_job_choice("precision", (int)scenario->job.precision), scenario->device->name);
    }
    if (plan->arrangement.megatron) {
        tc_note(
            notes,
            "Splitting the model is forecast for Megatron-Core; give --framework pytorch to keep to that.");
    }
    if (plan->gpu_hours > GPU_HOURS_TO_A_FAULT) {
        tc_note(notes, "A run this large may well meet hardware faults, whose restarts are not counted; "
                       "overhead_s adds time for them.");
    }
    if (plan->quote.offer) {
        tc_quote_explain(&plan->quote, planning->problem.prices, &scenario->job, scenario->device, notes);
    }
}

/* A cluster's estimate leaves out revocations at random, and says so; its plan may count them. */
static void explain_cluster(const tc_plan *plan, json_t *notes) {
    const json_t *assumed = json_object_get(plan->estimate, "assumptions");
    bool counted = plan->outlook.paid_s > 0;
    for (size_t i = 0; i < json_array_size(assumed); i++) {
        const char *note = json_string_value(json_array_get(assumed, i));
        if (!counted || !strstr(note, "`traincast simulate`")) {
            tc_note(notes, "%s", note);
        }
    }
    if (counted) {
        tc_note(notes, "A revoked worker is replaced while the others go on. The cost includes start-ups, "
                       "but no disks or tax.");
    }
}

/* The plan is forecast afresh, just as `estimate` does it: what the user's records say may depend on the job.
 */
static tc_status describe(json_t **out, const tc_planning *planning, const tc_plan *found, json_t *notes,
                          tc_error *err) {
    tc_plan plan = *found;
    if (plan.estimate) {
        explain_cluster(&plan, notes);
        *out = tc_cluster_plan_to_json(&plan, &planning->problem);
        return TC_OK;
    }
    tc_scenario scenario = tc_arranged(&plan.fleet, &plan.arrangement);
    scenario.correction = (tc_correction){0};
    TC_TRY(tc_session_place(&scenario, planning->session, scenario.device, notes, err));
    TC_TRY(tc_forecast_time(&plan.time, &scenario, err));
    TC_TRY(tc_forecast_memory(&plan.memory, &scenario, err));
    TC_TRY(tc_plan_price(&plan, plan.quote.offer, &planning->problem, err));
    if (notes) {
        explain(planning, &plan, &scenario, notes);
        if (plan.quote.spot) {
            TC_TRY(tc_plan_outlook(&plan.outlook, planning->session, &scenario, &plan, notes, err));
        }
    } else if (plan.quote.offer) {
        tc_offer_explain(plan.quote.offer, plan.quote.spot, planning->notes);
    }
    tc_device_caveats(scenario.device, planning->notes);
    if (tc_plan_assumes_network(&plan)) {
        tc_note(planning->notes,
                "Where an offer states no network rate, a slow %g Gb/s is assumed between its machines.",
                TC_SLOW_NETWORK_GBPS);
    }
    *out = tc_plan_to_json(&plan, &planning->problem);
    return *out ? TC_OK : tc_no_memory(err);
}

/* The assumptions in full are those of the first plan, if `explained`. */
static tc_status put_plans(json_t *result, const char *key, const tc_planning *planning, const tc_plan *plans,
                           size_t count, bool explained, tc_error *err) {
    json_t *list = json_array(), *plan;
    if (json_object_set_new(result, key, list) != 0) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < count; i++) {
        TC_TRY(describe(&plan, planning, &plans[i], explained && i == 0 ? planning->notes : NULL, err));
        json_array_append_new(list, plan);
    }
    return TC_OK;
}

static tc_status put_first(json_t *result, const char *key, const tc_planning *planning,
                           const tc_shortlist *list, tc_error *err) {
    json_t *plan = json_null();
    if (list->count > 0) {
        TC_TRY(describe(&plan, planning, list->plans, NULL, err));
    }
    return json_object_set_new(result, key, plan) == 0 ? TC_OK : tc_no_memory(err);
}

static tc_status fill(json_t *result, tc_planning *planning, const tc_ranking *ranking, tc_error *err) {
    static const char *const objectives[] = {"cost", "time", "gpu-hours"};
    const tc_problem *problem = &planning->problem;
    const tc_shortlist *best = &ranking->lists[TC_BEST];
    tc_json_set_string(result, "model", planning->unplaced.graph->name);
    tc_json_set_string(result, "minimize", objectives[problem->objective]);
    tc_json_set_string(result, "market", planning->unplaced.job.market == TC_SPOT ? "spot" : "on-demand");
    tc_json_set_number(result, "deadline_s", problem->deadline_s);
    tc_json_set_number(result, "budget_usd", problem->budget_usd);
    tc_json_set_number(result, "global_batch",
                       problem->global_batch > 0 ? (double)problem->global_batch : NAN);
    tc_json_set_number(result, "considered", ranking->considered);
    TC_TRY(put_plans(result, "plans", planning, best->plans, best->count, true, err));
    TC_TRY(put_first(result, "cheapest", planning, &ranking->lists[TC_CHEAPEST], err));
    TC_TRY(put_first(result, "fastest", planning, &ranking->lists[TC_FASTEST], err));
    TC_TRY(put_first(result, "best_measured", planning, &ranking->lists[TC_BEST_MEASURED], err));
    TC_TRY(put_first(result, "best_safe", planning, &ranking->lists[TC_BEST_SAFE], err));
    TC_TRY(put_plans(result, "front", planning, ranking->front, ranking->front_count, best->count == 0, err));
    json_object_set_new(result, "obstacle", best->count > 0 ? json_null() : tc_obstacle_to_json(ranking));
    return json_object_set(result, "assumptions", planning->notes) == 0 ? TC_OK : tc_no_memory(err);
}

tc_status tc_plan_answer(json_t **out, tc_planning *planning, const tc_ranking *ranking, tc_error *err) {
    json_t *result = json_object();
    tc_status status = fill(result, planning, ranking, err);
    if (status != TC_OK) {
        json_decref(result);
        return status;
    }
    *out = result;
    return TC_OK;
}
