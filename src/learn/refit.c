#include "learn/refit.h"

#include "base/random.h"
#include "learn/evidence.h"
#include "learn/interval_fit.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { FOLDS = 5 };

const char *const tc_holdout_names[] = {"sources", "devices", "families", "jobs", NULL};

struct tc_refit {
    const tc_records *records;
    tc_calibration calibration;
    tc_evidence evidence[2]; /* time, memory */
    tc_slopes *slopes[2];
    tc_outcome *unseen; /* each record's forecast with its source left out */
    uint64_t *folds;
    bool *left_out;
};

void tc_refit_free(tc_refit *refit) {
    if (!refit) {
        return;
    }
    for (int i = 0; i < 2; i++) {
        tc_evidence_free(&refit->evidence[i]);
        tc_slopes_free(refit->slopes[i]);
    }
    free(refit->unseen);
    free(refit->folds);
    free(refit->left_out);
    free(refit);
}

const tc_calibration *tc_refit_calibration(const tc_refit *refit) {
    return &refit->calibration;
}

/* A config's model_type, or the letters that start a name: "resnet" for resnet50 and timm:resnet18d. */
static uint64_t family_key(const tc_job *job) {
    const char *name = json_is_string(job->model) ? json_string_value(job->model)
                                                  : tc_json_get_string(job->model, "model_type");
    name = name ? name : tc_json_get_string(job->model, "layers.0.type");
    name = !name ? "" : strchr(name, ':') ? strchr(name, ':') + 1 : name;
    size_t length = 0;
    while (isalpha((unsigned char)name[length])) {
        length++;
    }
    return tc_hash(TC_HASH_START, name, length);
}

static uint64_t job_key(const tc_job *job) {
    json_t *keys = tc_job_to_json(job);
    tc_text text = {0};
    tc_json_write(&text, keys, 0);
    uint64_t key = tc_hash(TC_HASH_START, text.data, text.length);
    tc_text_free(&text);
    json_decref(keys);
    return key;
}

/* Each team and each device is a fold of its own; families and jobs are dealt into five. */
static uint64_t fold_of(const tc_records *records, const tc_record *record, tc_holdout holdout) {
    const tc_scenario *scenario = &record->scenario;
    if (holdout == TC_BY_SOURCE || !scenario->graph) {
        return holdout == TC_BY_SOURCE ? records->sources[record->source].team : 0;
    }
    if (holdout == TC_BY_DEVICE) {
        return tc_hash(TC_HASH_START, scenario->device->name, strlen(scenario->device->name));
    }
    tc_random mixer = {holdout == TC_BY_FAMILY ? family_key(&scenario->job) : job_key(&scenario->job)};
    return tc_random_bits(&mixer) % FOLDS;
}

/* The interval stays as it is: it is fitted to errors on sources left out. */
static tc_status forecast_fold(tc_outcome *outcomes, tc_refit *refit, uint64_t fold, tc_error *err) {
    const tc_records *records = refit->records;
    tc_calibration calibration = refit->calibration;
    for (size_t i = 0; i < records->count; i++) {
        refit->left_out[i] = refit->folds[i] == fold;
    }
    for (int i = 0; i < 2; i++) {
        if (tc_evidence_weigh(&refit->evidence[i], refit->left_out) > 0) {
            TC_TRY(tc_solve_again(&calibration, refit->slopes[i], &refit->evidence[i].problem, err));
        }
    }
    for (size_t i = 0; i < records->count; i++) {
        if (refit->left_out[i]) {
            TC_TRY(tc_record_time(&outcomes[i], &records->rows[i], tc_evidence_step(&refit->evidence[0], i),
                                  &calibration, err));
            TC_TRY(tc_record_memory(&outcomes[i], &records->rows[i], tc_evidence_step(&refit->evidence[1], i),
                                    &calibration, err));
        }
    }
    return TC_OK;
}

static tc_status forecast_folds(tc_outcome *outcomes, tc_refit *refit, tc_holdout holdout, tc_error *err) {
    const tc_records *records = refit->records;
    for (size_t i = 0; i < records->count; i++) {
        refit->folds[i] = fold_of(records, &records->rows[i], holdout);
    }
    for (size_t i = 0; i < records->count; i++) {
        size_t first = 0;
        while (refit->folds[first] != refit->folds[i]) {
            first++;
        }
        if (first == i) {
            TC_TRY(forecast_fold(outcomes, refit, refit->folds[i], err));
        }
    }
    return TC_OK;
}

static tc_status fit_all(tc_refit *refit, tc_error *err) {
    static const tc_coefficient_group groups[] = {TC_GROUP_TIME, TC_GROUP_MEMORY};
    tc_calibration_priors(&refit->calibration);
    for (int i = 0; i < 2; i++) {
        TC_TRY(tc_evidence_gather(&refit->evidence[i], refit->records, groups[i], err));
        TC_TRY(tc_evidence_lower(&refit->evidence[i], err));
        TC_TRY(tc_solve(&refit->calibration, &refit->slopes[i], &refit->evidence[i].problem, err));
    }
    TC_TRY(forecast_folds(refit->unseen, refit, TC_BY_SOURCE, err));
    return tc_fit_interval(&refit->calibration, refit->records, refit->unseen, SIZE_MAX, err);
}

tc_status tc_refit_run(tc_refit **out, const tc_records *records, tc_error *err) {
    tc_refit *refit = calloc(1, sizeof *refit);
    if (!refit) {
        return tc_no_memory(err);
    }
    refit->records = records;
    refit->unseen = calloc(records->count + 1, sizeof *refit->unseen);
    refit->folds = calloc(records->count + 1, sizeof *refit->folds);
    refit->left_out = calloc(records->count + 1, sizeof *refit->left_out);
    tc_status status =
        refit->unseen && refit->folds && refit->left_out ? fit_all(refit, err) : tc_no_memory(err);
    if (status != TC_OK) {
        tc_refit_free(refit);
        return status;
    }
    *out = refit;
    return TC_OK;
}

tc_status tc_refit_left_out(tc_outcome *outcomes, tc_refit *refit, tc_holdout holdout, tc_error *err) {
    const tc_records *records = refit->records;
    if (holdout != TC_BY_SOURCE) {
        return forecast_folds(outcomes, refit, holdout, err);
    }
    /* Each team also gets intervals that its own errors had no part in. */
    memcpy(outcomes, refit->unseen, records->count * sizeof *outcomes);
    for (size_t team = 0; team < records->source_count; team++) {
        tc_calibration calibration = refit->calibration;
        if (records->sources[team].team != team) {
            continue;
        }
        TC_TRY(tc_fit_interval(&calibration, records, refit->unseen, team, err));
        for (size_t i = 0; i < records->count; i++) {
            if (records->sources[records->rows[i].source].team == team) {
                tc_redraw_interval(&outcomes[i], &records->rows[i], &calibration);
                outcomes[i].memory_spread *=
                    calibration.memory_spread_base / tc_coefficients[TC_COEFFICIENT_memory_spread_base].prior;
            }
        }
    }
    return TC_OK;
}

/* A team moves a coefficient if its records hold it at least this firmly, beside its prior. */
static const double LEAST_HOLD = 0.1;

static void add_movers(json_t *coefficients, const tc_refit *refit, size_t team) {
    const tc_records *records = refit->records;
    double hold[TC_COEFFICIENT_COUNT] = {0};
    for (int i = 0; i < 2; i++) {
        const tc_evidence *evidence = &refit->evidence[i];
        for (size_t row = 0; row < evidence->problem.rows; row++) {
            const tc_observation *seen = &evidence->observations[row];
            if (records->sources[records->rows[seen->record].source].team == team) {
                tc_slopes_add_hold(hold, refit->slopes[i], row, seen->weight);
            }
        }
    }
    for (size_t i = 0; i < TC_COEFFICIENT_COUNT; i++) {
        if (hold[i] >= LEAST_HOLD) {
            json_array_append_new(json_object_get(coefficients, tc_coefficients[i].name),
                                  tc_json_string(records->sources[team].name));
        }
    }
}

json_t *tc_refit_movers(const tc_refit *refit) {
    json_t *coefficients = json_object();
    for (size_t i = 0; i < TC_COEFFICIENT_COUNT; i++) {
        if (tc_coefficients[i].group & (TC_GROUP_TIME | TC_GROUP_MEMORY)) {
            json_object_set_new(coefficients, tc_coefficients[i].name, json_array());
        }
    }
    for (size_t team = 0; team < refit->records->source_count; team++) {
        add_movers(coefficients, refit, team);
    }
    return coefficients;
}
