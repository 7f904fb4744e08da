/* The answers of `estimate`. */
#ifndef TC_ESTIMATE_ESTIMATE_H
#define TC_ESTIMATE_ESTIMATE_H

#include "base/call.h"
#include "estimate/scenario.h"

/* Time, memory and cost of a scenario that has been placed. `stated` is its job as the user gave it, and
 * `notes` become its assumptions. */
tc_status tc_estimate_scenario(json_t **out, tc_session *session, const tc_scenario *scenario,
                               const tc_job *stated, json_t *notes, tc_error *err);

/* Whether the job's `device` is missing or names several. */
bool tc_wants_comparison(const tc_job *job);

/* The job on each of its devices, or on each that can be rented, cheapest first. */
tc_status tc_estimate_comparison(json_t **out, tc_call *call, const tc_scenario *unplaced, json_t *notes,
                                 tc_error *err);

#endif
