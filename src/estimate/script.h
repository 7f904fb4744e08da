/* What an estimate says of a recorded script's own lines. */
#ifndef TC_ESTIMATE_SCRIPT_H
#define TC_ESTIMATE_SCRIPT_H

#include "cost/forecast.h"

/* Sets the result's `recording`, if the scenario has one, and notes a starved GPU and memory that grows. */
void tc_put_recording(json_t *result, const tc_scenario *scenario, const tc_time *time,
                      const tc_memory *memory, json_t *notes);

#endif
