#include "learn/evidence.h"

#include <math.h>
#include <stdlib.h>

/* One source's rows share its machine and habits, so n of them are worth WORTH x n^GROWTH. */
static const double WORTH = 1.3, GROWTH = 0.42;
static const double EXTRAPOLATED_WEIGHT = 0.1;

/* A job that ran should be forecast this far inside the limit, and one that failed this far beyond it. */
static const double FIT_MARGIN = 0.02;

static bool shows(const tc_record *record, tc_sighting sighting) {
    if (!record->scenario.graph || record->scenario.device->vendor == TC_VENDOR_CPU) {
        return false;
    }
    const bool seen[] = {!isnan(record->time) && record->timed == TC_TIMED_STEP, !isnan(record->memory_bytes),
                         record->out_of_memory, record->ran};
    return seen[sighting];
}

static double residual(const tc_calibration *calibration, size_t row, void *user) {
    const tc_evidence *evidence = user;
    const tc_observation *observation = &evidence->observations[row];
    const tc_record *record = &evidence->records->rows[observation->record];
    tc_outcome outcome;
    if ((observation->sighting == TC_SAW_TIME ? tc_record_time : tc_record_memory)(
            &outcome, record, tc_evidence_step(evidence, observation->record), calibration, NULL) != TC_OK) {
        return NAN;
    }
    switch (observation->sighting) {
    case TC_SAW_TIME:
        return log(outcome.time / record->time);
    case TC_SAW_MEMORY:
        return log(outcome.memory_bytes / record->memory_bytes);
    case TC_SAW_FAILURE:
        return fmin(0, log(outcome.fullness) - FIT_MARGIN);
    default:
        return fmax(0, log(outcome.fullness) + FIT_MARGIN);
    }
}

static void observe(tc_evidence *evidence, size_t source, tc_sighting sighting) {
    const tc_records *records = evidence->records;
    size_t first = evidence->problem.rows;
    double total = 0;
    for (size_t i = 0; i < records->count; i++) {
        if (records->rows[i].source == source && shows(&records->rows[i], sighting)) {
            double weight = records->rows[i].extrapolated ? EXTRAPOLATED_WEIGHT : 1;
            evidence->observations[evidence->problem.rows++] = (tc_observation){i, sighting, weight};
            total += weight;
        }
    }
    double trust =
        (sighting == TC_SAW_TIME ? records->sources[source].time_weight : 1) * pow(records->prior_width, 2);
    for (size_t i = first; i < evidence->problem.rows; i++) {
        evidence->weights[i] = evidence->observations[i].weight *= trust * WORTH * pow(total, GROWTH - 1);
    }
}

tc_status tc_evidence_gather(tc_evidence *out, const tc_records *records, tc_coefficient_group group,
                             tc_error *err) {
    *out = (tc_evidence){.records = records,
                         .observations = calloc(2 * records->count + 1, sizeof *out->observations),
                         .weights = calloc(2 * records->count + 1, sizeof *out->weights)};
    if (!out->observations || !out->weights) {
        return tc_no_memory(err);
    }
    out->problem = (tc_problem){.residual = residual, .user = out, .weights = out->weights, .groups = group};
    for (size_t source = 0; source < records->source_count; source++) {
        for (tc_sighting sighting = TC_SAW_TIME; sighting < TC_SIGHTING_COUNT; sighting++) {
            if ((sighting == TC_SAW_TIME) == (group == TC_GROUP_TIME)) {
                observe(out, source, sighting);
            }
        }
    }
    return TC_OK;
}

tc_status tc_evidence_lower(tc_evidence *evidence, tc_error *err) {
    const tc_records *records = evidence->records;
    if (!(evidence->steps = calloc(records->count + 1, sizeof *evidence->steps))) {
        return tc_no_memory(err);
    }
    unsigned wants = evidence->problem.groups == TC_GROUP_TIME ? TC_WANTS_KERNELS : TC_WANTS_MEMORY;
    for (size_t i = 0; i < evidence->problem.rows; i++) {
        size_t record = evidence->observations[i].record;
        tc_step step;
        if (!tc_evidence_step(evidence, record)) {
            TC_TRY(tc_step_lower(&step, &records->rows[record].scenario, wants, err));
            evidence->steps[record] = step;
        }
    }
    return TC_OK;
}

const tc_step *tc_evidence_step(const tc_evidence *evidence, size_t record) {
    return evidence->steps && evidence->steps[record].wants ? &evidence->steps[record] : NULL;
}

void tc_evidence_free(tc_evidence *evidence) {
    for (size_t i = 0; evidence->steps && i < evidence->records->count; i++) {
        tc_step_free(&evidence->steps[i]);
    }
    free(evidence->steps);
    free(evidence->observations);
    free(evidence->weights);
}

size_t tc_evidence_weigh(tc_evidence *evidence, const bool *left_out) {
    size_t count = 0;
    for (size_t i = 0; i < evidence->problem.rows; i++) {
        bool out = left_out[evidence->observations[i].record];
        evidence->weights[i] = out ? 0 : evidence->observations[i].weight;
        count += out;
    }
    return count;
}
