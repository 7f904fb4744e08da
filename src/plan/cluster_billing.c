#include "plan/cluster_billing.h"

#include "base/units.h"
#include "base/notes.h"

#include <math.h>

typedef struct {
    tc_prices *prices;
    const tc_job *job;
    tc_rented_group *groups;
    size_t group_count;
    double servers, total_s;
} cluster;

static const tc_cluster_quote unpriced = {NULL, NULL, NAN, NAN, NAN, NAN, NAN, NAN, 0};

static tc_status add_traffic(tc_cluster_quote *bill, const cluster *rented, const tc_rented_group *group,
                             json_t *notes, tc_error *err) {
    if (!group->region || !bill->hub_region) {
        return TC_OK;
    }
    double out_usd_gb, back_usd_gb;
    TC_TRY(tc_egress_usd_gb(&out_usd_gb, &rented->prices->terms, bill->cloud, group->region, bill->hub_region,
                            err));
    TC_TRY(tc_egress_usd_gb(&back_usd_gb, &rented->prices->terms, bill->cloud, bill->hub_region,
                            group->region, err));
    double usd_gb = out_usd_gb + back_usd_gb;
    if (isnan(usd_gb)) {
        tc_note(notes, "The price of traffic between %s and %s is not known, and is left out.", group->region,
                bill->hub_region);
    } else if (usd_gb > 0) {
        bill->traffic_usd += (group->sent_bytes * out_usd_gb + group->received_bytes * back_usd_gb) / 1e9;
        tc_note(notes, "Traffic between %s and %s costs $%g a GB, at the prices of 2023.", group->region,
                bill->hub_region, out_usd_gb);
    }
    return TC_OK;
}

static tc_status bill_at(tc_cluster_quote *bill, const cluster *rented, const char *cloud, const char *hub,
                         json_t *notes, tc_error *err) {
    bool own = tc_job_has_own_price(rented->job);
    *bill = (tc_cluster_quote){.cloud = cloud, .hub_region = hub};
    for (tc_rented_group *group = rented->groups; group < rented->groups + rented->group_count; group++) {
        tc_job workers = {.devices = (int64_t)group->count,
                          .devices_per_node = 1,
                          .market = rented->job->market,
                          .network_gbps = rented->job->network_gbps,
                          .cloud = cloud,
                          .region = group->region ? group->region : hub};
        group->quote =
            own ? tc_quote_own(rented->job, group->count, rented->total_s, group->power_w)
                : tc_quote_cheapest(rented->prices, &workers, &workers, group->device, rented->total_s);
        bill->workers_usd += group->quote.cost_usd;
        bill->usd_hour += group->quote.usd_hour;
        if (!own) {
            tc_quote_explain(&group->quote, rented->prices, &workers, group->device, notes);
        }
        TC_TRY(add_traffic(bill, rented, group, notes, err));
    }
    const tc_terms *terms = tc_terms_of(&rented->prices->terms, cloud);
    if (rented->servers > 0 && !own) {
        bill->servers_usd_hour = rented->servers * terms->server_usd_hour;
        bill->servers_usd = bill->servers_usd_hour * tc_billed_s(terms, rented->total_s) / TC_HOUR_S;
        tc_note_detail(notes, "Each parameter server is a machine of 4 vCPUs on demand, at $%.2f an hour.",
                       terms->server_usd_hour);
    } else if (rented->servers > 0) {
        tc_note(notes, "At your own price, the parameter servers' machines are not charged for.");
    }
    bill->startup_s = own ? 0 : terms->startup_s;
    bill->usd_hour += bill->servers_usd_hour;
    bill->cost_usd = bill->workers_usd + bill->servers_usd + bill->traffic_usd;
    return TC_OK;
}

static double price_to_compare(const tc_cluster_quote *bill) {
    return isnan(bill->cost_usd) ? bill->usd_hour : bill->cost_usd;
}

/* Every cloud and region that can serve the cluster has an offer for its first group. */
static tc_status find_cheapest(tc_cluster_quote *best, const cluster *rented, const char *hub,
                               tc_error *err) {
    const tc_rented_group *first = rented->groups;
    tc_job limits = {.market = rented->job->market,
                     .cloud = rented->job->cloud,
                     .region = first->region ? first->region : hub};
    json_t *tried = json_object();
    tc_status status = TC_OK;
    size_t count;
    *best = unpriced;
    for (const tc_offer *offer = tc_offers_for(&count, &rented->prices->offers, first->device);
         count > 0 && status == TC_OK; count--, offer++) {
        const char *region = hub ? hub : offer->region;
        tc_cluster_quote bill;
        if (tc_offer_admitted(offer, &limits) && tc_first_at_place(tried, offer->cloud, region) &&
            (status = bill_at(&bill, rented, offer->cloud, region, NULL, err)) == TC_OK &&
            !isnan(bill.usd_hour) && !(price_to_compare(&bill) >= price_to_compare(best))) {
            *best = bill;
        }
    }
    json_decref(tried);
    return status;
}

tc_status tc_quote_cluster(tc_cluster_quote *out, tc_prices *prices, const tc_job *job,
                           tc_rented_group *groups, size_t group_count, const char *hub, double servers,
                           double total_s, json_t *notes, tc_error *err) {
    const cluster rented = {prices, job, groups, group_count, servers, total_s};
    if (tc_job_has_own_price(job) || group_count == 0) {
        return bill_at(out, &rented, job->cloud, hub, notes, err);
    }
    tc_cluster_quote best;
    TC_TRY(find_cheapest(&best, &rented, hub, err));
    if (!isnan(best.usd_hour)) {
        return bill_at(out, &rented, best.cloud, best.hub_region, notes, err);
    }
    for (size_t i = 0; i < group_count; i++) {
        groups[i].quote = tc_quote_own(job, groups[i].count, total_s, NAN);
    }
    tc_note(notes, "No one cloud prices all of these workers in their regions, so the cost is not known; "
                   "give usd_device_hour or --prices.");
    *out = unpriced;
    return TC_OK;
}
