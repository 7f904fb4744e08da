#include "learn/fitting.h"

#include "base/csv.h"
#include "base/stats.h"
#include "cost/interval.h"
#include "learn/coverage.h"
#include "learn/fit_physics.h"

#include <math.h>
#include <stdlib.h>

/* Of log time. Few errors say little about their own spread, so it starts wide and counts as a few records;
 * and the same machine is not quite the same on another day. */
static const double START_SPREAD = 0.25, START_RECORDS = 3, DAY_TO_DAY_SPREAD = 0.04;

static int by_key(const void *a, const void *b) {
    uint64_t left = ((const tc_sample *)a)->key, right = ((const tc_sample *)b)->key;
    double sooner = ((const tc_sample *)a)->step_s - ((const tc_sample *)b)->step_s;
    return left != right ? (left > right) - (left < right) : (sooner > 0) - (sooner < 0);
}

/* Keys are hashes, so this shuffles the jobs, and the same way for every encoding. */
static void deal_folds(tc_sample *samples, size_t count) {
    qsort(samples, count, sizeof *samples, by_key);
    for (size_t i = 0, jobs = 0; i < count; i++) {
        jobs += i > 0 && samples[i].key != samples[i - 1].key;
        samples[i].fold = (int)(jobs % TC_FOLDS);
    }
}

/* The samples as a perceptron takes them. */
typedef struct {
    tc_arena arena;
    json_t *columns;
    float *inputs, *targets;
    bool *left_out;
} table;

static void free_table(table *rows) {
    json_decref(rows->columns);
    tc_arena_free(&rows->arena);
}

static bool tabulate(table *rows, const tc_sample *samples, size_t count, tc_encoding encoding) {
    json_t **encoded = tc_arena_alloc(&rows->arena, count, sizeof(json_t *));
    if (!encoded) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        encoded[i] = tc_encode(&samples[i].scenario, encoding);
    }
    rows->columns = tc_columns_of(encoded, count);
    size_t width = json_object_size(rows->columns);
    rows->inputs = tc_arena_alloc(&rows->arena, count * width + 1, sizeof(float));
    rows->targets = tc_arena_alloc(&rows->arena, count * TC_PERCEPTRON_OUTPUTS, sizeof(float));
    rows->left_out = tc_arena_alloc(&rows->arena, count, sizeof(bool));
    bool ready = rows->columns && rows->inputs && rows->targets && rows->left_out;
    for (size_t i = 0; i < count; i++) {
        if (ready) {
            tc_scale(rows->inputs + i * width, rows->columns, encoded[i]);
            rows->targets[i * TC_PERCEPTRON_OUTPUTS] = (float)log(samples[i].step_s);
            rows->targets[i * TC_PERCEPTRON_OUTPUTS + 1] = (float)log(samples[i].setup_s);
        }
        json_decref(encoded[i]);
    }
    return ready;
}

static tc_status train_without(tc_sample *samples, size_t count, int fold, table *rows, tc_curves *curves,
                               tc_error *err) {
    size_t width = json_object_size(rows->columns), left_out = 0;
    for (size_t i = 0; i < count; i++) {
        left_out += rows->left_out[i] = samples[i].fold == fold;
    }
    if (left_out == 0 || left_out == count) {
        return TC_OK;
    }
    tc_perceptron net;
    TC_TRY(tc_perceptron_train(
        &net, width, &(tc_examples){count, rows->inputs, rows->targets, rows->left_out}, curves, err));
    for (size_t i = 0; i < count; i++) {
        if (rows->left_out[i]) {
            float logs[TC_PERCEPTRON_OUTPUTS];
            tc_perceptron_run(logs, &net, rows->inputs + i * width);
            samples[i].left_out_s = exp((double)logs[0]);
            samples[i].left_out_setup_s = exp((double)logs[1]);
        }
    }
    tc_perceptron_free(&net);
    return TC_OK;
}

static tc_status fit_perceptron(tc_fit *fit, tc_sample *samples, size_t count, tc_progress *progress,
                                tc_error *err) {
    table rows = {0};
    tc_status status = tabulate(&rows, samples, count, fit->encoding) ? TC_OK : tc_no_memory(err);
    for (int fold = 0; fold < TC_FOLDS && status == TC_OK; fold++) {
        status =
            train_without(samples, count, fold, &rows, progress && fold == 0 ? &progress->losses : NULL, err);
    }
    if (status == TC_OK) {
        fit->columns = json_incref(rows.columns);
        status = tc_perceptron_train(&fit->net, json_object_size(rows.columns),
                                     &(tc_examples){count, rows.inputs, rows.targets}, NULL, err);
    }
    for (; progress && progress->count < TC_CURVE_POINTS; progress->count++) {
        progress->at[progress->count] = (double)(progress->count + 1) * TC_TRAINING_STEPS / TC_CURVE_POINTS;
    }
    free_table(&rows);
    return status;
}

/* The left-out errors of one family, or with TC_FAMILY_COUNT of all, sorted. Returns their number. */
static size_t sorted_errors(double *errors, const tc_sample *samples, size_t count, tc_family family,
                            bool logs) {
    size_t known = 0;
    for (size_t i = 0; i < count; i++) {
        double ratio = samples[i].left_out_s / samples[i].step_s;
        errors[known] = fabs(logs ? log(ratio) : ratio - 1);
        known += !isnan(ratio) && (family == TC_FAMILY_COUNT || samples[i].family == family);
    }
    tc_sort(errors, known);
    return known;
}

static double blend_spread(const double *errors, size_t count, double start, double start_records) {
    double seen = count > 0 ? tc_quantile(errors, count, 0.8) / TC_NORMAL_P90 : 0;
    return sqrt(((double)count * seen * seen + start_records * start * start) /
                ((double)count + start_records));
}

static tc_status judge(tc_fit *fit, const tc_sample *samples, size_t count, tc_error *err) {
    double *errors = calloc(count + 1, sizeof *errors);
    if (!errors) {
        return tc_no_memory(err);
    }
    fit->median_error =
        tc_quantile(errors, sorted_errors(errors, samples, count, TC_FAMILY_COUNT, false), 0.5);
    size_t known = sorted_errors(errors, samples, count, TC_FAMILY_COUNT, true);
    double overall = blend_spread(errors, known, START_SPREAD, START_RECORDS);
    for (tc_family family = 0; family < TC_FAMILY_COUNT; family++) {
        known = sorted_errors(errors, samples, count, family, true);
        fit->spread[family] =
            hypot(blend_spread(errors, known, overall, 2 * START_RECORDS), DAY_TO_DAY_SPREAD);
    }
    free(errors);
    return TC_OK;
}

/* A GPU's coefficients rest on thousands of published rows, so they move only where that forecasts better. */
static tc_status fit_ops(tc_fit *fit, tc_sample *samples, size_t count, tc_error *err) {
    double by_factor = INFINITY;
    if (samples[0].scenario.device->vendor != TC_VENDOR_CPU) {
        TC_TRY(tc_fit_physics(fit, samples, count, false, err));
        TC_TRY(judge(fit, samples, count, err));
        by_factor = fit->median_error;
    }
    TC_TRY(tc_fit_physics(fit, samples, count, true, err));
    TC_TRY(judge(fit, samples, count, err));
    return fit->median_error < 0.9 * by_factor ? TC_OK : tc_fit_physics(fit, samples, count, false, err);
}

static tc_status fit_all(tc_fit *fit, tc_sample *samples, size_t count, tc_progress *progress,
                         tc_error *err) {
    deal_folds(samples, count);
    for (size_t i = 0; i < count; i++) {
        fit->busy_records += samples[i].busy;
        fit->knows_setup |= !isnan(samples[i].setup_s);
        tc_coverage_add(fit->coverage, &samples[i].scenario);
    }
    if (fit->encoding == TC_ENCODING_OPS) {
        TC_TRY(fit_ops(fit, samples, count, err));
        TC_TRY(progress ? tc_trace_physics(progress, fit, samples, count, err) : TC_OK);
    } else {
        TC_TRY(tc_fit_physics(fit, samples, count, false, err));
        TC_TRY(fit_perceptron(fit, samples, count, progress, err));
    }
    return judge(fit, samples, count, err);
}

tc_status tc_fit_samples(tc_fit *out, tc_sample *samples, size_t count, tc_encoding encoding,
                         tc_progress *progress, tc_error *err) {
    tc_fit fit = {.encoding = encoding,
                  .records = count,
                  .coverage = json_object(),
                  .basis = tc_fit_basis(samples[0].scenario.calibration)};
    tc_status status = fit.coverage ? fit_all(&fit, samples, count, progress, err) : tc_no_memory(err);
    if (status != TC_OK) {
        tc_fit_free(&fit);
        return status;
    }
    *out = fit;
    return TC_OK;
}

void tc_write_features(tc_text *out, const tc_sample *samples, size_t count, tc_encoding encoding) {
    table rows = {0};
    out->failed |= !tabulate(&rows, samples, count, encoding);
    const char *name;
    json_t *range;
    tc_text_puts(out, "id,fold,step_s,setup_s");
    json_object_foreach(rows.columns, name, range) {
        tc_text_printf(out, ",%s", name);
    }
    for (size_t i = 0, width = json_object_size(rows.columns); i < count && !out->failed; i++) {
        tc_text_puts(out, "\n");
        tc_csv_write_text(out, samples[i].id);
        tc_text_printf(out, ",%d,%.9g,", samples[i].fold, samples[i].step_s);
        if (!isnan(samples[i].setup_s)) {
            tc_text_printf(out, "%.9g", samples[i].setup_s);
        }
        for (size_t j = 0; j < width; j++) {
            tc_text_printf(out, ",%.6g", rows.inputs[i * width + j]);
        }
    }
    tc_text_puts(out, "\n");
    free_table(&rows);
}
