#include "report/bench.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "report/chart.h"
#include "report/wordvec.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { PAIR_FILES_IN_TEXT = 2, MOST_PAIR_FILES = 32, NAME_BYTES = 40 };

/* A column that no result fills is left out. */
static const struct {
    const char *heading, *key;
    tc_label (*format)(double value);
    tc_unit unit;
} columns[] = {{"Time", "wall_s", tc_format_duration, TC_UNIT_SECONDS},
               {"CPU time", "cpu_s", tc_format_duration, TC_UNIT_SECONDS},
               {"Memory", "peak_memory_bytes", tc_format_bytes, TC_UNIT_BYTES},
               {"GPU memory", "gpu_memory_bytes", tc_format_bytes, TC_UNIT_BYTES},
               {"Cost", "cost_usd", tc_format_usd, TC_UNIT_USD},
               {"Analogies", "quality.analogies.accuracy", tc_format_accuracy, TC_UNIT_FRACTION}};

typedef struct {
    const json_t *result;
    const char *machine; /* NULL if there is one report */
    tc_label name;
    bool ok;
} row;

typedef struct {
    json_t *reports;
    row *rows;
    size_t count;
    const char *pair_files[MOST_PAIR_FILES];
    size_t pair_file_count;
    bool filled[TC_COUNT_OF(columns)], repeated;
    tc_arena arena;
} sheet;

static tc_label shortened(const char *name) {
    tc_label label;
    size_t length = strcspn(name, "\n");
    for (length = length < NAME_BYTES ? length : NAME_BYTES; (name[length] & 0xC0) == 0x80;) {
        length--;
    }
    snprintf(label.text, sizeof label.text, "%.*s%s", (int)length, name, name[length] ? "..." : "");
    return label;
}

static void add_pair_files(sheet *s, const json_t *result) {
    const char *name;
    json_t *scores;
    json_object_foreach(tc_json_at(result, "quality.pairs"), name, scores) {
        size_t at = 0;
        while (at < s->pair_file_count && strcmp(s->pair_files[at], name) != 0) {
            at++;
        }
        if (at == s->pair_file_count && at < MOST_PAIR_FILES) {
            s->pair_files[s->pair_file_count++] = name;
        }
    }
}

static void mark_columns(sheet *s, const json_t *result) {
    for (size_t i = 0; i < TC_COUNT_OF(columns); i++) {
        s->filled[i] = s->filled[i] || json_is_number(tc_json_at(result, columns[i].key));
    }
    s->repeated = s->repeated || tc_json_at(result, "runs.1");
}

static sheet sheet_open(const json_t *result) {
    json_t *several = tc_json_at(result, "reports");
    sheet s = {several ? json_incref(several) : json_pack("[O]", result)};
    size_t total = 1;
    for (size_t i = 0; i < json_array_size(s.reports); i++) {
        total += json_array_size(tc_json_at(json_array_get(s.reports, i), "results"));
    }
    s.rows = tc_arena_alloc(&s.arena, total, sizeof *s.rows);
    for (size_t i = 0; s.rows && i < json_array_size(s.reports); i++) {
        const json_t *report = json_array_get(s.reports, i), *results = tc_json_at(report, "results");
        for (size_t j = 0; j < json_array_size(results); j++) {
            const json_t *each = json_array_get(results, j);
            s.rows[s.count++] = (row){each, several ? tc_json_get_string(report, "label") : NULL,
                                      shortened(tc_json_get_string(each, "name")),
                                      strcmp(tc_json_get_string(each, "status"), "ok") == 0};
            add_pair_files(&s, each);
            mark_columns(&s, each);
        }
    }
    return s;
}

static void sheet_close(sheet *s) {
    json_decref(s->reports);
    tc_arena_free(&s->arena);
}

static tc_label spread(const json_t *result) {
    if (!tc_json_at(result, "runs.1")) {
        return (tc_label){"-"};
    }
    return tc_format_duration_range(tc_json_get_number(result, "wall_s_min"),
                                    tc_json_get_number(result, "wall_s"),
                                    tc_json_get_number(result, "wall_s_max"));
}

/* The cells of a row, or without one the headings. Returns how many there are. */
static size_t fill_row(tc_table *table, const sheet *s, const row *r, size_t pair_files) {
    size_t cells = 2;
    if (s->rows[0].machine) {
        tc_table_text(table, r ? r->machine : "Report");
        cells++;
    }
    tc_table_text(table, r ? r->name.text : "Trainer");
    tc_table_text(table, r ? tc_json_get_string(r->result, "status") : "Status");
    for (size_t i = 0; i < TC_COUNT_OF(columns); i++) {
        if (s->filled[i]) {
            tc_table_text(table, r ? columns[i].format(tc_json_get_number(r->result, columns[i].key)).text
                                   : columns[i].heading);
            cells++;
        }
        if (i == 0 && s->repeated) {
            tc_table_text(table, r ? spread(r->result).text : "Range");
            cells++;
        }
    }
    for (size_t i = 0; i < pair_files && i < s->pair_file_count; i++, cells++) {
        const json_t *scores =
            r ? json_object_get(tc_json_at(r->result, "quality.pairs"), s->pair_files[i]) : NULL;
        tc_table_text(table, r ? tc_format_correlation(tc_json_get_number(scores, "spearman")).text
                               : s->pair_files[i]);
    }
    return cells;
}

static tc_table result_table(sheet *s, size_t pair_files) {
    tc_table table = {0};
    size_t cells = fill_row(&table, s, NULL, pair_files);
    char *align = tc_arena_alloc(&s->arena, cells + 1, 1);
    for (size_t i = 0; align && i < cells; i++) {
        align[i] = i < (s->rows[0].machine ? 3U : 2U) ? 'l' : 'r';
    }
    table.align = align ? align : "l";
    for (size_t i = 0; i < s->count; i++) {
        fill_row(&table, s, &s->rows[i], pair_files);
    }
    return table;
}

static void describe_machine(tc_text *out, const json_t *system) {
    const char *summary = tc_json_get_string(system, "summary"),
               *cpu = tc_json_get_string(system, "cpu.model");
    if (summary || !cpu) {
        for (const char *at = summary ? summary : "an unknown machine"; *at; at++) {
            tc_text_append(out, *at == '\n' ? " " : at, 1);
        }
        return;
    }
    tc_text_printf(out, "%s, %s cores, %s", cpu,
                   tc_format_integer(tc_json_get_number(system, "cpu.cores_total")).text,
                   tc_format_bytes(tc_json_get_number(system, "cpu.memory_bytes")).text);
    const json_t *gpus = tc_json_at(system, "gpus");
    if (tc_json_get_string(gpus, "0.name")) {
        tc_text_printf(out, ", %zu x %s", json_array_size(gpus), tc_json_get_string(gpus, "0.name"));
    }
}

static void describe_parameters(tc_text *out, json_t *parameters) {
    const char *name, *separator = "; ";
    json_t *value;
    if (json_is_string(parameters)) {
        tc_text_printf(out, "; %s", json_string_value(parameters));
    }
    json_object_foreach(parameters, name, value) {
        tc_text_printf(out, "%s%s=", separator, name);
        if (json_is_string(value)) {
            tc_text_puts(out, json_string_value(value));
        } else {
            tc_json_write(out, value, 0);
        }
        separator = " ";
    }
}

static json_t *settings(const sheet *s) {
    json_t *lines = json_array();
    tc_text line = {0};
    for (size_t i = 0; i < json_array_size(s->reports); i++) {
        const json_t *report = json_array_get(s->reports, i);
        tc_text_clear(&line);
        if (tc_json_get_string(report, "label")) {
            tc_text_printf(&line, "%s: ", tc_json_get_string(report, "label"));
        }
        describe_machine(&line, tc_json_at(report, "system"));
        describe_parameters(&line, tc_json_at(report, "parameters"));
        json_array_append_new(lines, tc_json_string(tc_text_string(&line)));
    }
    tc_text_free(&line);
    return lines;
}

static const char *last_line(const char *text, int *length) {
    const char *end = text + strlen(text);
    while (end > text && (unsigned char)end[-1] <= ' ') {
        end--;
    }
    const char *start = end;
    while (start > text && start[-1] != '\n') {
        start--;
    }
    *length = (int)(end - start);
    return start;
}

static json_t *remarks(const sheet *s, const json_t *result) {
    json_t *lines = json_array();
    for (size_t i = 0; i < s->count; i++) {
        const row *r = &s->rows[i];
        const char *reason = tc_json_get_string(r->result, "reason");
        const char *output = tc_json_get_string(r->result, "last_output");
        int length = 0;
        output = last_line(output ? output : "", &length);
        if (reason) {
            json_array_append_new(lines, json_sprintf("%s%s%s: %s%s%.*s", r->machine ? r->machine : "",
                                                      r->machine ? ", " : "", r->name.text, reason,
                                                      length ? ". Its last line: " : ".", length, output));
        }
    }
    json_array_extend(lines, tc_json_at(result, "cautions"));
    return lines;
}

void tc_bench_text(tc_page *page, const json_t *result) {
    sheet s = sheet_open(result);
    json_t *machines = settings(&s), *notes = remarks(&s, result);
    if (s.count) {
        tc_table table = result_table(&s, PAIR_FILES_IN_TEXT);
        tc_page_table(page, &table);
    }
    if (s.pair_file_count > PAIR_FILES_IN_TEXT) {
        tc_note(notes, "--html and --json show all %zu word-pair files.", s.pair_file_count);
    }
    if (tc_json_get_string(result, "report_file")) {
        tc_note(notes, "The report is saved as %s", tc_json_get_string(result, "report_file"));
    }
    tc_page_list(page, "Measured on", machines);
    tc_page_list(page, "Notes", notes);
    json_decref(machines);
    json_decref(notes);
    sheet_close(&s);
}

/* Only finished runs are drawn: a failure is not a fast run. */
static void draw_column(tc_text *out, sheet *s, size_t column) {
    tc_bar *bars = tc_arena_alloc(&s->arena, s->count, sizeof *bars);
    tc_label *names = tc_arena_alloc(&s->arena, s->count, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; bars && names && i < s->count; i++) {
        const row *r = &s->rows[i];
        double value = tc_json_get_number(r->result, columns[column].key);
        if (r->ok && !isnan(value)) {
            snprintf(names[i].text, sizeof names->text, "%.36s%s%.24s", r->name.text, r->machine ? ", " : "",
                     r->machine ? r->machine : "");
            tc_utf8_repair(names[i].text, strlen(names[i].text));
            bars[count++] =
                (tc_bar){names[i].text, value, column ? 0 : tc_json_get_number(r->result, "wall_s_min"),
                         column ? 0 : tc_json_get_number(r->result, "wall_s_max")};
        }
    }
    if (count) {
        tc_chart_bars(out, &(tc_bars){columns[column].heading, columns[column].unit, bars, count});
    }
}

void tc_bench_html(tc_text *out, const json_t *result) {
    sheet s = sheet_open(result);
    json_t *machines = settings(&s), *notes = remarks(&s, result);
    tc_html_begin(out, "Benchmark");
    if (s.count) {
        tc_table table = result_table(&s, MOST_PAIR_FILES);
        tc_html_table(out, &table);
    }
    tc_html_list(out, "Measured on", machines);
    tc_html_list(out, "Notes", notes);
    for (size_t i = 0; s.count && i < TC_COUNT_OF(columns); i++) {
        draw_column(out, &s, i);
    }
    tc_html_end(out);
    json_decref(machines);
    json_decref(notes);
    sheet_close(&s);
}
