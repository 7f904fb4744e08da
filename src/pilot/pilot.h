/* Where a pilot's figures come from, besides files, and where they go. */
#ifndef TC_PILOT_PILOT_H
#define TC_PILOT_PILOT_H

#include "base/call.h"
#include "estimate/scenario.h"
#include "pilot/logs.h"

/* The first line of a log that we keep. */
#define TC_LOG_MARK "# Kept by traincast pilot, with the seconds since the start before each line."

/* The answer of `traincast pilot`. `job` is NULL, or the pilot's own, which is then saved. A failure late in
 * the work leaves *out set, so that minutes of watching are not lost. */
tc_status tc_pilot_answer(json_t **out, tc_call *call, json_t *job, json_t *notes, tc_error *err);

/* Reads what sacct says about the job. */
tc_status tc_pilot_ask_sacct(tc_logs *logs, const char *job_id, tc_error *err);

/* Runs the program for at most `limit_s`. Its output is shown, goes to `logs`, and is kept in the file
 * `log`, or if that is NULL, in the cache; what it used into `observed`. If it
 * fails, `last_words` gets the end of its output. */
tc_status tc_pilot_watch(tc_observed *observed, tc_text *last_words, tc_logs *logs, tc_session *session,
                         const json_t *program, double limit_s, const char *log, tc_error *err);

/* Saves the pilot of `job`, which gains the keys that the files tell, and gives what it means for forecasts.
 * `ran_here` makes this machine the default device. */
tc_status tc_pilot_keep(json_t **out, tc_session *session, json_t *job, const tc_observed *observed,
                        bool ran_here, json_t *notes, tc_error *err);

/* From now on, the pilots saved so far of the job's model correct nothing. */
tc_status tc_pilot_forget(tc_session *session, json_t *job, tc_error *err);

/* Corrects a resolved scenario by the saved pilots of the same model, on top of any correction that it has.
 * Without a store it reads nothing. */
tc_status tc_pilot_correct(tc_scenario *scenario, tc_session *session, json_t *notes, tc_error *err);

#endif
