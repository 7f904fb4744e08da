/* Jobs go in small groups, with the trials of a group's jobs interleaved: a busy spell on the machine then
 * spoils one trial of several jobs, which the median drops, and not all trials of one. */
#include "learn/measuring.h"

#include "hardware/catalog.h"
#include "store/machine.h"
#include "model/models.h"
#include "store/opened.h"
#include "base/clock.h"
#include "base/stats.h"
#include "job/job.h"
#include "learn/blueprint.h"

#include <string.h>
#include <time.h>

enum { MOST_TRIALS = 100, GROUP_JOBS = 8, USUAL_TIMEOUT_S = 300 };
static const double group_pass_s = 1.0, usual_trial_s = 0.25, clock_grain_s = 0.01, unsteady_spread = 0.2;

const tc_field tc_timing_options[] = {
    {{"trials", "N",
      "times that each model is built and timed (default 3; 1 in Keras, where building is slow)"},
     TC_FIELD_COUNT,
     .most = MOST_TRIALS},
    {{"epochs", "N", "timed epochs in a trial (default: until they are steady)"},
     TC_FIELD_COUNT,
     .most = 1e6},
    {{"epoch_steps", "N", "steps in an epoch (default: enough for 8 ms, or 50 ms on a GPU)"},
     TC_FIELD_COUNT,
     .most = 1e9},
    {{"warmup", "N", "steps dropped after the first (default: two epochs)"},
     TC_FIELD_COUNT,
     .zero_allowed = true,
     .most = 1e9},
    {{"max_time", "DURATION", "how long a job's trials wait for steady times, together (default 0.75s)"},
     TC_FIELD_DURATION},
    {{"timeout", "DURATION", "a trial that takes longer is recorded as hung (default 5m)"},
     TC_FIELD_DURATION},
    {{0}}};

typedef struct {
    json_t *record;
    json_t *message; /* for the worker; NULL once there is nothing more to try */
    json_t *trials;
} member;

typedef struct {
    member members[GROUP_JOBS];
    size_t count;
    bool keras, wants_gpu;
} group;

static double option_or(const tc_measuring *measuring, const char *name, double fallback) {
    double value = tc_json_get_number(measuring->options, name);
    return isnan(value) ? fallback : value;
}

static double trials_of(const tc_measuring *measuring, const group *jobs) {
    return option_or(measuring, "trials", jobs->keras ? 1 : 3);
}

static bool job_says(const json_t *record, const char *path, const char *value) {
    const char *text = tc_json_get_string(record, path);
    return text && strcmp(text, value) == 0;
}

/* The user's own code is not traced first if its input is known: should it crash or hang, that is a result.
 */
static tc_status write_message(json_t **out, tc_measuring *measuring, const group *jobs, json_t *object,
                               tc_error *err) {
    tc_job job;
    const tc_graph *graph = NULL;
    TC_TRY(tc_job_parse(&job, object, err));
    if (jobs->keras || !tc_job_runs_code(object) || job.model_args.input.rank == 0) {
        TC_TRY(tc_session_graph(&graph, measuring->timer.session, job.model, &job.model_args, err));
    }
    const json_t *options = measuring->options;
    *out = json_pack("{sO so? s{sf sO? sO? sO?}}", "job", object, "graph",
                     graph ? tc_graph_blueprint(graph) : NULL, "settings", "max_time_s",
                     option_or(measuring, "max_time", 3 * usual_trial_s) / trials_of(measuring, jobs),
                     "epochs", json_object_get(options, "epochs"), "epoch_steps",
                     json_object_get(options, "epoch_steps"), "warmup", json_object_get(options, "warmup"));
    return *out ? TC_OK : tc_no_memory(err);
}

static double time_left_s(const tc_measuring *measuring) {
    return measuring->deadline_s > 0 ? measuring->deadline_s - tc_now_s() : INFINITY;
}

static tc_status run_trial(tc_measuring *measuring, const group *jobs, member *one, tc_error *err) {
    if (!one->message || time_left_s(measuring) <= 0) {
        return TC_OK;
    }
    TC_TRY(tc_timer_start(&measuring->timer, jobs->keras, jobs->wants_gpu, err));
    double limit_s = fmin(option_or(measuring, "timeout", USUAL_TIMEOUT_S), fmax(0, time_left_s(measuring)));
    json_t *trial = tc_timer_trial(&measuring->timer, one->message, limit_s);
    if (job_says(trial, "status", "timeout") && time_left_s(measuring) < clock_grain_s) {
        measuring->deadline_s = tc_now_s(); /* cut short by us, so it says nothing of the job */
        json_decref(trial);
        return TC_OK;
    }
    if (json_array_append_new(one->trials, trial) != 0) {
        return tc_no_memory(err);
    }
    if (json_object_get(trial, "error")) {
        json_decref(one->message);
        one->message = NULL;
    }
    return TC_OK;
}

static double quantile_of(const json_t *trials, const char *key, double fraction) {
    double values[MOST_TRIALS];
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        values[count] = tc_json_get_number(json_array_get(trials, i), key);
        count += !isnan(values[count]);
    }
    tc_sort(values, count);
    return tc_quantile(values, count, fraction);
}

/* More digits would be noise, and would not survive a spreadsheet. */
static void set_figure(json_t *object, const char *key, double value) {
    double scale = value > 0 ? pow(10, fmax(0, 4 - floor(log10(value)))) : 1;
    tc_json_set_number(object, key, round(value * scale) / scale);
}

/* A new array of the trials that had the machine to themselves, or of all if none had. */
static json_t *quiet_trials(const json_t *trials) {
    json_t *quiet = json_array();
    for (size_t i = 0; i < json_array_size(trials); i++) {
        if (!tc_json_get_switch(json_array_get(trials, i), "busy")) {
            json_array_append(quiet, json_array_get(trials, i));
        }
    }
    if (json_array_size(quiet) == 0) {
        json_array_extend(quiet, (json_t *)trials);
    }
    return quiet;
}

static json_t *sum_up(const json_t *trials, const json_t *greeting) {
    json_t *quiet = quiet_trials(trials);
    double step_s = quantile_of(quiet, "step_s", 0.5), steps = floor(quantile_of(trials, "epoch_steps", 0.5));
    double between = (quantile_of(trials, "step_s", 0.84) - quantile_of(trials, "step_s", 0.16)) / 2 / step_s;
    double epochs = 0, steady = 0;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        epochs += tc_json_get_number(json_array_get(trials, i), "epochs");
        steady += tc_json_get_switch(json_array_get(trials, i), "steady");
    }
    json_t *measured = json_object();
    set_figure(measured, "step_s", step_s);
    set_figure(measured, "step_s_min", quantile_of(trials, "step_s_min", 0));
    set_figure(measured, "step_s_max", quantile_of(trials, "step_s_max", 1));
    set_figure(measured, "spread", hypot(quantile_of(trials, "spread", 0.5), between));
    json_object_set_new(measured, "steady", json_boolean(2 * steady > (double)json_array_size(trials)));
    set_figure(measured, "epoch_s", step_s * steps);
    set_figure(measured, "epoch_steps", steps);
    set_figure(measured, "epochs", epochs);
    set_figure(measured, "runs", (double)json_array_size(trials));
    double build_s = quantile_of(trials, "build_s", 0.5);
    set_figure(measured, "setup_s", tc_json_get_number(greeting, "import_s") + fmax(0, build_s));
    set_figure(measured, "build_s", build_s);
    tc_json_set_number(measured, "memory_bytes", quantile_of(trials, "memory_bytes", 1));
    tc_json_set_string(measured, "memory_kind",
                       tc_json_get_switch(greeting, "on_gpu") ? "allocated" : "device");
    tc_json_set_number(measured, "trainable_params", quantile_of(trials, "trainable_params", 1));
    tc_json_set_number(measured, "other_cores", round(100 * quantile_of(quiet, "other_cores", 0.5)) / 100);
    json_object_set_new(measured, "busy", json_boolean(tc_json_get_switch(quiet, "0.busy")));
    json_decref(quiet);
    return measured;
}

/* A GPU's records name it, so that they serve that GPU wherever they are imported. */
static tc_status name_device(tc_measuring *measuring, const tc_machine *machine, json_t *job, tc_error *err) {
    const tc_timer *timer = &measuring->timer;
    if (tc_json_get_switch(timer->greeting, "on_gpu")) {
        const tc_device_table *table;
        TC_TRY(tc_session_devices(&table, timer->session, err));
        const tc_device *device = tc_device_table_find(table, machine->gpu_name, NULL);
        tc_json_set_string(job, "device", device ? device->name : machine->gpu_name);
    } else if (timer->wants_gpu) {
        tc_json_set_string(job, "device", "cpu");
        if (!measuring->warned_of_cpu) {
            tc_session_warn(timer->session, "%s cannot use the %s, so these records are for --device cpu",
                            timer->keras ? "TensorFlow" : "PyTorch", machine->gpu_name);
        }
        measuring->warned_of_cpu = true;
    }
    return TC_OK;
}

static tc_status save(tc_measuring *measuring, const member *one, tc_error *err) {
    const tc_machine *machine;
    const json_t *last = json_array_get(one->trials, json_array_size(one->trials) - 1);
    json_t *record = one->record, *job = json_object_get(record, "job"),
           *error = json_object_get(last, "error");
    if (job_says(last, "status", "unsupported")) {
        json_object_clear(record);
        return json_object_set(record, "error", error) == 0 ? TC_OK : tc_no_memory(err);
    }
    TC_TRY(tc_session_machine(&machine, measuring->timer.session, err));
    TC_TRY(name_device(measuring, machine, job, err));
    json_t *frameworks = json_object_get(measuring->timer.greeting, "frameworks");
    json_t *environment = json_copy(machine->description);
    json_object_del(environment, "hardware");
    json_object_set(environment, "frameworks", frameworks);
    json_object_set(job, "framework_version",
                    json_object_get(frameworks, tc_json_get_string(job, "framework")));
    json_t *measured = error ? json_pack("{sn}", "step_s") : sum_up(one->trials, measuring->timer.greeting);
    if (job_says(last, "status", "oom")) {
        json_object_set_new(measured, "oom", json_true());
    }
    json_t *outcome = json_pack("{so sO sO* sO* so}", "measured", measured, "status",
                                json_object_get(last, "status"), "error", error, "implementation",
                                json_object_get(last, "implementation"), "environment", environment);
    if (json_object_update_new(record, outcome) != 0) {
        return tc_no_memory(err);
    }
    return tc_session_save_record(measuring->timer.session, TC_KIND_MEASURE, record, err);
}

/* Gives the record its first trial, unless it needs another process than the group's. */
static tc_status join(bool *joined, tc_measuring *measuring, group *jobs, json_t *record, tc_error *err) {
    const tc_machine *machine;
    TC_TRY(tc_session_machine(&machine, measuring->timer.session, err));
    json_t *job = json_object_get(record, "job");
    bool keras = !job_says(job, "framework", "pytorch"),
         gpu = machine->gpu_name && !job_says(job, "device", "cpu");
    if (!(*joined = jobs->count == 0 || (keras == jobs->keras && gpu == jobs->wants_gpu))) {
        return TC_OK;
    }
    jobs->keras = keras;
    jobs->wants_gpu = gpu;
    member *one = &jobs->members[jobs->count++];
    *one = (member){record, NULL, json_array()};
    tc_error problem;
    if (job && write_message(&one->message, measuring, jobs, job, &problem) != TC_OK) {
        json_object_clear(record);
        tc_json_set_string(record, "error", problem.message);
    }
    return run_trial(measuring, jobs, one, err);
}

static void show_progress(const tc_measuring *measuring, size_t done, size_t count, double began_s) {
    double now_s = tc_now_s();
    if (measuring->deadline_s > 0) {
        tc_session_progress(measuring->timer.session, "measured %zu jobs; %s left", measuring->finished,
                            tc_format_duration(fmax(0, measuring->deadline_s - now_s)).text);
    } else if (done == 0) {
        tc_session_progress(measuring->timer.session, "measuring %zu job%s", count, count > 1 ? "s" : "");
    } else {
        tc_session_progress(
            measuring->timer.session, "measured %zu of %zu jobs; about %s left", done, count,
            tc_format_duration((now_s - began_s) / (double)done * (double)(count - done)).text);
    }
}

static tc_status measure_group(tc_measuring *measuring, group *jobs, json_t *records, size_t first,
                               tc_error *err) {
    double began_s = tc_now_s();
    for (bool open = true; open;) {
        TC_TRY(join(&open, measuring, jobs, json_array_get(records, first + jobs->count), err));
        open = open && jobs->count < GROUP_JOBS && first + jobs->count < json_array_size(records) &&
               trials_of(measuring, jobs) > 1 && tc_now_s() < began_s + group_pass_s &&
               time_left_s(measuring) > 0;
    }
    for (int trial = 1; trial < trials_of(measuring, jobs); trial++) {
        for (size_t i = 0; i < jobs->count; i++) {
            TC_TRY(run_trial(measuring, jobs, &jobs->members[i], err));
        }
    }
    for (size_t i = 0; i < jobs->count; i++) {
        const member *one = &jobs->members[i];
        bool tried = json_array_size(one->trials) > 0;
        TC_TRY(tried ? save(measuring, one, err) : TC_OK);
        if (tried || !one->message) {
            measuring->finished++;
            measuring->busy += tc_json_get_switch(one->record, "measured.busy");
            measuring->unsteady += tc_json_get_number(one->record, "measured.spread") > unsteady_spread;
            TC_TRY(measuring->done(one->record, first + i, measuring->user, err));
        }
    }
    return TC_OK;
}

tc_status tc_measure(tc_measuring *measuring, json_t *records, tc_error *err) {
    tc_store *store;
    TC_TRY(tc_session_store(&store, measuring->timer.session, err));
    TC_TRY(tc_store_check_writable(store, err));
    double began_s = tc_now_s();
    tc_status status = TC_OK;
    for (size_t done = 0; done < json_array_size(records) && status == TC_OK && time_left_s(measuring) > 0;) {
        group jobs = {0};
        show_progress(measuring, done, json_array_size(records), began_s);
        status = measure_group(measuring, &jobs, records, done, err);
        done += jobs.count;
        for (size_t i = 0; i < jobs.count; i++) {
            json_decref(jobs.members[i].message);
            json_decref(jobs.members[i].trials);
        }
    }
    return status;
}

void tc_measuring_end(tc_measuring *measuring) {
    tc_timer_stop(&measuring->timer);
    if (4 * measuring->busy > measuring->finished) {
        tc_session_warn(
            measuring->timer.session,
            "other work ran on this machine beside %zu of %zu jobs, whose records are marked as busy; "
            "measure when it is idle",
            measuring->busy, measuring->finished);
    } else if (4 * measuring->unsteady > measuring->finished) {
        tc_session_warn(measuring->timer.session,
                        "the times of %zu of %zu jobs varied by over %s; other work on this machine may have "
                        "slowed them, so measure when it is idle",
                        measuring->unsteady, measuring->finished, tc_format_percent(unsteady_spread).text);
    }
}
