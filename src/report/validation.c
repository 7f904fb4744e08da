#include "report/validation.h"

#include <math.h>

static void add_percent(tc_table *table, const json_t *scores, const char *key, const char *sign) {
    double value = tc_json_get_number(scores, key);
    if (isnan(value)) {
        tc_table_text(table, NULL);
    } else {
        tc_table_cell(table, "%s%.1f%%", value > 0 ? sign : "", 100 * value);
    }
}

static void add_share(tc_table *table, const json_t *scores, const char *part, const char *whole) {
    if (tc_json_get_number(scores, whole) > 0) {
        tc_table_cell(table, "%.0f/%.0f", tc_json_get_number(scores, part),
                      tc_json_get_number(scores, whole));
    } else {
        tc_table_text(table, NULL);
    }
}

static void add_rows(tc_table *table, const json_t *rows, const char *prefix) {
    const char *name;
    json_t *scores;
    json_object_foreach((json_t *)rows, name, scores) {
        if (*prefix && tc_json_get_number(scores, "rows") + tc_json_get_number(scores, "memory_rows") == 0) {
            continue;
        }
        tc_table_cell(table, "%s%s", prefix, name);
        tc_table_label(table, tc_format_integer(tc_json_get_number(scores, "rows")));
        add_percent(table, scores, "median_error", "");
        add_percent(table, scores, "p90_error", "");
        add_percent(table, scores, "bias", "+");
        tc_table_label(table, tc_format_percent(tc_json_get_number(scores, "coverage")));
        tc_table_label(table, tc_format_number(tc_json_get_number(scores, "interval_ratio")));
        add_percent(table, scores, "memory_median_error", "");
        add_percent(table, scores, "memory_bias", "+");
        add_share(table, scores, "oom_caught", "oom_rows");
        add_share(table, scores, "wrongly_rejected", "ran_rows");
    }
}

static void show_scores(tc_page *page, const json_t *result) {
    tc_table table = {.align = "lrrrrrrrrrr"};
    tc_table_heading(&table, "source|times|median|p90|bias|inside|width|memory|bias|caught|rejected");
    add_rows(&table, json_object_get(result, "sources"), "");
    if (json_object_size(json_object_get(result, "sources")) > 1) {
        add_rows(&table, json_object_get(result, "summary"), "mean: ");
    }
    tc_page_table(page, &table);
}

static void show_legend(tc_page *page, const json_t *sources) {
    tc_text_puts(&page->text, "\n");
    tc_page_line(
        page, "",
        "median, p90: the error in time. bias: + where forecasts are high. inside, width: times within the "
        "80%% interval, and its high end over its low. memory: the median error in peak memory. caught: "
        "out-of-memory failures foreseen. rejected: jobs that ran but are said not to fit.");
    const char *name;
    json_t *scores;
    json_object_foreach((json_t *)sources, name, scores) {
        if (tc_json_get_number(scores, "skipped") > 0) {
            tc_page_line(page, "", "%s: %.0f records could not be forecast, and are left out.", name,
                         tc_json_get_number(scores, "skipped"));
        }
    }
}

void tc_show_validation(tc_page *page, const json_t *result) {
    const char *left_out = tc_json_get_string(result, "left_out");
    tc_page_line(page, "", "Forecast against measured, %s%s%s",
                 left_out ? "with " : "under the current calibration", left_out ? left_out : "",
                 left_out ? " left out of the fit in turn" : "");
    show_scores(page, result);
    show_legend(page, json_object_get(result, "sources"));
}

void tc_show_refit(tc_page *page, const json_t *result) {
    const char *kind;
    json_t *scores;
    tc_page_line(page, "", "As fitted");
    show_scores(page, json_object_get(result, "fitted"));
    json_object_foreach(json_object_get(result, "left_out"), kind, scores) {
        tc_text_printf(&page->text, "\nWith %s left out of the fit in turn\n", kind);
        show_scores(page, scores);
    }
    tc_table table = {.align = "lrl"};
    tc_text_puts(&page->text,
                 "\nThe teams that move each coefficient; one with fewer than two counts as assumed\n");
    tc_table_heading(&table, "coefficient|value|teams");
    json_object_foreach(json_object_get(result, "teams"), kind, scores) {
        enum { MOST_NAMED = 3 };
        tc_text names = {0};
        for (size_t i = 0; i < json_array_size(scores) && i < MOST_NAMED; i++) {
            tc_text_printf(&names, "%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(scores, i)));
        }
        if (json_array_size(scores) > MOST_NAMED) {
            tc_text_printf(&names, " and %zu more", json_array_size(scores) - MOST_NAMED);
        }
        tc_table_text(&table, kind);
        tc_table_label(&table, tc_format_number(json_number_value(
                                   json_object_get(tc_json_at(result, "calibration.coefficients"), kind))));
        tc_table_text(&table, names.data);
        tc_text_free(&names);
    }
    tc_page_table(page, &table);
    show_legend(page, tc_json_at(result, "fitted.sources"));
}
