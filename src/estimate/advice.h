/* The smallest change that makes a job fit safely. */
#ifndef TC_ESTIMATE_ADVICE_H
#define TC_ESTIMATE_ADVICE_H

#include "cost/forecast.h"

/* Appends {change: {job keys}, memory_bytes, changes_training} to `advice` for each remedy found, the
 * smallest first. A remedy keeps the global batch where it can. */
tc_status tc_advise_on_memory(json_t *advice, const tc_scenario *scenario, tc_error *err);

#endif
