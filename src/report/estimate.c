#include "report/estimate.h"

#include "estimate/forecast_json.h"

#include <math.h>
#include <string.h>

static double number(const json_t *result, const char *path) {
    return tc_json_get_number(result, path);
}

void tc_write_flags(tc_text *out, const json_t *keys) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)keys, key, value) {
        tc_text_puts(out, out->length == 0 ? "" : " ");
        tc_text_puts(out, json_is_null(value) ? "no --" : "--");
        for (const char *letter = key; *letter; letter++) {
            tc_text_append(out, *letter == '_' ? "-" : letter, 1);
        }
        if (json_is_string(value)) {
            tc_text_printf(out, " %s", json_string_value(value));
        } else if (json_is_number(value)) {
            tc_text_printf(out, " %g", json_number_value(value));
        }
    }
}

static void show_time(tc_page *page, const json_t *result) {
    double total_s = number(result, "total_s"), step_s = number(result, "step_s");
    if (!isnan(total_s)) {
        double epoch_s = number(result, "epoch_s");
        tc_page_line(
            page, "Time    ", "%s (80%% within %s) for %s steps; set-up %s%s%s",
            tc_format_duration(total_s).text,
            tc_format_duration_range(number(result, "total_s_low"), total_s, number(result, "total_s_high"))
                .text,
            tc_format_integer(number(result, "steps")).text,
            tc_format_duration(number(result, "setup_s")).text, isnan(epoch_s) ? "" : ", an epoch ",
            isnan(epoch_s) ? "" : tc_format_duration(epoch_s).text);
    }
    bool tokens = !isnan(number(result, "tokens_per_s"));
    tc_page_line(
        page, "Step    ", "%s (80%% within %s) at a global batch of %s; %s %s/s, MFU %s",
        tc_format_duration(step_s).text,
        tc_format_duration_range(number(result, "step_s_low"), step_s, number(result, "step_s_high")).text,
        tc_format_integer(number(result, "global_batch")).text,
        tc_format_number(number(result, tokens ? "tokens_per_s" : "samples_per_s")).text,
        tokens ? "tokens" : "samples", tc_format_percent(number(result, "mfu")).text);
}

static void show_fit(tc_page *page, const json_t *result) {
    bool fits = tc_json_get_switch(result, "fits"), tight = tc_json_get_switch(result, "tight");
    double most = number(result, "max_batch_size");
    tc_page_line(page, "Memory  ", "%s: needs %s of %s; %s%s",
                 fits ? (tight ? "tight, but should fit" : "fits")
                      : (tight ? "tight, and may not fit" : "does not fit"),
                 tc_format_bytes(number(result, "memory_needed_bytes")).text,
                 tc_format_bytes(number(result, "memory_capacity_bytes")).text,
                 most > 0 ? "the largest batch is " : "no batch fits",
                 most > 0 ? tc_format_integer(most).text : "");
    const json_t *advice = json_object_get(result, "advice");
    for (size_t i = 0; i < json_array_size(advice); i++) {
        const json_t *remedy = json_array_get(advice, i);
        tc_text flags = {0};
        tc_write_flags(&flags, json_object_get(remedy, "change"));
        tc_page_line(page, "        ", "%s %s (%s%s)",
                     i > 0   ? "or with"
                     : tight ? "safe with"
                             : "fits with",
                     tc_text_string(&flags), tc_format_bytes(number(remedy, "memory_bytes")).text,
                     tc_json_get_switch(remedy, "changes_training") ? "; this changes what is learnt" : "");
        tc_text_free(&flags);
    }
    if (number(result, "offloaded_bytes") > 0) {
        tc_page_line(page, "        ", "and %s of the host's memory for each device",
                     tc_format_bytes(number(result, "offloaded_bytes")).text);
    }
}

static void write_offer(tc_text *out, const json_t *result) {
    static const char *const keys[] = {"offer.cloud", "offer.instance", "offer.region"};
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        const char *word = tc_json_get_string(result, keys[i]);
        if (word && *word && strcmp(word, "any") != 0) {
            tc_text_printf(out, "%s%s", out->length > 0 ? " " : "", word);
        }
    }
    tc_text_puts(out, out->length > 0 || isnan(number(result, "usd_hour")) ? "" : "your price");
}

static void show_cost(tc_page *page, const json_t *result) {
    tc_text offer = {0};
    write_offer(&offer, result);
    tc_label hourly = tc_format_usd(number(result, "usd_hour"));
    if (!isnan(number(result, "cost_usd"))) {
        tc_page_line(page, "Cost    ", "%s (%s to %s) at %s an hour: %s",
                     tc_format_usd(number(result, "cost_usd")).text,
                     tc_format_usd(number(result, "cost_usd_low")).text,
                     tc_format_usd(number(result, "cost_usd_high")).text, hourly.text,
                     tc_text_string(&offer));
    } else if (!isnan(number(result, "usd_hour"))) {
        tc_page_line(page, "Cost    ", "%s an hour: %s; give --steps, --tokens or --samples for a total",
                     hourly.text, tc_text_string(&offer));
    } else {
        tc_page_line(page, "Cost    ", "unknown; --usd-device-hour gives your own price");
    }
    tc_text_free(&offer);
    if (!isnan(number(result, "gpu_hours"))) {
        tc_page_line(page, "Uses    ", "%s device-hours, %s kWh",
                     tc_format_number(number(result, "gpu_hours")).text,
                     tc_format_number(number(result, "energy_kwh")).text);
    }
}

static void show_parts(tc_page *page, const char *heading, const json_t *parts, const tc_part_name *names,
                       size_t count, double whole, tc_label (*format)(double)) {
    tc_table table = {.align = "lrr"};
    for (size_t i = 0; i < count; i++) {
        double part = number(parts, names[i].key);
        if (part >= 0.0005 * whole) {
            tc_table_text(&table, names[i].label);
            tc_table_label(&table, format(part));
            tc_table_label(&table, tc_format_percent(part / whole));
        }
    }
    tc_text_puts(&page->text, "\n");
    tc_page_line(page, "", "%s", heading);
    tc_page_table(page, &table);
}

void tc_show_estimate(tc_page *page, const json_t *result) {
    tc_page_line(page, "", "%s on %s x %s", tc_json_get_string(result, "model"),
                 tc_format_integer(number(result, "job.devices")).text, tc_json_get_string(result, "device"));
    show_time(page, result);
    show_fit(page, result);
    show_cost(page, result);
    show_parts(page, "Where a step goes", tc_json_at(result, "breakdown.time"), tc_time_part_names,
               TC_TIME_PART_COUNT, number(result, "step_s"), tc_format_duration);
    tc_text heading = {0};
    tc_text_printf(&heading, "Where memory goes at its peak (%s allocated, %s reserved, %s in all)",
                   tc_format_bytes(number(result, "memory_allocated_bytes")).text,
                   tc_format_bytes(number(result, "memory_reserved_bytes")).text,
                   tc_format_bytes(number(result, "memory_bytes")).text);
    show_parts(page, tc_text_string(&heading), tc_json_at(result, "breakdown.memory"), tc_memory_part_names,
               TC_MEMORY_PART_COUNT, number(result, "memory_bytes"), tc_format_bytes);
    tc_text_free(&heading);
    tc_page_list(page, "Assumptions", json_object_get(result, "assumptions"));
}

/* Without a run's length, devices are compared on a fixed amount of work. */
static void add_comparison_row(tc_table *table, const json_t *estimate, double unit, const char *rate_key) {
    bool whole_run = isnan(unit);
    double step_s = number(estimate, "step_s"),
           time_s = whole_run ? number(estimate, "total_s") : unit / number(estimate, rate_key);
    double low_s =
        whole_run ? number(estimate, "total_s_low") : time_s * number(estimate, "step_s_low") / step_s;
    double high_s =
        whole_run ? number(estimate, "total_s_high") : time_s * number(estimate, "step_s_high") / step_s;
    bool fits = tc_json_get_switch(estimate, "fits"), tight = tc_json_get_switch(estimate, "tight");
    tc_text offer = {0};
    write_offer(&offer, estimate);
    tc_table_text(table, tc_json_get_string(estimate, "device"));
    tc_table_cell(table, "%s%s", tc_json_get_switch(estimate, "cost_is_lower_bound") ? "over " : "",
                  tc_format_usd(whole_run ? number(estimate, "cost_usd")
                                          : number(estimate, "usd_hour") * time_s / TC_HOUR_S)
                      .text);
    tc_table_label(table, tc_format_duration(time_s));
    tc_table_label(table, tc_format_duration_range(low_s, time_s, high_s));
    tc_table_label(table, tc_format_integer(number(estimate, "job.batch_size")));
    tc_table_cell(table, "%s%s",
                  !fits   ? "no: "
                  : tight ? "tight: "
                          : "",
                  tc_format_bytes(number(estimate, "memory_needed_bytes")).text);
    tc_table_text(table, offer.length > 0 ? tc_text_string(&offer) : "no price");
    tc_text_free(&offer);
}

static void show_best_measured(tc_page *page, const json_t *estimates) {
    size_t i = 0;
    while (tc_json_get_switch(json_array_get(estimates, i), "device_is_unmeasured")) {
        i++;
    }
    if (i > 0 && tc_json_get_switch(json_array_get(estimates, i), "fits")) {
        tc_page_line(page, "",
                     "No measurement backs that forecast; of the kinds that were measured, %s is first.",
                     tc_json_get_string(json_array_get(estimates, i), "device"));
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
            tc_write_flags(&flags, change);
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

void tc_show_comparison(tc_page *page, const json_t *result) {
    const json_t *estimates = json_object_get(result, "estimates"), *best = json_array_get(estimates, 0);
    bool tokens = !isnan(number(best, "tokens_per_s")), whole_run = !isnan(number(best, "total_s"));
    bool any_fits = tc_json_get_switch(best, "fits");
    tc_page_line(page, "", "%s%s: %s%s", tc_json_get_string(result, "model"),
                 whole_run ? ""
                 : tokens  ? ", for each billion tokens"
                           : ", for each million samples",
                 !any_fits ? "it fits on none of these; give one --device to see what would make it fit"
                 : isnan(number(best, "usd_hour")) ? "fastest on "
                                                   : "cheapest on ",
                 any_fits ? tc_json_get_string(best, "device") : "");
    show_best_measured(page, estimates);
    tc_text_puts(&page->text, "\n");
    tc_table table = {.align = "lrrlrrl"};
    tc_table_heading(&table, "device|cost|time|80% within|batch|memory|offer");
    for (size_t i = 0; i < json_array_size(estimates); i++) {
        add_comparison_row(&table, json_array_get(estimates, i),
                           whole_run ? NAN
                           : tokens  ? 1e9
                                     : 1e6,
                           tokens ? "tokens_per_s" : "samples_per_s");
    }
    tc_page_table(page, &table);
    show_remedies(page, estimates);
    tc_page_list(page, "Assumptions", json_object_get(result, "assumptions"));
}
