#include "report/timeline.h"
#include "api/command.h"
#include "store/opened.h"
#include "base/random.h"
#include "plan/rounds.h"

#include <inttypes.h>

static const tc_field options[] = {
    {{"save", NULL, "keep the measured times in the store, for estimate and plan"}, TC_FIELD_SWITCH}, {{0}}};

/* The id follows from the figures, so that saving a file twice leaves one record. */
static tc_status save(tc_session *session, const json_t *summary, tc_error *err) {
    json_t *record = tc_rounds_record(summary);
    if (!record) {
        return tc_no_memory(err);
    }
    tc_text text = {0};
    tc_json_write(&text, record, 0);
    json_object_set_new(
        record, "id", json_sprintf("averaging/%016" PRIx64, tc_hash(TC_HASH_START, text.data, text.length)));
    tc_status status = tc_session_save_record(session, "averaging", record, err);
    tc_text_free(&text);
    json_decref(record);
    return status;
}

static tc_status run(tc_call *call, tc_error *err) {
    const char *path = tc_call_argument(call, 0);
    json_t *statistics;
    TC_TRY(tc_json_read(&statistics, path, err));
    tc_status status = tc_rounds_summarize(statistics, err);
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", path);
    } else if (tc_call_switch(call, "save")) {
        status = save(call->session, statistics, err);
    }
    if (status != TC_OK) {
        json_decref(statistics);
        return status;
    }
    return tc_call_emit(call, statistics, err);
}

const tc_command tc_command_timeline = {
    .info = {"timeline", "FILE",
             "show where a parameter-averaging run's time went, and recommend a frequency",
             "traincast timeline statistics.json --html statistics.html\n"},
    .least_arguments = 1,
    .most_arguments = 1,
    .options = {options},
    .view = {tc_timeline_text, tc_timeline_html},
    .run = run};
