#include "api/command.h"
#include "learn/filters.h"
#include "base/outputs.h"
#include "store/exchange.h"
#include "store/privacy.h"

#include <string.h>

static const tc_field options[] = {
    {{"format", "NAME", "default: csv for an output whose name ends in .csv, else jsonl",
      (const char *const[]){"jsonl", "csv", NULL}},
     TC_FIELD_CHOICE},
    {{"output", "FILE", "write this file, whole or not at all, in place of standard output"}, TC_FIELD_TEXT},
    {{0}}};

typedef struct {
    tc_call *call;
    json_t *names;
    json_t *table; /* the records, for CSV, whose header needs them all */
    tc_text text;
    size_t count;
} export;

static tc_status take(json_t *record, void *user, tc_error *err) {
    export *to = user;
    tc_record_anonymize(record, to->names);
    if (++to->count % 5000 == 0 && !to->call->series) {
        tc_session_progress(to->call->session, "read %zu records", to->count);
    }
    if (to->table) {
        return json_array_append(to->table, record) == 0 ? TC_OK : tc_no_memory(err);
    }
    if (!tc_call_text(to->call, "output")) {
        return tc_call_emit(to->call, json_incref(record), err);
    }
    tc_json_write(&to->text, record, 0);
    tc_text_puts(&to->text, "\n");
    return TC_OK;
}

static void show_table(tc_page *page, const json_t *result) {
    tc_text_puts(&page->text, tc_json_get_string(result, "csv"));
}

static void show_written(tc_page *page, const json_t *result) {
    tc_page_line(page, "", "Wrote %s records to %s.",
                 tc_format_integer(tc_json_get_number(result, "records")).text,
                 tc_json_get_string(result, "output"));
}

static tc_status deliver(export *from, tc_error *err) {
    static const tc_view table_view = {show_table}, written_view = {show_written};
    const char *path = tc_call_text(from->call, "output");
    if (from->table) {
        tc_records_write_csv(&from->text, from->table);
    }
    if (from->text.failed) {
        return tc_no_memory(err);
    }
    const char *text = tc_text_string(&from->text);
    if (!path) {
        return from->table ? tc_call_emit_as(from->call, json_pack("{ss}", "csv", text), &table_view, err)
                           : TC_OK;
    }
    TC_TRY(tc_output_write(from->call, "output", text, from->text.length, err));
    json_t *result = json_pack("{sI so}", "records", (json_int_t)from->count, "output", tc_json_string(path));
    return tc_call_emit_as(from->call, result, &written_view, err);
}

static tc_status run(tc_call *call, tc_error *err) {
    const char *format = tc_call_text(call, "format"), *path = tc_call_text(call, "output");
    bool csv = format ? strcmp(format, "csv") == 0 : path && tc_ends_with(path, ".csv");
    export to = {call, tc_private_names(), csv ? json_array() : NULL};
    call->series = !csv && !path;
    tc_status status =
        to.names && (to.table || !csv) ? tc_call_each_record(call, take, &to, err) : tc_no_memory(err);
    if (status == TC_OK) {
        status = deliver(&to, err);
    }
    json_decref(to.names);
    json_decref(to.table);
    tc_text_free(&to.text);
    return status;
}

const tc_command tc_command_db_export = {
    .info = {"db export", "", "write the store's records, without user or host names",
             "traincast db export > records.jsonl\n"
             "traincast db export --device local --status ok --output mine.csv\n"},
    .options = {options, tc_filter_options},
    .run = run};
