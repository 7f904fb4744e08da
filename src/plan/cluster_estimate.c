#include "plan/cluster_estimate.h"

#include "plan/workers.h"
#include "base/units.h"
#include "cost/interval.h"
#include "estimate/forecast_json.h"
#include "base/notes.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_SERVERS_TRIED = 64 };

/* Where servers cost nothing that we know of, one must speed the run up by this much. */
#define WORTHWHILE_SPEEDUP 1.1

bool tc_wants_cluster(const tc_job *job) {
    return job->workers || job->strategy > TC_DATA_PARALLEL;
}

static void put_time(json_t *result, tc_time *time, const tc_workers *workers, const tc_cluster_run *run) {
    const tc_cluster *cluster = &workers->cluster;
    double device_s = 0, joules = 0;
    for (size_t i = 0; i < cluster->group_count; i++) {
        double there_s = cluster->groups[i].count * (time->total_s - run->seconds + run->present_s[i]);
        device_s += there_s;
        joules += there_s * (workers->kinds[i].device ? workers->kinds[i].power_w : NAN);
    }
    time->power_w = joules / time->total_s;
    tc_put_time(result, &workers->fullest, time);
    tc_json_set_number(result, "gpu_hours", device_s / TC_HOUR_S);
}

static json_t *describe_workers(const tc_workers *workers, const tc_cluster_pace *pace,
                                const tc_cluster_run *run, const tc_rented_group *rented) {
    json_t *list = json_array();
    for (size_t i = 0; i < workers->cluster.group_count; i++) {
        const tc_worker_kind *kind = &workers->kinds[i];
        const tc_worker_group *group = &workers->cluster.groups[i];
        json_t *row = json_object();
        tc_json_set_string(row, "device", kind->device ? kind->device->name : NULL);
        tc_json_set_number(row, "count", group->count);
        tc_json_set_string(row, "region", kind->region);
        tc_json_set_number(row, "step_s", group->step_s);
        tc_json_set_string(row, "basis", kind->basis);
        tc_json_set_number(row, "compute_s", pace->workers[i].compute_s);
        tc_json_set_number(row, "exchange_s", pace->workers[i].exchange_s);
        tc_json_set_number(row, "waiting_s", pace->workers[i].waiting_s);
        tc_json_set_number(row, "share_of_work",
                           run->batches[i] / (workers->steps * workers->batches_per_step));
        tc_json_set_number(row, "present_s", isnan(run->seconds) ? NAN : run->present_s[i]);
        json_object_set_new(row, "offer", tc_quote_to_json(&rented[i].quote));
        json_array_append_new(list, row);
    }
    return list;
}

static void put_cost(json_t *result, const tc_cluster_quote *bill, const tc_rented_group *rented,
                     const tc_time *time) {
    json_t *parts = json_object();
    tc_json_set_number(result, "cost_usd", bill->cost_usd);
    tc_json_set_number(result, "cost_usd_low",
                       bill->traffic_usd + (bill->cost_usd - bill->traffic_usd) *
                                               tc_json_get_number(result, "total_s_low") / time->total_s);
    tc_json_set_number(result, "cost_usd_high",
                       bill->traffic_usd + (bill->cost_usd - bill->traffic_usd) *
                                               tc_json_get_number(result, "total_s_high") / time->total_s);
    tc_json_set_number(result, "usd_hour", bill->usd_hour);
    json_object_set_new(result, "cost_is_lower_bound", json_boolean(rented->quote.approximate));
    json_object_set_new(result, "offer", tc_quote_to_json(&rented->quote));
    tc_json_set_number(parts, "workers_usd", bill->workers_usd);
    tc_json_set_number(parts, "servers_usd", isnan(bill->cost_usd) ? NAN : bill->servers_usd);
    tc_json_set_number(parts, "traffic_usd", isnan(bill->cost_usd) ? NAN : bill->traffic_usd);
    json_object_set_new(result, "cost", parts);
}

static tc_status put_memory(json_t *result, const tc_workers *workers, const tc_cluster_pace *pace,
                            tc_time *time, tc_error *err) {
    int64_t max_batch_size;
    TC_TRY(tc_forecast_max_batch(&max_batch_size, &workers->fullest, false, err));
    json_t *memory = json_object(), *value;
    const char *key;
    tc_put_memory(memory, &workers->memory, max_batch_size);
    json_object_foreach(memory, key, value) {
        json_object_set(result, key, workers->all_named ? value : json_null());
    }
    json_decref(memory);
    /* Whatever keeps the workers from computing is the price of data parallelism. */
    double computing = 0;
    for (size_t i = 0; i < workers->cluster.group_count; i++) {
        const tc_worker_pace *worker = &pace->workers[i];
        computing += workers->cluster.groups[i].count / workers->job.devices * worker->compute_s /
                     (worker->compute_s + worker->exchange_s + worker->waiting_s);
    }
    time->part_s[TC_TIME_COMPUTE] = time->step_s * computing;
    time->part_s[TC_TIME_DATA_PARALLEL] = time->step_s * fmax(0, 1 - computing);
    tc_put_breakdown(result, time, &workers->memory);
    if (!workers->all_named) {
        json_object_set_new(json_object_get(result, "breakdown"), "memory", json_null());
    }
    return TC_OK;
}

/* What one more server would do, and the number that costs least. Traffic is the same with any number. */
static json_t *weigh_servers(const tc_workers *workers, const tc_cluster_pace *pace,
                             const tc_cluster_quote *bill, double step_s) {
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
    return json_pack("{so so so so sb so}", "count", tc_json_number(now), "load",
                     tc_json_number(pace->server_load), "speedup_with_another", tc_json_number(speedup),
                     "cost_ratio_with_another", tc_json_number(cost_ratio), "another_pays",
                     priced ? cost_ratio < 1 : speedup > WORTHWHILE_SPEEDUP, "best_count",
                     tc_json_number(other.servers));
}

static json_t *list_warnings(const tc_workers *workers, json_t *notes) {
    json_t *warnings = json_array();
    const tc_job *job = &workers->job;
    if (job->strategy == TC_PARAMETER_SERVER && job->devices > 1) {
        tc_note(warnings,
                "Staleness costs accuracy: asynchronous workers apply gradients of old weights. ResNet-32 on "
                "CIFAR-10 reached about 93%% with one worker, 91%% with four and 89%% with eight in the same "
                "number of steps (Li and others, ICAC 2019). This forecast is of time alone.");
    }
    if (job->strategy == TC_PARAMETER_AVERAGING && job->averaging_frequency > 1 && job->devices > 1) {
        tc_note(
            notes,
            "Workers drift apart between averages, which can cost accuracy; this forecast is of time alone.");
    }
    if (job->strategy == TC_PARAMETER_SERVER) {
        tc_note(
            notes,
            "Servers are as fast for each byte as TensorFlow 1.10's on 4 vCPUs, and a given step_s includes "
            "the exchange with one.");
    }
    if (job->market == TC_SPOT) {
        tc_note(notes, "Only the revocations that the job lists are counted; `traincast simulate` draws them "
                       "at random.");
    }
    return warnings;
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

static tc_status fill(json_t *result, tc_session *session, const tc_workers *workers, json_t *notes,
                      tc_error *err) {
    const tc_cluster *cluster = &workers->cluster;
    tc_cluster_run run;
    tc_cluster_pace pace;
    tc_cluster_quote bill;
    tc_rented_group rented[TC_MOST_WORKER_GROUPS];
    tc_time time;
    tc_workers_time(&time, &run, workers);
    if (isinf(time.step_s)) {
        double done = 0;
        for (size_t i = 0; i < cluster->group_count; i++) {
            done += run.batches[i] / (workers->steps * workers->batches_per_step);
        }
        return tc_bad_input(
            err, "every worker is revoked for good with %s of the run done; give one a replaced_after_s",
            tc_format_percent(done).text);
    }
    tc_cluster_steady_pace(&pace, cluster, NULL);
    tc_json_set_string(result, "model", workers->fullest.graph->name);
    tc_json_set_string(result, "device", workers->all_named ? workers->fullest.device->name : NULL);
    json_object_set_new(result, "device_is_unmeasured", json_boolean(rests_on_unmeasured(workers)));
    tc_json_set_string(result, "strategy", tc_job_choice("strategy", (int)cluster->strategy));
    put_time(result, &time, workers, &run);
    TC_TRY(tc_workers_quote(&bill, rented, session, workers, &run, time.setup_s + workers->job.overhead_s,
                            workers->job.market, notes, err));
    put_cost(result, &bill, rented, &time);
    TC_TRY(put_memory(result, workers, &pace, &time, err));
    json_object_set_new(result, "advice", json_array());
    tc_json_set_number(result, "exchange_bytes", cluster->up_bytes);
    json_object_set_new(result, "workers", describe_workers(workers, &pace, &run, rented));
    json_object_set_new(result, "servers",
                        cluster->servers > 0 ? weigh_servers(workers, &pace, &bill, time.step_s)
                                             : json_null());
    json_object_set_new(result, "job", tc_job_to_json(&workers->job));
    json_object_set_new(result, "warnings", list_warnings(workers, notes));
    tc_notes_put(result, notes);
    return TC_OK;
}

tc_status tc_cluster_estimate(json_t **out, tc_session *session, const tc_scenario *unplaced, json_t *notes,
                              tc_error *err) {
    tc_workers *workers;
    TC_TRY(tc_session_workers(&workers, session, unplaced, notes, err));
    json_t *result = json_object();
    tc_status status = fill(result, session, workers, notes, err);
    free(workers);
    if (status != TC_OK) {
        json_decref(result);
        return status;
    }
    *out = result;
    return TC_OK;
}

static tc_status open_last_warned(void **out, tc_session *session, tc_error *err) {
    (void)session;
    *out = calloc(1, sizeof(unsigned long));
    return *out ? TC_OK : tc_no_memory(err);
}

void tc_cluster_warn(tc_session *session, const json_t *result) {
    static const tc_service service = {open_last_warned, free};
    const json_t *warnings = json_object_get(result, "warnings");
    unsigned long *last_warned, request = tc_session_request_number(session);
    if (json_array_size(warnings) > 0 && tc_session_service(&last_warned, session, &service, NULL) == TC_OK) {
        if (*last_warned == request) {
            return;
        }
        *last_warned = request;
    }
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        tc_session_warn(session, "%s", json_string_value(json_array_get(warnings, i)));
    }
}
