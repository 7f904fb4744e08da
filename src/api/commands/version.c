#include "api/command.h"
#include "estimate/prices.h"
#include "base/csv.h"

#include <string.h>

static json_t *span(const char *from, const char *to) {
    return json_pack("{so so}", "from", tc_json_string(from), "to", tc_json_string(to));
}

/* Of the offers in use. A broken import must not hide the version. */
static json_t *price_dates(tc_session *session) {
    tc_prices *prices;
    tc_error problem;
    if (tc_session_prices(&prices, session, &problem) != TC_OK) {
        tc_session_warn(session, "%s", problem.message);
        return span(NULL, NULL);
    }
    const char *first = NULL, *last = NULL;
    for (size_t i = 0; i < prices->offers.count; i++) {
        const char *date = prices->offers.rows[i].date;
        if (date && *date) {
            first = !first || strcmp(date, first) < 0 ? date : first;
            last = !last || strcmp(date, last) > 0 ? date : last;
        }
    }
    json_t *dates = span(first, last);
    json_object_set_new(dates, "imported", json_boolean(prices->offers.own));
    return dates;
}

static tc_status add_dates(json_t *data, tc_session *session, tc_error *err) {
    static const char *const columns[] = {"data", "from", "to", NULL};
    json_object_set_new(data, "prices", price_dates(session));
    json_t *calibration;
    TC_TRY(tc_json_read_data(&calibration, "calibration.json", err));
    const char *fitted = tc_json_get_string(calibration, "date");
    json_object_set_new(data, "calibration", span(fitted, fitted));
    json_decref(calibration);
    tc_csv table;
    TC_TRY(tc_csv_read_data(&table, "dates.csv", columns, err));
    for (size_t row = 0; row < table.row_count; row++) {
        json_object_set_new(data, tc_csv_cell(&table, row, tc_csv_column(&table, "data")),
                            span(tc_csv_cell(&table, row, tc_csv_column(&table, "from")),
                                 tc_csv_cell(&table, row, tc_csv_column(&table, "to"))));
    }
    tc_csv_free(&table);
    return TC_OK;
}

static tc_status run(tc_call *call, tc_error *err) {
    json_t *result = json_pack("{ss s{}}", "version", tc_version(), "data");
    tc_status status = add_dates(json_object_get(result, "data"), call->session, err);
    if (status == TC_OK) {
        status = tc_call_emit(call, json_incref(result), err);
    }
    json_decref(result);
    return status;
}

static void show(tc_page *page, const json_t *result) {
    static const char *const rows[][2] = {{"prices", "  prices       "},
                                          {"devices", "  devices      "},
                                          {"calibration", "  calibration  "},
                                          {"spot_rates", "  spot rates   "}};
    tc_page_line(page, "", "traincast %s", tc_json_get_string(result, "version"));
    for (size_t i = 0; i < TC_COUNT_OF(rows); i++) {
        const json_t *dates = json_object_get(json_object_get(result, "data"), rows[i][0]);
        const char *from = tc_json_get_string(dates, "from"), *to = tc_json_get_string(dates, "to");
        bool range = from && to && strcmp(from, to) != 0;
        tc_page_line(page, rows[i][1], "%s%s%s%s", from ? from : "undated", range ? " to " : "",
                     range ? to : "", tc_json_get_switch(dates, "imported") ? ", imported" : "");
    }
}

const tc_command tc_command_version = {
    .info = {"version", "", "show the release, and the dates of the data that forecasts rest on",
             "traincast --version\ntraincast version --json\n"},
    .view = {show},
    .run = run};
