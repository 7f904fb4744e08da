#include "learn/interval_fit.h"

#include "cost/interval.h"
#include "learn/evidence.h"

#include <math.h>
#include <stdlib.h>

/* The model's terms were chosen with every source in view, so a new team will do somewhat worse than
 * one that is merely left out. Each tail therefore holds this share of left-out errors, not a tenth. */
static const double TAIL_SHARE = 0.065;

/* The median of a normal error's size, in standard deviations. */
static const double MEDIAN_DEVIATION = 0.6745;

typedef struct {
    tc_evidence evidence;
    const tc_outcome *unseen;
} errors;

typedef struct {
    double deviations, weight;
} weighted;

void tc_redraw_interval(tc_outcome *outcome, const tc_record *record, const tc_calibration *calibration) {
    if (record->scenario.graph) {
        tc_scenario scenario = record->scenario;
        tc_time *time = &outcome->detail;
        scenario.calibration = calibration;
        scenario.correction = (tc_correction){0};
        tc_set_interval(time, &scenario);
        outcome->time_low = outcome->time * time->step_s_low / time->step_s;
        outcome->time_high = outcome->time * time->step_s_high / time->step_s;
    }
}

/* Measured over forecast, in standard deviations of log time. */
static double deviations(const errors *all, size_t row, const tc_calibration *calibration) {
    size_t index = all->evidence.observations[row].record;
    const tc_record *record = &all->evidence.records->rows[index];
    tc_outcome outcome = all->unseen[index];
    tc_redraw_interval(&outcome, record, calibration);
    return log(record->time / outcome.time) / outcome.detail.spread;
}

/* The solver's loss is nearly absolute, so this fits the median size of the errors. */
static double residual(const tc_calibration *calibration, size_t row, void *user) {
    return 0.25 * log(fmax(fabs(deviations(user, row, calibration)), 0.01) / MEDIAN_DEVIATION);
}

static int by_deviations(const void *left, const void *right) {
    double a = ((const weighted *)left)->deviations, b = ((const weighted *)right)->deviations;
    return (a > b) - (a < b);
}

static double weighted_quantile(const weighted *sorted, size_t count, double total, double fraction) {
    size_t i = 0;
    for (double passed = sorted[0].weight; i + 1 < count && passed < fraction * total;) {
        passed += sorted[++i].weight;
    }
    return sorted[i].deviations;
}

static tc_status fit_ends(tc_calibration *calibration, const errors *all, tc_error *err) {
    const tc_problem *problem = &all->evidence.problem;
    weighted *sorted = calloc(problem->rows + 1, sizeof *sorted);
    if (!sorted) {
        return tc_no_memory(err);
    }
    double total = 0;
    for (size_t row = 0; row < problem->rows; row++) {
        sorted[row] = (weighted){deviations(all, row, calibration), problem->weights[row]};
        total += problem->weights[row];
    }
    qsort(sorted, problem->rows, sizeof *sorted, by_deviations);
    if (total > 0) {
        calibration->interval_below = fmax(1, -weighted_quantile(sorted, problem->rows, total, TAIL_SHARE));
        calibration->interval_above =
            fmax(1, weighted_quantile(sorted, problem->rows, total, 1 - TAIL_SHARE));
    }
    free(sorted);
    return TC_OK;
}

/* Both terms of the memory's spread are scaled together, from their priors, which `unseen` was forecast with.
 */
static tc_status fit_memory_spread(tc_calibration *calibration, const tc_records *records,
                                   const tc_outcome *unseen, size_t ignored, tc_error *err) {
    tc_evidence evidence;
    tc_status status = tc_evidence_gather(&evidence, records, TC_GROUP_MEMORY, err);
    weighted *sorted = calloc(evidence.problem.rows + 1, sizeof *sorted);
    status = status == TC_OK && !sorted ? tc_no_memory(err) : status;
    size_t count = 0;
    double total = 0;
    for (size_t row = 0; status == TC_OK && row < evidence.problem.rows; row++) {
        const tc_observation *seen = &evidence.observations[row];
        const tc_record *record = &records->rows[seen->record];
        if (seen->sighting == TC_SAW_MEMORY && records->sources[record->source].team != ignored) {
            const tc_outcome *outcome = &unseen[seen->record];
            sorted[count++] =
                (weighted){fabs(log(record->memory_bytes / outcome->memory_bytes)) / outcome->memory_spread,
                           seen->weight};
            total += seen->weight;
        }
    }
    double scale = 1;
    if (count > 0) {
        qsort(sorted, count, sizeof *sorted, by_deviations);
        scale = fmax(0.5, weighted_quantile(sorted, count, total, 0.8) / TC_NORMAL_P90);
    }
    calibration->memory_spread_base = scale * tc_coefficients[TC_COEFFICIENT_memory_spread_base].prior;
    calibration->memory_spread_passing = scale * tc_coefficients[TC_COEFFICIENT_memory_spread_passing].prior;
    free(sorted);
    tc_evidence_free(&evidence);
    return status;
}

tc_status tc_fit_interval(tc_calibration *calibration, const tc_records *records, const tc_outcome *unseen,
                          size_t ignored, tc_error *err) {
    errors all = {.unseen = unseen};
    tc_status status = tc_evidence_gather(&all.evidence, records, TC_GROUP_TIME, err);
    for (size_t row = 0; status == TC_OK && row < all.evidence.problem.rows; row++) {
        const tc_record *record = &records->rows[all.evidence.observations[row].record];
        all.evidence.weights[row] *=
            records->sources[record->source].team != ignored && !record->scenario.harness.kernels_only;
    }
    /* With the ends at a normal distribution's, a forecast's spread is the standard deviation itself. */
    calibration->interval_below = calibration->interval_above = TC_NORMAL_P90;
    tc_problem problem = {all.evidence.problem.rows, residual, &all, all.evidence.weights, TC_GROUP_INTERVAL};
    if (status == TC_OK && (status = tc_solve(calibration, NULL, &problem, err)) == TC_OK) {
        status = fit_ends(calibration, &all, err);
    }
    tc_evidence_free(&all.evidence);
    return status == TC_OK ? fit_memory_spread(calibration, records, unseen, ignored, err) : status;
}
