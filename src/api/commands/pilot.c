#include "api/jobs.h"
#include "pilot/pilot.h"
#include "base/units.h"
#include "base/files.h"
#include "pilot/request.h"
#include "report/pilot.h"

#include <math.h>
#include <string.h>

#define DEFAULT_DURATION_S 300.0

static const tc_field options[] = {
    {{"epochs", "N", "the whole run's length in epochs (default: what the log plans)"},
     TC_FIELD_NUMBER,
     .most = 1e9},
    {{"steps", "N", "the whole run's length in steps"}, TC_FIELD_COUNT},
    {{"resume", NULL, "count only what the pilot left to do"}, TC_FIELD_SWITCH},
    {{"max_time", "DURATION", "the longest that one job may be, such as 24h; a longer run becomes a chain"},
     TC_FIELD_DURATION},
    {{"mem_per_cpu", NULL, "ask for memory with --mem-per-cpu instead of --mem"}, TC_FIELD_SWITCH},
    {{"script", "FILE", "write a script that submits the job or the chain"}, TC_FIELD_TEXT},
    {{"job_id", "ID", "ask sacct about this job"}, TC_FIELD_TEXT},
    {{"duration", "DURATION", "how long to run the COMMAND for (default: 5m)"},
     TC_FIELD_DURATION,
     .most = 1e8},
    {{"pattern", "REGEX", "read another log, by groups named epoch, epoch_s, step, step_s, time or a metric"},
     TC_FIELD_REPEATED},
    {{"metric", "NAME", "the metric that picks the best epoch"}, TC_FIELD_TEXT},
    {{"forget", NULL, "stop using the saved pilots of --model"}, TC_FIELD_SWITCH},
    {{"rule", "NAME", "use another project's arithmetic", (const char *const[]){"htr2hpc", NULL}},
     TC_FIELD_CHOICE},
    {{"data_bytes", "N", "with --rule: size the pilot itself, from the training data"},
     TC_FIELD_COUNT,
     .zero_allowed = true},
    {{"task", "NAME", "what that pilot trains", (const char *const[]){"segment", "recognize", NULL}},
     TC_FIELD_CHOICE},
    {{0}}};

typedef struct {
    tc_call *call;
    tc_logs *logs;
    tc_observed *observed;
    json_t *notes, *result;
    tc_text failure; /* of the command */
} pilot;

static bool has_source(const tc_call *call) {
    return tc_call_argument_count(call) > 0 || call->request->program || tc_call_option(call, "job_id");
}

static bool has_model(const tc_call *call) {
    return json_object_get(call->request->job, "model") || tc_call_option(call, "job");
}

static const char *find_misuse(const tc_call *call) {
    bool sizing = tc_call_option(call, "data_bytes") || tc_call_option(call, "task"),
         rule = tc_call_option(call, "rule");
    if (tc_call_switch(call, "forget")) {
        return has_model(call) && !has_source(call) ? NULL : "--forget takes --model, and no files";
    }
    if (sizing && !(rule && tc_call_option(call, "data_bytes") && tc_call_option(call, "task"))) {
        return "to size a pilot, give all of --rule htr2hpc, --data-bytes and --task";
    }
    if (!sizing && !has_source(call)) {
        return "pilot needs a FILE, --job-id ID or -- COMMAND";
    }
    if (call->request->program && json_array_size(call->request->program) == 0) {
        return "pilot needs a command after --";
    }
    if (tc_call_option(call, "steps") && (rule || tc_call_option(call, "epochs"))) {
        return rule ? "the rule counts epochs, not --steps" : "give --epochs or --steps, not both";
    }
    if (tc_call_option(call, "duration") && !call->request->program) {
        return "--duration limits a command that pilot runs; add -- COMMAND, or give --max-time for a job's "
               "limit";
    }
    if (!has_model(call) && (json_object_size(call->request->job) > 0 || tc_call_option(call, "from"))) {
        return "a job's keys describe the pilot to the forecast, which needs --model too";
    }
    return NULL;
}

static tc_status check_sources(const pilot *run, tc_error *err) {
    const json_t *sources = tc_logs_sources(run->logs);
    bool any = run->call->request->program != NULL;
    for (size_t i = 0; i < json_array_size(sources); i++) {
        any = any || json_array_size(json_object_get(json_array_get(sources, i), "formats")) > 0;
    }
    const char *remedy = tc_call_option(run->call, "pattern")
                             ? "no line matches --pattern, nor any known format"
                             : "no progress or report in a known format (a table needs its header row); "
                               "describe its lines with --pattern";
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const json_t *source = json_array_get(sources, i);
        const char *file = tc_json_get_string(source, "file");
        const char *cause = tc_json_get_switch(source, "empty")
                                ? "it is empty; Python holds its output back unless it runs with -u"
                                : remedy;
        if (!any) {
            return tc_bad_input(err, "%s: %s", file, cause);
        }
        if (json_array_size(json_object_get(source, "formats")) == 0) {
            tc_session_warn(run->call->session, "%s: %s", file, cause);
        }
    }
    return TC_OK;
}

static tc_status report_failure(pilot *run, tc_error *err) {
    return run->failure.length > 0 ? tc_fail(err, TC_FAILED, "%s", tc_trim(run->failure.data)) : TC_OK;
}

/* The command comes first, since it may write the files. */
static tc_status observe(pilot *run, tc_error *err) {
    tc_call *call = run->call;
    if (call->request->program) {
        TC_TRY(tc_pilot_watch(run->observed, &run->failure, run->logs, call->session, call->request->program,
                              tc_call_number(call, "duration", DEFAULT_DURATION_S), err));
    }
    for (size_t i = 0; i < tc_call_argument_count(call); i++) {
        tc_session_progress(call->session, "reading %s", tc_call_argument(call, i));
        TC_TRY(tc_logs_read_path(run->logs, tc_call_argument(call, i), err));
    }
    if (tc_call_option(call, "job_id")) {
        TC_TRY(tc_pilot_ask_sacct(run->logs, tc_call_text(call, "job_id"), err));
    }
    tc_logs_merge(run->logs, run->observed);
    tc_observed_complete(run->observed);
    if (run->failure.length > 0 && !tc_observed_is_timed(run->observed)) {
        return report_failure(run, err);
    }
    return check_sources(run, err);
}

static tc_status refuse_metric(const tc_scores *scores, const char *wanted, tc_error *err) {
    tc_nearest nearest = {.wanted = wanted};
    for (size_t i = 0; i < scores->count; i++) {
        tc_nearest_offer(&nearest, scores->metrics[i].name);
    }
    return tc_bad_input(err, "the files hold no metric \"%s\"%s%s", wanted,
                        nearest.best ? "; the nearest is " : "", nearest.best ? nearest.best : "");
}

static tc_status report_observed(pilot *run, tc_error *err) {
    const char *wanted = tc_call_text(run->call, "metric");
    const tc_metric *judged = tc_scores_judge(&run->observed->scores, wanted);
    if (wanted && !judged) {
        return refuse_metric(&run->observed->scores, wanted, err);
    }
    json_t *observed = tc_observed_to_json(run->observed, judged), *findings = json_array();
    tc_observed_judge(observed, findings, run->observed);
    json_object_set_new(run->result, "observed", observed);
    json_object_set_new(run->result, "findings", findings);
    json_object_set_new(run->result, "missing",
                        has_source(run->call) ? tc_observed_missing(run->observed) : json_object());
    json_object_set(run->result, "sources", tc_logs_sources(run->logs));
    return TC_OK;
}

static void report_request(pilot *run) {
    const tc_call *call = run->call;
    tc_full_run full = {tc_call_number(call, "epochs", NAN), tc_call_number(call, "steps", NAN),
                        tc_call_number(call, "max_time", NAN), tc_call_switch(call, "resume"),
                        tc_call_switch(call, "mem_per_cpu")};
    json_t *reasoning = json_array(), *notes = json_array();
    tc_slurm_request request = tc_slurm_request_blank(reasoning, notes);
    if (tc_call_option(call, "task")) {
        tc_htr2hpc_pilot(&request, tc_call_number(call, "data_bytes", 0),
                         strcmp(tc_call_text(call, "task"), "segment") == 0, run->observed->cpus);
    } else if (tc_call_option(call, "rule")) {
        tc_htr2hpc_request(&request, run->observed, &full);
    } else {
        tc_slurm_request_time(&request, run->observed, &full);
        tc_slurm_request_hardware(&request, run->observed, &full);
    }
    tc_slurm_request_check(&request);
    if (request.jobs > 20 && full.max_time_s < 3 * TC_HOUR_S) {
        tc_session_warn(call->session,
                        "--max-time is only %s; a bare number is seconds, so write %.0fm for Slurm's minutes",
                        tc_format_duration(full.max_time_s).text, full.max_time_s);
    }
    json_object_set_new(run->result, "request", tc_slurm_request_to_json(&request));
    tc_json_set_string(run->result, "reason", *request.reason ? request.reason : NULL);
    if (!*request.reason) {
        json_array_extend(run->notes, notes);
    }
    json_decref(reasoning);
    json_decref(notes);
}

static tc_status keep(pilot *run, tc_error *err) {
    /* Here the arguments are files, not a model. */
    tc_request flags = *run->call->request;
    flags.arguments = NULL;
    tc_call call = *run->call;
    call.request = &flags;
    json_t *job, *saved = NULL;
    TC_TRY(tc_call_job(&job, &call, run->notes, err));
    tc_status status =
        tc_pilot_keep(&saved, call.session, job, run->observed, flags.program != NULL, run->notes, err);
    json_object_set_new(run->result, "saved", saved);
    json_decref(job);
    return status;
}

static tc_status write_script(const pilot *run, tc_error *err) {
    const char *path = tc_call_text(run->call, "script"),
               *script = tc_json_get_string(run->result, "request.script");
    if (path && !script) {
        return tc_bad_input(err, "%s is not written, since there is no request: %s", path,
                            tc_json_get_string(run->result, "reason"));
    }
    return path ? tc_file_write(path, script, strlen(script), err) : TC_OK;
}

static tc_status answer(pilot *run, tc_error *err) {
    TC_TRY(tc_logs_new(&run->logs, tc_call_option(run->call, "pattern"), run->notes, err));
    TC_TRY(observe(run, err));
    TC_TRY(report_observed(run, err));
    report_request(run);
    /* Minutes of watching are not lost to a later step that fails. */
    tc_status status = has_model(run->call) ? keep(run, err) : TC_OK;
    status = status == TC_OK ? write_script(run, err) : status;
    json_object_set(run->result, "assumptions", run->notes);
    if (status == TC_OK || run->call->request->program) {
        TC_TRY(tc_call_emit(run->call, json_incref(run->result), err));
    }
    return status == TC_OK ? report_failure(run, err) : status;
}

static tc_status forget(tc_call *call, tc_error *err) {
    static const tc_view view = {tc_pilot_forgotten_text};
    json_t *job;
    TC_TRY(tc_call_job(&job, call, NULL, err));
    tc_status status = tc_pilot_forget(call->session, job, err);
    json_decref(job);
    return status == TC_OK ? tc_call_emit_as(call, json_pack("{sb}", "forgotten", true), &view, err) : status;
}

static tc_status run(tc_call *call, tc_error *err) {
    const char *misuse = find_misuse(call);
    if (misuse) {
        return tc_fail(err, TC_BAD_USAGE, "%s", misuse);
    }
    if (tc_call_switch(call, "forget")) {
        return forget(call, err);
    }
    pilot one = {call, NULL, tc_observed_new(), json_array(), json_object()};
    tc_status status = one.observed && one.notes && one.result ? answer(&one, err) : tc_no_memory(err);
    tc_text_free(&one.failure);
    tc_logs_free(one.logs);
    tc_observed_free(one.observed);
    json_decref(one.notes);
    json_decref(one.result);
    return status;
}

const tc_command tc_command_pilot = {
    .info = {"pilot", "FILE... | -- COMMAND...", "turn a short run's logs into a Slurm request",
             "traincast pilot slurm-1234.out --job-id 1234 --epochs 50\n"
             "traincast pilot train.log sacct.txt --steps 100K --max-time 24h --script chain.sh\n"
             "traincast pilot --duration 3m --epochs 50 -- python train.py\n"
             "traincast pilot train.log --model resnet50 --device A100 --batch-size 128\n"},
    .most_arguments = TC_ANY_NUMBER,
    .options = {options},
    .takes_job = true,
    .runs_program = true,
    .view = {tc_pilot_text, tc_pilot_html},
    .run = run};
