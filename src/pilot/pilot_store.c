/* Pilots in the store. A record keeps the measured step, not a factor, so that it stays right when the
 * calibration changes. Only the time that a device computes for is scaled: the network keeps its own. */
#include "hardware/catalog.h"
#include "store/machine.h"
#include "model/models.h"
#include "pilot/pilot.h"
#include "store/opened.h"
#include "base/notes.h"
#include "base/stats.h"
#include "job/same_job.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIND "pilot"
#define MOST_LOG_FACTOR 7.0 /* about a thousandfold */
#define SAME_JOB_SPREAD 0.05
#define OUTLIER_RATIO                                                                                        \
    1.5 /* to the median of like pilots; one job on two healthy nodes differs by far less                    \
         */
#define OTHER_DEVICE_SHARE 0.7 /* of the gap; benchmarks/pilot_carry.py measures what it gains */
enum { MOST_PILOTS = 256, BISECTIONS = 40 };
enum { MOST_OF_A_MODEL = TC_GRAPHS_KEPT / 4 }; /* each loads graphs, which must not push out the job's own */

/* What one record says, worked out when a job of its model first asks. */
typedef struct {
    json_t *record;
    json_t *tried_with;      /* the model that stood in for its own */
    const tc_device *device; /* NULL if its job cannot be forecast any more */
    json_t *keys;            /* that `job` borrows from */
    tc_job job;
    double log_factor, ratio, step_s, least_step_s;
} known_pilot;

typedef struct {
    unsigned long request; /* that the records were read for */
    bool loaded, busy;
    json_t *records;
    known_pilot pilots[MOST_PILOTS];
} memory;

static tc_status open_memory(void **out, tc_session *session, tc_error *err) {
    (void)session;
    return (*out = calloc(1, sizeof(memory))) ? TC_OK : tc_no_memory(err);
}

static void forget(memory *known) {
    for (size_t i = 0; i < json_array_size(known->records); i++) {
        json_decref(known->pilots[i].tried_with);
        json_decref(known->pilots[i].keys);
    }
    json_decref(known->records);
    known->records = NULL;
}

static void close_memory(void *state) {
    forget(state);
    free(state);
}

static const tc_service service = {open_memory, close_memory};

static tc_status recall(memory **out, tc_session *session, tc_error *err) {
    TC_TRY(tc_session_service(out, session, &service, err));
    memory *known = *out;
    if (known->loaded && known->request == tc_session_request_number(session)) {
        return TC_OK;
    }
    forget(known);
    known->request = tc_session_request_number(session);
    known->loaded = true;
    tc_store *store;
    tc_error cause;
    /* A forecast does not depend on the store: with no home folder there is none, and a bad one is reported.
     */
    if (tc_session_store(&store, session, &cause) == TC_OK &&
        tc_store_find(&known->records, store, &(tc_query){KIND, .newest_first = true, .limit = MOST_PILOTS},
                      &cause) != TC_OK) {
        known->records = NULL;
        tc_session_warn(session, "saved pilots are not used: %s", cause.message);
    }
    for (size_t i = 0; i < json_array_size(known->records); i++) {
        known->pilots[i] = (known_pilot){json_array_get(known->records, i)};
    }
    return TC_OK;
}

/* The factor on computing time at which the forecast gives the measured step. */
static tc_status solve(known_pilot *out, tc_scenario scenario, double step_s, tc_error *err) {
    tc_time time;
    TC_TRY(tc_forecast_time(&time, &scenario, err));
    out->ratio = step_s / time.step_s;
    out->step_s = step_s;
    out->least_step_s = time.least_step_s;
    double base = scenario.correction.log_factor, low = -MOST_LOG_FACTOR, high = MOST_LOG_FACTOR;
    for (int i = 0; i < BISECTIONS; i++) {
        out->log_factor = (low + high) / 2;
        scenario.correction.log_factor = base + out->log_factor;
        TC_TRY(tc_forecast_time(&time, &scenario, err));
        *(time.step_s < step_s ? &low : &high) = out->log_factor;
    }
    /* Faster than its traffic alone was forecast to be, so the whole step is the only guide. */
    if (fabs(time.step_s / step_s - 1) > 0.01) {
        out->log_factor = log(out->ratio);
    }
    out->device = scenario.device;
    out->job = scenario.job;
    return TC_OK;
}

/* Forecasts the pilot's own job, without any pilot's correction. */
static tc_status place_pilot(tc_scenario *out, memory *known, tc_session *session, json_t *job, json_t *notes,
                             tc_error *err) {
    known->busy = true;
    tc_status status = tc_session_scenario(out, session, job, notes, err);
    known->busy = false;
    return status;
}

/* The model's file may have moved since, so the job at hand lends its own. */
static void work_out(known_pilot *pilot, memory *known, tc_session *session, const tc_scenario *asked) {
    json_decref(pilot->tried_with);
    pilot->tried_with = json_incref(asked->job.model);
    pilot->device = NULL;
    const tc_machine *machine;
    tc_error unused;
    const char *hardware = tc_json_get_string(pilot->record, "hardware");
    if (hardware && (tc_session_machine(&machine, session, &unused) != TC_OK ||
                     strcmp(hardware, machine->hardware.text) != 0)) {
        return; /* "local" meant another machine */
    }
    json_decref(pilot->keys);
    json_t *job = pilot->keys = json_deep_copy(json_object_get(pilot->record, "job"));
    /* A record may come from anyone, so nothing that it names is loaded. Its lengths are among its keys. */
    json_object_del(job, "dataset");
    json_object_del(job, "tokenizer");
    if (json_object_get(job, "teacher") && !json_equal(json_object_get(job, "teacher"), asked->job.teacher)) {
        return;
    }
    tc_scenario scenario;
    double step_s = tc_json_get_number(pilot->record, "measured.step_s");
    if (step_s > 0 && json_object_set(job, "model", asked->job.model) == 0 &&
        place_pilot(&scenario, known, session, job, NULL, &unused) == TC_OK &&
        tc_graph_counts(scenario.graph).forward_flops ==
            tc_json_get_number(pilot->record, "model.forward_flops")) {
        solve(pilot, scenario, step_s, &unused);
    }
}

/* A model is known by its name, or wherever its file lies, by its exact size. */
static bool may_be_same_model(const known_pilot *pilot, const tc_scenario *asked, double params) {
    return tc_json_get_number(pilot->record, "model.params") == params ||
           json_equal(tc_json_at(pilot->record, "job.model"), asked->job.model);
}

/* What a pilot shares with a job, the weightiest in the highest bit. */
enum { SAME_LAYOUT = 1, SAME_BATCH = 2, SAME_KERNELS = 4, SAME_DEVICE = 8, SAME_JOB = 15 };

#define BATCH_KEYS                                                                                           \
    "batch_size", "seq_len", "mean_seq_len", "decoder_seq_len", "input", "recompute", "recompute_share"
#define LAYOUT_KEYS                                                                                          \
    "devices", "devices_per_node", "network_gbps", "link", "grad_accum", "zero", "sharding", "shard_group",  \
        "tensor_parallel", "sequence_parallel", "pipeline_parallel", "pipeline_interleave",                  \
        "context_parallel", "expert_parallel", "strategy"

static int likeness(const known_pilot *pilot, const tc_scenario *asked) {
    const tc_job *a = &pilot->job, *b = &asked->job;
    int device = SAME_DEVICE * (strcmp(pilot->device->name, asked->device->name) == 0);
    if (!tc_job_difference(a, b, NULL)) {
        return device + SAME_KERNELS + SAME_BATCH + SAME_LAYOUT;
    }
    if (!tc_job_difference(a, b, (const char *const[]){LAYOUT_KEYS, NULL})) {
        return device + SAME_KERNELS + SAME_BATCH;
    }
    bool kernels = !tc_job_difference(a, b, (const char *const[]){BATCH_KEYS, LAYOUT_KEYS, NULL});
    bool batch = a->batch_size == b->batch_size && a->model_args.seq_len == b->model_args.seq_len;
    return device + SAME_KERNELS * kernels + SAME_BATCH * (batch && !kernels) +
           SAME_LAYOUT * (a->devices == b->devices);
}

/* The pilots that are most like a job, newest first. */
typedef struct {
    const known_pilot *pilots[MOST_OF_A_MODEL + 1];
    size_t count;
    int likeness;
} peers;

static double median_of(const peers *like, size_t member) {
    double values[MOST_OF_A_MODEL + 1];
    for (size_t i = 0; i < like->count; i++) {
        values[i] = *(const double *)((const char *)like->pilots[i] + member);
    }
    return tc_median(values, like->count);
}

#define MEDIAN(like, member) median_of((like), offsetof(known_pilot, member))

static bool is_outlier(const known_pilot *pilot, double median_ratio) {
    return fabs(log(pilot->ratio / median_ratio)) > log(OUTLIER_RATIO);
}

static const char *date_of(const known_pilot *pilot) {
    const char *time = tc_json_get_string(pilot->record, "time");
    return time ? time : "no date";
}

static void apply(tc_scenario *scenario, const peers *like, json_t *notes) {
    double share = like->likeness >= SAME_DEVICE + SAME_KERNELS ? 1 : OTHER_DEVICE_SHARE;
    double log_factor = share * MEDIAN(like, log_factor), ratio = MEDIAN(like, ratio), squares = 0, kept = 0;
    const known_pilot *newest = like->pilots[0];
    tc_label whose = {"Your pilot"};
    if (like->count > 1) {
        snprintf(whose.text, sizeof whose.text, "Your pilots (the median of %zu), the last", like->count);
    }
    tc_note_as(notes, TC_NOTE_LEARNED, NULL,
               "%s of %.10s on %s%s took %s times the forecast step, so computing time is scaled by %s%s.",
               whose.text, date_of(newest), newest->device->name, like->count > 1 ? "," : "",
               tc_format_number(ratio).text, tc_format_number(exp(log_factor)).text,
               share < 1 ? ": part of such a gap belongs to its device and settings" : "");
    for (size_t i = 0; i < like->count; i++) {
        const known_pilot *pilot = like->pilots[i];
        /* Of two, neither is the outlier; the interval then spans both. */
        if (like->count > 2 && is_outlier(pilot, ratio)) {
            const char *id = tc_json_get_string(pilot->record, "id");
            tc_note(
                notes,
                "The pilot %.12s of %.10s is an outlier: its step of %s is %s times what the others give.",
                id ? id : "", date_of(pilot), tc_format_duration(pilot->step_s).text,
                tc_format_number(pilot->ratio / ratio).text);
        } else {
            squares += pow(log(pilot->ratio / ratio), 2);
            kept++;
        }
    }
    double scatter = kept > 1 ? sqrt(squares / (kept - 1)) : 0;
    if (like->likeness == SAME_JOB || scatter > log(OUTLIER_RATIO)) {
        scenario->correction.spread = hypot(SAME_JOB_SPREAD, scatter);
    }
    scenario->correction.log_factor += log_factor;
    scenario->correction.pilots = (int)like->count;
}

static void find_peers(peers *out, memory *known, tc_session *session, const tc_scenario *scenario,
                       json_t *notes) {
    double params = tc_graph_counts(scenario->graph).params;
    int candidates = 0;
    *out = (peers){.likeness = -1};
    for (known_pilot *pilot = known->pilots; pilot < known->pilots + json_array_size(known->records);
         pilot++) {
        if (!may_be_same_model(pilot, scenario, params) || ++candidates > MOST_OF_A_MODEL) {
            continue;
        }
        if (tc_json_get_switch(pilot->record, "forgets_earlier")) {
            break;
        }
        if (!json_equal(pilot->tried_with, scenario->job.model)) {
            work_out(pilot, known, session, scenario);
        }
        /* A processor's gap says nothing about an accelerator's. */
        if (!pilot->device ||
            (pilot->device->vendor == TC_VENDOR_CPU) != (scenario->device->vendor == TC_VENDOR_CPU)) {
            continue;
        }
        if (pilot->step_s < pilot->least_step_s) {
            tc_note(notes, "The pilot of %.10s is not used: its step of %s is faster than %s can be.",
                    date_of(pilot), tc_format_duration(pilot->step_s).text, pilot->device->name);
            continue;
        }
        int alike = likeness(pilot, scenario);
        if (alike >= out->likeness) {
            out->count = alike > out->likeness ? 0 : out->count;
            out->likeness = alike;
            out->pilots[out->count++] = pilot;
        }
    }
}

tc_status tc_pilot_correct(tc_scenario *scenario, tc_session *session, json_t *notes, tc_error *err) {
    memory *known;
    TC_TRY(recall(&known, session, err));
    peers like = {0};
    if (!known->busy && json_array_size(known->records) > 0) {
        find_peers(&like, known, session, scenario, notes);
    }
    if (like.count > 0) {
        apply(scenario, &like, notes);
    }
    return TC_OK;
}

static void fill_key(json_t *job, const char *key, double value, json_t *notes) {
    if (!json_object_get(job, key) && value >= 1 && value == floor(value)) {
        tc_json_set_number(job, key, value);
        tc_note(notes, "The pilot's %s is %.0f, going by its files.", key, value);
    }
}

static double degree(const json_t *job, const char *key) {
    return fmax(1, tc_json_get_number(job, key));
}

static tc_status fill_job(json_t *job, const tc_observed *observed, bool ran_here, json_t *notes,
                          tc_error *err) {
    if (observed->mixed_gpus || observed->mig > 0) {
        return tc_bad_input(err,
                            "the pilot ran on %s, so it says nothing about any whole card; leave out --model",
                            observed->mixed_gpus ? "GPUs of several types" : "a MIG slice");
    }
    if (!json_object_get(job, "device") && (ran_here || *observed->gpu_name)) {
        const char *name = !ran_here ? observed->gpu_name : observed->gpus > 0 ? "local" : "cpu";
        tc_json_set_string(job, "device", name);
        tc_note(notes, "The pilot's device is %s.", name);
    }
    if (!json_object_get(job, "device")) {
        return tc_bad_input(err, "the files do not say which device the pilot ran on; give --device");
    }
    fill_key(job, "devices", observed->gpus > 1 ? observed->gpus : NAN, notes);
    double replicas = degree(job, "devices") / degree(job, "tensor_parallel") /
                      degree(job, "pipeline_parallel") / degree(job, "context_parallel");
    fill_key(job, "batch_size", observed->batch_size, notes);
    fill_key(job, "batch_size", observed->samples_per_step / replicas / degree(job, "grad_accum"), notes);
    fill_key(job, "batch_size",
             ceil(tc_json_get_number(job, "samples") / observed->steps_per_epoch / replicas /
                  degree(job, "grad_accum")),
             notes);
    if (!json_object_get(job, "batch_size")) {
        return tc_bad_input(
            err, "the files do not say the pilot's batch size, which its step depends on; give --batch-size");
    }
    double passes = observed->samples_per_step / replicas / degree(job, "batch_size");
    fill_key(job, "grad_accum", passes > 1 ? passes : NAN, notes);
    return TC_OK;
}

/* A recorded script states its batch size. */
static void fill_from_recording(json_t *job, tc_session *session) {
    tc_scenario own;
    tc_error unused;
    json_t *copy = json_object_get(job, "batch_size") ? NULL : json_deep_copy(job);
    if (copy && tc_session_job(&own, session, copy, NULL, &unused) == TC_OK && own.recording &&
        own.job.batch_size) {
        tc_json_set_number(job, "batch_size", (double)own.job.batch_size);
    }
    json_decref(copy);
}

static double steady_step_s(const tc_observed *observed) {
    return observed->steps.count > 1 && isnan(observed->log_lines) ? tc_pace_steady(&observed->steps).each_s
                                                                   : observed->step_s;
}

static void compare_with_earlier(json_t *saved, const known_pilot *pilot, memory *known, tc_session *session,
                                 const tc_scenario *scenario) {
    peers like;
    find_peers(&like, known, session, scenario, NULL);
    like.count = like.likeness == SAME_JOB ? like.count : 0;
    like.pilots[like.count++] = pilot;
    tc_json_set_number(saved, "pilots", (double)like.count);
    tc_json_set_number(saved, "median_step_s", MEDIAN(&like, step_s));
    json_object_set_new(saved, "outlier",
                        json_boolean(like.count > 2 && is_outlier(pilot, MEDIAN(&like, ratio))));
}

static tc_status save(json_t **out, memory *known, tc_session *session, json_t *job,
                      const tc_scenario *scenario, double step_s, tc_error *err) {
    known_pilot pilot;
    TC_TRY(solve(&pilot, *scenario, step_s, err));
    if (step_s < pilot.least_step_s) {
        return tc_bad_input(
            err,
            "the pilot is not saved: its step of %s is beyond the peak of %s, where this job's takes at "
            "least %s; check --model, --batch-size, --precision and --devices, and the log's units",
            tc_format_duration(step_s).text, scenario->device->name,
            tc_format_duration(pilot.least_step_s).text);
    }
    tc_counts counts = tc_graph_counts(scenario->graph);
    const char *device = tc_json_get_string(job, "device");
    json_t *record = json_pack("{sO s{so} s{so so}}", "job", job, "measured", "step_s",
                               tc_json_number(step_s), "model", "params", tc_json_number(counts.params),
                               "forward_flops", tc_json_number(counts.forward_flops));
    if (!record) {
        return tc_no_memory(err);
    }

    if (!device || !tc_is_local_name(device)) {
        json_object_set_new(record, "hardware", json_null());
    }
    /* The request stands without the store. */
    tc_status status = tc_session_save_record(session, KIND, record, err);
    if (status == TC_OK) {
        *out = json_pack("{sO ss so so so}", "id", json_object_get(record, "id"), "device",
                         scenario->device->name, "step_s", tc_json_number(step_s), "forecast_step_s",
                         tc_json_number(step_s / pilot.ratio), "ratio", tc_json_number(pilot.ratio));
        compare_with_earlier(*out, &pilot, known, session, scenario);
    } else if (status != TC_NO_MEMORY) {
        tc_session_warn(session, "the pilot is not saved, so it corrects no forecast: %s", err->message);
    }
    json_decref(record);
    return status == TC_NO_MEMORY ? status : TC_OK;
}

tc_status tc_pilot_keep(json_t **out, tc_session *session, json_t *job, const tc_observed *observed,
                        bool ran_here, json_t *notes, tc_error *err) {
    double step_s = steady_step_s(observed);
    if (!(step_s > 0)) {
        return tc_bad_input(err, "the files give no time for a step, so they cannot correct a forecast; add "
                                 "the training log, or leave out --model");
    }
    memory *known;
    tc_scenario scenario;
    fill_from_recording(job, session);
    TC_TRY(fill_job(job, observed, ran_here, notes, err));
    TC_TRY(recall(&known, session, err));
    TC_TRY(place_pilot(&scenario, known, session, job, notes, err));
    return save(out, known, session, job, &scenario, step_s, err);
}

/* The store only grows, so a record of its own hides the earlier ones. */
tc_status tc_pilot_forget(tc_session *session, json_t *job, tc_error *err) {
    tc_scenario scenario;
    TC_TRY(tc_session_job(&scenario, session, job, NULL, err));
    json_t *record = json_pack("{sO s{} s{so} sb sn}", "job", job, "measured", "model", "params",
                               tc_json_number(tc_graph_counts(scenario.graph).params), "forgets_earlier",
                               true, "hardware");
    tc_status status = record ? tc_session_save_record(session, KIND, record, err) : tc_no_memory(err);
    json_decref(record);
    return status;
}
