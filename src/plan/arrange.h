/* The fastest ways to lay a job over one fleet. */
#ifndef TC_PLAN_ARRANGE_H
#define TC_PLAN_ARRANGE_H

#include "plan/bounds.h"
#include "plan/ranking.h"
#include "plan/space.h"

/* Tries the fleet's arrangements, but for those that a bound shows cannot change the ranking, and adds the
 * best of them to it. */
tc_status tc_arrange_fleet(tc_ranking *ranking, const tc_space *space, tc_bounds *bounds,
                           const tc_fleet *fleet, tc_error *err);

#endif
