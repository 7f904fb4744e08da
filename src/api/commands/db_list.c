#include "api/command.h"
#include "learn/filters.h"
#include "store/opened.h"
#include "report/records_view.h"

static tc_status gather(json_t *record, void *records, tc_error *err) {
    return json_array_append(records, record) == 0 ? TC_OK : tc_no_memory(err);
}

static tc_status run(tc_call *call, tc_error *err) {
    tc_store *store;
    TC_TRY(tc_session_store(&store, call->session, err));
    json_t *result = json_pack("{so s[]}", "store", tc_json_string(tc_store_path(store)), "records");
    tc_status status = tc_call_each_record(call, gather, json_object_get(result, "records"), err);
    if (status != TC_OK) {
        json_decref(result);
        return status;
    }
    return tc_call_emit(call, result, err);
}

const tc_command tc_command_db_list = {
    .info = {"db list", "", "show the store's records",
             "traincast db list --device local --since 7d\ntraincast db list --status oom\n"},
    .options = {tc_filter_options},
    .view = {tc_show_records},
    .run = run};
