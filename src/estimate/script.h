/* What an estimate says of a recorded script's own lines. */
#ifndef TC_ESTIMATE_SCRIPT_H
#define TC_ESTIMATE_SCRIPT_H

#include "cost/forecast.h"

/* Each does nothing unless the scenario has a recording. */
void tc_put_recording(json_t *result, const tc_scenario *scenario);

/* A starved GPU, and memory that grows. */
void tc_note_recording(json_t *notes, const tc_scenario *scenario, const tc_time *time,
                       const tc_memory *memory);

#endif
