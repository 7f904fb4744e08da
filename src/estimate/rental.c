#include "estimate/rental.h"

#include "base/units.h"
#include "estimate/prices.h"
#include "estimate/spot.h"

#include <math.h>

/* Judged, not measured: the framework, its libraries, and a few data loader workers with their batches. */
#define HOST_BYTES_PER_GPU (12 * TC_GIB)

static tc_quote quote_for(const tc_prices *prices, const tc_offer *offer, const tc_job *job, double power_w,
                          double seconds) {
    double devices = (double)job->devices;
    return offer ? tc_quote_offer(prices, offer, job->market == TC_SPOT,
                                  ceil(devices / (double)job->devices_per_node), seconds)
                 : tc_quote_own(job, devices, seconds, power_w);
}

tc_status tc_rent(tc_rental *out, tc_session *session, const tc_prices *prices, const tc_offer *offer,
                  const tc_scenario *scenario, const tc_time *time, json_t *notes, tc_error *err) {
    const tc_job *job = &scenario->job;
    double paid_s = time->total_s;
    *out = (tc_rental){quote_for(prices, offer, job, time->power_w, paid_s)};
    out->elapsed_s = out->quote.startup_s + paid_s;
    if (job->market == TC_SPOT && !isnan(paid_s)) {
        tc_spot_place place = {offer ? offer->cloud : job->cloud, offer ? offer->region : job->region,
                               scenario->device->name, offer ? offer->count : (double)job->devices_per_node};
        TC_TRY(tc_session_spot_outlook(&out->outlook, session, scenario, time, &place, out->quote.nodes,
                                       out->quote.startup_s, notes, err));
        paid_s = out->outlook.paid_s - out->quote.startup_s;
        out->quote = quote_for(prices, offer, job, time->power_w, paid_s);
        out->quote.counts_revocations = true;
        out->elapsed_s = out->outlook.elapsed_s;
    }
    out->gpu_hours = (double)job->devices * paid_s / TC_HOUR_S;
    return TC_OK;
}

/* Revocations differ from place to place, so the lowest price an hour need not give the lowest bill. */
static tc_status try_other_places(tc_rental *best, tc_session *session, const tc_prices *prices,
                                  const tc_job *job, const tc_job *stated, const tc_scenario *scenario,
                                  const tc_time *time, tc_error *err) {
    size_t count;
    for (const tc_offer *offer = tc_offers_for(&count, &prices->offers, scenario->device); count > 0;
         count--, offer++) {
        double least_usd = best->quote.nodes * offer->spot_usd_hour * time->total_s / TC_HOUR_S;
        if (least_usd < best->quote.cost_usd && offer != best->quote.offer &&
            tc_offer_serves(offer, &prices->offers, job, stated) &&
            tc_offer_is_sure(offer, job) == tc_offer_is_sure(best->quote.offer, job)) {
            tc_rental other;
            TC_TRY(tc_rent(&other, session, prices, offer, scenario, time, NULL, err));
            *best = other.quote.cost_usd < best->quote.cost_usd ? other : *best;
        }
    }
    return TC_OK;
}

tc_status tc_rent_cheapest(tc_rental *out, const tc_offer **nearest, tc_session *session,
                           const tc_scenario *scenario, const tc_job *stated, const tc_time *time,
                           const tc_memory *memory, tc_error *err) {
    *nearest = NULL;
    if (tc_job_has_own_price(&scenario->job)) {
        return tc_rent(out, session, NULL, NULL, scenario, time, NULL, err);
    }
    tc_prices *prices;
    TC_TRY(tc_session_prices_of(&prices, session, scenario->device, err));
    tc_job job = scenario->job;
    job.offloaded_bytes = memory->host_bytes * (double)job.devices_per_node;
    tc_quote quote = tc_quote_cheapest(prices, &job, stated, scenario->device, time->total_s);
    if (!quote.offer && (job.cloud || job.region)) {
        TC_TRY(tc_session_prices(&prices, session, err));
        TC_TRY(tc_prices_check_limits(prices, &job, err));
    }
    *nearest = quote.approximate ? quote.offer : NULL;
    const tc_offer *offer = quote.approximate ? NULL : quote.offer;
    TC_TRY(tc_rent(out, session, prices, offer, scenario, time, NULL, err));
    return offer && out->quote.counts_revocations
               ? try_other_places(out, session, prices, &job, stated, scenario, time, err)
               : TC_OK;
}

bool tc_job_on_offer(tc_job *stated, const tc_job *resolved, const tc_offer *offer) {
    int64_t per_node = (int64_t)fmin(floor(offer->count), (double)resolved->devices_per_node);
    while (per_node < resolved->devices_per_node && resolved->devices % per_node != 0) {
        per_node--;
    }
    bool joined = per_node < resolved->devices;
    double gbps = !joined                    ? resolved->network_gbps
                  : stated->network_gbps > 0 ? stated->network_gbps
                                             : tc_offer_network_gbps(offer);
    stated->devices_per_node = per_node;
    stated->network_gbps = gbps;
    return per_node != resolved->devices_per_node || gbps != resolved->network_gbps;
}

/* Revocations widen the intervals of the elapsed time and the cost, but never shorten the run. */
tc_rental_end tc_rental_at(const tc_rental *rental, const tc_time *time, double step_s) {
    const tc_spot_outlook *outlook = &rental->outlook;
    const tc_quote *quote = &rental->quote;
    tc_rental_end end = {.total_s = time->total_s + time->steps * (step_s - time->step_s)};
    double stretch = end.total_s / time->total_s, spread = fmax(time->spread, 1e-9);
    end.elapsed_s = quote->startup_s + end.total_s;
    if (outlook->median_s > 0) {
        end.elapsed_s =
            fmax(end.elapsed_s, outlook->median_s * pow(stretch, hypot(1, outlook->spread / spread)));
    }
    double startup_usd = quote->usd_hour * quote->startup_s / TC_HOUR_S;
    end.cost_usd =
        startup_usd + (quote->cost_usd - startup_usd) * pow(stretch, hypot(1, outlook->paid_spread / spread));
    return end;
}

bool tc_needs_porting(const tc_job *job, const tc_device *device) {
    const char *trainer = json_string_value(job->trainer);
    bool portable = job->framework == TC_JAX || (trainer && tc_same_name(trainer, "maxtext"));
    return device && device->design.library != TC_CUDA && !portable;
}

double tc_host_memory_bytes(const tc_job *resolved, const tc_memory *memory) {
    /* Each rank reads its weights through the host; where they are sharded, one rank may read or save all. */
    double per_node = (double)resolved->devices_per_node;
    double shards = resolved->zero < 3 ? 1
                    : resolved->shard_group > 0
                        ? (double)resolved->shard_group
                        : (double)resolved->devices / (double)resolved->tensor_parallel;
    double loaded = memory->part_bytes[TC_MEMORY_WEIGHTS] * fmax(per_node, shards);
    return per_node * (HOST_BYTES_PER_GPU + memory->host_bytes) + loaded;
}
