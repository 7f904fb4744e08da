#include "api/command.h"
#include "store/opened.h"
#include "job/job.h"
#include "store/exchange.h"

static tc_status check_job(const json_t *object, tc_error *err) {
    if (!json_object_get(object, "model")) {
        return tc_bad_input(err, "this record's job has no model; add one, or remove the record");
    }
    tc_job job;
    json_t *copy = json_copy((json_t *)object); /* parsing rewrites it */
    tc_status status = copy ? tc_job_parse(&job, copy, err) : tc_no_memory(err);
    json_decref(copy);
    return status;
}

static void show_progress(size_t count, void *session) {
    tc_session_progress(session, "read %zu records", count);
}

static tc_status import(tc_call *call, tc_batch *batch, tc_error *err) {
    for (size_t i = 0; i < tc_call_argument_count(call); i++) {
        size_t before = batch->count;
        tc_status status = tc_batch_read(batch, tc_call_argument(call, i), err);
        if (status != TC_OK) {
            tc_error_prefix(err, "nothing was imported");
            return status;
        }
        if (batch->count == before) {
            tc_session_warn(call->session, "%s holds no record", tc_call_argument(call, i));
        }
    }
    tc_store *store;
    size_t added;
    TC_TRY(tc_session_store(&store, call->session, err));
    tc_session_progress(call->session, "saving %zu records", batch->count);
    TC_TRY(tc_store_add(&added, store, batch, true, err));
    return tc_call_emit(
        call,
        json_pack("{sI sI}", "imported", (json_int_t)added, "duplicates", (json_int_t)(batch->count - added)),
        err);
}

static tc_status run(tc_call *call, tc_error *err) {
    tc_batch batch = {.check_job = check_job, .on_progress = show_progress, .user = call->session};
    tc_status status = import(call, &batch, err);
    tc_batch_free(&batch);
    return status;
}

static void show(tc_page *page, const json_t *result) {
    tc_page_line(page, "", "Records imported: %s. Already in the store: %s.",
                 tc_format_integer(tc_json_get_number(result, "imported")).text,
                 tc_format_integer(tc_json_get_number(result, "duplicates")).text);
}

const tc_command tc_command_db_import = {
    .info = {"db import", "FILE...", "merge records from JSON Lines or CSV into the store, all or none",
             "traincast db import node1.jsonl node2.csv\n"},
    .least_arguments = 1,
    .most_arguments = TC_ANY_NUMBER,
    .view = {show},
    .run = run};
