#include "report/step.h"

#include "report/chart.h"

#include <math.h>

static void add_name(tc_table *table, const json_t *row) {
    const char *module = tc_json_get_string(row, "module");
    tc_table_cell(table, "%s%s%s", module ? module : "", module ? ": " : "", tc_json_get_string(row, "name"));
}

static tc_table phase_table(const json_t *phases) {
    tc_table table = {.align = "lrrr"};
    tc_table_heading(&table, "Phase|Runs a step|Time|Peak in tensors");
    for (size_t i = 0; i < json_array_size(phases); i++) {
        const json_t *phase = json_array_get(phases, i);
        add_name(&table, phase);
        tc_table_cell(&table, "%.4g", tc_json_get_number(phase, "runs"));
        tc_table_label(&table, tc_format_duration(tc_json_get_number(phase, "seconds")));
        tc_table_label(&table, tc_format_bytes(tc_json_get_number(phase, "peak_bytes")));
    }
    return table;
}

static tc_table kernel_table(const json_t *kernels, const char *heading, double step_s) {
    tc_table table = {.align = "lrrrl"};
    tc_table_text(&table, heading);
    tc_table_heading(&table, "Runs|Time|Of a step|Bound by");
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        add_name(&table, kernel);
        tc_table_label(&table, tc_format_integer(ceil(tc_json_get_number(kernel, "runs") - 0.01)));
        tc_table_label(&table, tc_format_duration(tc_json_get_number(kernel, "seconds")));
        tc_table_label(&table, tc_format_percent(tc_json_get_number(kernel, "seconds") / step_s));
        tc_table_text(&table, tc_json_get_string(kernel, "limit"));
    }
    return table;
}

static tc_table tensor_table(const json_t *tensors) {
    tc_table table = {.align = "lr"};
    tc_table_heading(&table, "Alive at the peak, over all layers|Size");
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        add_name(&table, json_array_get(tensors, i));
        tc_table_label(&table, tc_format_bytes(tc_json_get_number(json_array_get(tensors, i), "bytes")));
    }
    return table;
}

enum { MOST_TABLES = 4 };

static size_t make_tables(tc_table tables[MOST_TABLES], const json_t *result, bool all) {
    const json_t *explain = all ? json_object_get(result, "explain") : NULL;
    double step_s = tc_json_get_number(result, "step_s");
    size_t count = 0;
    if (explain || json_array_size(json_object_get(result, "phases")) > 2) {
        tables[count++] = phase_table(json_object_get(result, "phases"));
    }
    if (json_array_size(json_object_get(explain, "kernels")) > 0) {
        tables[count++] = kernel_table(json_object_get(explain, "kernels"), "Kernel, all passes", step_s);
    }
    if (json_array_size(json_object_get(explain, "collectives")) > 0) {
        tables[count++] =
            kernel_table(json_object_get(explain, "collectives"), "Collective, before overlap", step_s);
    }
    if (json_array_size(json_object_get(explain, "tensors")) > 0) {
        tables[count++] = tensor_table(json_object_get(explain, "tensors"));
    }
    return count;
}

void tc_show_step(tc_page *page, const json_t *result) {
    tc_table tables[MOST_TABLES];
    size_t count = make_tables(tables, result, tc_json_get_switch(result, "explain.asked"));
    for (size_t i = 0; i < count; i++) {
        tc_text_puts(&page->text, "\n");
        tc_page_table(page, &tables[i]);
    }
}

static void draw_memory(tc_text *out, const json_t *memory) {
    enum { MOST_POINTS = 256, MOST_RULES = 8 };
    const json_t *given = json_object_get(memory, "points"), *phases = json_object_get(memory, "phases");
    tc_point points[MOST_POINTS];
    tc_rule rules[MOST_RULES];
    tc_series series = {.points = points, .mark = TC_LINE};
    tc_chart chart = {"Tensors in memory over a step",
                      {"Share of the step's allocations", TC_UNIT_FRACTION, .from_zero = true},
                      {"Allocated", TC_UNIT_BYTES, .from_zero = true},
                      &series,
                      1,
                      rules};
    for (; series.count < MOST_POINTS && series.count < json_array_size(given); series.count++) {
        const json_t *point = json_array_get(given, series.count);
        points[series.count] = (tc_point){tc_json_get_number(point, "0"), tc_json_get_number(point, "1")};
    }
    for (size_t i = 1; i < MOST_RULES && i < json_array_size(phases); i++) {
        const json_t *phase = json_array_get(phases, i);
        rules[chart.rule_count++] =
            (tc_rule){tc_json_get_string(phase, "name"), tc_json_get_number(phase, "at")};
    }
    tc_chart_plot(out, &chart);
}

void tc_step_html(tc_text *out, const json_t *result) {
    tc_table tables[MOST_TABLES];
    size_t count = make_tables(tables, result, true);
    if (count == 0) {
        return;
    }
    draw_memory(out, tc_json_at(result, "explain.memory"));
    tc_html_fold(out, "The step");
    for (size_t i = 0; i < count; i++) {
        tc_html_table(out, &tables[i]);
    }
    tc_html_end_fold(out);
}
