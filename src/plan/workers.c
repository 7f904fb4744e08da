#include "plan/workers.h"

#include "base/surroundings.h"
#include "hardware/catalog.h"
#include "base/units.h"
#include "cost/interval.h"
#include "plan/regions.h"
#include "base/notes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_FREQUENCY 5
#define UNKNOWN_ROUND_TRIP_S 0.06 /* across a continent */
#define BACKWARD_SHARE 0.6        /* of a step with one pass */
#define PEER_EFFICIENCY 0.7

/* Judged, not fitted: the servers' rates rest on one model and framework, and an assumed network on nothing.
 */
#define SPREAD_OF_STATED_LINK 0.1
#define SPREAD_OF_SERVERS 0.25
#define SPREAD_OF_ASSUMED_LINK 0.5

/* Where a worker gives only its time, this settles the job's defaults, and so the bytes that it sends. */
#define TYPICAL_DEVICE "V100-SXM2-16GB"

#define MOMENT TC_FIELD_DURATION, .zero_allowed = true
static const tc_field worker_fields[] = {
    {{"device"}, TC_FIELD_JSON},    {{"count"}, TC_FIELD_COUNT, .most = TC_MAX_DEVICES},
    {{"region"}, TC_FIELD_TEXT},    {{"step_s"}, TC_FIELD_DURATION, .most = 1e9},
    {{"joins_at_s"}, MOMENT},       {{"revoked_at_s"}, MOMENT},
    {{"replaced_after_s"}, MOMENT}, {{0}}};

typedef struct {
    tc_cluster_calibration calibration;
    tc_csv regions;
} knowledge;

static void close_knowledge(void *state) {
    knowledge *known = state;
    tc_csv_free(&known->regions);
    free(known);
}

static tc_status open_knowledge(void **out, tc_session *session, tc_error *err) {
    (void)session;
    knowledge *known = calloc(1, sizeof *known);
    tc_status status = known ? tc_cluster_calibration_load(&known->calibration, err) : tc_no_memory(err);
    if (status != TC_OK || (status = tc_regions_load(&known->regions, err)) != TC_OK) {
        free(known);
        return status;
    }
    *out = known;
    return TC_OK;
}

static tc_status normalize_worker(json_t *entry, tc_error *err) {
    const char *key;
    json_t *value, *normal;
    if (!json_is_object(entry)) {
        return tc_bad_input(err, "must be an object, as in [{\"device\": \"K80\", \"count\": 4}]");
    }
    json_object_foreach(entry, key, value) {
        const tc_field *field = tc_field_find(worker_fields, key);
        if (!field || strcmp(field->info.name, key) != 0) {
            tc_nearest nearest = {.wanted = key};
            tc_field_offer_names(&nearest, worker_fields);
            return tc_bad_input(err, "unknown key \"%s\"%s", key, tc_nearest_hint(&nearest).text);
        }
        if (!json_is_null(value)) {
            TC_TRY(tc_field_normalize(&normal, field, value, err));
            json_object_iter_set_new(entry, json_object_key_to_iter(key), normal);
        }
    }
    return TC_OK;
}

static double number_or(const json_t *entry, const char *key, double fallback) {
    double value = tc_json_get_number(entry, key);
    return isnan(value) ? fallback : value;
}

static tc_status read_worker(tc_workers *workers, tc_session *session, json_t *entry, json_t *notes,
                             tc_error *err) {
    tc_worker_kind *kind = &workers->kinds[workers->cluster.group_count];
    tc_worker_group *group = &workers->cluster.groups[workers->cluster.group_count++];
    TC_TRY(normalize_worker(entry, err));
    *group = (tc_worker_group){.count = number_or(entry, "count", 1),
                               .step_s = number_or(entry, "step_s", 0),
                               .shared_s = NAN,
                               .joins_at_s = number_or(entry, "joins_at_s", 0),
                               .revoked_at_s = number_or(entry, "revoked_at_s", INFINITY),
                               .replaced_after_s = number_or(entry, "replaced_after_s", INFINITY)};
    group->includes_exchange = group->step_s > 0;
    *kind = (tc_worker_kind){.region = tc_json_get_string(entry, "region"), .basis = "given"};
    if (group->revoked_at_s < group->joins_at_s) {
        return tc_bad_input(err, "revoked_at_s is before joins_at_s");
    }
    if (isfinite(group->replaced_after_s) && isinf(group->revoked_at_s)) {
        return tc_bad_input(err, "replaced_after_s counts from revoked_at_s, which is missing");
    }
    json_t *device = json_object_get(entry, "device");
    device = device && !json_is_null(device) ? device : workers->job.device;
    if (!device && group->step_s == 0) {
        return tc_bad_input(err, "give a device, or the worker's measured step_s");
    }
    return device ? tc_session_device(&kind->device, session, device, notes, err) : TC_OK;
}

static tc_status read_workers(tc_workers *workers, tc_session *session, json_t *notes, tc_error *err) {
    const tc_job *job = &workers->job;
    if (!job->workers) {
        if (!job->device) {
            return tc_bad_input(err, "strategy is %s, which needs workers, or a device and devices",
                                tc_job_choice("strategy", (int)job->strategy));
        }
        json_t *entry = json_pack("{sI}", "count", (json_int_t)(job->devices > 0 ? job->devices : 1));
        tc_status status = read_worker(workers, session, entry, notes, err);
        json_decref(entry);
        return status;
    }
    size_t count = json_is_array(job->workers) ? json_array_size(job->workers) : 1;
    if (count == 0 || count > TC_MOST_WORKER_GROUPS) {
        return tc_bad_input(err, "workers must have from 1 to %d entries; count joins workers that are alike",
                            TC_MOST_WORKER_GROUPS);
    }
    for (size_t i = 0; i < count; i++) {
        tc_status status = read_worker(
            workers, session, json_is_array(job->workers) ? json_array_get(job->workers, i) : job->workers,
            notes, err);
        if (status != TC_OK) {
            tc_error_prefix(err, "workers[%zu]", i);
            return status;
        }
    }
    double total = tc_cluster_worker_count(&workers->cluster);
    if (total > TC_MAX_DEVICES) {
        return tc_bad_input(err, "workers adds up to %s, over the limit of %s devices",
                            tc_format_integer(total).text, tc_format_integer(TC_MAX_DEVICES).text);
    }
    if (job->devices > 0 && job->devices != total) {
        return tc_bad_input(err, "devices is %lld, but workers adds up to %.0f; leave devices out",
                            (long long)job->devices, total);
    }
    return TC_OK;
}

static int formats_of(const tc_device *device) {
    return (device->fp16 > 0) + (device->bf16 > 0) + (device->fp8 > 0);
}

/* Every worker runs the same job, so the oldest and smallest device settles its defaults. */
static const tc_device *humblest_device(const tc_workers *workers) {
    const tc_device *least = NULL;
    for (size_t i = 0; i < workers->cluster.group_count; i++) {
        const tc_device *device = workers->kinds[i].device;
        if (device &&
            (!least || formats_of(device) < formats_of(least) ||
             (formats_of(device) == formats_of(least) && device->memory_bytes < least->memory_bytes))) {
            least = device;
        }
    }
    return least;
}

static tc_status resolve_one_worker(tc_workers *workers, tc_session *session, const tc_scenario *unplaced,
                                    json_t *notes, tc_error *err) {
    const tc_job *job = &unplaced->job;
    if (job->tensor_parallel > 1 || job->pipeline_parallel > 1 || job->context_parallel > 1 ||
        job->expert_parallel > 1 || job->zero > 0) {
        return tc_bad_input(
            err, "each worker is one device that holds the whole model, so zero and the parallel "
                 "degrees do not apply; for those, give device and devices with strategy data-parallel");
    }
    const tc_device *device = humblest_device(workers);
    if (!device) {
        TC_TRY(tc_session_device_named(&device, session, TYPICAL_DEVICE, NULL, err));
    }
    tc_scenario *one = &workers->fullest;
    *one = *unplaced;
    one->job.devices = one->job.devices_per_node = 1;
    one->job.strategy = 0;
    one->job.workers = NULL;
    TC_TRY(tc_session_place(one, session, device, notes, err));
    TC_TRY(tc_forecast_time(&workers->alone, one, err));
    TC_TRY(tc_forecast_memory(&workers->memory, one, err));
    workers->job = one->job;
    workers->job.workers = job->workers;
    workers->job.devices = (int64_t)tc_cluster_worker_count(&workers->cluster);
    workers->job.strategy = job->strategy ? job->strategy : TC_DATA_PARALLEL;
    return TC_OK;
}

static void join(tc_job *job, const tc_workers *workers) {
    job->devices = workers->job.devices;
    job->devices_per_node = (int64_t)workers->cluster.workers_per_machine;
    job->network_gbps = workers->job.network_gbps > 0 ? workers->job.network_gbps : TC_SLOW_NETWORK_GBPS;
}

/* Data-parallel workers are forecast just as `devices` are: as if all were of this kind. */
static tc_status forecast_together(tc_workers *workers, size_t index, tc_scenario *scenario, tc_time *time,
                                   tc_memory *memory, tc_session *session, tc_error *err) {
    double alone_s = time->step_s;
    bool forecast = !workers->link_measured && workers->kinds[index].spread > 0;
    join(&scenario->job, workers);
    TC_TRY(tc_session_place(scenario, session, scenario->device, NULL, err));
    TC_TRY(tc_forecast_time(time, scenario, err));
    TC_TRY(tc_forecast_memory(memory, scenario, err));
    workers->cluster.groups[index].shared_s = forecast ? time->step_s - alone_s : NAN;
    return TC_OK;
}

static tc_status forecast_kind(tc_workers *workers, size_t index, tc_session *session, json_t *notes,
                               tc_error *err) {
    tc_worker_kind *kind = &workers->kinds[index];
    tc_worker_group *group = &workers->cluster.groups[index];
    tc_scenario one = workers->fullest;
    one.job.devices = one.job.devices_per_node = 1;
    tc_time time;
    tc_memory memory;
    TC_TRY(tc_session_place(&one, session, kind->device, group->step_s == 0 ? notes : NULL, err));
    TC_TRY(tc_forecast_time(&time, &one, err));
    TC_TRY(tc_forecast_memory(&memory, &one, err));
    kind->power_w = time.power_w;
    if (group->step_s == 0) {
        group->step_s = time.step_s;
        kind->spread = time.spread;
        kind->basis = "forecast";
        tc_note_thin_evidence(notes, &time, &one);
    }
    if (workers->job.strategy == TC_DATA_PARALLEL && workers->job.devices > 1) {
        TC_TRY(forecast_together(workers, index, &one, &time, &memory, session, err));
        workers->together = time;
    }
    if (workers->job.strategy == TC_PARAMETER_AVERAGING && kind->spread > 0 && !workers->link_measured) {
        tc_scenario all = one;
        join(&all.job, workers);
        group->shared_s =
            tc_forecast_all_reduce_s(&all, workers->cluster.up_bytes) / workers->cluster.frequency;
    }
    if (memory.needed_bytes / memory.capacity_bytes >=
        workers->memory.needed_bytes / workers->memory.capacity_bytes) {
        workers->fullest = one;
        workers->memory = memory;
    }
    return TC_OK;
}

static void choose_strategy(tc_workers *workers, const tc_payload *payload, double trained, json_t *notes) {
    tc_job *job = &workers->job;
    tc_cluster *cluster = &workers->cluster;
    bool served = job->strategy == TC_PARAMETER_SERVER, averaged = job->strategy == TC_PARAMETER_AVERAGING;
    if (served && job->parameter_servers == 0) {
        job->parameter_servers = 1;
        tc_note_default(notes, "parameter_servers", "parameter_servers is 1.");
    } else if (!served && (job->parameter_servers > 0 || job->parameter_server_region)) {
        tc_note(notes, "There are no parameter servers, since strategy is not parameter-server.");
        job->parameter_servers = 0;
        job->parameter_server_region = NULL;
    }
    if (averaged && job->averaging_frequency == 0) {
        job->averaging_frequency = DEFAULT_FREQUENCY;
        tc_note(notes, "averaging_frequency is %d.", DEFAULT_FREQUENCY);
    } else if (!averaged && job->averaging_frequency > 0) {
        tc_note(notes, "averaging_frequency changes nothing, since strategy is not parameter-averaging.");
    }
    cluster->strategy = job->strategy;
    cluster->servers = job->parameter_servers;
    cluster->frequency = averaged ? job->averaging_frequency : 1;
    cluster->overlap_share = served || averaged ? 0 : BACKWARD_SHARE / job->grad_accum;
    /* traincast.distributed averages 16-bit weights and state in 32 bits. */
    double widening = fmax(1, 4 * trained / payload->weight_bytes);
    cluster->up_bytes =
        averaged
            ? widening * (payload->weight_bytes + job->average_optimizer_state * payload->optimizer_bytes)
            : payload->gradient_bytes;
    cluster->down_bytes = served ? payload->weight_bytes : cluster->up_bytes;
    cluster->exchange_scale = 1;
    workers->batches_per_step = served ? 1 : job->devices;
    workers->steps = job->steps > 0 ? job->steps : ceil(workers->alone.steps / workers->batches_per_step);
}

static void choose_network(tc_workers *workers, const tc_job *stated) {
    tc_job *job = &workers->job;
    tc_cluster *cluster = &workers->cluster;
    int64_t together = stated->workers                                    ? 1
                       : job->devices <= (job->network_gbps > 0 ? 8 : 16) ? job->devices
                                                                          : 8;
    job->devices_per_node = stated->devices_per_node > 0 ? stated->devices_per_node : together;
    cluster->workers_per_machine = fmin(job->devices_per_node, job->devices);
    cluster->peer_rate = PEER_EFFICIENCY * workers->fullest.device->link_rate;
    cluster->link_rate = job->network_gbps > 0 ? tc_tcp_bytes_per_s(job->network_gbps) : 0;
}

/* After the store has had its say. */
static void settle_network(tc_workers *workers, json_t *notes) {
    tc_cluster *cluster = &workers->cluster;
    bool assumed = cluster->link_rate == 0,
         used = cluster->servers > 0 || workers->job.devices > cluster->workers_per_machine;
    if (assumed) {
        cluster->link_rate = tc_tcp_bytes_per_s(TC_SLOW_NETWORK_GBPS);
    }
    if (assumed && used) {
        tc_note(notes, "network_gbps is %.0f, with %s.", TC_SLOW_NETWORK_GBPS,
                cluster->workers_per_machine > 1 ? "several workers in a machine"
                                                 : "each worker on a machine of its own");
    }
    workers->exchange_spread = cluster->servers > 0 ? SPREAD_OF_SERVERS
                               : assumed            ? SPREAD_OF_ASSUMED_LINK
                                                    : SPREAD_OF_STATED_LINK;
}

static double round_trip_s(const tc_region *from, const tc_region *to) {
    double seconds = tc_round_trip_s(from, to);
    return isnan(seconds) ? UNKNOWN_ROUND_TRIP_S : seconds;
}

static void note_if_unknown(json_t *notes, const tc_region *region) {
    if (isnan(region->latitude + region->longitude)) {
        tc_note(notes, "Where %s lies is not known; a round trip to another region is taken as %.0f ms.",
                region->name, 1000 * UNKNOWN_ROUND_TRIP_S);
    }
}

static tc_status measure_distances(tc_workers *workers, const tc_csv *table, json_t *notes, tc_error *err) {
    tc_cluster *cluster = &workers->cluster;
    const tc_job *job = &workers->job;
    workers->hub = job->parameter_server_region ? job->parameter_server_region : job->region;
    for (size_t i = 0; !workers->hub && i < cluster->group_count; i++) {
        workers->hub = workers->kinds[i].region;
    }
    tc_region hub, regions[TC_MOST_WORKER_GROUPS];
    TC_TRY(tc_region_find(&hub, table, workers->hub, err));
    for (size_t i = 0; i < cluster->group_count; i++) {
        const char *name = workers->kinds[i].region;
        TC_TRY(tc_region_find(&regions[i], table, name ? name : hub.name, err));
    }
    for (size_t i = 0; i < cluster->group_count; i++) {
        double farthest_s = cluster->servers > 0 ? round_trip_s(&regions[i], &hub) : 0;
        for (size_t j = 0; cluster->servers == 0 && j < cluster->group_count; j++) {
            farthest_s = fmax(farthest_s, round_trip_s(&regions[i], &regions[j]));
        }
        cluster->groups[i].round_trip_s = farthest_s;
        if (farthest_s == 0) {
            continue;
        }
        note_if_unknown(notes, &regions[i]);
        if (cluster->servers > 0) {
            note_if_unknown(notes, &hub);
            tc_note(job->parameter_server_region ? NULL : notes, "parameter_server_region is %s.", hub.name);
        }
        tc_note(notes, "Between regions, data moves as it did between Google Cloud's US regions in 2019.");
    }
    return TC_OK;
}

static tc_status build(tc_workers *workers, tc_session *session, const tc_scenario *unplaced, json_t *notes,
                       tc_error *err) {
    static const tc_service service = {open_knowledge, close_knowledge};
    const knowledge *known;
    tc_payload payload;
    double trained;
    TC_TRY(tc_session_service(&known, session, &service, err));
    workers->cluster.calibration = &known->calibration;
    workers->job = unplaced->job;
    TC_TRY(read_workers(workers, session, notes, err));
    TC_TRY(resolve_one_worker(workers, session, unplaced, notes, err));
    TC_TRY(tc_forecast_payload(&payload, &workers->fullest, err));
    TC_TRY(tc_trainable_params(&trained, workers->fullest.graph, &workers->job, err));
    choose_strategy(workers, &payload, trained, notes);
    choose_network(workers, &unplaced->job);
    const tc_surroundings *around = tc_session_surroundings(session);
    double stated_rate = workers->cluster.link_rate;
    if (around->recall_workers && tc_session_learns(session)) {
        TC_TRY(around->recall_workers(workers, session, &unplaced->job, notes, err));
    }
    workers->link_measured = workers->cluster.link_rate != stated_rate;
    settle_network(workers, notes);
    TC_TRY(measure_distances(workers, &known->regions, notes, err));
    workers->all_named = true;
    for (size_t i = 0; i < workers->cluster.group_count; i++) {
        workers->all_named = workers->all_named && workers->kinds[i].device;
        TC_TRY(workers->kinds[i].device ? forecast_kind(workers, i, session, notes, err) : TC_OK);
    }
    return TC_OK;
}

tc_status tc_session_workers(tc_workers **out, tc_session *session, const tc_scenario *unplaced,
                             json_t *notes, tc_error *err) {
    tc_workers *workers = calloc(1, sizeof *workers);
    tc_status status = workers ? build(workers, session, unplaced, notes, err) : tc_no_memory(err);
    if (status != TC_OK) {
        free(workers);
        return status;
    }
    *out = workers;
    return TC_OK;
}
