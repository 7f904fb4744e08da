/* Trains jobs on this machine, and saves their records. */
#ifndef TC_LEARN_MEASURING_H
#define TC_LEARN_MEASURING_H

#include "base/call.h"
#include "learn/timer.h"
#include "base/clock.h"

extern const tc_field tc_timing_options[];

/* Gets each job's record once it is saved, or {"error"} for a job that cannot be tried. Both are lent. */
typedef tc_status (*tc_measured)(json_t *record, size_t index, void *user, tc_error *err);

typedef struct tc_measuring {
    tc_timer timer;
    const json_t *options; /* keys of tc_timing_options */
    double deadline_s;     /* on tc_now_s: a trial still running then is dropped. 0 for none */
    tc_measured done;
    void *user;

    size_t finished;       /* jobs, over all calls */
    size_t unsteady, busy; /* of those */
    bool warned_of_cpu;
} tc_measuring;

/* Checks a job, and gives it the keys that will run: the device, and defaults for the rest. */
tc_status tc_prepare_job(json_t *job, tc_session *session, json_t *notes, tc_error *err);

/* Puts a small JSON model into the job, and makes any other path absolute, so that the job works elsewhere.
 */
void tc_pin_model(json_t *job);

/* Names the trainer that `measure` is, which a Hugging Face model would not get by default. */
void tc_job_state_plain_loop(json_t *job);

/* Equal for a prepared job and the job of its record. */
tc_label tc_job_key(const json_t *job);

/* Whether loading the job's model would run the user's own Python. */
bool tc_job_runs_code(const json_t *job);

/* Each of `records` is {"job": a prepared job} with any other keys to keep, which gains its figures; or
 * {"error"}, which is only passed on. Call tc_measuring_end after the last use. */
tc_status tc_measure(tc_measuring *measuring, json_t *records, tc_error *err);

/* Ends the Python process, and warns if the machine seemed busy. */
void tc_measuring_end(tc_measuring *measuring);

/* `measure --emit`. */
tc_status tc_emit_measuring_job(tc_call *call, tc_error *err);

#endif
