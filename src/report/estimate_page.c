#include "report/estimate_page.h"

#include "base/memory.h"
#include "report/chart.h"
#include "report/estimate.h"
#include "estimate/forecast_json.h"

#include <math.h>
#include <stdio.h>

enum { MOST_NAMED_POINTS = 4 };

static double number(const json_t *result, const char *path) {
    return tc_json_get_number(result, path);
}

static const char *verdict(const json_t *result) {
    bool tight = tc_json_get_switch(result, "tight");
    return tc_json_get_switch(result, "fits") ? (tight ? "tight in" : "fits in")
                                              : (tight ? "may not fit in" : "does not fit in");
}

void tc_estimate_figures(tc_text *out, const json_t *result) {
    double total_s = number(result, "total_s"), step_s = number(result, "step_s");
    tc_figure figures[] = {
        {"Time", tc_format_duration(total_s),
         tc_format_duration_range(number(result, "total_s_low"), total_s, number(result, "total_s_high"))},
        {"Step", tc_format_duration(step_s),
         tc_format_duration_range(number(result, "step_s_low"), step_s, number(result, "step_s_high"))},
        {"Cost", tc_format_usd(number(result, "cost_usd")),
         tc_figure_range(tc_format_usd(number(result, "cost_usd_low")),
                         tc_format_usd(number(result, "cost_usd_high")))},
        {"Memory needed", tc_format_bytes(number(result, "memory_needed_bytes"))}};
    tc_label *room = &figures[TC_COUNT_OF(figures) - 1].detail;
    snprintf(room->text, sizeof room->text, "%s %.30s", verdict(result),
             tc_format_bytes(number(result, "memory_capacity_bytes")).text);
    tc_html_figures(out, figures, TC_COUNT_OF(figures));
}

static void fill_bars(tc_bar *bars, const json_t *parts, const tc_part_name *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bars[i] = (tc_bar){names[i].label, number(parts, names[i].key)};
    }
}

void tc_estimate_memory_chart(tc_text *out, const json_t *result) {
    tc_bar bars[TC_MEMORY_PART_COUNT];
    fill_bars(bars, tc_json_at(result, "breakdown.memory"), tc_memory_part_names, TC_MEMORY_PART_COUNT);
    tc_chart_bars(out, &(tc_bars){"Where memory goes at its peak", TC_UNIT_BYTES, bars, TC_MEMORY_PART_COUNT,
                                  .shares = true});
}

static void show_advice(tc_text *out, const json_t *advice) {
    for (size_t i = 0; i < json_array_size(advice); i++) {
        const json_t *remedy = json_array_get(advice, i);
        tc_text flags = {0};
        tc_write_flags(&flags, json_object_get(remedy, "change"));
        tc_html_warning(out, "With %s it needs %s%s.", tc_text_string(&flags),
                        tc_format_bytes(number(remedy, "memory_bytes")).text,
                        tc_json_get_switch(remedy, "changes_training") ? ", but that changes what is learnt"
                                                                       : "");
        tc_text_free(&flags);
    }
}

static void show_job(tc_text *out, const json_t *job) {
    const char *key;
    json_t *value;
    tc_table table = {.align = "ll"};
    tc_table_heading(&table, "Key|Value");
    json_object_foreach((json_t *)job, key, value) {
        tc_text written = {0};
        tc_json_write(&written, value, 0);
        tc_table_text(&table, key);
        tc_table_cell(&table, "%.80s",
                      json_is_string(value) ? json_string_value(value) : tc_text_string(&written));
        tc_text_free(&written);
    }
    tc_html_heading(out, "The job");
    tc_html_table(out, &table);
}

void tc_estimate_html(tc_text *out, const json_t *result) {
    tc_html_begin(out, "%s on %s × %s", tc_json_get_string(result, "model"),
                  tc_format_integer(number(result, "job.devices")).text,
                  tc_json_get_string(result, "device"));
    tc_estimate_figures(out, result);
    const char *cloud = tc_json_get_string(result, "offer.cloud"),
               *instance = tc_json_get_string(result, "offer.instance");
    tc_html_paragraph(out, "Ranges are 80%% intervals.");
    if (cloud && instance) {
        tc_html_paragraph(out, "The price is %s an hour, for %s on %s.",
                          tc_format_usd(number(result, "usd_hour")).text, instance, cloud);
    }
    show_advice(out, json_object_get(result, "advice"));
    tc_bar bars[TC_TIME_PART_COUNT];
    fill_bars(bars, tc_json_at(result, "breakdown.time"), tc_time_part_names, TC_TIME_PART_COUNT);
    tc_chart_bars(out,
                  &(tc_bars){"Where a step goes", TC_UNIT_SECONDS, bars, TC_TIME_PART_COUNT, .shares = true});
    tc_estimate_memory_chart(out, result);
    tc_html_list(out, "Assumptions", json_object_get(result, "assumptions"));
    show_job(out, json_object_get(result, "job"));
    tc_html_end(out);
}

/* Time against cost: of the run or, without its length, of a billion tokens or a million samples. */
static tc_point compared(const json_t *estimate) {
    tc_point point = {number(estimate, "total_s"), number(estimate, "cost_usd"),
                      number(estimate, "total_s_low"), number(estimate, "total_s_high"),
                      .label = tc_json_get_string(estimate, "device")};
    if (isnan(point.x)) {
        double tokens_per_s = number(estimate, "tokens_per_s"), step_s = number(estimate, "step_s");
        point.x = isnan(tokens_per_s) ? 1e6 / number(estimate, "samples_per_s") : 1e9 / tokens_per_s;
        point.x_low = point.x * number(estimate, "step_s_low") / step_s;
        point.x_high = point.x * number(estimate, "step_s_high") / step_s;
        point.y = number(estimate, "usd_hour") * point.x / TC_HOUR_S;
    }
    return point;
}

static void draw_devices(tc_text *out, const json_t *estimates) {
    size_t count = json_array_size(estimates), fitting = 0;
    tc_arena arena = {0};
    tc_point *points = tc_arena_alloc(&arena, count, sizeof *points);
    tc_bar *bars = tc_arena_alloc(&arena, count, sizeof *bars);
    for (size_t i = 0; points && bars && i < count; i++) {
        if (tc_json_get_switch(json_array_get(estimates, i), "fits")) {
            tc_point point = compared(json_array_get(estimates, i));
            bars[fitting] = (tc_bar){point.label, point.x, point.x_low, point.x_high};
            point.x_low = point.x_high = 0; /* the bars show them, where they cannot cross */
            points[fitting++] = point;
        }
    }
    if (fitting > 0) {
        size_t named = fitting <= MOST_NAMED_POINTS ? fitting : 1;
        tc_series series[] = {{NULL, points + named, fitting - named, .faint = true},
                              {NULL, points, named, .labelled = true}};
        tc_chart_plot(out, &(tc_chart){"Time against cost, where it fits",
                                       {"Time", TC_UNIT_SECONDS, .log = true},
                                       {"Cost", TC_UNIT_USD, .log = true},
                                       series,
                                       TC_COUNT_OF(series)});
        tc_chart_bars(out, &(tc_bars){"Time, with its 80% interval", TC_UNIT_SECONDS, bars, fitting});
    }
    tc_arena_free(&arena);
}

void tc_comparison_html(tc_text *out, const json_t *result) {
    const json_t *estimates = json_object_get(result, "estimates"), *best = json_array_get(estimates, 0);
    tc_html_begin(out, "%s on %zu devices", tc_json_get_string(result, "model"), json_array_size(estimates));
    if (isnan(number(best, "total_s"))) {
        tc_html_paragraph(out, "Time and cost are for each %s.",
                          isnan(number(best, "tokens_per_s")) ? "million samples" : "billion tokens");
    }
    if (!tc_json_get_switch(best, "fits")) {
        tc_html_warning(out,
                        "It fits on none of these. An estimate on one device says what would make it fit.");
    }
    draw_devices(out, estimates);
    tc_table table = {.align = "lrrrrll"};
    tc_table_heading(&table, "Device|Cost|Time|Batch|Memory|Room|Offer");
    for (size_t i = 0; i < json_array_size(estimates); i++) {
        const json_t *estimate = json_array_get(estimates, i);
        const char *cloud = tc_json_get_string(estimate, "offer.cloud"),
                   *instance = tc_json_get_string(estimate, "offer.instance");
        tc_point point = compared(estimate);
        tc_table_text(&table, point.label);
        tc_table_cell(&table, "%s%s", tc_format_usd(point.y).text,
                      tc_json_get_switch(estimate, "cost_is_lower_bound") ? " or more" : "");
        tc_table_label(&table, tc_format_duration(point.x));
        tc_table_label(&table, tc_format_integer(number(estimate, "job.batch_size")));
        tc_table_label(&table, tc_format_bytes(number(estimate, "memory_needed_bytes")));
        tc_table_cell(&table, "%s %s", verdict(estimate),
                      tc_format_bytes(number(estimate, "memory_capacity_bytes")).text);
        tc_table_cell(&table, "%s%s%s", cloud ? cloud : "-", instance ? " " : "", instance ? instance : "");
    }
    tc_html_heading(out, "Every device");
    tc_html_table(out, &table);
    tc_html_list(out, "Assumptions", json_object_get(result, "assumptions"));
    tc_html_end(out);
}
