#include "report/pilot.h"

#include "base/exhaustion.h"
#include "report/chart.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_EPOCHS = 5 };

static double figure(const json_t *observed, const char *key) {
    return tc_json_get_number(observed, key);
}

/* Nothing if the value is unknown. A comma goes first, unless `before` starts with a space. */
static void add_part(tc_text *row, const char *before, tc_label value, const char *after) {
    if (strcmp(value.text, "-") != 0) {
        tc_text_printf(row, "%s%s%s%s", row->length > 0 && *before != ' ' ? ", " : "",
                       before + (row->length == 0 && *before == ' '), value.text, after);
    }
}

static void describe_job(tc_text *row, const json_t *observed) {
    const char *state = tc_json_get_string(observed, "state");
    bool ended_by_us = json_is_null(json_object_get(observed, "exit_status"));
    tc_text_puts(row, ended_by_us ? "stopped" : state ? state : "");
    add_part(row, "ran for ", tc_format_duration(figure(observed, "elapsed_s")), "");
    add_part(row, "limit ", tc_format_duration(ended_by_us ? NAN : figure(observed, "time_limit_s")), "");
    add_part(row, "", tc_format_integer(figure(observed, "cpus")),
             figure(observed, "cpus") == 1 ? " core" : " cores");
    add_part(row, " on ", tc_format_integer(figure(observed, "nodes") > 1 ? figure(observed, "nodes") : NAN),
             " nodes");
}

static void describe_epochs(tc_text *row, const json_t *observed) {
    const json_t *times = json_object_get(observed, "epoch_s");
    double seen = figure(observed, "epochs_seen"), done = fmax(seen, figure(observed, "epochs_done"));
    add_part(row, "", tc_format_integer(done), " finished");
    add_part(row, "", tc_format_integer(seen < done ? seen : NAN), " in the log");
    add_part(row, "", tc_format_integer(figure(observed, "epochs_planned")), " planned");
    add_part(row, "", tc_format_integer(figure(observed, "steps_per_epoch")), " steps each");
    for (size_t i = 0; i < json_array_size(times) && i < SHOWN_EPOCHS; i++) {
        const json_t *time = json_array_get(times, i);
        tc_text_printf(row, "%s%s", i == 0 ? ": " : ", ",
                       json_is_number(time) ? tc_format_number(json_number_value(time)).text : "untimed");
    }
    tc_text_puts(row, json_array_size(times) > SHOWN_EPOCHS ? " s, ..."
                      : json_array_size(times) > 0          ? " s"
                                                            : "");
}

static void describe_steps(tc_text *row, const json_t *observed) {
    add_part(row, "", tc_format_integer(figure(observed, "steps_seen")), " done");
    add_part(row, "", tc_format_integer(figure(observed, "steps_planned")), " planned");
    add_part(row, "resumed at ", tc_format_integer(figure(observed, "resumed_at_step")), "");
    add_part(row, "", tc_format_duration(figure(observed, "step_s")), " each");
    add_part(row, "", tc_format_duration(figure(observed, "total_s")), " in all");
}

static void describe_best(tc_text *row, const json_t *observed) {
    if (tc_json_get_string(observed, "best.metric")) {
        tc_text_printf(row, "%s %.5g", tc_json_get_string(observed, "best.metric"),
                       figure(observed, "best.value"));
        if (!isnan(figure(observed, "best.epoch"))) {
            tc_text_printf(row, " at epoch %.4g", figure(observed, "best.epoch"));
        }
        add_part(row, isnan(figure(observed, "best.epoch")) ? " at step " : "step ",
                 tc_format_integer(figure(observed, "best.step")), "");
    }
}

static void describe_memory(tc_text *row, const json_t *observed) {
    add_part(row, "", tc_format_bytes(figure(observed, "peak_host_bytes")), " at the peak");
    add_part(
        row, "",
        tc_format_bytes(figure(observed, "nodes") > 1 ? figure(observed, "peak_host_bytes_per_node") : NAN),
        " on a node");
    add_part(row, "", tc_format_bytes(figure(observed, "requested_bytes")), " asked for");
}

static void describe_gpus(tc_text *row, const json_t *observed) {
    const char *name = tc_json_get_string(observed, "name");
    add_part(row, "", tc_format_integer(figure(observed, "gpus") > 0 ? figure(observed, "gpus") : NAN),
             name ? " x " : "");
    tc_text_puts(row, name ? name : "");
    add_part(row, "", tc_format_bytes(figure(observed, "peak_gpu_bytes")), " at the peak");
    add_part(row, " of ", tc_format_bytes(figure(observed, "total_gpu_bytes")), "");
    add_part(row, "", tc_format_percent(figure(observed, "gpu_utilization_percent") / 100), " busy");
}

static void describe_pauses(tc_text *row, const json_t *observed) {
    add_part(row, "", tc_format_duration(figure(observed, "validation_s")), " after each epoch");
    add_part(row, "", tc_format_duration(figure(observed, "evaluation_s")), "");
    add_part(row, " every ", tc_format_integer(figure(observed, "evaluation_every")), " steps");
}

static void describe_log(tc_text *row, const json_t *observed) {
    tc_text_puts(row, tc_json_get_string(observed, "log") ? tc_json_get_string(observed, "log") : "");
}

static const struct {
    const char *lead;
    void (*describe)(tc_text *row, const json_t *observed);
} rows[] = {{"Job      ", describe_job},    {"Epochs   ", describe_epochs}, {"Steps    ", describe_steps},
            {"Pauses   ", describe_pauses}, {"Best     ", describe_best},   {"Memory   ", describe_memory},
            {"GPUs     ", describe_gpus},   {"Log      ", describe_log}};

static void write_request(tc_text *out, const json_t *result) {
    const json_t *lines = tc_json_at(result, "request.sbatch");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        tc_text_printf(out, "%s\n", json_string_value(json_array_get(lines, i)));
    }
}

/* New lists of sentences. */
static json_t *list_sources(const json_t *result) {
    json_t *sentences = json_array();
    size_t index;
    json_t *source;
    json_array_foreach(json_object_get(result, "sources"), index, source) {
        const json_t *formats = json_object_get(source, "formats");
        tc_text names = {0};
        for (size_t i = 0; i < json_array_size(formats); i++) {
            tc_text_printf(&names, "%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(formats, i)));
        }
        tc_note(sentences, "%s: %s", tc_json_get_string(source, "file"),
                names.length > 0 ? names.data : "nothing");
        tc_text_free(&names);
    }
    return sentences;
}

/* The patterns stand on lines of their own, unwrapped, so that they can be copied. */
static void write_patterns(tc_text *out, const json_t *observed) {
    const json_t *patterns = json_object_get(observed, "patterns"),
                 *readings = json_object_get(observed, "readings");
    for (size_t i = 0; i < json_array_size(readings); i++) {
        const json_t *reading = json_array_get(readings, i);
        bool of_steps = json_object_get(reading, "step_s");
        tc_text_printf(out, "  %s %s:\n    --pattern ",
                       tc_format_duration(figure(reading, of_steps ? "step_s" : "epoch_s")).text,
                       of_steps ? "a step" : "an epoch");
        tc_text_shell_word(out, tc_json_get_string(reading, "pattern"));
        tc_text_puts(out, "\n");
    }
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        tc_text_puts(out, "    --pattern ");
        tc_text_shell_word(out, json_string_value(json_array_get(patterns, i)));
        tc_text_puts(out, "\n");
    }
}

static json_t *list_missing(const json_t *result) {
    static const struct {
        const char *key, *words;
    } names[] = {{"elapsed_s", "the job's time"},
                 {"peak_host_bytes", "its memory"},
                 {"cpus", "its cores"},
                 {"peak_gpu_bytes", "a GPU's use"},
                 {"step_s", "the rate, if there is no training log"}};
    const json_t *missing = json_object_get(result, "missing");
    json_t *sentences = json_array();
    tc_text wanted = {0};
    for (size_t i = 0; i < TC_COUNT_OF(names); i++) {
        const json_t *command = json_object_get(missing, names[i].key);
        bool same_follows = false;
        for (size_t j = i + 1; j < TC_COUNT_OF(names); j++) {
            same_follows = same_follows || json_equal(command, json_object_get(missing, names[j].key));
        }
        if (command) {
            tc_text_printf(&wanted, "%s%s",
                           wanted.length == 0 ? ""
                           : same_follows     ? ", "
                                              : " and ",
                           names[i].words);
        }
        if (command && !same_follows) {
            bool of_slurm = tc_starts_with(json_string_value(command), "sacct");
            tc_note(sentences, "For %s: %s%s", tc_text_string(&wanted),
                    of_slurm ? "add --job-id ID on the cluster, or a file from " : "",
                    json_string_value(command));
            tc_text_clear(&wanted);
        }
    }
    tc_text_free(&wanted);
    return sentences;
}

static json_t *list_findings(const json_t *result) {
    json_t *sentences = json_copy(json_object_get(result, "findings"));
    const json_t *saved = json_object_get(result, "saved");
    if (saved) {
        tc_note(sentences,
                "A step took %s on %s, where the forecast is %s. The pilot is saved, and corrects `estimate` "
                "and `plan` for this model until --forget.",
                tc_format_duration(figure(saved, "step_s")).text, tc_json_get_string(saved, "device"),
                tc_format_duration(figure(saved, "forecast_step_s")).text);
    }
    if (tc_json_get_switch(saved, "outlier")) {
        tc_note(sentences,
                "This pilot is an outlier: the median of the %.0f of this job is %s a step, and forecasts go "
                "by that.",
                figure(saved, "pilots"), tc_format_duration(figure(saved, "median_step_s")).text);
    }
    return sentences;
}

static void show_list(tc_page *page, const char *heading, json_t *sentences) {
    tc_page_list(page, heading, sentences);
    json_decref(sentences);
}

static void show_runs(tc_page *page, const json_t *runs) {
    tc_table table = {"lrrr"};
    tc_table_heading(&table, "run|steps|time|last value");
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        tc_table_text(&table, tc_json_get_string(run, "name"));
        tc_table_label(&table, tc_format_integer(figure(run, "steps_seen")));
        tc_table_label(&table, tc_format_duration(figure(run, "total_s")));
        tc_table_cell(&table, "%.4g", figure(run, "last.value"));
    }
    tc_text_puts(&page->text, "\n");
    tc_page_table(page, &table);
}

void tc_pilot_text(tc_page *page, const json_t *result) {
    const json_t *observed = json_object_get(result, "observed");
    if (tc_json_get_string(result, "reason")) {
        tc_page_line(page, "No request: ", "%s.", tc_json_get_string(result, "reason"));
    }
    bool asks = json_object_get(observed, "readings");
    if (asks) {
        write_patterns(&page->text, observed);
    }
    write_request(&page->text, result);
    tc_page_list(page, "Why", tc_json_at(result, "request.reasoning"));
    if (tc_json_get_number(result, "request.jobs") > 1) {
        tc_text_puts(&page->text, "\n--script FILE saves a script that submits the chain.\n");
    }
    const char *gap = "\n";
    for (size_t i = 0; i < TC_COUNT_OF(rows); i++) {
        tc_text row = {0};
        rows[i].describe(&row, observed);
        if (row.length > 0) {
            tc_text_puts(&page->text, gap);
            gap = "";
            tc_page_line(page, rows[i].lead, "%s", row.data);
        }
        tc_text_free(&row);
    }
    if (json_object_get(observed, "runs")) {
        show_runs(page, json_object_get(observed, "runs"));
    }
    show_list(page, "Findings", list_findings(result));
    show_list(page, "Not in the files", list_missing(result));
    tc_page_list(page, "Assumptions", json_object_get(result, "assumptions"));
    show_list(page, "Read", list_sources(result));
    if (!asks) {
        write_patterns(&page->text, observed);
    }
}

void tc_pilot_forgotten_text(tc_page *page, const json_t *result) {
    (void)result;
    tc_page_line(page, "", "The pilots saved so far of this model no longer correct its forecasts.");
}

static void draw_pace(tc_text *out, const json_t *result) {
    bool in_epochs = json_array_size(tc_json_at(result, "observed.epoch_s")) > 0;
    const json_t *times = tc_json_at(result, in_epochs ? "observed.epoch_s" : "observed.step_s_each");
    size_t count = json_array_size(times);
    tc_point *points = tc_calloc(count + 1, sizeof *points);
    for (size_t i = 0; points && i < count; i++) {
        const json_t *time = json_array_get(times, i);
        points[i] = (tc_point){(double)i + 1, json_is_number(time) ? json_number_value(time) : NAN};
    }
    tc_series series = {NULL, points, count, count > 200 ? TC_LINE : TC_LINE_AND_DOTS};
    tc_rule steady = {"steady rate",
                      tc_json_get_number(result, in_epochs ? "request.epoch_s" : "request.step_s"), true};
    tc_chart chart = {in_epochs ? "Time of each epoch" : "Time of a step, through the pilot",
                      {in_epochs ? "epoch of the pilot" : "stretch of the log", .whole = true},
                      {in_epochs ? "an epoch" : "a step", TC_UNIT_SECONDS, .from_zero = true},
                      &series,
                      1,
                      &steady,
                      !isnan(steady.at)};
    if (points && count > 1) {
        tc_chart_plot(out, &chart);
    }
    free(points);
}

static void draw_list(tc_text *out, const char *heading, json_t *sentences) {
    tc_html_list(out, heading, sentences);
    json_decref(sentences);
}

void tc_pilot_html(tc_text *out, const json_t *result) {
    tc_text lines = {0};
    tc_html_begin(out, "A Slurm request from a pilot");
    if (tc_json_get_string(result, "reason")) {
        tc_html_warning(out, "No request: %s.", tc_json_get_string(result, "reason"));
    } else {
        write_request(&lines, result);
        tc_html_code(out, tc_text_string(&lines));
    }
    tc_html_list(out, "Why", tc_json_at(result, "request.reasoning"));
    if (tc_json_get_number(result, "request.jobs") > 1) {
        tc_html_code(out, tc_json_get_string(result, "request.script"));
    }
    tc_html_heading(out, "The pilot");
    for (size_t i = 0; i < TC_COUNT_OF(rows); i++) {
        tc_text_clear(&lines);
        rows[i].describe(&lines, json_object_get(result, "observed"));
        if (lines.length > 0) {
            tc_html_paragraph(out, "%.*s: %s", (int)strcspn(rows[i].lead, " "), rows[i].lead, lines.data);
        }
    }
    draw_pace(out, result);
    draw_list(out, "Findings", list_findings(result));
    draw_list(out, "Not in the files", list_missing(result));
    tc_html_list(out, "Assumptions", json_object_get(result, "assumptions"));
    draw_list(out, "Read", list_sources(result));
    tc_text_clear(&lines);
    write_patterns(&lines, json_object_get(result, "observed"));
    if (lines.length > 0) {
        tc_html_code(out, tc_text_string(&lines));
    }
    tc_html_end(out);
    tc_text_free(&lines);
}
