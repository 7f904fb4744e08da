/* What a fit's records covered, so that a job beyond them can be told so. */
#ifndef TC_LEARN_COVERAGE_H
#define TC_LEARN_COVERAGE_H

#include "cost/forecast.h"

/* Widens `coverage`, which starts as an empty object, to hold this resolved scenario. */
void tc_coverage_add(json_t *coverage, const tc_scenario *scenario);

/* The number of ways in which the scenario lies outside. Appends them to `reasons`, which may be NULL. */
int tc_coverage_check(tc_text *reasons, const json_t *coverage, const tc_scenario *scenario);

#endif
