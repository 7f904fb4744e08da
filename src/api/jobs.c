#include "api/jobs.h"

#include "api/shorthands.h"
#include "base/files.h"
#include "job/settings/settings.h"
#include "model/trust.h"

#include <string.h>

const tc_field tc_job_options[] = {
    {{"job", "FILE", "a job as one JSON object; flags change its keys"}, TC_FIELD_TEXT},
    {{"from", "FILE",
      "fill the job from a DeepSpeed config, Hugging Face training arguments or a peft config"},
     TC_FIELD_REPEATED},
    {{"trust_code", NULL, "let a job or settings file, or a model's folder, name Python code to run"},
     TC_FIELD_SWITCH},
    {{0}}};

const tc_field tc_jobs_options[] = {
    {{"jobs", "FILE", "jobs as JSON Lines, or - for standard input; flags fill in what a line lacks"},
     TC_FIELD_TEXT},
    {{0}}};

/* FILE.py, FILE.py:FUNCTION or MODULE:FUNCTION, but for the libraries whose models we build ourselves. */
static bool names_code(const char *model) {
    static const char *const known[] = {"timm:", "torchvision:", "transformers:", "diffusers:"};
    if (tc_starts_with(model, "hf:")) {
        return false;
    }
    if (tc_ends_with(model, ".py") || strstr(model, ".py:")) {
        return true;
    }
    for (size_t i = 0; i < TC_COUNT_OF(known); i++) {
        if (tc_starts_with(model, known[i])) {
            return false;
        }
    }
    return strchr(model, ':') && !tc_file_exists(model);
}

tc_status tc_call_check_code(const tc_call *call, const json_t *job, tc_error *err) {
    static const char *const keys[] = {"model", "teacher"};
    for (size_t i = 0; i < TC_COUNT_OF(keys) && !tc_call_switch(call, "trust_code"); i++) {
        const char *name = tc_json_get_string(job, keys[i]);
        if (name && names_code(name)) {
            return tc_bad_input(err, "%s is %.200s, which is Python code; add --trust-code to run it",
                                keys[i], name);
        }
    }
    return TC_OK;
}

static tc_status read_job_file(json_t **out, const tc_call *call, const char *path, tc_error *err) {
    TC_TRY(tc_json_read_job(out, path, err));
    tc_job checked;
    tc_status status = tc_job_parse(&checked, *out, err);
    if (status == TC_OK && tc_call_argument(call, 0)) {
        json_object_del(*out, "model");
    }
    status = status == TC_OK ? tc_call_check_code(call, *out, err) : status;
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", path);
        json_decref(*out);
        *out = NULL;
    }
    return status;
}

/* The job file, under the flags and MODEL. */
static tc_status given_job(json_t **out, const tc_call *call, tc_error *err) {
    const char *path = tc_call_text(call, "job"), *model = tc_call_argument(call, 0);
    json_t *job;
    if (path) {
        TC_TRY(read_job_file(&job, call, path, err));
    } else {
        job = json_object();
    }
    if (json_object_update(job, call->request->job) != 0 ||
        (model && json_object_set_new(job, "model", json_string_nocheck(model)) != 0)) {
        json_decref(job);
        return tc_no_memory(err);
    }
    *out = job;
    return TC_OK;
}

/* What every job of a call starts from. */
typedef struct {
    json_t *given;
    tc_settings settings;
} common_keys;

static tc_status gather(common_keys *out, const tc_call *call, tc_error *err) {
    *out = (common_keys){0};
    if (tc_call_switch(call, "trust_code")) {
        TC_TRY(tc_session_set_trust(call->session, TC_TRUST_ALL_CODE, err));
    }
    TC_TRY(given_job(&out->given, call, err));
    return tc_settings_read(&out->settings, tc_call_option(call, "from"), err);
}

static void release(common_keys *common) {
    json_decref(common->given);
    tc_settings_free(&common->settings);
}

static tc_status fill(json_t *job, const common_keys *common, json_t *notes, tc_error *err) {
    if (!job || json_object_update_missing(job, common->given) != 0) {
        return tc_no_memory(err);
    }
    json_t *later;
    TC_TRY(tc_shorthands_before(job, &later, notes, err));
    tc_status status = tc_settings_apply(job, &common->settings, notes, err);
    json_object_update_missing_new(job, later);
    return status;
}

tc_status tc_call_job(json_t **out, const tc_call *call, json_t *notes, tc_error *err) {
    common_keys common;
    json_t *job = json_object();
    tc_status status = gather(&common, call, err);
    if (status == TC_OK && (status = fill(job, &common, notes, err)) == TC_OK) {
        *out = json_incref(job);
    }
    json_decref(job);
    release(&common);
    return status;
}

static void show_error(tc_page *page, const json_t *result) {
    tc_page_line(page, "Error: ", "%s", tc_json_get_string(result, "error"));
}

static const tc_view error_view = {show_error};

static tc_status answer_line(json_t **result, const tc_view **view, tc_call *call, tc_job_answerer answer,
                             json_t *job, const common_keys *common, tc_error *err) {
    if (!json_is_object(job)) {
        return tc_bad_input(err, "each line must be one JSON object, such as {\"model\": \"resnet50\"}");
    }
    TC_TRY(tc_call_check_code(call, job, err));
    json_t *notes = json_array();
    tc_status status = notes ? fill(job, common, notes, err) : tc_no_memory(err);
    if (status == TC_OK) {
        status = answer(result, view, call, job, notes, err);
    }
    json_decref(notes);
    return status;
}

static tc_status answer_lines(tc_call *call, tc_job_answerer answer, tc_lines *lines,
                              const common_keys *common, tc_error *err) {
    size_t count = 0, bad = 0;
    tc_error first_error = {""};
    call->series = true;
    for (bool more = true;; count++) {
        json_t *job, *result = NULL;
        const tc_view *view = &call->request->command->view;
        tc_status status = tc_json_next_job(&job, &more, lines, err);
        if (!more) {
            TC_TRY(status);
            break;
        }
        if (status == TC_OK &&
            (status = answer_line(&result, &view, call, answer, job, common, err)) != TC_OK) {
            tc_error_prefix(err, "%s:%zu", tc_lines_name(lines), tc_lines_number(lines));
        }
        json_decref(job);
        if (status == TC_NO_MEMORY) {
            return status;
        }
        if (status != TC_OK) {
            first_error = bad++ == 0 ? *err : first_error;
            result = json_pack("{ss}", "error", err->message);
            view = &error_view;
        }
        TC_TRY(tc_call_emit_as(call, result, view, err));
    }
    if (count == 0) {
        tc_session_warn(call->session, "%s holds no job", tc_lines_name(lines));
    }
    return bad == 0
               ? TC_OK
               : tc_bad_input(err, "%zu of %zu jobs failed; the first: %s", bad, count, first_error.message);
}

static tc_status answer_file(tc_call *call, tc_job_answerer answer, const common_keys *common,
                             tc_error *err) {
    tc_lines *lines;
    TC_TRY(tc_lines_open(&lines, tc_call_text(call, "jobs"), err));
    tc_status status = answer_lines(call, answer, lines, common, err);
    tc_lines_close(lines);
    return status;
}

static tc_status answer_one(tc_call *call, tc_job_answerer answer, json_t *job, json_t *notes,
                            tc_error *err) {
    if (!tc_call_option(call, "job") && !json_object_get(job, "model")) {
        return tc_fail(err, TC_BAD_USAGE,
                       "%s needs a MODEL or --job FILE; `traincast models` lists the built-in ones",
                       call->request->command->info.name);
    }
    json_t *result = NULL;
    const tc_view *view = &call->request->command->view;
    TC_TRY(answer(&result, &view, call, job, notes, err));
    return tc_call_emit_as(call, result, view, err);
}

static bool has_option(const tc_command *command, const char *name) {
    bool found = false;
    for (size_t i = 0; !found && i < TC_COUNT_OF(command->options) && command->options[i]; i++) {
        found = tc_field_find(command->options[i], name) != NULL;
    }
    return found;
}

/* A command that chooses the devices itself takes DeepSpeed's train_batch_size whole, as its global_batch. */
static tc_status answer_common(const tc_call *call, tc_job_answerer answer, common_keys *common,
                               tc_error *err) {
    tc_request request = *call->request;
    tc_call own = *call;
    own.request = &request;
    request.options = json_copy(request.options);
    json_t *job = json_object(), *notes = json_array();
    int64_t *total = &common->settings.global_batch;
    if (*total && has_option(request.command, "global_batch")) {
        if (!tc_call_option(call, "global_batch")) {
            json_object_set_new(request.options, "global_batch", json_integer(*total));
            tc_note(notes, "global_batch is train_batch_size, %lld.", (long long)*total);
        }
        *total = 0;
    }
    tc_status status = request.options && notes ? fill(job, common, notes, err) : tc_no_memory(err);
    if (status == TC_OK) {
        status = answer_one(&own, answer, job, notes, err);
    }
    json_decref(request.options);
    json_decref(job);
    json_decref(notes);
    return status;
}

tc_status tc_call_answer_jobs(tc_call *call, tc_job_answerer answer, tc_error *err) {
    common_keys common;
    tc_status status = gather(&common, call, err);
    if (status == TC_OK) {
        status = tc_call_text(call, "jobs") ? answer_file(call, answer, &common, err)
                                            : answer_common(call, answer, &common, err);
    }
    release(&common);
    return status;
}
