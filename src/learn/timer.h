/* The Python process that trains jobs, started when needed and again after it has died. */
#ifndef TC_LEARN_TIMER_H
#define TC_LEARN_TIMER_H

#include "base/session.h"
#include "external/python.h"

/* Start with {session}. */
typedef struct tc_timer {
    tc_session *session;
    tc_process *python;
    bool keras, wants_gpu;
    json_t *greeting; /* from the process: {on_gpu, import_s, frameworks} */
} tc_timer;

/* Has a process for this framework and device ready. Failing here is no fault of any job. */
tc_status tc_timer_start(tc_timer *timer, bool keras, bool wants_gpu, tc_error *err);
void tc_timer_stop(tc_timer *timer);

/* One trial's figures, in a new object whose `status` is "ok", or else "oom", "crashed", "timeout" or
 * "unsupported" beside an `error`. */
json_t *tc_timer_trial(tc_timer *timer, const json_t *message, double limit_s);

/* A new object: the versions of Python and the frameworks, with null for those that are not installed. */
tc_status tc_framework_versions(json_t **out, tc_error *err);

#endif
