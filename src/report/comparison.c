/* One job on several devices, for a terminal. */
#include "report/estimate.h"
#include "report/script.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { LEADING_ROWS = 8 };

static double number(const json_t *result, const char *path) {
    return tc_json_get_number(result, path);
}

tc_compared tc_compared_of(const json_t *estimate) {
    if (!isnan(number(estimate, "total_s"))) {
        return (tc_compared){tc_run_time_of(estimate), number(estimate, "cost_usd")};
    }
    double tokens_per_s = number(estimate, "tokens_per_s"), step_s = number(estimate, "step_s");
    double seconds = isnan(tokens_per_s) ? 1e6 / number(estimate, "samples_per_s") : 1e9 / tokens_per_s;
    return (tc_compared){{seconds * number(estimate, "step_s_low") / step_s, seconds,
                          seconds * number(estimate, "step_s_high") / step_s},
                         number(estimate, "usd_hour") * seconds / TC_HOUR_S};
}

tc_label tc_format_batch(const json_t *estimate) {
    tc_label label = tc_format_integer(number(estimate, "job.batch_size"));
    size_t length = strlen(label.text);
    if (number(estimate, "job.grad_accum") > 1) {
        snprintf(label.text + length, sizeof label.text - length, "x%.0f",
                 number(estimate, "job.grad_accum"));
    }
    return label;
}

static void add_row(tc_table *table, const json_t *estimate) {
    tc_compared work = tc_compared_of(estimate);
    bool fits = tc_json_get_switch(estimate, "fits"), tight = tc_json_get_switch(estimate, "tight");
    tc_text offer = {0};
    tc_write_offer(&offer, estimate);
    tc_table_text(table, tc_json_get_string(estimate, "device"));
    tc_table_cell(table, "%s%s", tc_json_get_switch(estimate, "cost_is_lower_bound") ? "over " : "",
                  tc_format_usd(work.cost_usd).text);
    tc_table_label(table, tc_format_duration(work.time.seconds));
    tc_table_label(table, tc_format_duration_range(work.time.low_s, work.time.seconds, work.time.high_s));
    tc_table_label(table, tc_format_batch(estimate));
    tc_table_cell(table, "%s%s",
                  !fits   ? "no: "
                  : tight ? "tight: "
                          : "",
                  tc_format_bytes(number(estimate, "memory_needed_bytes")).text);
    tc_table_text(table, offer.length > 0 ? tc_text_string(&offer) : "no price");
    tc_text_free(&offer);
}

static bool is_gamble(const json_t *estimate) {
    return tc_json_get_switch(estimate, "device_is_unmeasured") || tc_json_get_switch(estimate, "tight") ||
           tc_json_get_switch(estimate, "needs_porting");
}

/* The rows are in order of cost, but the headline is the first with room to spare on measured hardware. */
const json_t *tc_best_compared(const json_t *estimates) {
    for (size_t i = 0; tc_json_get_switch(json_array_get(estimates, i), "fits"); i++) {
        if (!is_gamble(json_array_get(estimates, i))) {
            return json_array_get(estimates, i);
        }
    }
    return json_array_get(estimates, 0);
}

void tc_write_leading_gamble(tc_text *out, const json_t *estimates) {
    const json_t *first = json_array_get(estimates, 0);
    if (tc_json_get_switch(first, "fits") && is_gamble(first)) {
        tc_text_printf(out, "%s ranks first by its median forecast, but %s.",
                       tc_json_get_string(first, "device"),
                       tc_json_get_switch(first, "tight")           ? "its memory is tight"
                       : tc_json_get_switch(first, "needs_porting") ? "it does not run CUDA"
                                                                    : "no measurement backs its forecast");
    }
}

void tc_write_comparison_verdict(tc_text *out, const json_t *result) {
    const json_t *best = tc_best_compared(json_object_get(result, "estimates"));
    tc_text_printf(out, "%s%s", tc_json_get_string(result, "model"),
                   tc_json_get_string(best, "trainer") ? " with " : "");
    tc_write_trainer(out, best);
    if (isnan(number(best, "total_s"))) {
        tc_text_printf(out, ", for each %s",
                       isnan(number(best, "tokens_per_s")) ? "million samples" : "billion tokens");
    }
    if (tc_json_get_switch(best, "fits")) {
        tc_text_printf(out, ": %s on %s", isnan(number(best, "usd_hour")) ? "fastest" : "cheapest",
                       tc_json_get_string(best, "device"));
    } else {
        tc_text_puts(out, ": it fits on none of these; give one --device to see what would make it fit");
    }
}

/* A cheap device that lacks only a setting is often the best buy, so its "no" must not be the last word. */
static void show_remedies(tc_page *page, const json_t *estimates) {
    json_t *by_flags = json_object(), *devices;
    for (size_t i = 0; i < json_array_size(estimates); i++) {
        const json_t *estimate = json_array_get(estimates, i),
                     *change = tc_json_at(estimate, "advice.0.change");
        if (change && !json_object_get(change, "devices") &&
            !tc_json_get_switch(estimate, "advice.0.changes_training")) {
            tc_text flags = {0};
            tc_write_remedy(&flags, tc_json_at(estimate, "advice.0"));
            const char *before = json_string_value(json_object_get(by_flags, tc_text_string(&flags)));
            json_object_set_new(by_flags, tc_text_string(&flags),
                                json_sprintf("%s%s%s", before ? before : "", before ? ", " : "",
                                             tc_json_get_string(estimate, "device")));
            tc_text_free(&flags);
        }
    }
    tc_text_puts(&page->text, json_object_size(by_flags) > 0 ? "\n" : "");
    const char *flags;
    json_object_foreach(by_flags, flags, devices) {
        tc_page_line(page, "", "With %s, it fits safely on: %s", flags, json_string_value(devices));
    }
    json_decref(by_flags);
}

static void show_folded(tc_page *page, const json_t *estimates, size_t shown) {
    size_t count = json_array_size(estimates), fitting = 0;
    for (size_t i = shown; i < count; i++) {
        fitting += tc_json_get_switch(json_array_get(estimates, i), "fits");
    }
    if (shown < count) {
        tc_page_line(page, "  ", "--verbose lists %zu more: it fits on %zu of them.", count - shown, fitting);
    }
}

/* Each row that the user's own records moved. */
static void show_basis(tc_page *page, const json_t *estimates) {
    for (size_t i = 0; i < json_array_size(estimates); i++) {
        const json_t *estimate = json_array_get(estimates, i);
        tc_text basis = {0};
        tc_write_basis(&basis, estimate);
        if (basis.length > 0) {
            tc_page_line(page, "", "%s: %s.", tc_json_get_string(estimate, "device"), basis.data);
        }
        tc_text_free(&basis);
    }
}

/* A short list is shown whole. Of a long one, the best that fit; if none does, simply the first. */
static size_t rows_to_show(const tc_page *page, const json_t *estimates) {
    size_t count = json_array_size(estimates), shown = 0;
    if (page->verbose || count <= LEADING_ROWS) {
        return count;
    }
    while (shown < LEADING_ROWS && tc_json_get_switch(json_array_get(estimates, shown), "fits")) {
        shown++;
    }
    return shown > 0 ? shown : LEADING_ROWS;
}

void tc_show_comparison(tc_page *page, const json_t *result) {
    const json_t *estimates = json_object_get(result, "estimates");
    tc_text text = {0};
    tc_write_comparison_verdict(&text, result);
    tc_page_line(page, "", "%s", tc_text_string(&text));
    tc_text_clear(&text);
    tc_write_leading_gamble(&text, estimates);
    if (text.length > 0) {
        tc_page_line(page, "", "%s", text.data);
    }
    tc_text_free(&text);
    show_basis(page, estimates);
    tc_text_puts(&page->text, "\n");
    size_t shown = rows_to_show(page, estimates);
    tc_table table = {.align = "lrrlrrl"};
    tc_table_heading(&table, "device|cost|time|80% within|batch|memory|offer");
    for (size_t i = 0; i < shown; i++) {
        add_row(&table, json_array_get(estimates, i));
    }
    tc_page_table(page, &table);
    show_folded(page, estimates, shown);
    show_remedies(page, estimates);
    tc_show_script_lines(page, json_array_get(estimates, 0));
    tc_page_assumptions(page, result);
}
