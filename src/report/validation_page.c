#include "report/validation_page.h"

#include "base/exhaustion.h"
#include "base/memory.h"
#include "report/scale.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_POINTS = 600, WORST_ROWS = 20, BIN_COUNT = 41 };

typedef struct {
    const char *title, *measured, *forecast;
    const char *figure; /* what the records must have timed; NULL for any */
    tc_unit unit;
} quantity;

static double number(const json_t *value, const char *path) {
    return tc_json_get_number(value, path);
}

static const quantity quantities[] = {
    {"One step", "measured", "forecast", "step_s", TC_UNIT_SECONDS},
    {"Whole runs", "measured", "forecast", "total_s", TC_UNIT_SECONDS},
    {"Device-hours", "measured", "forecast", "gpu_hours", TC_UNIT_NUMBER},
    {"Peak memory", "measured_bytes", "forecast_bytes", NULL, TC_UNIT_BYTES}};

static bool has_text(const json_t *record, const char *key, const char *text) {
    const char *found = tc_json_get_string(record, key);
    return !text || (found && strcmp(found, text) == 0);
}

static tc_point pair(const json_t *record, const quantity *what) {
    return (tc_point){number(record, what->measured), number(record, what->forecast),
                      .label = tc_json_get_string(record, "id")};
}

/* A source's points, evenly thinned so that the page stays light. */
static tc_series source_series(tc_arena *arena, const json_t *records, const char *source,
                               const quantity *what) {
    tc_point *points = tc_arena_alloc(arena, MOST_POINTS, sizeof *points);
    size_t total = 0, kept = 0;
    for (int pass = 0; pass < 2 && points; pass++) {
        for (size_t i = 0, seen = 0; i < json_array_size(records); i++) {
            const json_t *record = json_array_get(records, i);
            if (!has_text(record, "source", source) || !has_text(record, "figure", what->figure) ||
                !(pair(record, what).x > 0)) {
                continue;
            }
            if (pass == 0) {
                total++;
            } else if (seen++ * MOST_POINTS >= kept * total) {
                points[kept++] = pair(record, what);
            }
        }
    }
    return (tc_series){source, points, kept};
}

static void draw_pairs(tc_text *out, const json_t *result, const quantity *what) {
    json_t *sources = json_object_get(result, "sources"), *scores;
    const char *name;
    tc_arena arena = {0};
    tc_series *series = tc_arena_alloc(&arena, json_object_size(sources), sizeof *series);
    size_t count = 0;
    json_object_foreach(series ? sources : NULL, name, scores) {
        series[count] = source_series(&arena, json_object_get(result, "records"), name, what);
        count += series[count].count > 0;
    }
    /* With more sources than colours, a legend would mislead; each point names itself under the pointer. */
    for (size_t i = 0; count > TC_COLOUR_COUNT && i < count; i++) {
        series[i].name = NULL;
    }
    tc_chart_plot(out, &(tc_chart){what->title,
                                   {"Measured", what->unit, .log = true},
                                   {"Forecast", what->unit, .log = true},
                                   series,
                                   count,
                                   .diagonal = true});
    tc_arena_free(&arena);
}

static double time_error(const json_t *record) {
    return number(record, "forecast") / number(record, "measured") - 1;
}

static void draw_errors(tc_text *out, const json_t *records) {
    double counts[BIN_COUNT] = {0}, edge = 0.05 * BIN_COUNT / 2;
    for (size_t i = 0; i < json_array_size(records); i++) {
        double error = time_error(json_array_get(records, i));
        if (!isnan(error)) {
            counts[(size_t)fmax(0, fmin(BIN_COUNT - 1, BIN_COUNT * (error + edge) / (2 * edge)))]++;
        }
    }
    tc_chart_histogram(
        out, &(tc_histogram){"Errors in time",
                             {"Forecast above measured; the last bar holds all beyond it", TC_UNIT_FRACTION},
                             -edge,
                             edge,
                             counts,
                             BIN_COUNT});
}

static void show_sources(tc_text *out, const json_t *sources) {
    static const char *const shares[] = {"median_error", "p90_error", "bias", "coverage",
                                         "memory_median_error"};
    const char *name;
    json_t *scores;
    tc_table table = {.align = "lrrrrrrr"};
    tc_table_heading(&table,
                     "Source|Times|Median error|90th percentile|Bias|In the interval|Memory error|Skipped");
    json_object_foreach((json_t *)sources, name, scores) {
        tc_table_text(&table, name);
        tc_table_label(&table, tc_format_integer(number(scores, "rows")));
        for (size_t i = 0; i < TC_COUNT_OF(shares); i++) {
            tc_table_label(&table, tc_format_percent(number(scores, shares[i])));
        }
        tc_table_label(&table, tc_format_integer(number(scores, "skipped")));
    }
    tc_html_heading(out, "Sources");
    tc_html_table(out, &table);
}

static int worst_first(const void *a, const void *b) {
    double left = fabs(log1p(time_error(*(const json_t *const *)a))),
           right = fabs(log1p(time_error(*(const json_t *const *)b)));
    return (left < right) - (left > right);
}

static void show_worst(tc_text *out, const json_t *records) {
    const json_t **timed = tc_calloc(json_array_size(records) + 1, sizeof(const json_t *));
    size_t count = 0;
    for (size_t i = 0; timed && i < json_array_size(records); i++) {
        timed[count] = json_array_get(records, i);
        count += !isnan(time_error(timed[count]));
    }
    if (count > 0) {
        qsort(timed, count, sizeof(const json_t *), worst_first);
        tc_table table = {.align = "lrrr"};
        tc_table_heading(&table, "Record|Measured|Forecast|Error");
        for (size_t i = 0; i < count && i < WORST_ROWS; i++) {
            tc_point point = pair(timed[i], quantities);
            double unit_s = has_text(timed[i], "figure", "gpu_hours") ? TC_HOUR_S : 1;
            tc_table_text(&table, point.label);
            tc_table_label(&table, tc_format_duration(unit_s * point.x));
            tc_table_label(&table, tc_format_duration(unit_s * point.y));
            tc_table_label(&table, tc_format_percent(time_error(timed[i])));
        }
        tc_html_heading(out, "The worst forecasts");
        tc_html_table(out, &table);
    }
    free(timed);
}

void tc_validation_html(tc_text *out, const json_t *result) {
    const json_t *all = tc_json_at(result, "summary.all"), *records = json_object_get(result, "records");
    const char *left_out = tc_json_get_string(result, "left_out");
    tc_html_begin(out, "Forecast against measured");
    tc_html_paragraph(out,
                      "%s records, %s%s%s. The figures are means over the sources, and a chart shows at most "
                      "%d points of each.",
                      tc_format_integer(json_array_size(records)).text,
                      left_out ? "with " : "under the current calibration", left_out ? left_out : "",
                      left_out ? " left out of the fit in turn" : "", MOST_POINTS);
    tc_figure figures[] = {
        {"Median error", tc_format_percent(number(all, "median_error")), {"in time"}},
        {"90th percentile", tc_format_percent(number(all, "p90_error")), {"in time"}},
        {"In the 80% interval", tc_format_percent(number(all, "coverage")), {"of the times"}},
        {"Median error", tc_format_percent(number(all, "memory_median_error")), {"in memory"}}};
    tc_html_figures(out, figures, TC_COUNT_OF(figures));
    for (size_t i = 0; i < TC_COUNT_OF(quantities); i++) {
        draw_pairs(out, result, &quantities[i]);
    }
    draw_errors(out, records);
    show_sources(out, json_object_get(result, "sources"));
    show_worst(out, records);
    tc_html_end(out);
}
