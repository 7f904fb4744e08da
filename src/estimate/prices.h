/* The session's price list, and what a job costs on it. */
#ifndef TC_ESTIMATE_PRICES_H
#define TC_ESTIMATE_PRICES_H

#include "base/call.h"
#include "estimate/billing.h"

extern const tc_field tc_price_options[]; /* `prices` */

/* Makes the call's `prices`, if it has any, the list for the rest of this request. Reads nothing yet. */
tc_status tc_call_use_prices(const tc_call *call, tc_error *err);

/* That list, or else the imported one, or else the built-in one. It lasts until the request ends. */
tc_status tc_session_prices(tc_prices **out, tc_session *session, tc_error *err);

/* A list that has at least this device's offers of that one. It spares one estimate from reading them all. */
tc_status tc_session_prices_of(tc_prices **out, tc_session *session, const tc_device *device, tc_error *err);

/* The cheapest way to run a resolved job on `device`, or the job's own price. `stated` is the job before it
 * was resolved, `total_s` may be NaN, and `power_w` is the draw of all devices. Having no price is no error:
 * the figures are NaN, and `notes` says why. tc_quote_to_json gives the answer's `offer`. */
tc_status tc_session_quote(tc_quote *out, tc_session *session, const tc_job *job, const tc_job *stated,
                           const tc_device *device, double total_s, double power_w, json_t *notes,
                           tc_error *err);

/* Appends the offers of files, or of folders of catalogs. */
tc_status tc_session_read_offers(tc_offers *offers, tc_session *session, const json_t *paths, tc_error *err);

/* Replaces the imported list; NULL removes it. Appends its path to `path`. */
tc_status tc_prices_store(tc_text *path, const tc_offers *offers, tc_error *err);

#endif
