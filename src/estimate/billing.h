/* What a run costs on an offer, and which offer is cheapest. */
#ifndef TC_ESTIMATE_BILLING_H
#define TC_ESTIMATE_BILLING_H

#include "job/job.h"
#include "hardware/offers.h"
#include "hardware/terms.h"

/* Assumed between machines whose offer states no rate. */
#define TC_SLOW_NETWORK_GBPS 10.0

/* The most that a cluster's node is taken to hold, unless the job says otherwise. */
enum { TC_USUAL_NODE_SIZE = 8 };

typedef struct tc_prices {
    tc_offers offers;
    tc_terms_table terms;
} tc_prices;

typedef struct tc_quote {
    const tc_offer *offer; /* NULL at the user's own price, or if there is no price */
    const tc_terms *terms; /* likewise */
    bool spot, counts_revocations;
    bool
        approximate; /* no machine is as large or as well joined as the job assumes, so it is not its price */
    double nodes;
    double usd_hour;  /* for all the machines; NaN if there is no price */
    double startup_s; /* billed, but not part of total_s */
    double cost_usd;  /* NaN if the price or the run's length is not known */
} tc_quote;

bool tc_job_has_own_price(const tc_job *job);

/* From `usd_device_hour` and `usd_kwh`; the price is NaN if the job gives neither. */
tc_quote tc_quote_own(const tc_job *job, double devices, double total_s, double power_w);

/* Whether the offer is in the job's cloud and region. */
bool tc_offer_within(const tc_offer *offer, const tc_job *job);

/* Whether one machine has room for so much offloaded memory, or does not say. */
bool tc_offer_holds(const tc_offer *offer, double host_bytes);

/* Whether the job's market, cloud and region admit the offer, and it has whole devices, a price, and room for
 * what the job offloads. */
bool tc_offer_admitted(const tc_offer *offer, const tc_job *job);

/* Whether it also has the resolved job's devices_per_node and network. */
bool tc_offer_serves(const tc_offer *offer, const tc_offers *list, const tc_job *job, const tc_job *stated);

/* False if its price may be far too low, or the job offloads and the offer does not state its memory. */
bool tc_offer_is_sure(const tc_offer *offer, const tc_job *job);
bool tc_quote_is_doubtful(const tc_quote *quote);

/* Its own rate, or the slow one. */
double tc_offer_network_gbps(const tc_offer *offer);

/* Whether machines of this offer can be taken to have a network of `gbps`. The user's own list need not state
 * the rate that the user's own job does. */
bool tc_offer_has_network(const tc_offer *offer, const tc_offers *list, double gbps, bool stated_by_user);

tc_quote tc_quote_offer(const tc_prices *prices, const tc_offer *offer, bool spot, double nodes,
                        double total_s);

/* The cheapest offer whose machines hold the resolved job's devices_per_node and have its network. Failing
 * that, where `stated` leaves those keys open, the nearest machines: an approximate quote. */
tc_quote tc_quote_cheapest(const tc_prices *prices, const tc_job *job, const tc_job *stated,
                           const tc_device *device, double total_s);

/* Refuses a cloud or region that no offer has. */
tc_status tc_prices_check_limits(const tc_prices *prices, const tc_job *job, tc_error *err);

/* Says how the quote is billed and how far its price can be trusted, or why there is none. */
void tc_quote_explain(const tc_quote *quote, const tc_prices *prices, const tc_job *job,
                      const tc_device *device, json_t *notes);
void tc_offer_explain(const tc_offer *offer, bool spot, json_t *notes);

/* The offer, with `usd_hour` for one machine in the quoted `market`, and `nodes`; null without an offer. */
json_t *tc_quote_to_json(const tc_quote *quote);

#endif
