#include "learn/scores.h"

#include "base/exhaustion.h"
#include "base/stats.h"
#include "cost/interval.h"

#include <math.h>
#include <stdlib.h>

/* The kinds of job follow the last. */
typedef enum {
    EVERYTHING,
    SINGLE_NODE,
    LANGUAGE,
    WHOLE_STEPS,
    FIRST_KIND,
    SUITE_COUNT = FIRST_KIND + TC_NO_KIND
} suite;

/* Figures that a suite averages over its sources, then counts that it adds up. */
enum {
    MEDIAN_ERROR,
    P90_ERROR,
    BIAS,
    COVERAGE,
    WIDTH,
    MEMORY_ERROR,
    MEMORY_BIAS,
    MEMORY_COVERAGE,
    ROWS,
    MEMORY_ROWS,
    FAILURES,
    CAUGHT,
    SUCCESSES,
    REJECTED,
    FIGURE_COUNT,
};

static const char *const keys[FIGURE_COUNT] = {
    "median_error", "p90_error",       "bias", "coverage",    "interval_ratio", "memory_median_error",
    "memory_bias",  "memory_coverage", "rows", "memory_rows", "oom_rows",       "oom_caught",
    "ran_rows",     "wrongly_rejected"};

typedef struct {
    const tc_records *records;
    const tc_outcome *outcomes;
    double *times, *widths, *memories; /* room for one figure a record */
} scorer;

static bool belongs(const tc_records *records, const tc_record *record, suite which) {
    const tc_graph *graph = record->scenario.graph;
    if (which >= WHOLE_STEPS) {
        tc_job_kind kind = tc_kind_of_job(records, record);
        return which == WHOLE_STEPS ? kind != TC_NO_KIND : which == FIRST_KIND + kind;
    }
    return which == EVERYTHING ||
           (which == SINGLE_NODE ? records->sources[record->source].single_node
                                 : graph && graph->tokens > 0 &&
                                       (record->ran || record->out_of_memory || record->extrapolated));
}

/* Takes relative errors, and leaves their sizes sorted. */
static double bias_then_sizes(double *errors, size_t count) {
    double bias = tc_median(errors, count);
    for (size_t i = 0; i < count; i++) {
        errors[i] = fabs(errors[i]);
    }
    tc_sort(errors, count);
    return bias;
}

static void score_source(double figures[FIGURE_COUNT], const scorer *s, size_t source, suite which) {
    size_t timed = 0, weighed = 0, covered = 0, held = 0;
    bool times_count = which != LANGUAGE || s->records->sources[source].language;
    for (size_t i = 0; i < s->records->count; i++) {
        const tc_record *record = &s->records->rows[i];
        const tc_outcome *outcome = &s->outcomes[i];
        if (record->source != source || !belongs(s->records, record, which)) {
            continue;
        }
        if (times_count && !isnan(outcome->time / record->time)) {
            covered += outcome->time_low <= record->time && record->time <= outcome->time_high;
            s->widths[timed] = outcome->time_high / outcome->time_low;
            s->times[timed++] = outcome->time / record->time - 1;
        }
        if (!isnan(outcome->memory_bytes / record->memory_bytes)) {
            held += fabs(log(outcome->memory_bytes / record->memory_bytes)) <=
                    TC_NORMAL_P90 * outcome->memory_spread;
            s->memories[weighed++] = outcome->memory_bytes / record->memory_bytes - 1;
        }
        figures[FAILURES] += record->out_of_memory;
        figures[CAUGHT] += record->out_of_memory && outcome->fullness > 1;
        figures[SUCCESSES] += record->ran;
        figures[REJECTED] += record->ran && outcome->fullness > 1;
    }
    figures[ROWS] = (double)timed;
    figures[BIAS] = bias_then_sizes(s->times, timed);
    figures[MEDIAN_ERROR] = tc_quantile(s->times, timed, 0.5);
    figures[P90_ERROR] = tc_quantile(s->times, timed, 0.9);
    figures[COVERAGE] = timed > 0 ? (double)covered / (double)timed : NAN;
    figures[WIDTH] = tc_median(s->widths, timed);
    figures[MEMORY_COVERAGE] = weighed > 0 ? (double)held / (double)weighed : NAN;
    figures[MEMORY_ROWS] = (double)weighed;
    figures[MEMORY_BIAS] = bias_then_sizes(s->memories, weighed);
    figures[MEMORY_ERROR] = tc_quantile(s->memories, weighed, 0.5);
}

static json_t *figures_to_json(const double figures[FIGURE_COUNT]) {
    json_t *object = json_object();
    for (int i = 0; i < FIGURE_COUNT; i++) {
        tc_json_set_number(object, keys[i], figures[i]);
    }
    return object;
}

static json_t *score_suite(const scorer *s, suite which) {
    double sums[FIGURE_COUNT] = {0}, counts[FIGURE_COUNT] = {0};
    for (size_t source = 0; source < s->records->source_count; source++) {
        double figures[FIGURE_COUNT] = {0};
        score_source(figures, s, source, which);
        for (int i = 0; i < FIGURE_COUNT; i++) {
            sums[i] += isnan(figures[i]) ? 0 : figures[i];
            counts[i] += !isnan(figures[i]);
        }
    }
    for (int i = 0; i < ROWS; i++) {
        sums[i] = counts[i] > 0 ? sums[i] / counts[i] : NAN;
    }
    return figures_to_json(sums);
}

json_t *tc_score(const tc_records *records, const tc_outcome *outcomes) {
    static const char *const suites[FIRST_KIND] = {"all", "single_node", "language_models", "whole_steps"};
    double *room = tc_calloc(3 * records->count + 1, sizeof *room);
    if (!room) {
        return NULL;
    }
    scorer s = {records, outcomes, room, room + records->count, room + 2 * records->count};
    json_t *sources = json_object(), *summary = json_object();
    for (size_t source = 0; source < records->source_count; source++) {
        double figures[FIGURE_COUNT] = {0};
        score_source(figures, &s, source, EVERYTHING);
        json_t *scores = figures_to_json(figures);
        tc_json_set_number(scores, "skipped", (double)records->sources[source].skipped);
        json_object_set_new(sources, records->sources[source].name, scores);
    }
    for (suite which = EVERYTHING; which < SUITE_COUNT; which++) {
        json_object_set_new(summary,
                            which < FIRST_KIND ? suites[which] : tc_job_kind_names[which - FIRST_KIND],
                            score_suite(&s, which));
    }
    free(room);
    return json_pack("{soso}", "sources", sources, "summary", summary);
}

json_t *tc_list_outcomes(const tc_records *records, const tc_outcome *outcomes) {
    static const char *const figures[] = {"step_s", "total_s", "gpu_hours"};
    json_t *list = json_array();
    for (size_t i = 0; i < records->count; i++) {
        const tc_record *record = &records->rows[i];
        const tc_outcome *outcome = &outcomes[i];
        json_t *row = json_object();
        bool timed = !isnan(record->time), weighed = !isnan(record->memory_bytes);
        tc_json_set_string(row, "id", record->id);
        tc_json_set_string(row, "source", records->sources[record->source].name);
        tc_json_set_string(row, "figure", timed ? figures[record->timed] : NULL);
        tc_json_set_number(row, "measured", record->time);
        tc_json_set_number(row, "forecast", timed ? outcome->time : NAN);
        tc_json_set_number(row, "forecast_low", timed ? outcome->time_low : NAN);
        tc_json_set_number(row, "forecast_high", timed ? outcome->time_high : NAN);
        tc_json_set_number(row, "measured_bytes", record->memory_bytes);
        tc_json_set_number(row, "forecast_bytes", weighed ? round(outcome->memory_bytes) : NAN);
        tc_json_set_number(row, "forecast_fullness", outcome->fullness);
        json_object_set_new(row, "oom", json_boolean(record->out_of_memory));
        json_array_append_new(list, row);
    }
    return list;
}
