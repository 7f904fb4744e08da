#include "api/jobs.h"

const tc_field tc_job_options[] = {
    {{"job", "FILE", "a job as one JSON object; flags change its keys"}, TC_FIELD_TEXT},
    {{"from", "FILE", "fill the job from a DeepSpeed config or Hugging Face training arguments"},
     TC_FIELD_REPEATED},
    {{0}}};

const tc_field tc_jobs_options[] = {
    {{"jobs", "FILE", "jobs as JSON Lines, or - for standard input; flags fill in what a line lacks"},
     TC_FIELD_TEXT},
    {{0}}};

static tc_status read_job_file(json_t **out, const char *path, tc_error *err) {
    TC_TRY(tc_json_read(out, path, err));
    tc_job checked;
    tc_status status = tc_job_parse(&checked, *out, err);
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", path);
        json_decref(*out);
    }
    return status;
}

tc_status tc_call_job(json_t **out, const tc_call *call, json_t *notes, tc_error *err) {
    (void)notes;
    const char *path = tc_call_text(call, "job"), *model = tc_call_argument(call, 0);
    json_t *job;
    if (path) {
        TC_TRY(read_job_file(&job, path, err));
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

static void show_error(tc_page *page, const json_t *result) {
    tc_page_line(page, "Error: ", "%s", tc_json_get_string(result, "error"));
}

static const tc_view error_view = {show_error};

static tc_status answer_line(json_t **result, const tc_view **view, tc_call *call, tc_job_answerer answer,
                             json_t *job, const json_t *common, json_t *common_notes, tc_error *err) {
    if (!json_is_object(job)) {
        return tc_bad_input(err, "each line must be one JSON object, such as {\"model\": \"resnet50\"}");
    }
    json_t *notes = json_copy(common_notes);
    tc_status status = notes && json_object_update_missing(job, (json_t *)common) == 0
                           ? answer(result, view, call, job, notes, err)
                           : tc_no_memory(err);
    json_decref(notes);
    return status;
}

static tc_status answer_lines(tc_call *call, tc_job_answerer answer, tc_lines *lines, const json_t *common,
                              json_t *notes, tc_error *err) {
    size_t count = 0, bad = 0;
    tc_error first_error = {""};
    call->series = true;
    for (bool more = true;; count++) {
        json_t *job, *result = NULL;
        const tc_view *view = &call->request->command->view;
        tc_status status = tc_json_next_line(&job, &more, lines, err);
        if (!more) {
            TC_TRY(status);
            break;
        }
        if (status == TC_OK &&
            (status = answer_line(&result, &view, call, answer, job, common, notes, err)) != TC_OK) {
            tc_error_prefix(err, "%s:%zu", tc_lines_name(lines), tc_lines_number(lines));
        }
        json_decref(job);
        if (status != TC_OK) {
            first_error = bad++ == 0 ? *err : first_error;
            result = json_pack("{ss}", "error", err->message);
            view = &error_view;
        }
        TC_TRY(tc_call_emit_as(call, result, view, err));
    }
    return bad == 0
               ? TC_OK
               : tc_bad_input(err, "%zu of %zu jobs failed; the first: %s", bad, count, first_error.message);
}

static tc_status answer_with(tc_call *call, tc_job_answerer answer, json_t *job, json_t *notes,
                             tc_error *err) {
    const char *path = tc_call_text(call, "jobs");
    if (path) {
        tc_lines *lines;
        TC_TRY(tc_lines_open(&lines, path, err));
        tc_status status = answer_lines(call, answer, lines, job, notes, err);
        tc_lines_close(lines);
        return status;
    }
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

tc_status tc_call_answer_jobs(tc_call *call, tc_job_answerer answer, tc_error *err) {
    json_t *job = NULL, *notes = json_array();
    tc_status status = notes ? tc_call_job(&job, call, notes, err) : tc_no_memory(err);
    if (status == TC_OK) {
        status = answer_with(call, answer, job, notes, err);
    }
    json_decref(job);
    json_decref(notes);
    return status;
}
