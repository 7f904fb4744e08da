#include "report/estimate_page.h"

#include "base/memory.h"
#include "report/chart.h"
#include "report/estimate.h"
#include "estimate/forecast_json.h"
#include "report/step.h"

#include <math.h>
#include <stdio.h>

enum { LEADING_ROWS = 10 };

static double number(const json_t *result, const char *path) {
    return tc_json_get_number(result, path);
}

static const char *verdict(const json_t *result) {
    bool tight = tc_json_get_switch(result, "tight");
    return tc_json_get_switch(result, "fits") ? (tight ? "tight in" : "fits in")
                                              : (tight ? "may not fit in" : "does not fit in");
}

void tc_estimate_figures(tc_text *out, const json_t *result) {
    double step_s = number(result, "step_s");
    tc_run_time run = tc_run_time_of(result);
    tc_figure figures[] = {
        {"Time", tc_format_duration(run.seconds),
         tc_format_duration_range(run.low_s, run.seconds, run.high_s)},
        {"Revocations", tc_format_number(number(result, "revocations")), {"on average"}},
        {"Step", tc_format_duration(step_s),
         tc_format_duration_range(number(result, "step_s_low"), step_s, number(result, "step_s_high"))},
        {"Cost", tc_format_usd(number(result, "cost_usd")),
         tc_figure_range(tc_format_usd(number(result, "cost_usd_low")),
                         tc_format_usd(number(result, "cost_usd_high")))},
        {"Memory needed", tc_format_bytes(number(result, "memory_needed_bytes"))}};
    tc_label *room = &figures[TC_COUNT_OF(figures) - 1].detail;
    snprintf(room->text, sizeof room->text, "%s %.16s%.24s", verdict(result),
             tc_format_bytes(number(result, "memory_capacity_bytes")).text,
             tc_format_fit_chance(result).text);
    tc_html_figures(out, figures, TC_COUNT_OF(figures));
}

static void fill_bars(tc_bar *bars, const json_t *parts, const tc_part_name *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bars[i] = (tc_bar){names[i].label, number(parts, names[i].key)};
    }
}

void tc_estimate_memory_chart(tc_text *out, const json_t *result) {
    tc_bar bars[TC_MEMORY_PART_COUNT];
    double parts[TC_MEMORY_PART_COUNT];
    tc_needed_parts(parts, result);
    for (size_t i = 0; i < TC_MEMORY_PART_COUNT; i++) {
        bars[i] = (tc_bar){tc_memory_part_names[i].label, parts[i]};
    }
    tc_chart_bars(out, &(tc_bars){"Where memory goes at its peak", TC_UNIT_BYTES, bars, TC_MEMORY_PART_COUNT,
                                  .shares = true});
}

static void show_advice(tc_text *out, const json_t *advice) {
    for (size_t i = 0; i < json_array_size(advice); i++) {
        const json_t *remedy = json_array_get(advice, i);
        tc_text flags = {0};
        tc_write_remedy(&flags, remedy);
        tc_html_warning(out, "With %s it needs %s%s.", tc_text_string(&flags),
                        tc_format_bytes(number(remedy, "memory_bytes")).text,
                        tc_json_get_switch(remedy, "changes_training") ? ", but that changes what is learnt"
                                                                       : "");
        tc_text_free(&flags);
    }
}

void tc_html_basis(tc_text *out, const json_t *result) {
    tc_text basis = {0};
    tc_write_basis(&basis, result);
    if (basis.length > 0) {
        tc_html_warning(out, "%s.", basis.data);
    }
    tc_text_free(&basis);
}

static void show_swings(tc_text *out, const json_t *result) {
    const json_t *swings = json_object_get(result, "sensitivity");
    json_t *others = json_array();
    for (size_t i = 0; i < json_array_size(swings); i++) {
        tc_text text = {0};
        tc_write_swing(&text, json_array_get(swings, i), result);
        if (tc_json_get_switch(json_array_get(swings, i), "flips_verdict")) {
            tc_html_warning(out, "But %s.", tc_text_string(&text));
        } else {
            json_array_append_new(others, tc_json_string(tc_text_string(&text)));
        }
        tc_text_free(&text);
    }
    tc_html_list(out, "What could change it most", others);
    json_decref(others);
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
    tc_html_fold(out, "The job");
    tc_html_table(out, &table);
    tc_html_end_fold(out);
}

void tc_estimate_html(tc_text *out, const json_t *result) {
    tc_text text = {0};
    tc_write_setup(&text, result);
    tc_html_begin(out, "%s", tc_text_string(&text));
    tc_html_basis(out, result);
    tc_estimate_figures(out, result);
    const char *cloud = tc_json_get_string(result, "offer.cloud"),
               *instance = tc_json_get_string(result, "offer.instance");
    tc_html_paragraph(out, "Ranges are 80%% intervals.");
    if (cloud && instance) {
        tc_html_paragraph(out, "The price is %s an hour, for %s on %s.",
                          tc_format_usd(number(result, "usd_hour")).text, instance, cloud);
    }
    if (json_is_object(json_object_get(result, "as_rented"))) {
        tc_text_clear(&text);
        tc_write_as_rented(&text, json_object_get(result, "as_rented"));
        tc_html_warning(out, "No offer has such nodes. %s", tc_text_string(&text));
    }
    tc_text_free(&text);
    show_advice(out, json_object_get(result, "advice"));
    show_swings(out, result);
    tc_bar bars[TC_TIME_PART_COUNT];
    fill_bars(bars, tc_json_at(result, "breakdown.time"), tc_time_part_names, TC_TIME_PART_COUNT);
    tc_chart_bars(out,
                  &(tc_bars){"Where a step goes", TC_UNIT_SECONDS, bars, TC_TIME_PART_COUNT, .shares = true});
    tc_estimate_memory_chart(out, result);
    tc_step_html(out, result);
    tc_html_assumptions(out, result);
    show_job(out, json_object_get(result, "job"));
    tc_html_end(out);
}

static bool beaten(const tc_point *point, const tc_point *points, size_t count) {
    for (const tc_point *other = points; other < points + count; other++) {
        if (other->x < point->x && other->y < point->y) {
            return true;
        }
    }
    return false;
}

/* `fitting` estimates lead the list. Those that nothing beats in both time and cost are named first. */
static void draw_devices(tc_text *out, const json_t *estimates, size_t fitting) {
    tc_arena arena = {0};
    tc_point *all = tc_arena_alloc(&arena, 3 * fitting + 1, sizeof *all);
    tc_bar bars[LEADING_ROWS];
    if (!all) {
        out->failed = true;
        return;
    }
    tc_point *best = all + fitting, *rest = best + fitting;
    size_t best_count = 0, rest_count = 0;
    for (size_t i = 0; i < fitting; i++) {
        const json_t *estimate = json_array_get(estimates, i);
        tc_compared work = tc_compared_of(estimate);
        all[i] =
            (tc_point){work.time.seconds, work.cost_usd, .label = tc_json_get_string(estimate, "device")};
        if (i < LEADING_ROWS) {
            bars[i] = (tc_bar){all[i].label, work.time.seconds, work.time.low_s, work.time.high_s};
        }
    }
    for (size_t i = 0; i < fitting; i++) {
        *(beaten(&all[i], all, fitting) ? &rest[rest_count++] : &best[best_count++]) = all[i];
    }
    tc_series series[] = {{"Others", rest, rest_count, .faint = true, .labelled = true},
                          {"Cheapest for their time", best, best_count, .labelled = true}};
    tc_chart_plot(out, &(tc_chart){"Time against cost, where it fits",
                                   {"Time", TC_UNIT_SECONDS, .log = true},
                                   {"Cost", TC_UNIT_USD, .log = true},
                                   series,
                                   TC_COUNT_OF(series)});
    tc_chart_bars(out, &(tc_bars){"The leaders' time, with its 80% interval", TC_UNIT_SECONDS, bars,
                                  fitting < LEADING_ROWS ? fitting : LEADING_ROWS});
    tc_arena_free(&arena);
}

static void show_devices(tc_text *out, const json_t *estimates, size_t first, size_t end) {
    tc_table table = {.align = "lrrrrll"};
    tc_table_heading(&table, "Device|Cost|Time|Batch|Memory|Room|Offer");
    for (size_t i = first; i < end; i++) {
        const json_t *estimate = json_array_get(estimates, i);
        tc_compared work = tc_compared_of(estimate);
        tc_text offer = {0};
        tc_write_offer(&offer, estimate);
        tc_table_text(&table, tc_json_get_string(estimate, "device"));
        tc_table_cell(&table, "%s%s", tc_format_usd(work.cost_usd).text,
                      tc_json_get_switch(estimate, "cost_is_lower_bound") ? " or more" : "");
        tc_table_label(&table, tc_format_duration(work.time.seconds));
        tc_table_label(&table, tc_format_batch(estimate));
        tc_table_label(&table, tc_format_bytes(number(estimate, "memory_needed_bytes")));
        tc_table_cell(&table, "%s %s", verdict(estimate),
                      tc_format_bytes(number(estimate, "memory_capacity_bytes")).text);
        tc_table_text(&table, offer.length > 0 ? offer.data : NULL);
        tc_text_free(&offer);
    }
    tc_html_table(out, &table);
}

void tc_comparison_html(tc_text *out, const json_t *result) {
    const json_t *estimates = json_object_get(result, "estimates"), *best = tc_best_compared(estimates);
    size_t count = json_array_size(estimates), fitting = 0;
    while (tc_json_get_switch(json_array_get(estimates, fitting), "fits")) {
        fitting++;
    }
    tc_text text = {0};
    tc_write_comparison_verdict(&text, result);
    tc_html_begin(out, "%s", tc_text_string(&text));
    tc_text_clear(&text);
    tc_write_leading_gamble(&text, estimates);
    if (text.length > 0) {
        tc_html_paragraph(out, "%s", text.data);
    }
    tc_text_free(&text);
    tc_html_basis(out, best);
    if (fitting > 0) {
        draw_devices(out, estimates, fitting);
        tc_html_heading(out, "Where it fits");
        show_devices(out, estimates, 0, fitting);
    }
    if (fitting < count) {
        tc_html_fold(out, "Where it does not fit");
        show_devices(out, estimates, fitting, count);
        tc_html_end_fold(out);
    }
    tc_html_assumptions(out, result);
    tc_html_end(out);
}
