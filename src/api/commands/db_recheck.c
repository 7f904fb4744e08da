#include "api/command.h"
#include "store/machine.h"
#include "learn/measuring.h"
#include "store/opened.h"
#include "base/exhaustion.h"
#include "base/stats.h"
#include "model/trust.h"
#include "report/records_view.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { USUAL_AGE_DAYS = 30, USUAL_LIMIT = 20 };
static const double usual_tolerance = 0.15;

static const tc_field options[] = {
    {{"older_than", "DURATION", "the age at which a record is due (default 30d)"},
     TC_FIELD_DURATION,
     .zero_allowed = true},
    {{"limit", "N", "time at most this many, the oldest first (default 20)"}, TC_FIELD_COUNT},
    {{"tolerance", "FRACTION", "the change that counts as drift (default 0.15)"}, TC_FIELD_NUMBER},
    {{"dry_run", NULL, "only list what is due"}, TC_FIELD_SWITCH},
    {{"quiet", NULL, "print nothing unless something drifted, as cron likes"}, TC_FIELD_SWITCH},
    {{0}}};

typedef struct {
    tc_call *call;
    json_t *environment; /* as a new record would have it */
    json_t *latest;      /* each job's record, by its key, the oldest first */
    json_t *records;     /* to be */
    json_t *rows;        /* of the result, one for each of those */
    bool imported;       /* the walk is over imported records too, whose code must not run */
    size_t due;
} recheck;

static tc_status keep_latest(json_t *record, void *user, tc_error *err) {
    recheck *check = user;
    const json_t *job = json_object_get(record, "job");
    tc_label key = tc_job_key(job);
    double known_at = tc_parse_time(tc_json_get_string(json_object_get(check->latest, key.text), "time"));
    if (tc_job_runs_code(job) == check->imported ||
        known_at > tc_parse_time(tc_json_get_string(record, "time"))) {
        return TC_OK;
    }
    json_object_del(check->latest, key.text);
    return json_object_set(check->latest, key.text, record) == 0 ? TC_OK : tc_no_memory(err);
}

static const char *reason_due(const recheck *check, const json_t *record) {
    const char *framework = tc_json_get_string(record, "job.framework");
    bool keras = framework && strcmp(framework, "pytorch") != 0;
    const struct {
        const char *path, *reason;
    } watched[] = {{keras ? "frameworks.keras" : "frameworks.pytorch", "framework"},
                   {keras ? "frameworks.tensorflow" : "frameworks.pytorch", "framework"},
                   {"frameworks.python", "python"},
                   {"gpus.0.driver_version", "driver"},
                   {"system.kernel", "kernel"},
                   {"cpu.threads", "threads"}};
    for (size_t i = 0; i < TC_COUNT_OF(watched); i++) {
        const json_t *then = tc_json_at(json_object_get(record, "environment"), watched[i].path);
        if (then && !json_equal(then, tc_json_at(check->environment, watched[i].path))) {
            return watched[i].reason;
        }
    }
    double age_s = (double)time(NULL) - tc_parse_time(tc_json_get_string(record, "time"));
    return age_s < tc_call_number(check->call, "older_than", USUAL_AGE_DAYS * TC_DAY_S) ? NULL : "age";
}

static void add_due(recheck *check, const json_t *record, const char *reason) {
    json_t *job = json_deep_copy(json_object_get(record, "job")), *id = json_object_get(record, "id");
    json_array_append_new(check->rows, json_pack("{sO so ss sO? sn sn sb}", "id", id, "model",
                                                 tc_json_string(tc_model_label(job).text), "reason", reason,
                                                 "previous_step_s", tc_json_at(record, "measured.step_s"),
                                                 "step_s", "drift", "drifted", false));
    tc_error problem;
    tc_session *session = check->call->session;
    tc_trust trust = tc_job_runs_code(job) ? TC_TRUST_NAMED_CODE : TC_TRUST_NO_CODE; /* see keep_latest */
    bool prepared = tc_session_set_trust(session, trust, &problem) == TC_OK &&
                    tc_prepare_job(job, session, NULL, &problem) == TC_OK;
    json_array_append_new(check->records, prepared
                                              ? json_pack("{sO sO}", "job", job, "rechecks", id)
                                              : json_pack("{so}", "error", tc_json_string(problem.message)));
    json_decref(job);
}

static tc_status find_due(recheck *check, tc_error *err) {
    const tc_machine *machine;
    tc_store *store;
    TC_TRY(tc_session_machine(&machine, check->call->session, err));
    TC_TRY(tc_session_store(&store, check->call->session, err));
    tc_query query = {.kind = TC_KIND_MEASURE, .status = "ok", .hardware = machine->hardware.text};
    for (int pass = 0; pass < 2; pass++) {
        query.made_here = !(check->imported = pass == 0);
        TC_TRY(tc_store_each(store, &query, keep_latest, check, err));
    }
    json_t *versions, *record;
    if (json_object_size(check->latest) > 0) {
        TC_TRY(tc_framework_versions(&versions, err));
        check->environment = json_copy(machine->description);
        json_object_set_new(check->environment, "frameworks", versions);
    }
    const char *key, *reason;
    json_object_foreach(check->latest, key, record) {
        if ((reason = reason_due(check, record)) &&
            (double)check->due++ < tc_call_number(check->call, "limit", USUAL_LIMIT)) {
            add_due(check, record, reason);
        }
    }
    return tc_session_set_trust(check->call->session, TC_TRUST_NAMED_CODE,
                                err); /* all that is due has passed */
}

static tc_status compare(json_t *record, size_t index, void *user, tc_error *err) {
    (void)err;
    recheck *check = user;
    json_t *row = json_array_get(check->rows, index), *error = json_object_get(record, "error");
    double step_s = tc_json_get_number(record, "measured.step_s");
    double drift = step_s / tc_json_get_number(row, "previous_step_s") - 1;
    tc_json_set_number(row, "step_s", step_s);
    tc_json_set_number(row, "drift", drift);
    json_object_set(row, "error", error);
    bool drifted = error || fabs(drift) > tc_call_number(check->call, "tolerance", usual_tolerance);
    json_object_set_new(row, "drifted", json_boolean(drifted));
    return TC_OK;
}

static json_t *sum_up(const recheck *check) {
    size_t count = 0;
    json_int_t drifted = 0;
    double *drifts = tc_calloc(json_array_size(check->rows) + 1, sizeof *drifts);
    for (size_t i = 0; drifts && i < json_array_size(check->rows); i++) {
        drifts[count] = tc_json_get_number(json_array_get(check->rows, i), "drift");
        count += !isnan(drifts[count]);
        drifted += tc_json_get_switch(json_array_get(check->rows, i), "drifted");
    }
    json_t *result = drifts ? json_pack("{sI sI so sO sb}", "due", (json_int_t)check->due, "drifted", drifted,
                                        "median_drift", tc_json_number(tc_median(drifts, count)), "rechecked",
                                        check->rows, "quiet", tc_call_switch(check->call, "quiet"))
                            : NULL;
    free(drifts);
    return result;
}

static tc_status run(tc_call *call, tc_error *err) {
    recheck check = {.call = call, .latest = json_object(), .records = json_array(), .rows = json_array()};
    tc_status status =
        check.latest && check.records && check.rows ? find_due(&check, err) : tc_no_memory(err);
    if (status == TC_OK && check.due > 0 && !tc_call_switch(call, "dry_run")) {
        tc_measuring measuring = {
            .timer = {call->session}, .options = call->request->options, .done = compare, .user = &check};
        status = tc_measure(&measuring, check.records, err);
        tc_measuring_end(&measuring);
    }
    if (status == TC_OK) {
        status = tc_call_emit(call, sum_up(&check), err);
    }
    json_decref(check.environment);
    json_decref(check.latest);
    json_decref(check.records);
    json_decref(check.rows);
    return status;
}

const tc_command tc_command_db_recheck = {
    .info = {"db recheck", "", "time again the records that are old or from other software, and report drift",
             "traincast db recheck --older-than 7d --limit 10\ntraincast db recheck --quiet\n"},
    .options = {options, tc_timing_options},
    .view = {tc_show_recheck},
    .run = run};
