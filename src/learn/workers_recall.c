/* What the user's own distributed runs say about a cluster. */
#include "hardware/catalog.h"
#include "store/machine.h"
#include "store/opened.h"
#include "plan/workers.h"

#include <math.h>
#include <string.h>

enum { NEWEST_RECORDS = 200 };

/* The keys that set a worker's step. One that either side leaves out does not count against a record. */
static bool same_work(const json_t *recorded, const json_t *wanted) {
    static const char *const needed[] = {"model", "batch_size"};
    static const char *const others[] = {"input",     "seq_len",   "classes",   "grad_accum", "precision",
                                         "optimizer", "framework", "lora_rank", "recompute",  "compile"};
    for (size_t i = 0; i < TC_COUNT_OF(needed); i++) {
        if (!json_equal(json_object_get(recorded, needed[i]), json_object_get(wanted, needed[i]))) {
            return false;
        }
    }
    for (size_t i = 0; i < TC_COUNT_OF(others); i++) {
        const json_t *ours = json_object_get(recorded, others[i]),
                     *theirs = json_object_get(wanted, others[i]);
        if (ours && theirs && !json_equal(ours, theirs)) {
            return false;
        }
    }
    return true;
}

/* On a store that machines share, "local" may have meant other hardware. */
static bool means_the_same_here(tc_session *session, const json_t *record, const char *name) {
    const tc_machine *machine;
    const char *hardware = tc_json_get_string(record, "hardware");
    return !tc_is_local_name(name) || (hardware && tc_session_machine(&machine, session, NULL) == TC_OK &&
                                       strcmp(hardware, machine->hardware.text) == 0);
}

/* The mean step of the record's workers on this device; NaN if it has none. */
static double recorded_step_s(tc_session *session, const json_t *record, const tc_device *device) {
    const json_t *entries = tc_json_at(record, "job.workers");
    double sum_s = 0, count = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *name = tc_json_get_string(entry, "device");
        const tc_device *theirs;
        double step_s = tc_json_get_number(entry, "step_s");
        if (name && step_s > 0 && means_the_same_here(session, record, name) &&
            tc_session_device_named(&theirs, session, name, NULL, NULL) == TC_OK && theirs == device) {
            sum_s += step_s;
            count++;
        }
    }
    return count > 0 ? sum_s / count : NAN;
}

static double recorded_link_rate(const json_t *record) {
    const json_t *entries = tc_json_at(record, "job.workers");
    double count = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        count += fmax(1, tc_json_get_number(json_array_get(entries, i), "count"));
    }
    return 2 * (1 - 1 / count) * tc_json_get_number(record, "measured.exchange_bytes") /
           tc_json_get_number(record, "measured.exchange_s");
}

/* Returns whether the record's workers had any of the cluster's devices. */
static bool apply(tc_workers *workers, tc_session *session, const json_t *record, json_t *notes) {
    tc_cluster *cluster = &workers->cluster;
    const char *time = tc_json_get_string(record, "time");
    bool related = false;
    for (size_t i = 0; i < cluster->group_count; i++) {
        tc_worker_kind *kind = &workers->kinds[i];
        if (!kind->device) {
            continue;
        }
        double step_s = recorded_step_s(session, record, kind->device);
        related = related || !isnan(step_s);
        if (!isnan(step_s) && cluster->groups[i].step_s == 0) {
            cluster->groups[i].step_s = step_s;
            kind->basis = "recorded";
            tc_note(notes, "A step on the %s takes %s, as in your run of %.10s.", kind->device->name,
                    tc_format_duration(step_s).text, time ? time : "before");
        }
    }
    return related;
}

tc_status tc_workers_recall(tc_workers *workers, tc_session *session, const tc_job *stated, json_t *notes,
                            tc_error *err) {
    tc_store *store;
    json_t *records;
    if (workers->cluster.servers > 0) {
        return TC_OK;
    }
    TC_TRY(tc_session_store(&store, session, err));
    TC_TRY(tc_store_find(&records, store,
                         &(tc_query){.source = "averaging",
                                     .status = "ok",
                                     .made_here = true,
                                     .newest_first = true,
                                     .limit = NEWEST_RECORDS},
                         err));
    tc_job with_batch = *stated;
    with_batch.batch_size = workers->job.batch_size;
    json_t *wanted = tc_job_to_json(&with_batch);
    bool linked = false;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        if (!same_work(json_object_get(record, "job"), wanted) || !apply(workers, session, record, notes)) {
            continue;
        }
        double rate = recorded_link_rate(record);
        if (!linked && rate > 0 && isfinite(rate) &&
            (stated->network_gbps == 0 ||
             stated->network_gbps == tc_json_get_number(record, "job.network_gbps"))) {
            linked = true;
            workers->cluster.link_rate = rate;
            tc_note(notes, "The link carries %s Gbit/s, as in your last such run.",
                    tc_format_number(rate * 8e-9).text);
        }
    }
    json_decref(wanted);
    json_decref(records);
    return TC_OK;
}
