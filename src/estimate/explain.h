/* A step, as the answer shows it. */
#ifndef TC_ESTIMATE_EXPLAIN_H
#define TC_ESTIMATE_EXPLAIN_H

#include "base/call.h"
#include "cost/forecast.h"

extern const tc_field tc_explain_options[];

/* Adds what the call asks for: `explain` for that option and for a page, and otherwise just `phases` where
 * the objective has several. Writes the file of `chrome_trace`. */
tc_status tc_call_explain(json_t *result, const tc_call *call, const tc_scenario *scenario, tc_error *err);

/* chrome_trace.c: one pass of each phase, in the Trace Event Format. */
json_t *tc_chrome_trace(const tc_step *step, const tc_scenario *scenario);

#endif
