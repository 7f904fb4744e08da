#include "report/plan.h"
#include "report/estimate.h"
#include "report/workload.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static double number(const json_t *plan, const char *key) {
    return tc_json_get_number(plan, key);
}

static void append_known(tc_text *out, const char *before, const char *text) {
    if (text && !tc_same_name(text, "any")) {
        tc_text_printf(out, "%s%s", before, text);
    }
}

void tc_write_machines(tc_text *out, const json_t *plan) {
    double nodes = number(plan, "nodes");
    const json_t *offer = json_object_get(plan, "offer");
    tc_text_printf(out, "%.0f x %s", number(plan, "devices"), tc_json_get_string(plan, "device"));
    if (json_array_size(json_object_get(plan, "workers")) > 1) {
        append_known(out, " on ", tc_json_get_string(offer, "cloud"));
    } else if (tc_json_get_string(offer, "instance")) {
        tc_text_printf(out, " on %.0f x", nodes);
        append_known(out, " ", tc_json_get_string(offer, "cloud"));
        append_known(out, " ", tc_json_get_string(offer, "instance"));
        append_known(out, " in ", tc_json_get_string(offer, "region"));
    } else {
        tc_text_printf(out, " in %.0f machine%s", nodes, nodes > 1 ? "s" : "");
        append_known(out, " on ", tc_json_get_string(offer, "cloud"));
    }
}

/* No forecast is certain. */
tc_label tc_format_chance(double chance) {
    return chance > 0.99   ? (tc_label){">99%"}
           : chance < 0.01 ? (tc_label){"<1%"}
                           : tc_format_percent(round(chance * 100) / 100);
}

void tc_write_risks(tc_text *out, const json_t *plan, bool briefly) {
    static const char *const risks[][3] = {
        {"memory", "tight", "its memory is tight, so it may not fit"},
        {"deadline", "may be late", "it is under 90% likely to meet the deadline"},
        {"budget", "may overspend", "it is under 90% likely to keep the budget"},
        {"unmeasured", "unmeasured", "no measurement backs a forecast for its device"},
        {"host-memory", "RAM unknown", "the offer does not state its RAM"},
        {"price", "price unsure", "its price may be as little as half the real one"},
        {"porting", "not CUDA", "its GPUs do not run CUDA, so the job may need porting"}};
    const json_t *names = json_object_get(plan, "risks");
    for (size_t i = 0; i < json_array_size(names); i++) {
        for (size_t j = 0; j < TC_COUNT_OF(risks); j++) {
            if (strcmp(risks[j][0], json_string_value(json_array_get(names, i))) == 0) {
                tc_text_printf(out, "%s%s", i == 0 ? "" : briefly ? ", " : "; ", risks[j][briefly ? 1 : 2]);
            }
        }
    }
}

tc_label tc_plan_marks(const json_t *plan) {
    tc_text risks = {0};
    tc_label marks = {""};
    tc_write_risks(&risks, plan, true);
    if (risks.length > 0) {
        snprintf(marks.text, sizeof marks.text, " (%.60s)", risks.data);
    }
    tc_text_free(&risks);
    return marks;
}

static tc_label format_interval(const json_t *plan) {
    return tc_format_duration_range(number(plan, "elapsed_s_low"), number(plan, "elapsed_s"),
                                    number(plan, "elapsed_s_high"));
}

static void write_alternative(tc_text *out, const json_t *plan) {
    tc_text_puts(out, tc_format_duration(number(plan, "elapsed_s")).text);
    append_known(out, " for ",
                 isnan(number(plan, "cost_usd")) ? NULL : tc_format_usd(number(plan, "cost_usd")).text);
    tc_text_puts(out, ": ");
    tc_write_machines(out, plan);
    tc_text_printf(out, "; %s%s", tc_json_get_string(plan, "layout"), tc_plan_marks(plan).text);
}

void tc_each_alternative(const json_t *result, void (*show)(void *out, const char *name, const char *text),
                         void *out) {
    const json_t *best = tc_json_at(result, "plans.0");
    const char *const kinds[][2] = {
        {"best_safe", "Safer"}, {"gamble", "Gamble"}, {"cheapest", "Cheapest"}, {"fastest", "Fastest"}};
    for (size_t i = 0; i < TC_COUNT_OF(kinds); i++) {
        const json_t *plan = json_object_get(result, kinds[i][0]);
        bool shown = !json_is_object(plan) || json_equal(plan, best);
        for (size_t j = 0; j < i; j++) {
            shown = shown || json_equal(plan, json_object_get(result, kinds[j][0]));
        }
        if (!shown) {
            tc_text text = {0};
            write_alternative(&text, plan);
            tc_text_puts(&text, strcmp(kinds[i][0], "gamble") == 0 ? "; --risky takes it" : "");
            show(out, kinds[i][1], tc_text_string(&text));
            tc_text_free(&text);
        }
    }
}

static void show_alternative(void *page, const char *name, const char *text) {
    char lead[16];
    snprintf(lead, sizeof lead, "%-10s", name);
    tc_page_line(page, lead, "%s", text);
}

static void show_best(tc_page *page, const json_t *result, const json_t *best) {
    tc_text text = {0};
    tc_write_risks(&text, best, false);
    if (text.length > 0) {
        tc_page_line(page, "Gamble    ", "%sthis plan is not safe: %s",
                     json_is_object(json_object_get(result, "best_safe")) ? "" : "like every other, ",
                     text.data);
    }
    tc_show_basis(page, "Basis     ", best);
    tc_text_clear(&text);
    tc_write_machines(&text, best);
    tc_page_line(page, json_is_object(json_object_get(best, "offer")) ? "Rent      " : "Use       ", "%s%s",
                 tc_text_string(&text),
                 tc_same_name(tc_json_get_string(result, "market"), "spot") ? ", on spot" : "");
    if (tc_json_get_switch(best, "device_is_unmeasured") && tc_json_get_switch(best, "safe")) {
        tc_page_line(page, "          ", "No measurement backs a forecast for this device.");
    }
    tc_text_clear(&text);
    tc_write_trainer(&text, best);
    tc_page_line(page, "Run       ", "%s%s%s", tc_json_get_string(best, "layout"),
                 text.length ? "; with " : "", tc_text_string(&text));
    tc_text_clear(&text);
    if (!isnan(number(best, "deadline_chance"))) {
        tc_text_printf(&text, "; %s likely to meet the deadline of %s",
                       tc_format_chance(number(best, "deadline_chance")).text,
                       tc_format_duration(number(result, "deadline_s")).text);
    }
    tc_page_line(page, "Time      ", "%s (80%% within %s)%s",
                 tc_format_duration(number(best, "elapsed_s")).text, format_interval(best).text,
                 tc_text_string(&text));
    tc_show_time_terms(page, "          ", best);
    tc_text_clear(&text);
    if (!isnan(number(best, "budget_chance"))) {
        tc_text_printf(&text, "; %s likely to keep within %s",
                       tc_format_chance(number(best, "budget_chance")).text,
                       tc_format_usd(number(result, "budget_usd")).text);
    }
    if (!isnan(number(best, "cost_usd"))) {
        tc_page_line(page, "Cost      ", "%s (%s to %s) at %s an hour%s",
                     tc_format_usd(number(best, "cost_usd")).text,
                     tc_format_usd(number(best, "cost_usd_low")).text,
                     tc_format_usd(number(best, "cost_usd_high")).text,
                     tc_format_usd(number(best, "usd_hour")).text, tc_text_string(&text));
    }
    tc_text_free(&text);
    tc_show_dataset(page, "Data      ", best);
    tc_show_revocations(page, "Spot      ", best);
    if (!isnan(number(best, "memory_needed_bytes"))) {
        tc_page_line(page, "Memory    ", "%s of %s%s%s",
                     tc_format_bytes(number(best, "memory_needed_bytes")).text,
                     tc_format_bytes(number(best, "memory_capacity_bytes")).text,
                     tc_json_get_switch(best, "tight") ? ": tight" : "", tc_format_fit_chance(best).text);
    }
    if (number(best, "offloaded_bytes") > 0) {
        tc_page_line(
            page, "Host      ", "%s of RAM on each node for what is offloaded",
            tc_format_bytes(number(best, "offloaded_bytes") * number(best, "devices") / number(best, "nodes"))
                .text);
    }
    tc_each_alternative(result, show_alternative, page);
}

static void add_row(tc_table *table, const json_t *plan, bool priced, bool timed) {
    tc_table_label(table, priced ? tc_format_usd(number(plan, "cost_usd"))
                                 : tc_format_number(number(plan, "gpu_hours")));
    tc_table_label(table, tc_format_duration(number(plan, "elapsed_s")));
    tc_table_label(table, format_interval(plan));
    if (timed) {
        tc_table_label(table, tc_format_chance(number(plan, "deadline_chance")));
    }
    tc_table_cell(table, "%.0f x %s", number(plan, "devices"), tc_json_get_string(plan, "device"));
    const char *cloud = tc_json_get_string(plan, "offer.cloud"),
               *where = cloud ? cloud : tc_json_get_string(plan, "offer.instance");
    tc_table_cell(table, "%.0f%s%s%s", number(plan, "nodes"), where ? " at " : "", where ? where : "",
                  tc_json_get_switch(plan, "network_assumed") ? " ?" : "");
    tc_table_cell(table, "%s%s", tc_json_get_string(plan, "layout"), tc_plan_marks(plan).text);
}

/* A long list is thinned evenly to `most` rows, keeping both ends. */
static void show_table(tc_page *page, const char *heading, const json_t *result, const char *key,
                       size_t most) {
    const json_t *plans = json_object_get(result, key);
    size_t count = json_array_size(plans), rows = count < most ? count : most;
    bool priced = !isnan(number(result, "front.0.cost_usd")), timed = !isnan(number(result, "deadline_s")),
         guessed = false;
    tc_text_printf(&page->text, "\n%s\n", heading);
    tc_table table = {.align = timed ? "rrrrlll" : "rrrlll"};
    tc_table_text(&table, priced ? "cost" : "GPU-hours");
    tc_table_heading(&table, timed ? "time|80% within|on time|devices|machines|layout"
                                   : "time|80% within|devices|machines|layout");
    for (size_t i = 0; i < rows; i++) {
        const json_t *plan = json_array_get(plans, rows > 1 ? i * (count - 1) / (rows - 1) : 0);
        add_row(&table, plan, priced, timed);
        guessed = guessed || tc_json_get_switch(plan, "network_assumed");
    }
    tc_page_table(page, &table);
    if (guessed) {
        tc_page_line(page, "  ? ", "The offer states no network rate, so a slow one is assumed.");
    }
}

void tc_plan_text(tc_page *page, const json_t *result) {
    enum { FRONT_ROWS = 8 };
    const json_t *best = tc_json_at(result, "plans.0");
    if (tc_json_get_string(result, "script")) {
        tc_text_puts(&page->text, tc_json_get_string(result, "script"));
        return;
    }
    if (best) {
        show_best(page, result, best);
    } else {
        tc_page_line(page, "", "No plan qualifies. %s", tc_json_get_string(result, "obstacle.message"));
    }
    if (tc_json_at(result, "plans.1")) {
        show_table(page, "The best plans", result, "plans", SIZE_MAX);
    }
    if (best ? page->verbose && tc_json_at(result, "front.1") : tc_json_at(result, "front.0") != NULL) {
        show_table(page,
                   isnan(number(result, "front.0.cost_usd")) ? "Time against GPU-hours, whatever the limits"
                                                             : "Time against cost, whatever the limits",
                   result, "front", FRONT_ROWS);
    }
    tc_text_puts(&page->text, "\n");
    const char *layout = tc_json_get_string(result, "front.0.layout");
    tc_page_line(page, "", "Plans forecast for %s: %s.%s", tc_json_get_string(result, "model"),
                 tc_format_integer(number(result, "considered")).text,
                 layout && tc_starts_with(layout, "batch")
                     ? " \"batch 4x8\" is 8 passes of 4 samples a step on each replica."
                     : "");
    tc_page_assumptions(page, result);
}
