#include "report/fit_view.h"

#include "base/stats.h"
#include "report/chart.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_GROUPS = 16 };

static tc_label percent_at(const json_t *scores, const char *key) {
    return tc_format_percent(tc_json_get_number(scores, key));
}

static void add_scores(tc_table *table, const char *name, const json_t *scores) {
    tc_table_text(table, name);
    tc_table_label(table, tc_format_integer(tc_json_get_number(scores, "records")));
    tc_table_label(table, percent_at(scores, "shipped_median_error"));
    tc_table_label(table, percent_at(scores, "median_error"));
    tc_table_label(table, percent_at(scores, "p90_error"));
    tc_table_label(table, percent_at(scores, "setup_median_error"));
}

static tc_table score_table(const json_t *fit) {
    tc_table table = {.align = "lrrrrr"};
    tc_table_heading(&table, "models|records|error before|median error|90th percentile|set-up error");
    json_t *families = json_object_get(fit, "families"), *scores;
    const char *name;
    json_object_foreach(families, name, scores) {
        add_scores(&table, name, scores);
    }
    if (json_object_size(families) > 1) {
        add_scores(&table, "all", fit);
    }
    return table;
}

static tc_text title_of(const json_t *fit) {
    tc_text title = {0};
    tc_text_printf(&title, "%s%s, %s", tc_json_get_string(fit, "device"),
                   tc_json_get_switch(fit, "local") ? " (local)" : "", tc_json_get_string(fit, "framework"));
    return title;
}

void tc_show_fit(tc_page *page, const json_t *result) {
    const json_t *fits = json_object_get(result, "fits");
    bool forgotten = tc_json_get_switch(result, "forgotten");
    for (size_t i = 0; i < json_array_size(fits); i++) {
        const json_t *fit = json_array_get(fits, i);
        tc_text title = title_of(fit);
        tc_page_line(page, "", "%s%s", tc_text_string(&title),
                     forgotten ? ": back to the shipped calibration" : "");
        tc_text_free(&title);
        if (forgotten) {
            continue;
        }
        tc_table table = score_table(fit);
        tc_page_table(page, &table);
        if (json_is_number(json_object_get(fit, "repeat_error"))) {
            tc_page_line(page, "", "Two timings of one job differ by %s.",
                         percent_at(fit, "repeat_error").text);
        }
        double busy = tc_json_get_number(fit, "busy_records"),
               slowdown = tc_json_get_number(fit, "busy_slowdown");
        if (busy > 0 && isnan(slowdown)) {
            tc_page_line(page, "",
                         "Other work ran beside %.0f of these records. Five of a family from an idle machine "
                         "would tell how much it slowed them.",
                         busy);
        } else if (busy > 0) {
            tc_page_line(page, "", "Other work slowed %.0f of these records by %s, which is taken out.", busy,
                         tc_format_percent(slowdown - 1).text);
        }
        tc_text_puts(&page->text, "\n");
    }
    if (!forgotten) {
        tc_page_line(page, "", "Errors are of jobs left out of the fit (%s). %s",
                     tc_json_get_string(result, "features"),
                     tc_json_get_switch(result, "saved") ? "Forecasts use it from now on."
                                                         : "It was not saved.");
    }
}

static size_t gather_points(tc_point *points, const json_t *rows, const char *family, const char *x,
                            const char *y) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (!family || strcmp(family, tc_json_get_string(row, "family")) == 0) {
            points[count++] = (tc_point){tc_json_get_number(row, x), tc_json_get_number(row, y),
                                         .label = tc_json_get_string(row, "id")};
        }
    }
    return count;
}

static void draw_curves(tc_text *out, const json_t *fit, bool by_records) {
    const json_t *curve = json_object_get(fit, "curve");
    size_t count = json_array_size(curve);
    tc_point *points = calloc(2 * count + 1, sizeof *points);
    if (!points) {
        out->failed = true;
        return;
    }
    tc_mark mark = by_records ? TC_LINE_AND_DOTS : TC_LINE;
    tc_series series[] = {{"fitted jobs", points, gather_points(points, curve, NULL, "at", "fitted"), mark},
                          {"jobs left out", points + count,
                           gather_points(points + count, curve, NULL, "at", "left_out"), mark}};
    tc_chart_plot(out, &(tc_chart){.title = "Loss curves",
                                   .x = {by_records ? "records fitted" : "training steps"},
                                   .y = {"mean error of log time", TC_UNIT_FRACTION, .from_zero = true},
                                   .series = series,
                                   .series_count = TC_COUNT_OF(series)});
    free(points);
}

/* A series for each family. `points` is room for every row. */
static void draw_scatter(tc_text *out, const json_t *fit, tc_chart chart, const char *x, const char *y,
                         tc_point *points) {
    tc_series series[MOST_GROUPS];
    const char *family;
    json_t *scores;
    json_object_foreach(json_object_get(fit, "families"), family, scores) {
        size_t count = gather_points(points, json_object_get(fit, "rows"), family, x, y);
        series[chart.series_count++] = (tc_series){family, points, count};
        points += count;
    }
    chart.series = series;
    tc_chart_plot(out, &chart);
}

/* `times` is room for every row. */
static void draw_times_by(tc_text *out, const json_t *rows, const char *key, const char *title,
                          double *times) {
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        tc_note(names, "%s", tc_json_get_string(json_array_get(rows, i), key));
    }
    tc_bar bars[MOST_GROUPS];
    size_t groups = 0;
    for (; groups < json_array_size(names) && groups < MOST_GROUPS; groups++) {
        const char *name = json_string_value(json_array_get(names, groups));
        size_t count = 0, at = groups;
        for (size_t i = 0; i < json_array_size(rows); i++) {
            times[count] = tc_json_get_number(json_array_get(rows, i), "step_s");
            count += strcmp(name, tc_json_get_string(json_array_get(rows, i), key)) == 0;
        }
        double median = tc_median(times, count);
        for (; at > 0 && bars[at - 1].value > median; at--) {
            bars[at] = bars[at - 1];
        }
        bars[at] = (tc_bar){name, median, tc_quantile(times, count, 0.25), tc_quantile(times, count, 0.75)};
    }
    tc_chart_bars(out, &(tc_bars){.title = title, .unit = TC_UNIT_SECONDS, .bars = bars, .count = groups});
    json_decref(names);
}

static void draw_charts(tc_text *out, const json_t *fit) {
    const json_t *rows = json_object_get(fit, "rows");
    tc_point *points = calloc(json_array_size(rows) + 1, sizeof *points);
    double *times = calloc(json_array_size(rows) + 1, sizeof *times);
    const tc_axis measured = {"measured", TC_UNIT_SECONDS, .log = true},
                  forecast = {"forecast", TC_UNIT_SECONDS, .log = true};
    out->failed |= !points || !times;
    if (points && times) {
        draw_scatter(out, fit,
                     (tc_chart){"Step time: forecast against measured", measured, forecast, .diagonal = true},
                     "step_s", "forecast_step_s", points);
        draw_scatter(
            out, fit,
            (tc_chart){"Set-up time: forecast against measured", measured, forecast, .diagonal = true},
            "setup_s", "forecast_setup_s", points);
        draw_times_by(out, rows, "optimizer", "Step time by optimizer: median and quartiles", times);
        draw_times_by(out, rows, "loss", "Step time by loss: median and quartiles", times);
        draw_scatter(out, fit, (tc_chart){"Step time by batch size", {"batch size"}, measured}, "batch_size",
                     "step_s", points);
    }
    free(points);
    free(times);
}

void tc_draw_fit(tc_text *out, const json_t *result) {
    const json_t *fits = json_object_get(result, "fits");
    const char *features = tc_json_get_string(result, "features");
    tc_html_begin(out, "Fit to your measurements (%s)", features);
    tc_html_paragraph(out, "Each job's forecast comes from a fit that left the job out.");
    for (size_t i = 0; i < json_array_size(fits); i++) {
        const json_t *fit = json_array_get(fits, i);
        tc_text title = title_of(fit);
        tc_html_heading(out, "%s", tc_text_string(&title));
        tc_text_free(&title);
        const tc_figure figures[] = {{"Median error", percent_at(fit, "median_error")},
                                     {"Before the fit", percent_at(fit, "shipped_median_error")},
                                     {"Between two timings", percent_at(fit, "repeat_error")},
                                     {"Records", tc_format_integer(tc_json_get_number(fit, "records"))}};
        tc_html_figures(out, figures, TC_COUNT_OF(figures));
        tc_table table = score_table(fit);
        tc_html_table(out, &table);
        draw_curves(out, fit, strcmp(features, "ops") == 0);
        draw_charts(out, fit);
    }
    tc_html_end(out);
}
