#include "plan/cluster.h"

#include "estimate/billing.h"

#include <math.h>

#define TCP_PAYLOAD_SHARE (1448.0 / 1514) /* of an Ethernet frame */
#define HOP_S 1e-4                        /* one message between machines of a region */

/* DistributedDataParallel's defaults. */
#define FIRST_BUCKET_BYTES 0x1p20
#define BUCKET_BYTES (25 * 0x1p20)

tc_status tc_cluster_calibration_load(tc_cluster_calibration *out, tc_error *err) {
    static const char name[] = "cluster-calibration.json";
    const struct {
        const char *key;
        double *value;
    } rows[] = {{"server_bytes_per_s", &out->server_bytes_per_s},
                {"server_scaling", &out->server_scaling},
                {"queueing", &out->queueing},
                {"wan_bytes_per_s", &out->wan_bytes_per_s},
                {"wan_window_bytes", &out->wan_window_bytes},
                {"spread", &out->spread}};
    json_t *file;
    TC_TRY(tc_json_read_data(&file, name, err));
    tc_status status = tc_json_get_number(file, "version") == 1
                           ? TC_OK
                           : tc_bad_input(err, "%s: this traincast reads only version 1", name);
    for (size_t i = 0; i < TC_COUNT_OF(rows) && status == TC_OK; i++) {
        *rows[i].value = tc_json_get_number(file, rows[i].key);
        status = *rows[i].value > 0
                     ? TC_OK
                     : tc_bad_input(err, "%s: %s must be a positive number", name, rows[i].key);
    }
    json_decref(file);
    return status;
}

double tc_tcp_bytes_per_s(double gbps) {
    return gbps * 1e9 / 8 * TCP_PAYLOAD_SHARE;
}

double tc_cluster_worker_count(const tc_cluster *cluster) {
    double count = 0;
    for (size_t i = 0; i < cluster->group_count; i++) {
        count += cluster->groups[i].count;
    }
    return count;
}

static double present_in(const tc_cluster *cluster, const double *present, size_t group) {
    return present ? present[group] : cluster->groups[group].count;
}

static double wan_s_per_byte(const tc_cluster *cluster, double round_trip_s) {
    const tc_cluster_calibration *fitted = cluster->calibration;
    return round_trip_s > 0 ? 1 / fitted->wan_bytes_per_s + round_trip_s / fitted->wan_window_bytes : 0;
}

/* What one worker's step costs one server, which sends to one worker while it receives from another. */
static double service_s(const tc_cluster *cluster, double link_rate) {
    return fmax(cluster->down_bytes, cluster->up_bytes) / link_rate +
           (cluster->down_bytes + cluster->up_bytes) / cluster->calibration->server_bytes_per_s;
}

static tc_worker_pace unhindered_pace(const tc_cluster *cluster, const tc_worker_group *group,
                                      double served_s) {
    /* A time that is not even twice the exchange was hardly measured with it. */
    double included_s =
        group->includes_exchange ? service_s(cluster, tc_tcp_bytes_per_s(TC_SLOW_NETWORK_GBPS)) : 0;
    double compute_s = fmax(group->step_s - included_s, group->step_s / 2);
    /* A worker fetches before it pushes, over its own link. A distant one computes as the layers trickle in.
     */
    double bytes = cluster->exchange_scale * (cluster->down_bytes + cluster->up_bytes);
    double exchange_s = fmax(served_s, bytes / cluster->link_rate);
    return (tc_worker_pace){
        compute_s, fmax(exchange_s, bytes * wan_s_per_byte(cluster, group->round_trip_s) - compute_s)};
}

/* A closed queue. The wait is Pollaczek and Khinchine's for the load of the other workers, and the load is
 * what the workers bring when they wait so long. */
static void pace_with_servers(tc_cluster_pace *out, const tc_cluster *cluster, const double *present,
                              double count) {
    const tc_cluster_calibration *fitted = cluster->calibration;
    double served_s = cluster->exchange_scale * service_s(cluster, cluster->link_rate) /
                      pow(cluster->servers, fitted->server_scaling);
    for (size_t i = 0; i < cluster->group_count; i++) {
        out->workers[i] = unhindered_pace(cluster, &cluster->groups[i], served_s);
    }
    double low = 0, high = 1;
    for (int halving = 0; halving < 45; halving++) {
        double load = (low + high) / 2;
        double waiting_s = fitted->queueing * served_s * fmax(0, 1 - 1 / count) * load / (1 - load);
        out->batches_per_s = 0;
        for (size_t i = 0; i < cluster->group_count; i++) {
            tc_worker_pace *worker = &out->workers[i];
            worker->waiting_s = waiting_s;
            out->batches_per_s +=
                present_in(cluster, present, i) / (worker->compute_s + worker->exchange_s + waiting_s);
        }
        *(out->batches_per_s * served_s > load ? &low : &high) = load;
    }
    out->server_load = out->batches_per_s * served_s;
}

/* A ring all-reduce (Patarasuk and Yuan, 2009) goes at the pace of its slowest hop. */
static double ring_s(double members, double bytes, double s_per_byte, double hop_s) {
    return members > 1 ? 2 * (members - 1) * (bytes / members * s_per_byte + hop_s) : 0;
}

/* Only the last bucket must wait for the end of the backward pass. */
static double exposed_s(const tc_cluster *cluster, double exchange_s, double step_s) {
    double bytes = cluster->up_bytes;
    double last_share =
        bytes > 2 * FIRST_BUCKET_BYTES ? fmin(bytes - FIRST_BUCKET_BYTES, BUCKET_BYTES) / bytes : 1;
    return fmax(last_share * exchange_s, exchange_s - cluster->overlap_share * step_s);
}

/* Between regions, or where the step or the link was measured and not forecast. */
static double tcp_exchange_s(const tc_cluster *cluster, double count, double step_s, double round_trip_s) {
    double s_per_byte = fmax(1 / cluster->link_rate, wan_s_per_byte(cluster, round_trip_s));
    double exchange_s =
        ring_s(fmin(count, cluster->workers_per_machine), cluster->up_bytes, 1 / cluster->peer_rate, 0) +
        ring_s(ceil(count / cluster->workers_per_machine), cluster->up_bytes, s_per_byte,
               HOP_S + round_trip_s / 2);
    return exposed_s(cluster, cluster->exchange_scale * exchange_s, step_s) / cluster->frequency;
}

static void pace_in_step(tc_cluster_pace *out, const tc_cluster *cluster, const double *present,
                         double count) {
    double slowest_s = 0, round_trip_s = 0, together_s = 0, all = tc_cluster_worker_count(cluster);
    /* A ring of N sends (N - 1) / N of the payload. */
    double share = count > 1 ? (1 - 1 / count) / (1 - 1 / all) : 0;
    bool forecast = true;
    for (size_t i = 0; i < cluster->group_count; i++) {
        const tc_worker_group *group = &cluster->groups[i];
        if (present_in(cluster, present, i) > 0) {
            slowest_s = fmax(slowest_s, group->step_s);
            round_trip_s = fmax(round_trip_s, group->round_trip_s);
            together_s = fmax(together_s, group->step_s + cluster->exchange_scale * share * group->shared_s);
            forecast = forecast && !isnan(group->shared_s);
        }
    }
    double exchange_s = forecast && round_trip_s == 0
                            ? together_s - slowest_s
                            : tcp_exchange_s(cluster, count, slowest_s, round_trip_s);
    for (size_t i = 0; i < cluster->group_count; i++) {
        double step_s = cluster->groups[i].step_s;
        out->workers[i] = (tc_worker_pace){step_s, exchange_s, fmax(0, slowest_s - step_s)};
    }
    out->batches_per_s = count > 0 ? count / (slowest_s + exchange_s) : 0;
    out->server_load = NAN;
}

void tc_cluster_steady_pace(tc_cluster_pace *out, const tc_cluster *cluster, const double *present) {
    double count = 0;
    for (size_t i = 0; i < cluster->group_count; i++) {
        count += present_in(cluster, present, i);
    }
    (cluster->strategy == TC_PARAMETER_SERVER ? pace_with_servers : pace_in_step)(out, cluster, present,
                                                                                  count);
}

/* Counts who is there at `now_s`, and returns when that next changes. */
static double take_roll(double *present, const tc_cluster *cluster, double now_s) {
    double change_s = INFINITY;
    for (size_t i = 0; i < cluster->group_count; i++) {
        const tc_worker_group *group = &cluster->groups[i];
        const double events_s[] = {group->joins_at_s, group->revoked_at_s,
                                   group->revoked_at_s + group->replaced_after_s};
        size_t past = 0;
        while (past < TC_COUNT_OF(events_s) && events_s[past] <= now_s) {
            past++;
        }
        present[i] = past % 2 ? group->count : 0;
        change_s = past < TC_COUNT_OF(events_s) ? fmin(change_s, events_s[past]) : change_s;
    }
    return change_s;
}

void tc_cluster_follow(tc_cluster_run *out, const tc_cluster *cluster, double batches) {
    double present[TC_MOST_WORKER_GROUPS];
    tc_cluster_pace pace;
    *out = (tc_cluster_run){0};
    for (bool done = false; !done;) {
        double change_s = take_roll(present, cluster, out->seconds);
        tc_cluster_steady_pace(&pace, cluster, present);
        double end_s = fmin(change_s, out->seconds + fmax(batches, 1e-9) / pace.batches_per_s);
        for (size_t i = 0; i < cluster->group_count; i++) {
            const tc_worker_pace *worker = &pace.workers[i];
            if (present[i] > 0) {
                double made = present[i] * (end_s - out->seconds) /
                              (worker->compute_s + worker->exchange_s + worker->waiting_s);
                out->batches[i] += made;
                out->present_s[i] += end_s - out->seconds;
                batches -= made;
            }
        }
        out->seconds = end_s;
        done = end_s < change_s || isinf(end_s);
    }
}
