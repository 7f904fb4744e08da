#include "report/plan_page.h"

#include "base/memory.h"
#include "report/chart.h"
#include "report/plan.h"
#include "report/estimate.h"
#include "report/estimate_page.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static double number(const json_t *plan, const char *key) {
    return tc_json_get_number(plan, key);
}

static tc_label hardware(const json_t *plan) {
    tc_label label;
    snprintf(label.text, sizeof label.text, "%.0f × %.40s", number(plan, "devices"),
             tc_json_get_string(plan, "device"));
    return label;
}

static void show_best(tc_text *out, const json_t *plan) {
    const json_t *offer = json_object_get(plan, "offer");
    double nodes = number(plan, "nodes");
    if (tc_json_get_string(offer, "instance") && tc_json_get_string(offer, "cloud")) {
        tc_html_paragraph(out, "Rent %s: %.0f %s on %s, with %s.", hardware(plan).text, nodes,
                          tc_json_get_string(offer, "instance"), tc_json_get_string(offer, "cloud"),
                          tc_json_get_string(plan, "layout"));
    } else {
        tc_html_paragraph(out, "Use %s in %.0f machine%s, with %s.", hardware(plan).text, nodes,
                          nodes == 1 ? "" : "s", tc_json_get_string(plan, "layout"));
    }
    double elapsed_s = number(plan, "elapsed_s");
    tc_figure figures[] = {
        {"Cost", tc_format_usd(number(plan, "cost_usd")),
         tc_figure_range(tc_format_usd(number(plan, "cost_usd_low")),
                         tc_format_usd(number(plan, "cost_usd_high")))},
        {"Time", tc_format_duration(elapsed_s),
         tc_format_duration_range(number(plan, "elapsed_s_low"), elapsed_s, number(plan, "elapsed_s_high"))},
        {"Meets the deadline", tc_format_chance(number(plan, "deadline_chance")), {"chance"}},
        {"Keeps the budget", tc_format_chance(number(plan, "budget_chance")), {"chance"}},
        {"Revocations", tc_format_number(number(plan, "revocations")), {"on average"}},
        {"Memory", tc_format_bytes(number(plan, "memory_needed_bytes"))}};
    tc_label *capacity = &figures[TC_COUNT_OF(figures) - 1].detail;
    snprintf(capacity->text, sizeof capacity->text, "of %.30s%s",
             tc_format_bytes(number(plan, "memory_capacity_bytes")).text,
             tc_json_get_switch(plan, "tight") ? ": tight, may not fit" : " a device");
    tc_html_figures(out, figures, TC_COUNT_OF(figures));
    tc_text text = {0};
    tc_write_trainer(&text, plan);
    if (text.length > 0) {
        tc_html_paragraph(out, "The forecast is for %s.", text.data);
    }
    tc_text_clear(&text);
    tc_write_risks(&text, plan, false);
    if (text.length > 0) {
        tc_html_warning(out, "This plan is a gamble: %s.", text.data);
    }
    tc_text_free(&text);
    tc_html_basis(out, plan);
    if (tc_json_get_switch(plan, "device_is_unmeasured") && tc_json_get_switch(plan, "safe")) {
        tc_html_warning(out, "No measurement backs a forecast for this device.");
    }
}

static void show_alternative(void *out, const char *name, const char *text) {
    tc_html_paragraph(out, "%s: %s.", name, text);
}

/* Plans from `first` on, as time against cost or, without prices, against GPU-hours. */
static tc_series plan_series(tc_arena *arena, const json_t *plans, size_t first, bool priced) {
    size_t count = json_array_size(plans) > first ? json_array_size(plans) - first : 0;
    tc_point *points = count > 0 ? tc_arena_alloc(arena, count, sizeof *points) : NULL;
    for (size_t i = 0; points && i < count; i++) {
        const json_t *plan = json_array_get(plans, first + i);
        points[i] = (tc_point){number(plan, "elapsed_s"), number(plan, priced ? "cost_usd" : "gpu_hours"),
                               .label = tc_arena_copy(arena, hardware(plan).text)};
    }
    return (tc_series){.points = points, .count = points ? count : 0};
}

static void draw_front(tc_text *out, const json_t *result) {
    const json_t *plans = json_object_get(result, "plans"), *best = json_array_get(plans, 0);
    bool priced = !isnan(number(result, best ? "plans.0.cost_usd" : "front.0.cost_usd"));
    tc_arena arena = {0};
    tc_label name = best ? hardware(best) : (tc_label){""};
    tc_point chosen = {number(best, "elapsed_s"),
                       number(best, priced ? "cost_usd" : "gpu_hours"),
                       number(best, "elapsed_s_low"),
                       number(best, "elapsed_s_high"),
                       number(best, "cost_usd_low"),
                       number(best, "cost_usd_high"),
                       name.text};
    tc_series series[] = {plan_series(&arena, plans, 1, priced),
                          plan_series(&arena, json_object_get(result, "front"), 0, priced),
                          {"Best, with its 80% interval", &chosen, best != NULL, .labelled = true}};
    series[1].name = priced ? "Cheapest for their time" : "Fewest GPU-hours for their time";
    series[1].labelled = true;
    series[1].mark = TC_LINE_AND_DOTS;
    series[0].name = "Runners-up";
    series[0].faint = true;
    tc_rule limits[] = {
        {"deadline", number(result, "deadline_s"), .limit = true},
        {"budget", priced ? number(result, "budget_usd") : NAN, .horizontal = true, .limit = true}};
    tc_chart_plot(
        out, &(tc_chart){priced ? "Time against cost" : "Time against GPU-hours",
                         {"Time", TC_UNIT_SECONDS, .log = true},
                         {priced ? "Cost" : "GPU-hours", priced ? TC_UNIT_USD : TC_UNIT_NUMBER, .log = true},
                         series,
                         TC_COUNT_OF(series),
                         limits,
                         TC_COUNT_OF(limits)});
    tc_arena_free(&arena);
}

static void show_plans(tc_text *out, const char *heading, const json_t *plans) {
    if (json_array_size(plans) == 0) {
        return;
    }
    tc_table table = {.align = "lrrrrll"};
    tc_table_heading(&table, "Devices|Cost|Time|80% interval|On time|Where|Layout");
    for (size_t i = 0; i < json_array_size(plans); i++) {
        const json_t *plan = json_array_get(plans, i);
        const char *cloud = tc_json_get_string(plan, "offer.cloud"),
                   *region = tc_json_get_string(plan, "offer.region");
        double elapsed_s = number(plan, "elapsed_s");
        region = region && strcmp(region, "any") != 0 ? region : NULL;
        tc_table_cell(&table, "%s", hardware(plan).text);
        tc_table_label(&table, tc_format_usd(number(plan, "cost_usd")));
        tc_table_label(&table, tc_format_duration(elapsed_s));
        tc_table_label(&table, tc_format_duration_range(number(plan, "elapsed_s_low"), elapsed_s,
                                                        number(plan, "elapsed_s_high")));
        tc_table_label(&table, tc_format_chance(number(plan, "deadline_chance")));
        tc_table_cell(&table, "%s%s%s", cloud ? cloud : "-", region ? " " : "", region ? region : "");
        tc_table_cell(&table, "%s%s", tc_json_get_string(plan, "layout"), tc_plan_marks(plan).text);
    }
    tc_html_heading(out, "%s", heading);
    tc_html_table(out, &table);
}

void tc_plan_html(tc_text *out, const json_t *result) {
    const char *model = tc_json_get_string(result, "model"),
               *obstacle = tc_json_get_string(result, "obstacle.message");
    const json_t *best = tc_json_at(result, "plans.0");
    tc_html_begin(out, "A plan for %s", model ? model : "your model");
    if (obstacle) {
        tc_html_warning(out, "%s", obstacle);
    }
    if (best) {
        show_best(out, best);
        tc_each_alternative(result, show_alternative, out);
    }
    draw_front(out, result);
    show_plans(out, "The best plans", json_object_get(result, "plans"));
    show_plans(out, "The front, whatever the limits", json_object_get(result, "front"));
    tc_html_paragraph(out, "%s plans were considered.", tc_format_integer(number(result, "considered")).text);
    tc_html_assumptions(out, result);
    tc_html_end(out);
}
