#include "learn/samples.h"

#include "hardware/catalog.h"
#include "store/machine.h"
#include "learn/measuring.h"
#include "model/models.h"
#include "estimate/scenario.h"
#include "store/opened.h"
#include "learn/records.h"
#include "learn/screening.h"
#include "model/trust.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RECORDS = 2000 }; /* the newest, for each fit: more take longer and teach nothing more */

typedef struct {
    tc_samples *samples;
    const tc_machine *machine;
    json_t *trusted;    /* the Python models that were measured here, and so may be run */
    json_t *superseded; /* the ids of records that a recheck timed again */
    size_t unusable, unplaced, surplus;
    tc_error first_problem;
} loading;

/* The session's cache holds a few graphs, and a fit needs all at once. */
static tc_status keep_graph(const tc_graph **out, tc_samples *samples, json_t *model,
                            const tc_model_args *args, tc_error *err) {
    json_t *keys = tc_job_to_json(&(tc_job){.model = model, .model_args = *args});
    tc_label key = tc_json_digest(keys);
    json_decref(keys);
    const json_t *known = json_object_get(samples->graph_keys, key.text);
    size_t index = known ? (size_t)json_integer_value(known) : samples->graph_count;
    if (!keys || !tc_reserve(&samples->graphs, &samples->graph_capacity, index + 1, sizeof(tc_graph *))) {
        return tc_no_memory(err);
    }
    if (!known) {
        TC_TRY(tc_model_load(&samples->graphs[index], samples->session, model, args, err));
        json_object_set_new(samples->graph_keys, key.text, json_integer((json_int_t)samples->graph_count++));
    }
    *out = samples->graphs[index];
    return TC_OK;
}

/* A CPU's record is forecast for the threads that it ran with. */
static tc_status find_device(const tc_device **out, loading *load, const json_t *record, tc_error *err) {
    json_t *named = tc_json_at(record, "job.device");
    const char *name = json_string_value(named);
    tc_samples *samples = load->samples;
    tc_cpu *cpu = tc_is_local_name(name) ? tc_arena_alloc(&samples->arena, 1, sizeof *cpu) : NULL;
    tc_device *device = cpu ? tc_arena_alloc(&samples->arena, 1, sizeof *device) : NULL;
    if (device && tc_cpu_from_json(cpu, tc_json_at(record, "environment.cpu"))) {
        *device = tc_cpu_device(cpu);
        *out = device;
        return TC_OK;
    }
    if (!named || (name && (strchr(name, '/') || strstr(name, ".json") || strstr(name, ".csv")))) {
        return tc_bad_input(err, "its job names no known device");
    }
    return tc_session_device(out, samples->session, named, NULL, err);
}

static tc_status read_sample(tc_sample *out, loading *load, json_t *record, const tc_device *device,
                             tc_error *err) {
    json_t *object = json_object_get(record, "job");
    tc_record parsed = {0};
    tc_scenario *scenario = &parsed.scenario;
    tc_job *job = &scenario->job;
    TC_TRY(tc_record_parse(&parsed, record, err));
    if (json_object_get(record, "implementation")) {
        tc_job_state_plain_loop(object);
    }
    TC_TRY(tc_session_trainers(&scenario->trainers, load->samples->session, object, err));
    TC_TRY(tc_job_parse(job, object, err));
    if (job->workers || job->strategy > TC_DATA_PARALLEL) {
        return tc_bad_input(err, "it is a cluster's");
    }
    if (tc_job_runs_code(object) && !json_object_get(load->trusted, json_string_value(job->model))) {
        return tc_bad_input(err, "its model is a Python file, and an imported record's code is never run");
    }
    TC_TRY(tc_session_set_trust(load->samples->session,
                                tc_job_runs_code(object) ? TC_TRUST_NAMED_CODE : TC_TRUST_NO_CODE, err));
    TC_TRY(keep_graph(&scenario->graph, load->samples, job->model, &job->model_args, err));
    uint64_t key = strtoull(tc_job_key(object).text, NULL, 16);
    if (scenario->graph->job_defaults) {
        json_object_update_missing(object, scenario->graph->job_defaults);
        TC_TRY(tc_job_parse(job, object, err));
    }
    tc_model_args at_mean = tc_mean_model_args(job, scenario->graph);
    scenario->mean_graph = scenario->graph;
    TC_TRY(job->mean_seq_len > 0 ? keep_graph(&scenario->mean_graph, load->samples, job->model, &at_mean, err)
                                 : TC_OK);
    TC_TRY(tc_session_set_trust(load->samples->session, TC_TRUST_NO_CODE, err));
    scenario->device = device;
    TC_TRY(
        tc_shipped_calibration(&scenario->calibration, load->samples->session, device, job->framework, err));
    TC_TRY(tc_scenario_resolve(scenario, NULL, err));
    double setup_s = tc_json_get_number(record, "measured.setup_s");
    *out = (tc_sample){.id = parsed.id,
                       .key = key,
                       .scenario = *scenario,
                       .step_s = parsed.time,
                       .setup_s = setup_s > 0 ? setup_s : NAN,
                       .family = tc_graph_family(scenario->graph),
                       .busy = tc_json_get_switch(record, "measured.busy")};
    return tc_sample_check(out, err);
}

static tc_sample_set *find_set(tc_samples *samples, tc_subject subject) {
    for (tc_sample_set *set = samples->sets; set && set < samples->sets + samples->set_count; set++) {
        if (strcmp(set->subject.text, subject.text) == 0) {
            return set;
        }
    }
    return NULL;
}

static tc_status add_sample(tc_samples *samples, tc_subject subject, bool local, const tc_sample *sample,
                            tc_error *err) {
    tc_sample_set *set = find_set(samples, subject);
    if (!set && tc_reserve(&samples->sets, &samples->set_capacity, samples->set_count + 1, sizeof *set)) {
        set = &samples->sets[samples->set_count++];
        *set = (tc_sample_set){subject, sample->scenario.device->name, local};
    }
    if (!set || !tc_reserve(&set->samples, &set->capacity, set->count + 1, sizeof *sample)) {
        return tc_no_memory(err);
    }
    set->samples[set->count++] = *sample;
    return TC_OK;
}

static tc_framework framework_of(const json_t *record) {
    const char *name = tc_json_get_string(record, "job.framework");
    return name && (tc_same_name(name, "keras") || tc_same_name(name, "tensorflow")) ? TC_KERAS : TC_PYTORCH;
}

static tc_status use_record(loading *load, json_t *record, tc_error *err) {
    tc_samples *samples = load->samples;
    const char *hardware = tc_json_get_string(record, "hardware");
    bool nameless = tc_is_local_name(tc_json_get_string(record, "job.device"));
    bool here = hardware ? strcmp(hardware, samples->hardware) == 0 : nameless;
    if (nameless && !here) {
        samples->elsewhere++;
        return TC_OK;
    }
    const tc_device *device;
    TC_TRY(find_device(&device, load, record, err));
    bool cpu = device->vendor == TC_VENDOR_CPU;
    tc_subject own = tc_subject_of(cpu ? "cpu" : "gpu", samples->hardware, framework_of(record));
    tc_subject named = tc_subject_of("device", device->name, framework_of(record));
    if (samples->subject && strcmp(samples->subject, own.text) != 0 &&
        strcmp(samples->subject, named.text) != 0) {
        return TC_OK;
    }
    const tc_sample_set *set = find_set(samples, here ? own : named);
    if (set && set->count >= MOST_RECORDS) {
        load->surplus++;
        return TC_OK;
    }
    tc_sample sample;
    TC_TRY(json_array_append(samples->records, record) == 0 ? TC_OK : tc_no_memory(err));
    TC_TRY(read_sample(&sample, load, record, device, err));
    load->unplaced += nameless && !hardware;
    TC_TRY(here ? add_sample(samples, own, true, &sample, err) : TC_OK);
    return cpu ? TC_OK : add_sample(samples, named, false, &sample, err);
}

static tc_status visit(json_t *record, void *user, tc_error *err) {
    loading *load = user;
    const char *id = tc_json_get_string(record, "id"), *rechecks = tc_json_get_string(record, "rechecks");
    tc_framework wanted = load->samples->framework;
    if (rechecks) {
        json_object_set_new(load->superseded, rechecks, json_true());
    }
    if (!(tc_json_get_number(record, "measured.step_s") > 0) || json_object_get(load->superseded, id) ||
        (wanted && (wanted == TC_KERAS || wanted == TC_TENSORFLOW) != (framework_of(record) == TC_KERAS))) {
        return TC_OK;
    }
    tc_status status = use_record(load, record, err);
    if (status != TC_OK && status != TC_NO_MEMORY && load->unusable++ == 0) {
        tc_error_set(&load->first_problem, "%.100s: %.800s", id, err->message);
    }
    return status == TC_NO_MEMORY ? status : TC_OK;
}

static tc_status trust(json_t *record, void *trusted, tc_error *err) {
    const json_t *job = json_object_get(record, "job");
    bool failed = tc_job_runs_code(job) &&
                  json_object_set_new(trusted, tc_json_get_string(job, "model"), json_true()) != 0;
    return failed ? tc_no_memory(err) : TC_OK;
}

static int by_importance(const void *a, const void *b) {
    const tc_sample_set *left = a, *right = b;
    return left->local != right->local   ? right->local - left->local
           : left->count != right->count ? (left->count < right->count) - (left->count > right->count)
                                         : strcmp(left->subject.text, right->subject.text);
}

static void warn_of_gaps(const loading *load) {
    tc_session *session = load->samples->session;
    if (load->unusable > 0) {
        tc_session_warn(session, "records that cannot be used: %zu; the first is %s", load->unusable,
                        load->first_problem.message);
    }
    if (load->unplaced > 0) {
        tc_session_warn(session, "records that name no hardware are taken as this machine's: %zu",
                        load->unplaced);
    }
    if (load->surplus > 0) {
        tc_session_warn(session, "each fit takes its newest %d records, which leaves out %zu", MOST_RECORDS,
                        load->surplus);
    }
}

static tc_status load_all(loading *load, tc_error *err) {
    tc_samples *samples = load->samples;
    tc_store *store;
    TC_TRY(tc_session_machine(&load->machine, samples->session, err));
    TC_TRY(tc_session_store(&store, samples->session, err));
    samples->hardware = samples->hardware ? samples->hardware : load->machine->hardware.text;
    tc_query query = {.kind = TC_KIND_MEASURE, .status = "ok", .newest_first = true, .made_here = true};
    TC_TRY(tc_store_each(store, &query, trust, load->trusted, err));
    query.made_here = false;
    TC_TRY(tc_store_each(store, &query, visit, load, err));
    if (!samples->subject) {
        warn_of_gaps(load);
    }
    for (tc_sample_set *set = samples->sets; set && set < samples->sets + samples->set_count; set++) {
        size_t all = set->count;
        TC_TRY(tc_samples_screen(&set->count, set->samples, all, err));
        set->outliers = all - set->count;
        TC_TRY(tc_samples_discount_busy(&set->busy_slowdown, set->samples, set->count, err));
    }
    if (samples->sets) {
        qsort(samples->sets, samples->set_count, sizeof *samples->sets, by_importance);
    }
    return TC_OK;
}

tc_status tc_samples_load(tc_samples *samples, tc_error *err) {
    loading load = {.samples = samples, .trusted = json_object(), .superseded = json_object()};
    samples->records = json_array();
    samples->graph_keys = json_object();
    tc_trust trust_before = tc_session_trust(samples->session);
    tc_status status = load.trusted && load.superseded && samples->records && samples->graph_keys
                           ? load_all(&load, err)
                           : tc_no_memory(err);
    json_decref(load.trusted);
    json_decref(load.superseded);
    return status == TC_OK ? tc_session_set_trust(samples->session, trust_before, err) : status;
}

void tc_samples_free(tc_samples *samples) {
    for (size_t i = 0; i < samples->set_count; i++) {
        free(samples->sets[i].samples);
    }
    for (size_t i = 0; i < samples->graph_count; i++) {
        tc_graph_free(samples->graphs[i]);
    }
    free(samples->sets);
    free(samples->graphs);
    json_decref(samples->records);
    json_decref(samples->graph_keys);
    tc_arena_free(&samples->arena);
}
