#include "plan/ranking.h"

#include "base/units.h"
#include "cost/interval.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool needs_porting(const tc_plan_problem *problem, const tc_scenario *base) {
    return !json_object_get(problem->stated, "device") && tc_needs_porting(&base->job, base->device);
}

tc_status tc_ranking_open(tc_ranking *out, const tc_plan_problem *problem, tc_error *err) {
    *out = (tc_ranking){
        .problem = problem,
        .lists = {[TC_BEST] = {problem->objective, .most = problem->top},
                  [TC_CHEAPEST] = {TC_LEAST_COST, .most = 1},
                  [TC_FASTEST] = {TC_LEAST_TIME, .most = 1},
                  [TC_BEST_MEASURED] = {problem->objective, .most = 1},
                  [TC_BEST_SAFE] = {problem->objective, .most = problem->risky ? 1 : problem->top}},
        .least_host_bytes = INFINITY,
        .priced = problem->prices || (problem->base_count > 0 && tc_job_has_own_price(&problem->bases->job))};
    for (size_t i = 0; problem->prices && i < problem->prices->terms.billing.row_count; i++) {
        double startup_s = problem->prices->terms.rows[i].startup_s;
        out->least_startup_s = i == 0 ? startup_s : fmin(out->least_startup_s, startup_s);
    }
    for (size_t i = 0; i < problem->base_count; i++) {
        out->has_native_device |= !needs_porting(problem, &problem->bases[i]);
        out->has_measured_device |= !tc_is_unmeasured(problem->bases[i].device);
    }
    for (size_t i = 0; i < TC_SHORTLIST_COUNT; i++) {
        if (!(out->lists[i].plans = calloc(out->lists[i].most + 1, sizeof(tc_plan)))) {
            tc_ranking_close(out);
            return tc_no_memory(err);
        }
    }
    return TC_OK;
}

void tc_ranking_close(tc_ranking *ranking) {
    for (size_t i = 0; i < TC_SHORTLIST_COUNT; i++) {
        free(ranking->lists[i].plans);
    }
    free(ranking->front);
    *ranking = (tc_ranking){0};
}

double tc_plan_measure(const tc_plan *plan, tc_plan_goal objective) {
    return objective == TC_LEAST_COST   ? plan->rental.quote.cost_usd
           : objective == TC_LEAST_TIME ? plan->rental.elapsed_s
                                        : plan->rental.gpu_hours;
}

bool tc_plan_within_limits(const tc_plan *plan, const tc_plan_problem *problem) {
    return plan->rental.elapsed_s <= problem->deadline_s &&
           (isinf(problem->budget_usd) || plan->rental.quote.cost_usd <= problem->budget_usd);
}

static double chance_within(double allowed_s, double median_s, double spread) {
    return allowed_s > 0 ? 0.5 * erfc(log(median_s / allowed_s) / (fmax(spread, 1e-9) * M_SQRT2)) : 0;
}

double tc_plan_deadline_chance(const tc_plan *plan, double deadline_s) {
    if (isinf(deadline_s)) {
        return NAN;
    }
    const tc_spot_outlook *spot = &plan->rental.outlook;
    double unrevoked =
        chance_within(deadline_s - plan->rental.quote.startup_s, plan->time.total_s, plan->time.spread);
    return spot->median_s > 0 ? fmin(unrevoked, chance_within(deadline_s, spot->median_s,
                                                              hypot(plan->time.spread, spot->spread)))
                              : unrevoked;
}

double tc_plan_budget_chance(const tc_plan *plan, double budget_usd) {
    double startup_usd = plan->rental.quote.usd_hour * plan->rental.quote.startup_s / TC_HOUR_S;
    return isinf(budget_usd) || isnan(plan->rental.quote.cost_usd)
               ? NAN
               : chance_within(budget_usd - startup_usd, fmax(0, plan->rental.quote.cost_usd - startup_usd),
                               hypot(plan->time.spread, plan->rental.outlook.paid_spread));
}

double tc_plan_offloaded_bytes(const tc_plan *plan) {
    return plan->memory.host_bytes * (double)(plan->fleet.per_node ? plan->fleet.per_node : 1);
}

unsigned tc_plan_risks(const tc_plan *plan, const tc_ranking *ranking) {
    const tc_plan_problem *problem = ranking->problem;
    const tc_quote *quote = &plan->rental.quote;
    bool unknown_ram = plan->memory.host_bytes > 0 && quote->offer && isnan(quote->offer->memory_gib);
    return (plan->memory.tight ? TC_RISK_MEMORY : 0) |
           (tc_plan_deadline_chance(plan, problem->deadline_s) < TC_SAFE_CHANCE ? TC_RISK_DEADLINE : 0) |
           (tc_plan_budget_chance(plan, problem->budget_usd) < TC_SAFE_CHANCE ? TC_RISK_BUDGET : 0) |
           (plan->unmeasured && ranking->has_measured_device ? TC_RISK_UNMEASURED : 0) |
           (ranking->has_native_device && needs_porting(problem, plan->fleet.base) ? TC_RISK_PORTING : 0) |
           (unknown_ram ? TC_RISK_HOST_MEMORY : 0) | (tc_quote_is_doubtful(quote) ? TC_RISK_PRICE : 0);
}

static bool wants_safe(const tc_ranking *ranking, size_t list) {
    return list == TC_BEST_SAFE || ranking->problem->safe_only;
}

/* Whether the list could take a plan on such a device. */
static bool takes_device(const tc_ranking *ranking, size_t list, bool unmeasured) {
    return !unmeasured ||
           (list != TC_BEST_MEASURED && !(wants_safe(ranking, list) && ranking->has_measured_device));
}

/* Ties go to the faster plan, the cheaper, the one with room to spare, and the smaller. */
static bool outranks(const tc_plan *plan, const tc_plan *other, tc_plan_goal objective) {
    const double pairs[][2] = {
        {tc_plan_measure(plan, objective), tc_plan_measure(other, objective)},
        {plan->rental.elapsed_s, other->rental.elapsed_s},
        {fmin(plan->rental.quote.cost_usd, INFINITY), fmin(other->rental.quote.cost_usd, INFINITY)},
        {plan->memory.tight, other->memory.tight},
        {(double)plan->fleet.devices, (double)other->fleet.devices}};
    for (size_t i = 0; i < TC_COUNT_OF(pairs); i++) {
        if (pairs[i][0] != pairs[i][1]) {
            return pairs[i][0] < pairs[i][1];
        }
    }
    return false;
}

static void add_to_list(tc_shortlist *list, const tc_plan *plan) {
    if (isnan(tc_plan_measure(plan, list->objective))) {
        return;
    }
    size_t at = 0;
    while (at < list->count && (list->plans[at].fleet.base->device != plan->fleet.base->device ||
                                list->plans[at].fleet.devices != plan->fleet.devices)) {
        at++;
    }
    if (at < list->count && !outranks(plan, &list->plans[at], list->objective)) {
        return;
    }
    list->count += at == list->count && list->count < list->most;
    for (; at > 0 && outranks(plan, &list->plans[at - 1], list->objective); at--) {
        list->plans[at] = list->plans[at - 1];
    }
    list->plans[at] = *plan; /* perhaps the spare place past the end */
}

static double expense(const tc_ranking *ranking, const tc_plan *plan) {
    return tc_plan_measure(plan, ranking->priced ? TC_LEAST_COST : TC_LEAST_GPU_HOURS);
}

static bool dominates(const tc_ranking *ranking, const tc_plan *plan, const tc_plan *other) {
    return plan->rental.elapsed_s <= other->rental.elapsed_s &&
           expense(ranking, plan) <= expense(ranking, other);
}

static tc_status add_to_front(tc_ranking *ranking, const tc_plan *plan, tc_error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < ranking->front_count; i++) {
        if (dominates(ranking, &ranking->front[i], plan)) {
            return TC_OK;
        }
    }
    for (size_t i = 0; i < ranking->front_count; i++) {
        if (!dominates(ranking, plan, &ranking->front[i])) {
            ranking->front[kept++] = ranking->front[i];
        }
    }
    ranking->front_count = kept;
    if (!tc_reserve(&ranking->front, &ranking->front_capacity, kept + 1, sizeof *ranking->front)) {
        return tc_no_memory(err);
    }
    for (; kept > 0 && ranking->front[kept - 1].rental.elapsed_s > plan->rental.elapsed_s; kept--) {
        ranking->front[kept] = ranking->front[kept - 1];
    }
    ranking->front[kept] = *plan;
    ranking->front_count++;
    return TC_OK;
}

tc_status tc_ranking_add(tc_ranking *ranking, const tc_plan *plan, tc_error *err) {
    if (!isfinite(plan->rental.elapsed_s)) {
        ranking->unfinished++;
        return TC_OK;
    }
    ranking->unpriced += isnan(expense(ranking, plan));
    bool safe = tc_plan_risks(plan, ranking) == 0;
    for (size_t i = 0; i < TC_SHORTLIST_COUNT && tc_plan_within_limits(plan, ranking->problem); i++) {
        if (takes_device(ranking, i, plan->unmeasured) && (safe || !wants_safe(ranking, i))) {
            add_to_list(&ranking->lists[i], plan);
        }
    }
    return isnan(expense(ranking, plan)) ? TC_OK : add_to_front(ranking, plan, err);
}

void tc_ranking_add_misfit(tc_ranking *ranking, const tc_plan *plan) {
    const tc_memory *nearest = &ranking->nearest_to_fit.memory;
    if (!ranking->nearest_to_fit.fleet.base || plan->memory.needed_bytes / plan->memory.capacity_bytes <
                                                   nearest->needed_bytes / nearest->capacity_bytes) {
        ranking->nearest_to_fit = *plan;
    }
}

static bool any_holds(const tc_plan *plans, size_t count, const json_t *answer) {
    while (count > 0 && plans[count - 1].answer != answer) {
        count--;
    }
    return count > 0;
}

bool tc_ranking_holds(const tc_ranking *ranking, const json_t *answer) {
    bool held = any_holds(ranking->front, ranking->front_count, answer);
    for (size_t i = 0; i < TC_SHORTLIST_COUNT; i++) {
        held = held || any_holds(ranking->lists[i].plans, ranking->lists[i].count, answer);
    }
    return held;
}

/* The longest that the fleet can work before its measure passes `value`. Billing increments and revocations
 * only add to every measure. */
static double seconds_until(const tc_ranking *ranking, const tc_fleet *fleet, tc_plan_goal objective,
                            double value) {
    if (objective == TC_LEAST_COST && isnan(fleet->least_usd_hour)) {
        return 0;
    }
    double startup_s = 0.999 * ranking->least_startup_s; /* so that rounding loses no tie */
    return objective == TC_LEAST_TIME   ? value - startup_s
           : objective == TC_LEAST_COST ? value / fleet->least_usd_hour * TC_HOUR_S - startup_s
                                        : value / (double)fleet->devices * TC_HOUR_S;
}

static double list_cutoff(const tc_ranking *ranking, const tc_shortlist *list, const tc_fleet *fleet) {
    const tc_plan_problem *problem = ranking->problem;
    /* Once there are enough safe plans to list, only the very best of the others is shown. */
    const tc_shortlist *safe = &ranking->lists[TC_BEST_SAFE];
    size_t wanted =
        list == &ranking->lists[TC_BEST] && !problem->risky && safe->count == safe->most ? 1 : list->most;
    double worst =
        list->count < wanted ? INFINITY : tc_plan_measure(&list->plans[wanted - 1], list->objective);
    double affordable_s = isinf(problem->budget_usd)
                              ? INFINITY
                              : seconds_until(ranking, fleet, TC_LEAST_COST, problem->budget_usd);
    return fmin(seconds_until(ranking, fleet, list->objective, worst),
                fmin(seconds_until(ranking, fleet, TC_LEAST_TIME, problem->deadline_s), affordable_s));
}

tc_cutoff tc_ranking_cutoff(const tc_ranking *ranking, const tc_fleet *fleet) {
    tc_plan_goal weighed = ranking->priced ? TC_LEAST_COST : TC_LEAST_GPU_HOURS;
    double any_s = seconds_until(ranking, fleet, weighed, INFINITY);
    for (const tc_plan *plan = ranking->front; plan && plan < ranking->front + ranking->front_count; plan++) {
        any_s = fmin(any_s, fmax(seconds_until(ranking, fleet, TC_LEAST_TIME, plan->rental.elapsed_s),
                                 seconds_until(ranking, fleet, weighed, expense(ranking, plan))));
    }
    tc_cutoff cutoff = {any_s, any_s};
    bool foreign = ranking->has_native_device && needs_porting(ranking->problem, fleet->base);
    for (size_t i = 0; i < TC_SHORTLIST_COUNT; i++) {
        if (takes_device(ranking, i, tc_is_unmeasured(fleet->base->device)) &&
            !(foreign && wants_safe(ranking, i))) {
            double list_s = list_cutoff(ranking, &ranking->lists[i], fleet);
            cutoff.any_s = wants_safe(ranking, i) ? cutoff.any_s : fmax(cutoff.any_s, list_s);
            cutoff.roomy_s = fmax(cutoff.roomy_s, list_s);
        }
    }
    return cutoff;
}
