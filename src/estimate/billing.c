#include "estimate/billing.h"

#include "base/units.h"
#include "base/notes.h"

#include <math.h>
#include <string.h>

#define SYSTEM_BYTES (4 * TC_GIB) /* judged: the least for the system and the processes themselves */

bool tc_job_has_own_price(const tc_job *job) {
    return job->usd_device_hour > 0 || job->usd_kwh > 0;
}

tc_quote tc_quote_own(const tc_job *job, double devices, double total_s, double power_w) {
    double usd_hour = job->usd_device_hour * devices + (job->usd_kwh > 0 ? job->usd_kwh * power_w / 1000 : 0);
    usd_hour = tc_job_has_own_price(job) ? usd_hour : NAN;
    return (tc_quote){.spot = job->market == TC_SPOT,
                      .nodes = job->devices_per_node > 0 ? ceil(devices / (double)job->devices_per_node) : 1,
                      .usd_hour = usd_hour,
                      .cost_usd = usd_hour * total_s / TC_HOUR_S};
}

static bool within(const char *limit, const char *value) {
    return !limit || (value && tc_same_name(limit, value));
}

/* A cloud with one price everywhere serves a region only for a job that names that cloud. */
static bool in_region(const tc_offer *offer, const tc_job *job) {
    return within(job->region, offer->region) || (job->cloud && within("any", offer->region));
}

static double price_of(const tc_offer *offer, bool spot) {
    return spot ? offer->spot_usd_hour : offer->usd_hour;
}

bool tc_offer_within(const tc_offer *offer, const tc_job *job) {
    return within(job->cloud, offer->cloud) && in_region(offer, job);
}

bool tc_offer_holds(const tc_offer *offer, double host_bytes) {
    return host_bytes == 0 || !(host_bytes + SYSTEM_BYTES > offer->memory_gib * TC_GIB);
}

bool tc_offer_admitted(const tc_offer *offer, const tc_job *job) {
    return offer->count >= 1 && price_of(offer, job->market == TC_SPOT) > 0 && tc_offer_within(offer, job) &&
           tc_offer_holds(offer, job->offloaded_bytes);
}

double tc_offer_network_gbps(const tc_offer *offer) {
    return isnan(offer->network_gbps) ? TC_SLOW_NETWORK_GBPS : offer->network_gbps;
}

bool tc_offer_has_network(const tc_offer *offer, const tc_offers *list, double gbps, bool stated_by_user) {
    return tc_offer_network_gbps(offer) >= gbps ||
           (isnan(offer->network_gbps) && list->own && !tc_offer_is_skypilots(offer) && stated_by_user);
}

bool tc_offer_serves(const tc_offer *offer, const tc_offers *list, const tc_job *job, const tc_job *stated) {
    return tc_offer_admitted(offer, job) && offer->count >= (double)job->devices_per_node &&
           (job->devices <= job->devices_per_node ||
            tc_offer_has_network(offer, list, job->network_gbps, stated->network_gbps > 0));
}

bool tc_offer_is_sure(const tc_offer *offer, const tc_job *job) {
    return (job->market == TC_SPOT || !tc_offer_is_doubtful(offer)) &&
           !(job->offloaded_bytes > 0 && isnan(offer->memory_gib));
}

bool tc_quote_is_doubtful(const tc_quote *quote) {
    return quote->offer && !quote->spot && tc_offer_is_doubtful(quote->offer);
}

tc_quote tc_quote_offer(const tc_prices *prices, const tc_offer *offer, bool spot, double nodes,
                        double total_s) {
    const tc_terms *terms = tc_terms_of(&prices->terms, offer->cloud);
    double usd_hour = nodes * price_of(offer, spot);
    return (tc_quote){.offer = offer,
                      .terms = terms,
                      .spot = spot,
                      .nodes = nodes,
                      .usd_hour = usd_hour,
                      .startup_s = terms->startup_s,
                      .cost_usd = usd_hour * tc_billed_s(terms, total_s) / TC_HOUR_S};
}

/* How near an offer comes to the machines that a job assumes. */
typedef struct {
    double per_node, gbps;
    bool sure;
} likeness;

static int compare_likeness(likeness a, likeness b) {
    return a.per_node != b.per_node ? (a.per_node > b.per_node ? 1 : -1)
           : a.gbps != b.gbps       ? (a.gbps > b.gbps ? 1 : -1)
                                    : a.sure - b.sure;
}

tc_quote tc_quote_cheapest(const tc_prices *prices, const tc_job *job, const tc_job *stated,
                           const tc_device *device, double total_s) {
    bool spot = job->market == TC_SPOT;
    double devices = fmax(1, (double)job->devices);
    likeness wanted = {job->devices_per_node > 0 ? fmin((double)job->devices_per_node, devices) : devices},
             nearest = {0};
    wanted.gbps = wanted.per_node < devices ? job->network_gbps : 0;
    tc_quote best = {
        .spot = spot, .nodes = ceil(devices / wanted.per_node), .usd_hour = NAN, .cost_usd = NAN};
    size_t count;
    for (const tc_offer *offer = tc_offers_for(&count, &prices->offers, device); count > 0;
         count--, offer++) {
        if (!tc_offer_admitted(offer, job)) {
            continue;
        }
        bool large = offer->count >= wanted.per_node;
        bool joined = tc_offer_has_network(offer, &prices->offers, wanted.gbps, stated->network_gbps > 0);
        if ((!large && stated->devices_per_node > 0) || (!joined && stated->network_gbps > 0)) {
            continue;
        }
        likeness like = {large ? wanted.per_node : floor(offer->count),
                         joined ? wanted.gbps : tc_offer_network_gbps(offer), tc_offer_is_sure(offer, job)};
        double nodes = ceil(devices / like.per_node);
        int order = compare_likeness(like, nearest);
        double least_usd = nodes * price_of(offer, spot) * total_s / TC_HOUR_S;
        if (order < 0 || (order == 0 && (isnan(total_s) ? nodes * price_of(offer, spot) >= best.usd_hour
                                                        : least_usd >= best.cost_usd))) {
            continue;
        }
        tc_quote quote = tc_quote_offer(prices, offer, spot, nodes, total_s);
        if (order > 0 || !(quote.cost_usd >= best.cost_usd)) {
            best = quote;
            best.approximate = !large || !joined;
            nearest = like;
        }
    }
    return best;
}

tc_status tc_prices_check_limits(const tc_prices *prices, const tc_job *job, tc_error *err) {
    const tc_offer *first = prices->offers.rows, *end = first + prices->offers.count;
    bool cloud_known = false;
    for (const tc_offer *offer = first; offer < end; offer++) {
        if (within(job->cloud, offer->cloud)) {
            cloud_known = true;
            if (in_region(offer, job)) {
                return TC_OK;
            }
        }
    }
    const char *key = cloud_known ? "region" : "cloud";
    tc_nearest nearest = {.wanted = cloud_known ? job->region : job->cloud};
    for (const tc_offer *offer = first; nearest.wanted && offer < end; offer++) {
        const char *value = !cloud_known                       ? offer->cloud
                            : within(job->cloud, offer->cloud) ? offer->region
                                                               : NULL;
        if (value) {
            tc_nearest_offer(&nearest, value);
        }
    }
    return !nearest.wanted ? TC_OK
           : nearest.best  ? tc_bad_input(err, "no offer has the %s \"%.80s\"; the nearest is %s", key,
                                          nearest.wanted, nearest.best)
                           : tc_bad_input(err, "%s is \"%.80s\", but the price list names none; leave it out",
                                          key, nearest.wanted);
}

void tc_offer_explain(const tc_offer *offer, bool spot, json_t *notes) {
    const char *cloud = offer->cloud ? offer->cloud : "your list";
    if (!offer->date) {
        tc_note(notes, "The price from %s has no date.", cloud);
    } else if (tc_offer_stale(offer)) {
        tc_note(
            notes,
            "The price from %s is of %s, over six months old; `traincast prices update` fetches newer ones.",
            cloud, offer->date);
    }
    if (spot && offer->source && strstr(offer->source, "spot estimated")) {
        tc_note(notes, "The spot price from %s is an estimate: the list price less the usual saving.", cloud);
    }
    if (offer->caveat) {
        tc_note(notes, "%s", offer->caveat);
    }
}

static void explain_none(const tc_prices *prices, const tc_job *job, const tc_device *device, json_t *notes) {
    size_t count;
    double largest = 0;
    for (const tc_offer *offer = tc_offers_for(&count, &prices->offers, device); count > 0;
         count--, offer++) {
        largest = tc_offer_admitted(offer, job) ? fmax(largest, offer->count) : largest;
    }
    tc_text wanted = {0};
    if (largest == 0) {
        tc_text_printf(&wanted, "a whole %s%s", device->name, job->market == TC_SPOT ? " on spot" : "");
    } else if (largest < (double)job->devices_per_node) {
        tc_text_printf(&wanted, "%lld %s in one machine (the most is %g)", (long long)job->devices_per_node,
                       device->name, largest);
    } else {
        tc_text_printf(&wanted, "machines of %lld %s joined at %g Gb/s", (long long)job->devices_per_node,
                       device->name, job->network_gbps);
    }
    if (job->offloaded_bytes > 0) {
        tc_text_printf(&wanted, " with %s of host memory", tc_format_bytes(job->offloaded_bytes).text);
    }
    tc_note(notes,
            "No offer%s prices %s, so the cost is not known; give usd_device_hour, usd_kwh or --prices.",
            job->cloud || job->region ? " in that cloud or region" : "", tc_text_string(&wanted));
    tc_text_free(&wanted);
}

void tc_quote_explain(const tc_quote *quote, const tc_prices *prices, const tc_job *job,
                      const tc_device *device, json_t *notes) {
    const tc_offer *offer = quote->offer;
    if (!notes) {
        return;
    }
    if (job->usd_kwh > 0) {
        tc_note_detail(notes, "Energy is that of the devices alone, without their hosts or cooling.");
    }
    if (!offer) {
        if (!tc_job_has_own_price(job)) {
            explain_none(prices, job, device, notes);
        }
        return;
    }
    if (job->offloaded_bytes > 0 && isnan(offer->memory_gib)) {
        tc_note(notes, "The offer does not state its RAM, and the job offloads %s on each node.",
                tc_format_bytes(job->offloaded_bytes).text);
    }
    double idle = quote->nodes * floor(offer->count) - fmax(1, (double)job->devices);
    if (idle > 0) {
        tc_note(notes, "Machines are rented whole, so %.0f idle %s %s paid for too.", idle, device->name,
                idle > 1 ? "are" : "is");
    }
    if (quote->nodes > 1 && isnan(offer->network_gbps) && job->network_gbps > TC_SLOW_NETWORK_GBPS) {
        tc_note(notes, "The offer states no network rate; check that it gives the job's.");
    }
    if (!isnan(quote->cost_usd)) {
        tc_note_detail(notes, "The cost includes %d s of start-up, but no disks, tax or discounts.",
                       (int)quote->startup_s);
    }
    tc_offer_explain(offer, quote->spot, notes);
}

json_t *tc_quote_to_json(const tc_quote *quote) {
    const tc_offer *offer = quote->offer;
    if (!offer) {
        return json_null();
    }
    json_t *object = json_object();
    tc_json_set_string(object, "cloud", offer->cloud);
    tc_json_set_string(object, "region", offer->region);
    tc_json_set_string(object, "instance", offer->instance);
    tc_json_set_string(object, "device", offer->device->name);
    tc_json_set_number(object, "count", offer->count);
    tc_json_set_number(object, "nodes", quote->nodes);
    tc_json_set_string(object, "market", quote->spot ? "spot" : "on-demand");
    tc_json_set_number(object, "usd_hour", price_of(offer, quote->spot));
    tc_json_set_number(object, "network_gbps", offer->network_gbps);
    tc_json_set_string(object, "date", offer->date);
    json_object_set_new_nocheck(object, "stale",
                                offer->date ? json_boolean(tc_offer_stale(offer)) : json_null());
    json_object_set_new_nocheck(object, "approximate", json_boolean(quote->approximate));
    return object;
}
