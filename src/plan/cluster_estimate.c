#include "plan/cluster_estimate.h"

#include "base/units.h"
#include "cost/interval.h"
#include "estimate/spot.h"
#include "base/notes.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_SERVERS_TRIED = 64 };

/* Where servers cost nothing that we know of, one must speed the run up by this much. */
#define WORTHWHILE_SPEEDUP 1.1

bool tc_wants_cluster(const tc_job *job) {
    return job->workers || job->strategy > TC_DATA_PARALLEL;
}

/* Whatever keeps the workers from computing is the price of data parallelism. */
static void share_out_time(tc_cluster_estimate *estimate) {
    const tc_workers *workers = estimate->workers;
    tc_time *time = &estimate->time;
    double device_s = 0, joules = 0, computing = 0;
    for (size_t i = 0; i < workers->cluster.group_count; i++) {
        const tc_worker_pace *worker = &estimate->pace.workers[i];
        double count = workers->cluster.groups[i].count;
        double there_s = count * (time->total_s - estimate->run.seconds + estimate->run.present_s[i]);
        device_s += there_s;
        joules += there_s * (workers->kinds[i].device ? workers->kinds[i].power_w : NAN);
        computing += count / (double)workers->job.devices * worker->compute_s /
                     (worker->compute_s + worker->exchange_s + worker->waiting_s);
    }
    time->power_w = joules / time->total_s;
    time->part_s[TC_TIME_COMPUTE] = time->step_s * computing;
    time->part_s[TC_TIME_DATA_PARALLEL] = time->step_s * fmax(0, 1 - computing);
    estimate->rental.gpu_hours = device_s / TC_HOUR_S;
}

/* Traffic is the same with any number of servers. */
static tc_server_advice weigh_servers(const tc_workers *workers, const tc_cluster_quote *bill,
                                      double step_s) {
    tc_cluster_run run;
    tc_cluster other = workers->cluster;
    double now = other.servers, each_usd_hour = bill->servers_usd_hour / now;
    bool priced = each_usd_hour > 0;
    other.servers = now + 1;
    double speedup = step_s / tc_workers_step_s(&run, workers, &other);
    double cost_ratio = priced ? (1 + each_usd_hour / bill->usd_hour) / speedup : NAN;
    other.servers = 1;
    for (double before_s = tc_workers_step_s(&run, workers, &other); other.servers < MOST_SERVERS_TRIED;) {
        double usd_hour = bill->usd_hour + (other.servers++ - now) * each_usd_hour,
               after_s = tc_workers_step_s(&run, workers, &other);
        if (!(before_s / after_s > (priced ? 1 + each_usd_hour / usd_hour : WORTHWHILE_SPEEDUP))) {
            other.servers--;
            break;
        }
        before_s = after_s;
    }
    return (tc_server_advice){speedup, cost_ratio, other.servers,
                              priced ? cost_ratio < 1 : speedup > WORTHWHILE_SPEEDUP};
}

static void note_strategy(const tc_job *job, json_t *notes) {
    if (job->strategy == TC_PARAMETER_AVERAGING && job->averaging_frequency > 1 && job->devices > 1) {
        tc_note(
            notes,
            "Workers drift apart between averages, which can cost accuracy; this forecast is of time alone.");
    }
    if (job->strategy == TC_PARAMETER_SERVER) {
        tc_note(notes,
                "Servers are as fast for each byte as TensorFlow 1.10's on 4 vCPUs, and a given step_s "
                "includes the exchange with one.");
    }
}

/* A worker of an elastic cluster is revoked alone: it loses the step in hand, waits, and starts again. */
static tc_status expect_elastic(tc_spot_outlook *out, tc_session *session,
                                const tc_cluster_estimate *estimate, const tc_spot_place *place,
                                tc_error *err) {
    const tc_time *time = &estimate->time;
    const tc_spot_rates *rates;
    tc_spot_zones zones;
    TC_TRY(tc_session_spot_rates(&rates, session, err));
    tc_spot_rates_match(&zones, rates, place, estimate->notes);
    tc_spot_job worker = {time->total_s - time->setup_s, 1, estimate->bill.startup_s + time->setup_s,
                          .interval_s = time->step_s};
    tc_spot_outlook one = tc_spot_expect(&worker, &zones);
    /* The more workers, the nearer their sum comes to its mean. */
    double workers = (double)estimate->workers->job.devices;
    double spread = sqrt(log1p(expm1(one.spread * one.spread) / workers));
    *out = (tc_spot_outlook){
        one.elapsed_s, one.paid_s, one.revocations * workers, one.elapsed_s * exp(-spread * spread / 2),
        spread,        NAN};
    tc_note_detail(estimate->notes, "A revoked worker is replaced while the others go on.");
    return TC_OK;
}

static bool lists_revocations(const tc_cluster *cluster) {
    bool listed = false;
    for (size_t i = 0; i < cluster->group_count; i++) {
        listed |= isfinite(cluster->groups[i].revoked_at_s);
    }
    return listed;
}

static tc_status count_revocations(tc_cluster_estimate *estimate, tc_session *session, tc_error *err) {
    const tc_workers *workers = estimate->workers;
    tc_rental *rental = &estimate->rental;
    tc_cluster_quote *bill = &estimate->bill;
    const tc_offer *offer = rental->quote.offer;
    if (lists_revocations(&workers->cluster)) {
        tc_note(estimate->notes, "Only the revocations that the job lists are counted.");
        return TC_OK;
    }
    tc_spot_place place = {
        offer ? offer->cloud : workers->job.cloud, offer ? offer->region : workers->job.region,
        workers->all_named ? workers->kinds->device->name : NULL, offer ? offer->count : 1};
    TC_TRY(workers->job.strategy == TC_DATA_PARALLEL
               ? tc_session_spot_outlook(&rental->outlook, session, &workers->fullest, &estimate->time,
                                         &place, rental->quote.nodes, bill->startup_s, estimate->notes, err)
               : expect_elastic(&rental->outlook, session, estimate, &place, err));
    /* Servers are on demand, and are paid for while workers are awaited. */
    bill->workers_usd *= rental->outlook.paid_s / rental->elapsed_s;
    bill->servers_usd *= rental->outlook.elapsed_s / rental->elapsed_s;
    rental->quote.cost_usd = bill->cost_usd = bill->workers_usd + bill->servers_usd + bill->traffic_usd;
    rental->elapsed_s = rental->outlook.elapsed_s;
    return TC_OK;
}

static tc_status rent(tc_cluster_estimate *estimate, tc_session *session, tc_error *err) {
    const tc_workers *workers = estimate->workers;
    const tc_cluster_quote *bill = &estimate->bill;
    tc_rental *rental = &estimate->rental;
    bool revocable = workers->job.market == TC_SPOT && !isnan(estimate->time.total_s);
    TC_TRY(tc_workers_quote(&estimate->bill, estimate->rented, session, workers, &estimate->run,
                            estimate->time.setup_s + workers->job.overhead_s, workers->job.market,
                            estimate->notes, err));
    rental->quote = (tc_quote){.offer = estimate->rented->quote.offer,
                               .spot = workers->job.market == TC_SPOT,
                               .usd_hour = bill->usd_hour,
                               .startup_s = bill->startup_s,
                               .cost_usd = bill->cost_usd};
    for (size_t i = 0; i < workers->cluster.group_count; i++) {
        rental->quote.nodes += ceil(workers->cluster.groups[i].count / workers->cluster.workers_per_machine);
    }
    rental->elapsed_s = bill->startup_s + estimate->time.total_s;
    return revocable ? count_revocations(estimate, session, err) : TC_OK;
}

/* A step that the user timed needs no backing of ours. */
static bool rests_on_unmeasured(const tc_workers *workers) {
    bool found = false;
    for (const tc_worker_kind *kind = workers->kinds; kind < workers->kinds + workers->cluster.group_count;
         kind++) {
        found |= kind->spread > 0 && tc_is_unmeasured(kind->device);
    }
    return found;
}

tc_status tc_cluster_estimate_open(tc_cluster_estimate *out, tc_session *session, const tc_scenario *unplaced,
                                   json_t *notes, tc_error *err) {
    out->workers = NULL;
    TC_TRY(tc_session_workers(&out->workers, session, unplaced, notes, err));
    const tc_workers *workers = out->workers;
    const tc_cluster *cluster = &workers->cluster;
    out->notes = notes;
    out->rental = (tc_rental){0};
    out->unmeasured = rests_on_unmeasured(workers);
    tc_workers_time(&out->time, &out->run, workers);
    if (isinf(out->time.step_s)) {
        double done = 0;
        for (size_t i = 0; i < cluster->group_count; i++) {
            done += out->run.batches[i] / (workers->steps * workers->batches_per_step);
        }
        return tc_bad_input(
            err, "every worker is revoked for good with %s of the run done; give one a replaced_after_s",
            tc_format_percent(done).text);
    }
    tc_cluster_steady_pace(&out->pace, cluster, NULL);
    share_out_time(out);
    TC_TRY(rent(out, session, err));
    note_strategy(&workers->job, notes);
    out->servers =
        cluster->servers > 0 ? weigh_servers(workers, &out->bill, out->time.step_s) : (tc_server_advice){0};
    return tc_forecast_max_batch(&out->max_batch_size, &workers->fullest, false, err);
}

void tc_cluster_estimate_close(tc_cluster_estimate *estimate) {
    free(estimate->workers);
    estimate->workers = NULL;
}
