/* The sets of machines that a plan could run on. */
#ifndef TC_PLAN_FLEETS_H
#define TC_PLAN_FLEETS_H

#include "plan/space.h"

/* Adds the fleets of one device to a space that has its device counts. */
tc_status tc_space_add_fleets(tc_space *space, const tc_scenario *base, const tc_plan_problem *problem,
                              tc_error *err);

/* Whether the fleet can be rented on this offer, which is one of its device's. */
bool tc_fleet_takes(const tc_fleet *fleet, const tc_offer *offer, const tc_plan_problem *problem);

#endif
