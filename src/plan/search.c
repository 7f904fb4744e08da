#include "plan/search.h"

#include "base/units.h"
#include "plan/arrange.h"
#include "plan/fleets.h"

#include <math.h>
#include <stdlib.h>

/* Whether the offer could change the ranking even with no revocation, which takes long to work out. */
static bool worth_pricing(const tc_ranking *ranking, const tc_plan *plan, const tc_offer *offer) {
    tc_fleet fleet = plan->fleet;
    double usd_hour = fleet.base->job.market == TC_SPOT ? offer->spot_usd_hour : offer->usd_hour;
    fleet.least_usd_hour = usd_hour * ceil((double)fleet.devices / (double)fleet.per_node);
    tc_cutoff cutoff = tc_ranking_cutoff(ranking, &fleet);
    return ranking->problem->exhaustive ||
           plan->time.total_s <= (plan->memory.tight ? cutoff.any_s : cutoff.roomy_s);
}

tc_status tc_search_add(tc_ranking *ranking, const tc_plan *forecast, tc_error *err) {
    const tc_plan_problem *problem = ranking->problem;
    tc_plan plan = *forecast;
    tc_scenario scenario = tc_arranged(&plan.fleet, &plan.arrangement);
    TC_TRY(tc_scenario_resolve(&scenario, NULL, err));
    if (!problem->prices) {
        TC_TRY(tc_rent(&plan.rental, problem->session, NULL, NULL, &scenario, &plan.time, NULL, err));
        return tc_ranking_add(ranking, &plan, err);
    }
    size_t count;
    for (const tc_offer *offer = tc_offers_for(&count, &problem->prices->offers, plan.fleet.base->device);
         count > 0; count--, offer++) {
        if (!tc_fleet_takes(&plan.fleet, offer, problem)) {
            continue;
        }
        if (!tc_offer_holds(offer, tc_plan_offloaded_bytes(&plan))) {
            ranking->least_host_bytes = fmin(ranking->least_host_bytes, tc_plan_offloaded_bytes(&plan));
        } else if (worth_pricing(ranking, &plan, offer)) {
            TC_TRY(tc_rent(&plan.rental, problem->session, problem->prices, offer, &scenario, &plan.time,
                           NULL, err));
            TC_TRY(tc_ranking_add(ranking, &plan, err));
        }
    }
    return TC_OK;
}

/* Good plans that are found early make the bounds bite. So the fleets that lose least to their networks go
 * first, and among them the strongest devices. */
static int compare_promise(const void *a, const void *b) {
    const tc_fleet *left = a, *right = b;
    const double pairs[][2] = {{left->network_gbps > 0 ? -left->network_gbps : -INFINITY,
                                right->network_gbps > 0 ? -right->network_gbps : -INFINITY},
                               {-left->base->device->bandwidth, -right->base->device->bandwidth},
                               {(double)(left->base - right->base), 0},
                               {left->machine_size, right->machine_size},
                               {(double)left->devices, (double)right->devices}};
    for (size_t i = 0; i < TC_COUNT_OF(pairs); i++) {
        if (pairs[i][0] != pairs[i][1]) {
            return pairs[i][0] < pairs[i][1] ? -1 : 1;
        }
    }
    return 0;
}

tc_status tc_search(tc_ranking *ranking, tc_error *err) {
    const tc_plan_problem *problem = ranking->problem;
    if (problem->base_count == 0) {
        return TC_OK;
    }
    tc_space space;
    tc_bounds bounds = {0};
    TC_TRY(tc_space_open(&space, problem, err));
    ranking->fleet_count = space.fleet_count;
    if (space.fleet_count > 1) {
        qsort(space.fleets, space.fleet_count, sizeof *space.fleets, compare_promise);
    }
    tc_status status = TC_OK;
    for (size_t i = 0; i < space.fleet_count && status == TC_OK; i++) {
        status = tc_arrange_fleet(ranking, &space, &bounds, &space.fleets[i], err);
        if (problem->progress) {
            problem->progress(problem->user, i + 1, space.fleet_count);
        }
    }
    tc_bounds_free(&bounds);
    tc_space_close(&space);
    return status;
}
