/* The best plans so far, and how good another must be to matter. */
#ifndef TC_PLAN_RANKING_H
#define TC_PLAN_RANKING_H

#include "plan/problem.h"

/* Plans within the limits, best first; one for each device and number of devices. */
typedef struct tc_shortlist {
    tc_plan_goal objective;
    tc_plan *plans;
    size_t count, most;
} tc_shortlist;

#define TC_SAFE_CHANCE 0.9 /* of keeping each limit */

/* A plan with none of these is safe. */
typedef enum {
    TC_RISK_MEMORY = 1,
    TC_RISK_DEADLINE = 2,
    TC_RISK_BUDGET = 4,
    TC_RISK_UNMEASURED = 8, /* only where measurements back some other device of the problem */
    TC_RISK_HOST_MEMORY = 16,
    TC_RISK_PRICE = 32,
    TC_RISK_PORTING = 64, /* likewise only where some other device needs none */
} tc_risk;

typedef enum {
    TC_BEST,
    TC_CHEAPEST,
    TC_FASTEST,
    TC_BEST_MEASURED,
    TC_BEST_SAFE,
    TC_SHORTLIST_COUNT
} tc_shortlist_kind;

typedef struct tc_ranking {
    const tc_plan_problem *problem;
    tc_shortlist lists[TC_SHORTLIST_COUNT];
    tc_plan *front; /* whatever the limits, fastest first: nothing is both faster and cheaper than these */
    size_t front_count, front_capacity;
    bool priced; /* otherwise the front weighs GPU-hours */
    bool has_measured_device, has_native_device;
    double least_startup_s; /* in any cloud */

    double least_host_bytes; /* that a plan offloaded on a node of an offer too small for it; else infinite */
    double considered;       /* arrangements that were forecast */
    tc_plan nearest_to_fit;  /* of those that did not; its fleet is zeroed if there were none */
    tc_error refusal;        /* why the first arrangement that could not run was refused */
    size_t fleet_count;
    size_t unfinished,
        unpriced; /* plans that fit, but that revocations never let end or that have no price */
} tc_ranking;

tc_status tc_ranking_open(tc_ranking *out, const tc_plan_problem *problem, tc_error *err);
void tc_ranking_close(tc_ranking *ranking);

tc_status tc_ranking_add(tc_ranking *ranking, const tc_plan *plan, tc_error *err);
void tc_ranking_add_misfit(tc_ranking *ranking, const tc_plan *plan);

/* Whether a plan with this answer is ranked. */
bool tc_ranking_holds(const tc_ranking *ranking, const json_t *answer);

/* A plan on this fleet whose total_s is longer changes nothing: `any` if its memory is tight, `roomy` if not.
 */
typedef struct tc_cutoff {
    double any_s, roomy_s;
} tc_cutoff;

tc_cutoff tc_ranking_cutoff(const tc_ranking *ranking, const tc_fleet *fleet);

double tc_plan_measure(const tc_plan *plan, tc_plan_goal objective);
bool tc_plan_within_limits(const tc_plan *plan, const tc_plan_problem *problem);

/* From the forecast's spread and, on spot, that of revocations. NaN without a deadline. */
double tc_plan_deadline_chance(const tc_plan *plan, double deadline_s);

/* From the forecast's spread alone. NaN without a budget or a price. */
double tc_plan_budget_chance(const tc_plan *plan, double budget_usd);

unsigned tc_plan_risks(const tc_plan *plan, const tc_ranking *ranking);

/* On each node. */
double tc_plan_offloaded_bytes(const tc_plan *plan);

#endif
