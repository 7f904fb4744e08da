/* The memory of a recorded script, and the lines of it that cost the most. */
#ifndef TC_COST_RECORDED_H
#define TC_COST_RECORDED_H

#include "cost/forecast.h"
#include "step/recorded.h"

tc_memory tc_recorded_memory_at(const tc_scenario *scenario, double batch_size);

/* As tc_forecast_max_batch. */
int64_t tc_recorded_max_batch(const tc_scenario *scenario, bool safe);

/* What the script's own data loader adds to a step that otherwise takes `step_s`. */
double tc_recorded_loader_s(const tc_scenario *scenario, double step_s);

/* Fills `seconds`, by the sites of `run`, with the time that their kernels take in a step. */
tc_status tc_recorded_site_times(double *seconds, const tc_scenario *scenario, const tc_recorded_run *run,
                                 tc_error *err);

#endif
