/* A cluster's estimate as JSON. */
#include "base/notes.h"
#include "base/units.h"
#include "estimate/forecast_json.h"
#include "plan/cluster_estimate.h"

#include <math.h>
#include <stdlib.h>

#define STALENESS                                                                                            \
    "Staleness costs accuracy: asynchronous workers apply gradients of old weights. ResNet-32 on CIFAR-10 "  \
    "reached about 93% with one worker, 91% with four and 89% with eight in the same number of steps (Li "   \
    "and others, ICAC 2019). This forecast is of time alone."

static bool is_stale(tc_strategy strategy, int64_t workers) {
    return strategy == TC_PARAMETER_SERVER && workers > 1;
}

json_t *tc_cluster_workers_to_json(const tc_cluster_estimate *estimate) {
    const tc_workers *workers = estimate->workers;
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
        tc_json_set_number(row, "compute_s", estimate->pace.workers[i].compute_s);
        tc_json_set_number(row, "exchange_s", estimate->pace.workers[i].exchange_s);
        tc_json_set_number(row, "waiting_s", estimate->pace.workers[i].waiting_s);
        tc_json_set_number(row, "share_of_work",
                           estimate->run.batches[i] / (workers->steps * workers->batches_per_step));
        tc_json_set_number(row, "present_s", isnan(estimate->run.seconds) ? NAN : estimate->run.present_s[i]);
        json_object_set_new(row, "offer", tc_quote_to_json(&estimate->rented[i].quote));
        json_array_append_new(list, row);
    }
    return list;
}

/* Traffic does not stretch with the time. */
void tc_put_cluster_cost(json_t *result, const tc_cluster_estimate *estimate) {
    const tc_time *time = &estimate->time;
    double traffic_usd = estimate->bill.traffic_usd;
    tc_rental machines = estimate->rental;
    machines.quote.cost_usd -= traffic_usd;
    tc_json_set_number(result, "cost_usd_low",
                       traffic_usd + tc_rental_at(&machines, time, time->step_s_low).cost_usd);
    tc_json_set_number(result, "cost_usd_high",
                       traffic_usd + tc_rental_at(&machines, time, time->step_s_high).cost_usd);
    json_object_set_new(result, "offer", tc_quote_to_json(&estimate->rented->quote));
}

static json_t *cost_to_json(const tc_cluster_quote *bill) {
    json_t *parts = json_object();
    tc_json_set_number(parts, "workers_usd", bill->workers_usd);
    tc_json_set_number(parts, "servers_usd", isnan(bill->cost_usd) ? NAN : bill->servers_usd);
    tc_json_set_number(parts, "traffic_usd", isnan(bill->cost_usd) ? NAN : bill->traffic_usd);
    return parts;
}

/* A worker that names no device leaves memory unknown. */
static void put_memory(json_t *result, const tc_cluster_estimate *estimate) {
    const tc_workers *workers = estimate->workers;
    json_t *memory = json_object(), *value;
    const char *key;
    tc_put_memory(memory, &workers->memory, estimate->max_batch_size);
    json_object_foreach(memory, key, value) {
        json_object_set(result, key, workers->all_named ? value : json_null());
    }
    json_decref(memory);
    tc_put_breakdown(result, &estimate->time, &workers->memory);
    if (!workers->all_named) {
        json_object_set_new(json_object_get(result, "breakdown"), "memory", json_null());
    }
}

static json_t *servers_to_json(const tc_cluster_estimate *estimate) {
    const tc_server_advice *advice = &estimate->servers;
    return json_pack("{so so so so sb so}", "count", tc_json_number(estimate->workers->cluster.servers),
                     "load", tc_json_number(estimate->pace.server_load), "speedup_with_another",
                     tc_json_number(advice->speedup), "cost_ratio_with_another",
                     tc_json_number(advice->cost_ratio), "another_pays", advice->another_pays, "best_count",
                     tc_json_number(advice->best_count));
}

json_t *tc_cluster_estimate_to_json(const tc_cluster_estimate *estimate) {
    const tc_workers *workers = estimate->workers;
    const tc_cluster *cluster = &workers->cluster;
    json_t *result = json_object();
    tc_json_set_string(result, "model", workers->fullest.graph->name);
    tc_json_set_string(result, "device", workers->all_named ? workers->fullest.device->name : NULL);
    json_object_set_new(result, "device_is_unmeasured", json_boolean(estimate->unmeasured));
    tc_json_set_string(result, "strategy", tc_job_choice("strategy", (int)cluster->strategy));
    tc_put_basis(result, &workers->fullest);
    tc_put_time(result, &workers->fullest, &estimate->time);
    tc_put_rental(result, &estimate->rental, &estimate->time);
    tc_put_cluster_cost(result, estimate);
    json_object_set_new(result, "cost", cost_to_json(&estimate->bill));
    put_memory(result, estimate);
    json_object_set_new(result, "advice", json_array());
    tc_json_set_number(result, "exchange_bytes", cluster->up_bytes);
    json_object_set_new(result, "workers", tc_cluster_workers_to_json(estimate));
    json_object_set_new(result, "servers", cluster->servers > 0 ? servers_to_json(estimate) : json_null());
    json_object_set_new(result, "job", tc_job_to_json(&workers->job));
    json_object_set_new(result, "warnings",
                        is_stale(cluster->strategy, workers->job.devices) ? json_pack("[s]", STALENESS)
                                                                          : json_array());
    tc_notes_put(result, estimate->notes);
    return result;
}

static tc_status open_last_warned(void **out, tc_session *session, tc_error *err) {
    (void)session;
    *out = calloc(1, sizeof(unsigned long));
    return *out ? TC_OK : tc_no_memory(err);
}

void tc_cluster_warn(tc_session *session, tc_strategy strategy, int64_t workers) {
    static const tc_service service = {open_last_warned, free};
    unsigned long *last_warned, request = tc_session_request_number(session);
    if (is_stale(strategy, workers) && tc_session_service(&last_warned, session, &service, NULL) == TC_OK &&
        *last_warned != request) {
        *last_warned = request;
        tc_session_warn(session, "%s", STALENESS);
    }
}
