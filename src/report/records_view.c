#include "report/records_view.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *text_or(const json_t *value, const char *path, const char *fallback) {
    const char *text = tc_json_get_string(value, path);
    return text ? text : fallback;
}

static void show_amount(tc_page *page, const char *lead, tc_label usable, tc_label total, const char *limit) {
    if (limit) {
        tc_page_line(page, lead, "%s of %s, limited by %s", usable.text, total.text, limit);
    } else {
        tc_page_line(page, lead, "%s", usable.text);
    }
}

static void show_gpus(tc_page *page, const json_t *gpus) {
    char align[128] = "";
    json_t *first = json_array_get(gpus, 0), *value;
    const char *key;
    tc_table table = {.align = align};
    size_t columns = json_object_size(first);
    if (columns == 0 || columns >= sizeof align) {
        tc_page_line(page, "GPUs        ", "%s", columns ? "see --json for so many fields" : "none");
        return;
    }
    json_object_foreach(first, key, value) {
        align[strlen(align)] = json_is_number(value) ? 'r' : 'l';
        tc_table_text(&table, key);
    }
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        json_object_foreach(json_array_get(gpus, i), key, value) {
            if (!json_is_number(value)) {
                tc_table_text(&table, json_string_value(value));
            } else if (tc_starts_with(key, "memory.")) {
                tc_table_label(&table, tc_format_bytes(json_number_value(value)));
            } else {
                tc_table_cell(&table, "%g", json_number_value(value));
            }
        }
    }
    tc_text_puts(&page->text, "\n");
    tc_page_table(page, &table);
}

void tc_show_environment(tc_page *page, const json_t *result) {
    const json_t *cpu = json_object_get(result, "cpu");
    tc_page_line(page, "CPU         ", "%s (%s, %s)", text_or(cpu, "model", "-"),
                 text_or(cpu, "architecture", "-"), text_or(cpu, "vectors", "-"));
    tc_label cores;
    snprintf(cores.text, sizeof cores.text, "%g", tc_json_get_number(cpu, "cores"));
    show_amount(page, "Cores       ", cores, tc_format_integer(tc_json_get_number(cpu, "cores_total")),
                tc_json_get_string(cpu, "cores_limit"));
    tc_page_line(page, "Threads     ", "%g", tc_json_get_number(cpu, "threads"));
    show_amount(page, "Memory      ", tc_format_bytes(tc_json_get_number(cpu, "memory_bytes")),
                tc_format_bytes(tc_json_get_number(cpu, "memory_total_bytes")),
                tc_json_get_string(cpu, "memory_limit"));
    tc_page_line(page, "System      ", "%s, kernel %s", text_or(result, "system.os", "-"),
                 text_or(result, "system.kernel", "-"));
    tc_text installed = {0};
    const char *name;
    json_t *version;
    json_object_foreach(json_object_get(result, "frameworks"), name, version) {
        if (json_is_string(version)) {
            tc_text_printf(&installed, "%s%s %s", installed.length ? ", " : "", name,
                           json_string_value(version));
        }
    }
    tc_page_line(page, "Frameworks  ", "%s", installed.length ? installed.data : "unknown");
    tc_text_free(&installed);
    tc_page_line(page, "Hardware    ", "%s", text_or(result, "hardware", "-"));
    show_gpus(page, json_object_get(result, "gpus"));
}

tc_label tc_model_label(const json_t *job) {
    tc_label label;
    const char *name = tc_json_get_string(job, "model"),
               *slash = name && *name == '/' ? strrchr(name, '/') : NULL;
    size_t layers = json_array_size(tc_json_at(job, "model.layers"));
    if (layers > 0) {
        snprintf(label.text, sizeof label.text, "%zu layer%s, %.30s", layers, layers > 1 ? "s" : "",
                 text_or(job, "model.layers.0.type", "nested"));
    } else {
        snprintf(label.text, sizeof label.text, "%.40s",
                 slash  ? slash + 1
                 : name ? name
                        : text_or(job, "model.model_type", "-"));
    }
    return label;
}

void tc_show_record(tc_page *page, const json_t *record) {
    const json_t *job = json_object_get(record, "job"), *measured = json_object_get(record, "measured");
    const char *error = tc_json_get_string(record, "error");
    if (!job) {
        tc_page_line(page, "Error: ", "%s", error);
        return;
    }
    tc_text_printf(&page->text, "%-22s batch %-4s %-10s ", tc_model_label(job).text,
                   tc_format_integer(tc_json_get_number(job, "batch_size")).text,
                   text_or(job, "optimizer", "-"));
    if (error) {
        tc_text_printf(&page->text, "%s: %s\n", text_or(record, "status", "failed"), error);
        return;
    }
    tc_text_printf(&page->text, "step %8s  spread %5s  set-up %8s  peak %s\n",
                   tc_format_duration(tc_json_get_number(measured, "step_s")).text,
                   tc_format_percent(tc_json_get_number(measured, "spread")).text,
                   tc_format_duration(tc_json_get_number(measured, "setup_s")).text,
                   tc_format_bytes(tc_json_get_number(measured, "memory_bytes")).text);
}

void tc_show_records(tc_page *page, const json_t *result) {
    const json_t *records = json_object_get(result, "records");
    size_t count = json_array_size(records);
    tc_table table = {.align = "lllllrlr"};
    tc_table_heading(&table, "date|source|device|framework|model|batch|optimizer|step");
    for (size_t i = 0; i < count; i++) {
        const json_t *record = json_array_get(records, i), *job = json_object_get(record, "job");
        const char *device = text_or(job, "device", "-");
        double step_s = tc_json_get_number(record, "measured.step_s");
        tc_table_cell(&table, "%.10s", text_or(record, "time", "-"));
        tc_table_text(&table, tc_json_get_string(record, "source"));
        bool on_cpu = strcmp(device, "local") == 0 || strcmp(device, "cpu") == 0;
        tc_table_text(&table, on_cpu ? text_or(record, "environment.cpu.model", device) : device);
        tc_table_text(&table, tc_json_get_string(job, "framework"));
        tc_table_label(&table, tc_model_label(job));
        tc_table_label(&table, tc_format_integer(tc_json_get_number(job, "batch_size")));
        tc_table_text(&table, tc_json_get_string(job, "optimizer"));
        const char *outcome =
            text_or(record, "status", tc_json_get_switch(record, "measured.oom") ? "oom" : "-");
        tc_table_text(&table, isnan(step_s) ? outcome : tc_format_duration(step_s).text);
    }
    if (count > 0) {
        tc_page_table(page, &table);
        tc_text_puts(&page->text, "\n");
    }
    tc_text_free(&table.cells);
    tc_page_line(page, "", "%s record%s from %s", tc_format_integer((double)count).text,
                 count == 1 ? "" : "s", text_or(result, "store", "the store"));
}

void tc_show_recheck(tc_page *page, const json_t *result) {
    const json_t *rows = json_object_get(result, "rechecked");
    double drifted = tc_json_get_number(result, "drifted"),
           drift = tc_json_get_number(result, "median_drift");
    if (tc_json_get_switch(result, "quiet") && drifted == 0) {
        return;
    }
    if (json_array_size(rows) == 0) {
        tc_page_line(page, "", "No record of this machine is due for a recheck.");
        return;
    }
    tc_table table = {.align = "llrrrl"};
    tc_table_heading(&table, "model|due to|was|now|drift|");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        double change = tc_json_get_number(row, "drift");
        tc_table_text(&table, tc_json_get_string(row, "model"));
        tc_table_text(&table, tc_json_get_string(row, "reason"));
        tc_table_label(&table, tc_format_duration(tc_json_get_number(row, "previous_step_s")));
        tc_table_label(&table, tc_format_duration(tc_json_get_number(row, "step_s")));
        tc_table_cell(&table, "%s%s", change > 0 ? "+" : "", tc_format_percent(change).text);
        tc_table_text(&table, text_or(row, "error", tc_json_get_switch(row, "drifted") ? "drifted" : ""));
    }
    tc_page_table(page, &table);
    tc_text_puts(&page->text, "\n");
    if (isnan(drift)) {
        tc_page_line(page, "", "Due: %.0f. None was timed.", tc_json_get_number(result, "due"));
        return;
    }
    tc_page_line(page, "", "Due: %.0f. Beyond the tolerance: %.0f. The median step is %s %s.%s",
                 tc_json_get_number(result, "due"), drifted, tc_format_percent(fabs(drift)).text,
                 drift > 0 ? "slower" : "faster",
                 drifted > 0 ? " Run `traincast fit` to use the new times." : "");
}
