/* How long a run takes on given machines, and what it costs. `estimate` and `plan` both bill through here. */
#ifndef TC_ESTIMATE_RENTAL_H
#define TC_ESTIMATE_RENTAL_H

#include "base/session.h"
#include "cost/forecast.h"
#include "estimate/billing.h"
#include "estimate/spot_expect.h"

typedef struct tc_rental {
    tc_quote quote;
    tc_spot_outlook outlook; /* zeroed on demand */
    double elapsed_s;        /* with start-up and revocations; infinite if they never let the run end */
    double gpu_hours;
} tc_rental;

/* On `offer`, one of `prices`; without an offer, at the job's own price, if it has one. */
tc_status tc_rent(tc_rental *out, tc_session *session, const tc_prices *prices, const tc_offer *offer,
                  const tc_scenario *scenario, const tc_time *time, json_t *notes, tc_error *err);

/* Finds the cheapest offer with the machines that the scenario assumes. `stated` is the job before it was
 * resolved. If there is none, quote.offer is NULL and *nearest, which may be NULL too, is the most like them.
 */
tc_status tc_rent_cheapest(tc_rental *out, const tc_offer **nearest, tc_session *session,
                           const tc_scenario *scenario, const tc_job *stated, const tc_time *time,
                           const tc_memory *memory, tc_error *err);

/* The job with its open keys set to the machines of `offer`. False if that changes nothing. */
bool tc_job_on_offer(tc_job *stated, const tc_job *resolved, const tc_offer *offer);

/* One end of the 80% interval. */
typedef struct tc_rental_end {
    double total_s, elapsed_s, cost_usd;
} tc_rental_end;

tc_rental_end tc_rental_at(const tc_rental *rental, const tc_time *time, double step_s);

/* Whether the job's code is probably CUDA's, and the device is not. */
bool tc_needs_porting(const tc_job *job, const tc_device *device);

/* The RAM to ask for on each node: what is offloaded or loaded, and the processes themselves. */
double tc_host_memory_bytes(const tc_job *resolved, const tc_memory *memory);

#endif
