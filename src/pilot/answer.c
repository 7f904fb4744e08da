/* From the files, the command and the flags to the answer of `traincast pilot`. */
#include "base/outputs.h"
#include "base/scan.h"
#include "pilot/pilot.h"
#include "pilot/request.h"

#include <math.h>
#include <string.h>

#define DEFAULT_DURATION_S 300.0

typedef struct {
    tc_call *call;
    tc_logs *logs;
    tc_observed *observed;
    json_t *notes, *result;
    tc_text failure; /* of the command */
} pilot;

static tc_status check_sources(const pilot *run, tc_error *err) {
    const json_t *sources = tc_logs_sources(run->logs);
    bool any = run->call->request->program != NULL;
    for (size_t i = 0; i < json_array_size(sources); i++) {
        any = any || json_array_size(json_object_get(json_array_get(sources, i), "formats")) > 0;
    }
    const char *remedy =
        tc_call_option(run->call, "pattern")
            ? "no line matches --pattern, nor any known format"
            : "no progress that counts steps or epochs, nor a report (a table needs its header row); "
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
                              tc_call_number(call, "duration", DEFAULT_DURATION_S), tc_call_text(call, "log"),
                              err));
    }
    for (size_t i = 0; i < tc_call_argument_count(call); i++) {
        tc_session_progress(call->session, "reading %s", tc_call_argument(call, i));
        TC_TRY(tc_logs_read_path(run->logs, tc_call_argument(call, i), err));
    }
    if (tc_call_option(call, "job_id") && !tc_logs_report_meant_job(run->logs)) {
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
    return tc_bad_input(err, "the files hold no metric \"%s\"%s", wanted, tc_nearest_hint(&nearest).text);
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
                        json_array_size(tc_logs_sources(run->logs)) > 0 ? tc_observed_missing(run->observed)
                                                                        : json_object());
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

static tc_status write_script(const pilot *run, tc_error *err) {
    const char *path = tc_call_text(run->call, "script"),
               *script = tc_json_get_string(run->result, "request.script");
    if (path && !script) {
        return tc_bad_input(err, "%s is not written, since there is no request: %s", path,
                            tc_json_get_string(run->result, "reason"));
    }
    return path ? tc_output_write(run->call, "script", script, strlen(script), err) : TC_OK;
}

static tc_status check_output(const tc_call *call, const char *option, const char *mark, tc_error *err) {
    TC_TRY(tc_output_check(call, option, err));
    return mark && tc_call_text(call, option) ? tc_output_check_ours(tc_call_text(call, option), mark, err)
                                              : TC_OK;
}

/* Slurm names a job's output after it: slurm-4821.out, train_4821_3.log. */
static json_t *list_meant_jobs(const tc_call *call) {
    enum { LEAST_DIGITS = 3 };
    json_t *ids = json_object();
    const char *given = tc_call_text(call, "job_id");
    for (const char *at = given; at && *at; at += *at != '\0') {
        size_t length = strspn(at, "0123456789_");
        json_object_setn_new(ids, at, length, json_true());
        at += strcspn(at, ",");
    }
    for (size_t i = 0; !given && i < tc_call_argument_count(call); i++) {
        const char *path = tc_call_argument(call, i),
                   *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
        for (const char *at = name; *(at += strcspn(at, "0123456789"));) {
            size_t digits = strspn(at, "0123456789");
            size_t task = at[digits] == '_' && tc_is_digit(at[digits + 1])
                              ? 1 + strspn(at + digits + 1, "0123456789")
                              : 0;
            if ((digits >= LEAST_DIGITS || tc_starts_with(name, "slurm-")) &&
                (task == 0 || tc_starts_with(name, "slurm-"))) {
                json_object_setn_new(ids, at, digits + task, json_true());
            } else if (digits >= LEAST_DIGITS) {
                json_object_setn_new(ids, at, digits, json_true());
            }
            at += digits + task;
        }
    }
    return ids;
}

static tc_status answer(pilot *run, json_t *job, const json_t *job_ids, tc_error *err) {
    tc_call *call = run->call;
    TC_TRY(check_output(call, "script", TC_SCRIPT_MARK, err));
    TC_TRY(check_output(call, "log", TC_LOG_MARK, err));
    TC_TRY(check_output(call, "html", NULL, err));
    tc_log_wishes asked = {tc_call_option(call, "pattern"), tc_call_text(call, "metric"), job_ids};
    TC_TRY(tc_logs_new(&run->logs, asked, run->notes, err));
    TC_TRY(observe(run, err));
    TC_TRY(report_observed(run, err));
    report_request(run);
    json_object_set(run->result, "assumptions", run->notes);
    json_t *saved = NULL;
    TC_TRY(job ? tc_pilot_keep(&saved, call->session, job, run->observed, call->request->program != NULL,
                               run->notes, err)
               : TC_OK);
    if (saved) {
        json_object_set_new(run->result, "saved", saved);
    }
    TC_TRY(write_script(run, err));
    return report_failure(run, err);
}

tc_status tc_pilot_answer(json_t **out, tc_call *call, json_t *job, json_t *notes, tc_error *err) {
    pilot run = {call, NULL, tc_observed_new(), notes, json_object()};
    json_t *job_ids = list_meant_jobs(call);
    tc_status status = run.observed && run.result ? answer(&run, job, job_ids, err) : tc_no_memory(err);
    bool worth_showing =
        status == TC_OK || (call->request->program && json_object_get(run.result, "assumptions"));
    *out = worth_showing ? json_incref(run.result) : NULL;
    tc_text_free(&run.failure);
    tc_logs_free(run.logs);
    tc_observed_free(run.observed);
    json_decref(run.result);
    json_decref(job_ids);
    return status;
}
