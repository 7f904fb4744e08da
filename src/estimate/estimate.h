/* The answers of `estimate`. */
#ifndef TC_ESTIMATE_ESTIMATE_H
#define TC_ESTIMATE_ESTIMATE_H

#include "base/call.h"
#include "estimate/advice.h"
#include "estimate/rental.h"
#include "estimate/scenario.h"
#include "estimate/swings.h"

/* One job, forecast and billed on one set of machines. */
typedef struct tc_setup {
    tc_scenario scenario;
    tc_time time;
    tc_memory memory;
    tc_rental rental;
} tc_setup;

typedef struct tc_estimate {
    tc_setup setup;
    tc_job stated;      /* as it was resolved from: the user's keys, and those that the offer settled */
    tc_setup as_rented; /* where no offer has the assumed machines, on the nearest; else without a device */
    int64_t max_batch_size;
    tc_advice advice;
    tc_swings swings; /* filled only by tc_find_swings */
    json_t *notes;    /* borrowed */
} tc_estimate;

/* Whether the job says where it is rented. Then the machines are an offer's; else those usual for the device.
 */
bool tc_call_rents(const tc_call *call, const tc_job *job);

/* `unplaced` comes from tc_session_job. */
tc_status tc_estimate_on(tc_estimate *out, tc_session *session, const tc_scenario *unplaced,
                         const tc_device *device, bool rents, json_t *notes, tc_error *err);

/* The same on the job's own device, which it must have. */
tc_status tc_estimate_job(tc_estimate *out, const tc_call *call, const tc_scenario *unplaced, json_t *notes,
                          tc_error *err);

json_t *tc_estimate_to_json(const tc_estimate *estimate);

/* Whether the job's `device` is missing or names several. */
bool tc_wants_comparison(const tc_job *job);

/* The job on each of its devices, or on each that can be rented, best first. */
tc_status tc_estimate_comparison(json_t **out, tc_call *call, const tc_scenario *unplaced, json_t *notes,
                                 tc_error *err);

#endif
