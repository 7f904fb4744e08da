/* From a step's kernels and collectives to its time. */
#ifndef TC_COST_TIMELINE_H
#define TC_COST_TIMELINE_H

#include "cost/forecast.h"

/* All of a tc_time for a step that has kernels. If `phase_s` is not NULL it gets each phase's seconds in a
 * step.
 */
void tc_cost_time(tc_time *out, double *phase_s, const tc_step *step, const tc_scenario *scenario);

#endif
