/* From a ranking to the answer of `plan`. */
#include "hardware/catalog.h"
#include "plan/planning.h"
#include "estimate/scenario.h"
#include "plan/search.h"
#include "plan/plan_json.h"
#include "base/notes.h"
#include "plan/cluster_estimate.h"
#include "plan/space.h"

#define GPU_HOURS_TO_A_FAULT 50000 /* an order of magnitude, for a note only */

static void explain(const tc_planning *planning, const tc_plan *plan, const tc_scenario *scenario,
                    json_t *notes) {
    if (!planning->unplaced.job.precision) {
        tc_note_default(notes, "precision", "precision is the usual one on each device: %s on the %s.",
                        tc_job_choice("precision", (int)scenario->job.precision), scenario->device->name);
    }
    if (plan->rental.gpu_hours > GPU_HOURS_TO_A_FAULT) {
        tc_note(notes, "A run this large may well meet hardware faults, whose restarts are not counted; "
                       "overhead_s adds time for them.");
    }
    if (plan->rental.quote.offer) {
        tc_quote_explain(&plan->rental.quote, planning->problem.prices, &scenario->job, scenario->device,
                         notes);
    }
}

/* The plan is forecast afresh, just as `estimate` does it: what the user's records say may depend on the job.
 * The answer's assumptions are those of the plan that is `explained`. */
static tc_status describe(json_t **out, const tc_planning *planning, const tc_ranking *ranking,
                          const tc_plan *found, bool explained, tc_error *err) {
    tc_plan plan = *found;
    json_t *notes = explained ? planning->notes : NULL;
    if (plan.answer) {
        tc_notes_merge(notes, json_object_get(plan.answer, "notes"));
        *out = tc_cluster_plan_to_json(&plan, ranking);
        return TC_OK;
    }
    tc_scenario scenario = tc_arranged(&plan.fleet, &plan.arrangement);
    TC_TRY(tc_session_place(&scenario, planning->session, scenario.device, notes, err));
    TC_TRY(tc_forecast_time(&plan.time, &scenario, err));
    TC_TRY(tc_forecast_memory(&plan.memory, &scenario, err));
    TC_TRY(tc_rent(&plan.rental, planning->session, planning->problem.prices, plan.rental.quote.offer,
                   &scenario, &plan.time, notes, err));
    if (explained) {
        explain(planning, &plan, &scenario, notes);
        tc_device_caveats(scenario.device, notes);
    }
    if (tc_plan_assumes_network(&plan)) {
        tc_note_as(planning->notes, explained ? TC_NOTE_CAUTION : TC_NOTE_DETAIL, NULL,
                   "Where an offer states no network rate, a slow %g Gb/s is assumed between its machines.",
                   TC_SLOW_NETWORK_GBPS);
    }
    *out = tc_plan_to_json(&plan, &scenario, ranking);
    return *out ? TC_OK : tc_no_memory(err);
}

static tc_status append(json_t *list, const tc_planning *planning, const tc_ranking *ranking,
                        const tc_plan *plan, bool explained, tc_error *err) {
    json_t *object;
    TC_TRY(describe(&object, planning, ranking, plan, explained, err));
    return json_array_append_new(list, object) == 0 ? TC_OK : tc_no_memory(err);
}

/* The safe plans lead, unless the user asks otherwise. Gambles fill what room is left. */
static tc_status put_plans(json_t *result, const tc_planning *planning, const tc_ranking *ranking,
                           tc_error *err) {
    const tc_shortlist *safe = &ranking->lists[TC_BEST_SAFE], *any = &ranking->lists[TC_BEST];
    bool risky = planning->problem.risky;
    json_t *list = json_array();
    if (json_object_set_new(result, "plans", list) != 0) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; !risky && i < safe->count; i++) {
        TC_TRY(append(list, planning, ranking, &safe->plans[i], i == 0, err));
    }
    for (size_t i = 0; i < any->count && json_array_size(list) < any->most; i++) {
        if (risky || tc_plan_risks(&any->plans[i], ranking) != 0) {
            TC_TRY(append(list, planning, ranking, &any->plans[i], json_array_size(list) == 0, err));
        }
    }
    return TC_OK;
}

static tc_status put_first(json_t *result, const char *key, const tc_planning *planning,
                           const tc_ranking *ranking, tc_shortlist_kind kind, tc_error *err) {
    const tc_shortlist *list = &ranking->lists[kind];
    json_t *plan = json_null();
    if (list->count > 0 && (kind != TC_BEST || tc_plan_risks(list->plans, ranking) != 0)) {
        TC_TRY(describe(&plan, planning, ranking, list->plans, false, err));
    }
    return json_object_set_new(result, key, plan) == 0 ? TC_OK : tc_no_memory(err);
}

static tc_status fill(json_t *result, tc_planning *planning, const tc_ranking *ranking, tc_error *err) {
    static const char *const objectives[] = {"cost", "time", "gpu-hours"};
    const tc_plan_problem *problem = &planning->problem;
    const tc_shortlist *best = &ranking->lists[TC_BEST];
    tc_json_set_string(result, "model", planning->unplaced.graph->name);
    tc_json_set_string(result, "minimize", objectives[problem->objective]);
    tc_json_set_string(result, "market", planning->unplaced.job.market == TC_SPOT ? "spot" : "on-demand");
    tc_json_set_number(result, "deadline_s", problem->deadline_s);
    tc_json_set_number(result, "budget_usd", problem->budget_usd);
    tc_json_set_number(result, "global_batch",
                       problem->global_batch > 0 ? (double)problem->global_batch : NAN);
    tc_json_set_number(result, "considered", ranking->considered);
    TC_TRY(put_plans(result, planning, ranking, err));
    TC_TRY(put_first(result, "gamble", planning, ranking, TC_BEST, err));
    TC_TRY(put_first(result, "cheapest", planning, ranking, TC_CHEAPEST, err));
    TC_TRY(put_first(result, "fastest", planning, ranking, TC_FASTEST, err));
    TC_TRY(put_first(result, "best_measured", planning, ranking, TC_BEST_MEASURED, err));
    TC_TRY(put_first(result, "best_safe", planning, ranking, TC_BEST_SAFE, err));
    json_t *front = json_array();
    if (json_object_set_new(result, "front", front) != 0) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < ranking->front_count; i++) {
        TC_TRY(append(front, planning, ranking, &ranking->front[i], best->count == 0 && i == 0, err));
    }
    json_object_set_new(result, "obstacle", best->count > 0 ? json_null() : tc_obstacle_to_json(ranking));
    if (!tc_wants_cluster(&planning->unplaced.job) && tc_space_lacks_splits(problem)) {
        bool pressing = best->count == 0 || best->plans->rental.quote.nodes > 1;
        tc_note_as(planning->notes, pressing ? TC_NOTE_CAUTION : TC_NOTE_DETAIL, NULL,
                   "No plan uses tensor or pipeline parallelism, which needs a trainer made for it: "
                   "--trainer megatron or torchtitan searches those too.");
    }
    tc_notes_put(result, planning->notes);
    return TC_OK;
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
