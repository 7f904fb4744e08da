/* From a job's JSON to something that can be forecast. */
#ifndef TC_ESTIMATE_SCENARIO_H
#define TC_ESTIMATE_SCENARIO_H

#include "base/call.h"
#include "cost/forecast.h"

extern const tc_field tc_answer_options[]; /* `verbose` and `no_store` */

/* Applies the call's `no_store` to the rest of this request. */
tc_status tc_call_use_store(const tc_call *call, tc_error *err);

/* Whether the user's own records count in this request. */
bool tc_session_learns(tc_session *session);

/* Parses `object`, loads its model and adds the keys that the model's own file states. Sets the job and the
 * graphs; the job is not resolved, and there is no device yet. The object must outlive the scenario. */
tc_status tc_session_job(tc_scenario *out, tc_session *session, json_t *object, json_t *notes, tc_error *err);

/* Puts the scenario on a device, with the calibration and what the user's own records say, and resolves it.
 * To try several devices or layouts, copy the scenario from tc_session_job and call this on each copy. */
tc_status tc_session_place(tc_scenario *scenario, tc_session *session, const tc_device *device, json_t *notes,
                           tc_error *err);

/* Both, on the job's own device. */
tc_status tc_session_scenario(tc_scenario *out, tc_session *session, json_t *object, json_t *notes,
                              tc_error *err);

/* What loads the job's model at mean_seq_len. */
tc_model_args tc_mean_model_args(const tc_job *job, const tc_graph *longest);

/* The shipped calibration. */
tc_status tc_session_calibration(const tc_calibration **out, tc_session *session, tc_error *err);

#endif
