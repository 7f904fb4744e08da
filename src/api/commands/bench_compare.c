#include "api/command.h"
#include "bench/bench_report.h"
#include "report/bench.h"

#include <string.h>

enum { MOST_REPORTS = 100 };

static bool is_label_taken(const json_t *reports, const char *label) {
    for (size_t i = 0; i < json_array_size(reports); i++) {
        if (strcmp(tc_json_get_string(json_array_get(reports, i), "label"), label) == 0) {
            return true;
        }
    }
    return false;
}

static const char *file_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* Machines keep one corpus in different folders. */
static bool same_value(const json_t *a, const json_t *b) {
    if (json_is_string(a) && json_is_string(b)) {
        return strcmp(file_name(json_string_value(a)), file_name(json_string_value(b))) == 0;
    }
    return json_is_number(a) && json_is_number(b) ? json_number_value(a) == json_number_value(b)
                                                  : json_equal(a, b);
}

/* `first` keeps each parameter's first value, or null once it is known to differ. */
static void note_differences(json_t *cautions, json_t *first, const json_t *report) {
    const char *name;
    json_t *value;
    json_object_foreach(tc_json_at(report, "parameters"), name, value) {
        const json_t *other = json_object_get(first, name);
        if (!other) {
            json_object_set(first, name, value);
        } else if (!json_is_null(other) && !same_value(value, other)) {
            json_array_append_new(
                cautions,
                json_sprintf("The reports differ in %s, so they did not all do the same work.", name));
            json_object_set_new(first, name, json_null());
        }
    }
}

static tc_status add_report(json_t *reports, json_t *cautions, json_t *parameters, const char *path,
                            tc_error *err) {
    json_t *report;
    TC_TRY(tc_bench_read(&report, path, err));
    const char *label = tc_json_get_string(report, "label");
    if (!label || is_label_taken(reports, label)) {
        tc_json_set_string(report, "label",
                           is_label_taken(reports, file_name(path)) ? path : file_name(path));
    }
    note_differences(cautions, parameters, report);
    if (tc_json_get_switch(report, "converted")) {
        tc_note(cautions, "%s is in the old format, whose memory counts shared pages once in each process.",
                tc_json_get_string(report, "label"));
    }
    return json_array_append_new(reports, report) == 0 ? TC_OK : tc_no_memory(err);
}

static tc_status run(tc_call *call, tc_error *err) {
    if (tc_call_argument_count(call) > MOST_REPORTS) {
        return tc_bad_input(err, "that is over the limit of %d reports; compare fewer at a time",
                            MOST_REPORTS);
    }
    json_t *result = json_pack("{s[]s[]}", "reports", "cautions"), *parameters = json_object();
    tc_status status = result && parameters ? TC_OK : tc_no_memory(err);
    for (size_t i = 0; status == TC_OK && i < tc_call_argument_count(call); i++) {
        status = add_report(tc_json_at(result, "reports"), tc_json_at(result, "cautions"), parameters,
                            tc_call_argument(call, i), err);
    }
    json_decref(parameters);
    if (status != TC_OK) {
        json_decref(result);
        return status;
    }
    return tc_call_emit(call, result, err);
}

const tc_command tc_command_bench_compare = {
    .info = {"bench compare", "REPORT...", "set the reports of several machines side by side",
             "traincast bench compare laptop.json server.json --html both.html\n"},
    .least_arguments = 1,
    .most_arguments = TC_ANY_NUMBER,
    .view = {tc_bench_text, tc_bench_html},
    .run = run};
