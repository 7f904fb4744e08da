/* Plans as the JSON that `plan` prints. */
#ifndef TC_PLAN_PLAN_JSON_H
#define TC_PLAN_PLAN_JSON_H

#include "plan/ranking.h"

json_t *tc_plan_to_json(const tc_plan *plan, const tc_scenario *placed, const tc_ranking *ranking);
json_t *tc_cluster_plan_to_json(const tc_plan *plan, const tc_ranking *ranking);

/* Whether the plan spans machines whose network we had to guess. */
bool tc_plan_assumes_network(const tc_plan *plan);

/* Why the ranking has no best plan: {limit, needed, allowed, message}. */
json_t *tc_obstacle_to_json(const tc_ranking *ranking);

#endif
