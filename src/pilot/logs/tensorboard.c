/* TensorBoard's CSV export: "Wall time,Step,Value". Of several runs, the slowest stands for all. */
#include "pilot/logs/columns.h"
#include "pilot/logs/curve.h"
#include "pilot/logs/format.h"

#include <stdio.h>
#include <string.h>

enum { TIME, STEP, RUN, VALUE, OTHER };

static const char *const headings[] = {"Wall time", "Step", "Run", "Value", NULL};

typedef struct {
    tc_columns table;
    tc_curves runs;
    size_t digits; /* of the last value */
} state;

static void follow(tc_reading *reading) {
    state *board = reading->state;
    tc_columns *table = &board->table;
    tc_row_fit fit = tc_columns_split(table, reading->line->text);
    double at_s = tc_moment_at(table->cells[TIME]), step = tc_number_at(table->cells[STEP]);
    if (isnan(at_s) && tc_is_digit(*table->cells[TIME]) && !isnan(step) && !reading->line->may_be_cut) {
        tc_reading_fail(
            reading, "\"%s\" is no wall time; give seconds since 1970, or a date that starts with its year",
            table->cells[TIME]);
    }
    if (isnan(at_s) != isnan(step) && fit == TC_ROW_WHOLE) {
        tc_note(reading->line->notes, "Rows of %s that lack a wall time or a step are left out.",
                reading->line->file);
    }
    if (isnan(at_s) || isnan(step) || (reading->line->may_be_cut && fit != TC_ROW_WHOLE)) {
        return;
    }
    if (fit == TC_ROW_MISFIT || strpbrk(table->cells[TIME], "eE,") || strpbrk(table->cells[STEP], ", ") ||
        step != floor(step)) {
        tc_reading_fail(reading,
                        "the row is not a full wall time, a whole step and a value; export the CSV from "
                        "TensorBoard again, since spreadsheets round and regroup its numbers");
        return;
    }
    const char *value = table->cells[table->has[VALUE] ? VALUE : OTHER], *name = table->cells[RUN];
    tc_curve *run = tc_curves_find(&board->runs, name, strlen(name), false);
    if (run && run->points > 0 && step < run->last_step && at_s < run->last_at_s && step >= run->first_step &&
        at_s >= run->first_at_s) {
        tc_reading_fail(reading, "the rows are out of order; sort them by wall time");
        return;
    }
    if (run && run->points > 0 && step <= run->first_step && step < run->last_step) {
        run = tc_curves_find(&board->runs, name, strlen(name), true);
    }
    if (!run || (run->points == 1 && step < run->last_step)) {
        tc_reading_fail(
            reading,
            "there are more than %d runs, or the rows are out of order; export fewer, sorted by wall time",
            TC_MOST_CURVES);
        return;
    }
    /* A float's digits vary in number, but one of very few at the end of a cut file is itself cut. */
    bool cut = reading->line->may_be_cut && tc_ends_with(reading->line->text, value) &&
               2 * strlen(value) < board->digits;
    board->digits = strlen(value);
    tc_curve_add(run, at_s, step, (tc_score){cut ? NAN : tc_number_at(value), NAN, step});
    reading->name = "TensorBoard CSV";
    reading->line->known = true;
}

static void take_header(tc_reading *reading, tc_pattern *match) {
    (void)match;
    state *board = reading->state;
    reading->following =
        tc_columns_set_header(&board->table, reading->line->text, headings, 2) || reading->following;
}

static json_t *run_to_json(const tc_curve *run) {
    json_t *object = json_object();
    tc_json_set_string(object, "name", *run->name ? run->name : NULL);
    tc_json_set_number(object, "steps_seen", run->last_step);
    tc_json_set_number(object, "total_s", tc_curve_seconds(run));
    tc_json_set_number(object, "step_s", tc_curve_seconds(run) / (run->last_step - run->first_step));
    tc_metric_to_json(object, &run->metric);
    return object;
}

static void finish(tc_reading *reading) {
    state *board = reading->state;
    const char *metric = board->table.has[VALUE] ? "Value" : board->table.other_heading;
    json_t *runs = json_array();
    tc_curve *slowest = NULL;
    for (size_t i = 0; i < board->runs.count; i++) {
        tc_curve *run = &board->runs.curves[i];
        run->metric.length = (size_t)snprintf(run->metric.name, sizeof run->metric.name, "%s", metric);
        run->metric.chosen = true;
        json_array_append_new(runs, run_to_json(run));
        slowest = !slowest || tc_curve_seconds(run) > fmax(0, tc_curve_seconds(slowest)) ? run : slowest;
    }
    if (slowest) {
        tc_curve_give_steps(slowest, reading->observed);
        reading->observed->scores = (tc_scores){{slowest->metric}, 1};
    }
    if (board->runs.count > 1) {
        tc_observed_set_detail(reading->observed, "runs", json_incref(runs));
        tc_note(reading->line->notes, "%s holds %zu runs: the longest is used.", reading->line->file,
                board->runs.count);
    }
    json_decref(runs);
    tc_curves_free(&board->runs);
    tc_columns_free(&board->table);
}

static const tc_log_rule rules[] = {{"Wall", "(?i)\\bWall[ _]?time\\b", take_header}, {""}};

const tc_log_format tc_log_tensorboard = {rules, sizeof(state), .follow = follow, .finish = finish};
