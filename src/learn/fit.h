/* What a user's own records say about one device under one framework. docs/measure.md explains the method. */
#ifndef TC_LEARN_FIT_H
#define TC_LEARN_FIT_H

#include "base/units.h"
#include "learn/encoding.h"
#include "learn/family.h"
#include "learn/perceptron.h"

typedef struct tc_fit {
    tc_encoding encoding;
    size_t records, busy_records;
    tc_label basis;      /* of the shipped calibration that it corrects */
    double median_error; /* on rows left out; NaN with a single job */
    double spread[TC_FAMILY_COUNT];
    json_t *coverage;

    /* The physical model, which also answers for jobs that a perceptron's records did not cover. */
    tc_calibration calibration;
    unsigned groups; /* of the coefficients that were fitted */
    double log_factor, setup_log_factor;

    json_t *columns;
    tc_perceptron net;
    bool knows_setup;
} tc_fit;

/* Changes with any coefficient, and so with each release that forecasts otherwise. */
tc_label tc_fit_basis(const tc_calibration *shipped);

void tc_fit_free(tc_fit *fit);

json_t *tc_fit_to_json(const tc_fit *fit);

/* `shipped` gives the coefficients that were not fitted. */
tc_status tc_fit_from_json(tc_fit *out, const json_t *object, const tc_calibration *shipped, tc_error *err);

/* Points a resolved scenario at the fit, which must outlive it. Appends to `outside`, which may be NULL, the
 * ways in which the job lies beyond the records. */
tc_status tc_fit_apply(tc_scenario *scenario, const tc_fit *fit, tc_text *outside, tc_error *err);

#endif
