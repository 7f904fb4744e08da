#include "api/jobs.h"

#include "api/config_calls.h"
#include "api/shorthands.h"
#include "base/files.h"
#include "base/notes.h"
#include "external/recorder.h"
#include "job/settings/settings.h"
#include "model/trust.h"

#include <string.h>

const tc_field tc_job_options[] = {
    {{"job", "FILE", "a job as one JSON object; flags change its keys"}, TC_FIELD_TEXT},
    {{"from", "FILE",
      "fill the job from a config of Axolotl, LlamaFactory, TRL, the Trainer, torchtune, Accelerate, "
      "DeepSpeed or peft"},
     TC_FIELD_REPEATED},
    {{"ignore", "KEYS", "go on without these settings of a config, which are not modelled; or all"},
     TC_FIELD_LIST},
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

static tc_status read_job_file(json_t **out, const tc_call *call, const char *path, const char *model,
                               tc_error *err) {
    TC_TRY(tc_json_read_job(out, path, err));
    tc_job checked;
    tc_status status = tc_job_parse(&checked, *out, err);
    if (status == TC_OK && model) {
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
static tc_status given_job(json_t **out, const tc_call *call, const char *model, tc_error *err) {
    const char *path = tc_call_text(call, "job");
    json_t *job;
    if (path) {
        TC_TRY(read_job_file(&job, call, path, model, err));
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

bool tc_call_reads_program(const tc_call *call) {
    const char *argument = tc_call_argument(call, 0);
    bool has_job = argument || tc_call_option(call, "job") || tc_call_option(call, "from") ||
                   json_object_get(call->request->job, "model");
    return !(has_job && tc_call_option(call, "emit")) && tc_settings_is_command(call->request->program);
}

/* The files' own model and teacher count only where nothing outranks them. */
static tc_status check_settings(common_keys *common, const tc_call *call, tc_error *err) {
    TC_TRY(tc_settings_check(&common->settings, tc_call_option(call, "ignore"), err));
    const tc_settings *settings = &common->settings;
    json_t *named = json_pack(
        "{sO*sO*}", "model",
        json_object_get(common->given, "model") ? NULL : tc_settings_get(settings, "model"), "teacher",
        json_object_get(common->given, "teacher") ? NULL : tc_settings_get(settings, "teacher"));
    tc_status status = tc_call_check_code(call, named, err);
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", json_string_value(json_array_get(settings->names, 0)));
    }
    json_decref(named);
    return status;
}

static tc_status gather(common_keys *out, const tc_call *call, bool reads_program, tc_error *err) {
    *out = (common_keys){0};
    if (tc_call_switch(call, "trust_code")) {
        TC_TRY(tc_session_set_trust(call->session, TC_TRUST_ALL_CODE, err));
    }
    const char *argument = tc_call_argument(call, 0), *flag = tc_json_get_string(call->request->job, "model");
    bool is_config = argument && tc_settings_is_config(argument),
         flag_is_config = !argument && flag && tc_settings_is_config(flag);
    TC_TRY(given_job(&out->given, call, is_config ? NULL : argument, err));
    if (flag_is_config) { /* as for a command whose arguments are logs */
        json_object_del(out->given, "model");
    }
    if (is_config || flag_is_config) {
        TC_TRY(tc_settings_add_file(&out->settings, is_config ? argument : flag, err));
    }
    if (reads_program) {
        TC_TRY(tc_settings_add_command(&out->settings, call->request->program, err));
    }
    const json_t *paths = tc_call_option(call, "from");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        TC_TRY(tc_settings_add_file(&out->settings, json_string_value(json_array_get(paths, i)), err));
    }
    return check_settings(out, call, err);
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
    if (json_object_get(later, "lora_rank") && !tc_settings_get(&common->settings, "lora_rank")) {
        json_object_update_missing(job, later); /* the files' precision depends on it */
    }
    tc_status status = tc_settings_apply(job, &common->settings, notes, err);
    json_object_update_missing_new(job, later);
    return status;
}

tc_status tc_call_job(json_t **out, const tc_call *call, json_t *notes, tc_error *err) {
    common_keys common;
    json_t *job = json_object();
    tc_status status = gather(&common, call, false, err);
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
    if (status == TC_OK) {
        tc_config_word_advice(*result, &common->settings);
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

static bool has_option(const tc_command *command, const char *name) {
    bool found = false;
    for (size_t i = 0; !found && i < TC_COUNT_OF(command->options) && command->options[i]; i++) {
        found = tc_field_find(command->options[i], name) != NULL;
    }
    return found;
}

static tc_status check_model(const tc_call *call, const json_t *job, const common_keys *common,
                             tc_error *err) {
    if (json_object_get(job, "model") || tc_call_option(call, "job")) {
        return TC_OK;
    }
    const char *command = call->request->command->info.name,
               *file = json_string_value(json_array_get(common->settings.names, 0));
    if (file) {
        return tc_fail(err, TC_BAD_USAGE, "%s names no model, so %s needs a MODEL too: add --model NAME",
                       file, command);
    }
    return tc_fail(
        err, TC_BAD_USAGE,
        "%s needs a MODEL, a trainer's config or --job FILE; `traincast models` lists the built-in ones",
        command);
}

/* One try at the call's one job. */
typedef struct {
    const json_t *total; /* the files' whole batch, for a command that chooses the devices itself */
    bool plans, may_add_masters, held_back;
    json_t *result;
    const tc_view *view;
} attempt;

static tc_status answer_job(attempt *one, const tc_call *call, tc_job_answerer answer,
                            const common_keys *common, tc_error *err) {
    tc_request request = *call->request;
    tc_call own = *call;
    own.request = &request;
    request.options = json_copy(request.options);
    request.program = tc_call_reads_program(call) ? NULL : request.program;
    json_t *job = json_object(), *given = json_object(), *notes = json_array();
    tc_status status = request.options && notes ? fill(job, common, notes, err) : tc_no_memory(err);
    if (status == TC_OK && one->plans && common->settings.config) {
        status = fill(given, &(common_keys){common->given}, NULL, err);
        tc_config_open_plan(request.options, job, &one->held_back, given, &common->settings, one->total,
                            one->may_add_masters, notes);
    } else if (one->total && !tc_call_option(call, "global_batch")) {
        json_object_set(request.options, "global_batch", (json_t *)one->total);
        tc_note_detail(notes, "global_batch is train_batch_size, %.0f.", json_number_value(one->total));
    } else if (tc_config_lacks_masters(job, common->given, &common->settings)) {
        one->held_back = true;
        tc_json_set_string(job, "precision", one->may_add_masters ? "amp-bf16" : "bf16");
    }
    if (status == TC_OK && !json_object_get(job, "model") && json_array_size(request.program) > 0) {
        status = tc_record_command(job, &own, notes, err);
    }
    status = status == TC_OK ? check_model(&own, job, common, err) : status;
    one->view = &request.command->view;
    status = status == TC_OK ? answer(&one->result, &one->view, &own, job, notes, err) : status;
    one->result = status == TC_OK ? one->result : NULL;
    json_decref(request.options);
    json_decref(job);
    json_decref(given);
    json_decref(notes);
    return status;
}

static tc_status answer_one(tc_call *call, tc_job_answerer answer, common_keys *common, tc_error *err) {
    attempt one = {.plans = has_option(call->request->command, "global_batch")};
    json_t *total = one.plans ? json_incref(tc_settings_get(&common->settings, "_total_batch")) : NULL;
    if (total) {
        one.total = total;
        json_object_del(common->settings.stated, "_total_batch");
    }
    tc_status status = answer_job(&one, call, answer, common, err);
    if (one.held_back && !one.plans && tc_config_advises_sharding(one.result)) {
        attempt other = {.may_add_masters = true};
        tc_error ignored; /* then no sharding is advised */
        answer_job(&other, call, answer, common, &ignored);
        tc_config_take_sharded_advice(one.result, other.result);
        json_decref(other.result);
    } else if (one.held_back && one.plans && !tc_json_at(one.result, "plans.0") && status != TC_NO_MEMORY) {
        json_decref(one.result);
        one.may_add_masters = true;
        status = answer_job(&one, call, answer, common, err);
    }
    json_decref(total);
    TC_TRY(status);
    tc_config_word_advice(one.result, &common->settings);
    return tc_call_emit_as(call, one.result, one.view, err);
}

tc_status tc_call_answer_jobs(tc_call *call, tc_job_answerer answer, tc_error *err) {
    common_keys common;
    tc_status status = gather(&common, call, tc_call_reads_program(call), err);
    if (status == TC_OK) {
        status = tc_call_text(call, "jobs") ? answer_file(call, answer, &common, err)
                                            : answer_one(call, answer, &common, err);
    }
    release(&common);
    return status;
}
