#include "plan/fleets.h"

#include "base/units.h"
#include "hardware/skypilot_names.h"

#include <math.h>
#include <string.h>

enum { MOST_KINDS = 256, MOST_FLEETS = 100000 };

/* Time and GPU-hours need no price, so a machine that is listed with none at all still counts. */
static bool usable(const tc_offer *offer, const tc_job *job, const tc_plan_problem *problem) {
    return tc_offer_admitted(offer, job) ||
           (problem->objective != TC_LEAST_COST && offer->count >= 1 && isnan(offer->usd_hour) &&
            isnan(offer->spot_usd_hour) && tc_offer_within(offer, job));
}

/* The rate that a plan across such machines is forecast at; 0 if they cannot be joined as the job asks. */
static double network_for(const tc_offer *offer, const tc_job *job, const tc_plan_problem *problem) {
    if (offer->cloud && strcmp(offer->cloud, "vast") == 0) {
        return 0; /* each offer is one machine */
    }
    const tc_sky_cloud *sky = problem->for_skypilot ? tc_skypilot_cloud(offer->cloud) : NULL;
    if (sky && sky->one_machine) {
        return 0;
    }
    if (job->network_gbps > 0) {
        return tc_offer_has_network(offer, &problem->prices->offers, job->network_gbps, true)
                   ? job->network_gbps
                   : 0;
    }
    double gbps = sky && !sky->unlisted
                      ? tc_skypilot_network_gbps(offer->cloud, offer->instance, offer->network_gbps)
                      : offer->network_gbps;
    return isnan(gbps) ? TC_SLOW_NETWORK_GBPS : gbps;
}

bool tc_fleet_takes(const tc_fleet *fleet, const tc_offer *offer, const tc_plan_problem *problem) {
    const tc_job *job = &fleet->base->job;
    bool shaped = fleet->machine_size > 0 ? offer->count == fleet->machine_size &&
                                                network_for(offer, job, problem) == fleet->network_gbps
                                          : offer->count >= (double)fleet->devices;
    return shaped && usable(offer, job, problem);
}

static tc_status add_fleet(tc_space *space, const tc_fleet *fleet, tc_error *err) {
    if (space->fleet_count == MOST_FLEETS) {
        return tc_space_refuse(MOST_FLEETS, "sets of machines", err);
    }
    if (!tc_reserve(&space->fleets, &space->fleet_capacity, space->fleet_count + 1, sizeof *fleet)) {
        return tc_no_memory(err);
    }
    space->fleets[space->fleet_count++] = *fleet;
    return TC_OK;
}

/* Offers that differ only in where they are and what they cost. */
typedef struct {
    double size, network_gbps, least_usd_hour;
} machine_kind;

static tc_status list_kinds(machine_kind *kinds, size_t *kind_count, const tc_scenario *base,
                            const tc_plan_problem *problem, tc_error *err) {
    const tc_job *job = &base->job;
    size_t count;
    *kind_count = 0;
    for (const tc_offer *offer = tc_offers_for(&count, &problem->prices->offers, base->device); count > 0;
         count--, offer++) {
        if (!usable(offer, job, problem)) {
            continue;
        }
        machine_kind *kind = kinds, new = {offer->count, network_for(offer, job, problem), NAN};
        while (kind < kinds + *kind_count &&
               (kind->size != new.size || kind->network_gbps != new.network_gbps)) {
            kind++;
        }
        if (kind == kinds + MOST_KINDS) {
            return tc_space_refuse(MOST_KINDS, "pairs of a size and a network rate for one device", err);
        }
        if (kind == kinds + *kind_count) {
            kinds[(*kind_count)++] = new;
        }
        kind->least_usd_hour =
            fmin(kind->least_usd_hour, job->market == TC_SPOT ? offer->spot_usd_hour : offer->usd_hour);
    }
    return TC_OK;
}

/* Machines are filled, unless the job's own figures or an odd size such as 5 leave devices idle. */
static int64_t devices_to_use(const tc_job *job, int64_t devices, int64_t size) {
    if (job->devices_per_node) {
        return job->devices_per_node <= size && devices % job->devices_per_node == 0 ? job->devices_per_node
                                                                                     : 0;
    }
    int64_t used = size < devices ? size : devices;
    while (devices % used != 0 && (job->devices || (used & (used - 1)) != 0)) {
        used--;
    }
    return devices % used == 0 ? used : 0;
}

static tc_status add_clusters(tc_space *space, const tc_scenario *base, const machine_kind *kind,
                              tc_error *err) {
    for (size_t i = 0; kind->network_gbps > 0 && i < space->device_counts.count; i++) {
        int64_t devices = space->device_counts.values[i];
        int64_t per_node = devices_to_use(&base->job, devices, (int64_t)kind->size);
        if (per_node > 0 && per_node < devices) {
            tc_fleet fleet = {base,       devices,
                              per_node,   kind->network_gbps,
                              kind->size, kind->least_usd_hour * (double)devices / (double)per_node};
            TC_TRY(add_fleet(space, &fleet, err));
        }
    }
    return TC_OK;
}

static tc_status add_single_machines(tc_space *space, const tc_scenario *base, const machine_kind *kinds,
                                     size_t kind_count, tc_error *err) {
    int64_t fixed = base->job.devices_per_node;
    for (size_t i = 0; i < space->device_counts.count; i++) {
        int64_t devices = space->device_counts.values[i];
        tc_fleet one = {base, devices, fixed ? fixed : devices, .least_usd_hour = NAN};
        bool served = false;
        for (const machine_kind *kind = kinds; kind < kinds + kind_count; kind++) {
            if (kind->size >= (double)devices) {
                served = true;
                one.least_usd_hour = fmin(one.least_usd_hour, kind->least_usd_hour);
            }
        }
        if (served && (!fixed || (base->job.devices ? devices <= fixed : devices == fixed))) {
            TC_TRY(add_fleet(space, &one, err));
        }
    }
    return TC_OK;
}

static tc_status add_own_fleets(tc_space *space, const tc_scenario *base, tc_error *err) {
    const tc_job *job = &base->job;
    for (size_t i = 0; i < space->device_counts.count; i++) {
        int64_t devices = space->device_counts.values[i];
        tc_fleet fleet = {
            base, devices, !job->devices_per_node && devices > TC_USUAL_NODE_SIZE ? TC_USUAL_NODE_SIZE : 0,
            .least_usd_hour = tc_job_has_own_price(job) ? job->usd_device_hour * (double)devices : NAN};
        TC_TRY(add_fleet(space, &fleet, err));
    }
    return TC_OK;
}

tc_status tc_space_add_fleets(tc_space *space, const tc_scenario *base, const tc_plan_problem *problem,
                              tc_error *err) {
    if (!problem->prices) {
        return add_own_fleets(space, base, err);
    }
    machine_kind kinds[MOST_KINDS];
    size_t count;
    TC_TRY(list_kinds(kinds, &count, base, problem, err));
    TC_TRY(add_single_machines(space, base, kinds, count, err));
    for (size_t i = 0; i < count; i++) {
        TC_TRY(add_clusters(space, base, &kinds[i], err));
    }
    return TC_OK;
}
