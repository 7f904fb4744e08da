/* What a cluster's run costs. */
#include "estimate/prices.h"
#include "plan/workers.h"

#include <math.h>

static bool first_in_region(const tc_workers *workers, size_t index) {
    const char *region = workers->kinds[index].region;
    for (size_t i = 0; region && i < index; i++) {
        if (workers->kinds[i].region && tc_same_name(workers->kinds[i].region, region)) {
            return false;
        }
    }
    return true;
}

static tc_rented_group rent(const tc_workers *workers, const tc_cluster_run *run, size_t index) {
    const tc_cluster *cluster = &workers->cluster;
    const tc_worker_kind *kind = &workers->kinds[index];
    double count = cluster->groups[index].count, exchanges = run->batches[index];
    if (cluster->servers == 0) {
        /* A ring enters and leaves each region once, with nearly twice the payload. */
        exchanges *= first_in_region(workers, index) * 2 * (1 - 1.0 / workers->job.devices) /
                     (count * cluster->frequency);
    }
    return (tc_rented_group){kind->device,
                             count,
                             kind->region,
                             exchanges * cluster->up_bytes,
                             exchanges * cluster->down_bytes,
                             count * kind->power_w};
}

/* Workers that share machines are priced as any other job's devices are. */
static tc_status quote_shared(tc_cluster_quote *out, tc_rented_group *group, tc_session *session,
                              const tc_job *job, double total_s, json_t *notes, tc_error *err) {
    const tc_quote *quote = &group->quote;
    TC_TRY(tc_session_quote(&group->quote, session, job, &(tc_job){0}, group->device, total_s, group->power_w,
                            notes, err));
    *out = (tc_cluster_quote){.workers_usd = quote->cost_usd, .startup_s = quote->startup_s};
    if (quote->offer) {
        out->cloud = quote->offer->cloud;
        out->hub_region = quote->offer->region;
        out->servers_usd_hour = job->parameter_servers * quote->terms->server_usd_hour;
        out->servers_usd = out->servers_usd_hour * tc_billed_s(quote->terms, total_s) / TC_HOUR_S;
    }
    out->usd_hour = quote->usd_hour + out->servers_usd_hour;
    out->cost_usd = out->workers_usd + out->servers_usd;
    return TC_OK;
}

tc_status tc_workers_quote(tc_cluster_quote *out, tc_rented_group *groups, tc_session *session,
                           const tc_workers *workers, const tc_cluster_run *run, double fixed_s,
                           tc_market market, json_t *notes, tc_error *err) {
    const tc_cluster *cluster = &workers->cluster;
    tc_job job = workers->job;
    tc_prices *prices;
    job.market = market;
    for (size_t i = 0; i < cluster->group_count; i++) {
        groups[i] = rent(workers, run, i);
    }
    if (!workers->all_named && !(job.usd_device_hour > 0 && job.usd_kwh == 0)) {
        tc_note(notes, "A worker names no device, so memory and cost are not known.");
        *out = (tc_cluster_quote){NULL, NULL, NAN, NAN, NAN, NAN, NAN, NAN, 0};
        return TC_OK;
    }
    if (cluster->group_count == 1 && cluster->workers_per_machine > 1 && !groups->region) {
        TC_TRY(quote_shared(out, groups, session, &job, run->seconds + fixed_s, notes, err));
    } else {
        TC_TRY(tc_session_prices(&prices, session, err));
        TC_TRY(tc_quote_cluster(out, prices, &job, groups, cluster->group_count, workers->hub,
                                cluster->servers, run->seconds + fixed_s, notes, err));
    }
    for (size_t i = 0; i < cluster->group_count; i++) {
        double absent_usd = groups[i].quote.usd_hour * (run->seconds - run->present_s[i]) / TC_HOUR_S;
        out->workers_usd -= absent_usd;
        out->cost_usd -= absent_usd;
    }
    return TC_OK;
}
