/* A forecast job on spot machines, by the session's revocation rates. */
#ifndef TC_ESTIMATE_SPOT_H
#define TC_ESTIMATE_SPOT_H

#include "base/session.h"
#include "cost/forecast.h"
#include "estimate/spot_expect.h"

tc_status tc_session_spot_rates(const tc_spot_rates **out, tc_session *session, tc_error *err);

/* Says that the rates do not cover the wait for the first machines. */
void tc_spot_note_start(json_t *notes, double machines);

/* The time to write or read the job's checkpoint, with each machine taking a share. */
tc_status tc_spot_checkpoint_time(double *out, const tc_scenario *scenario, double machines, json_t *notes,
                                  tc_error *err);

/* What a run takes on `machines` spot machines at `place` if it checkpoints at the best interval and waits
 * for replacements; bill them for out->paid_s. `startup_s` is the machines' own start-up. Both times include
 * it, and `time` must have a total_s. Takes tens of microseconds when `notes` is NULL. */
tc_status tc_session_spot_outlook(tc_spot_outlook *out, tc_session *session, const tc_scenario *scenario,
                                  const tc_time *time, const tc_spot_place *place, double machines,
                                  double startup_s, json_t *notes, tc_error *err);

#endif
