/* The search for the best plans. */
#ifndef TC_PLAN_SEARCH_H
#define TC_PLAN_SEARCH_H

#include "plan/ranking.h"

/* Fills an open ranking from every fleet of its problem. */
tc_status tc_search(tc_ranking *ranking, tc_error *err);

/* Prices a forecast plan on each offer that serves its fleet, and ranks the results. */
tc_status tc_search_add(tc_ranking *ranking, const tc_plan *forecast, tc_error *err);

#endif
