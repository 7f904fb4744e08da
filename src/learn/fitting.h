/* Makes a fit from timed jobs, and judges it on jobs that it did not see. */
#ifndef TC_LEARN_FITTING_H
#define TC_LEARN_FITTING_H

#include "learn/fit.h"

typedef struct tc_sample {
    const char *id;
    uint64_t key;           /* equal for repeats of one job, which are left out together */
    tc_scenario scenario;   /* resolved, under the shipped calibration */
    double step_s, setup_s; /* as measured; the second may be NaN */
    tc_family family;
    bool busy; /* other work ran on the machine meanwhile */

    /* Filled in by learn/screening.h. */
    double shipped_s; /* the forecast before any fit */
    bool outlier;

    /* Filled in by the fit. */
    int fold;
    double left_out_s, left_out_setup_s; /* by a fit without this job; NaN if there is no other */
} tc_sample;

/* The mean error of log time as fitting goes on: over a perceptron's steps, or as `ops` gets more records. */
typedef struct tc_progress {
    size_t count;
    double at[TC_CURVE_POINTS];
    tc_curves losses;
} tc_progress;

/* `progress` may be NULL, which is quicker. */
tc_status tc_fit_samples(tc_fit *out, tc_sample *samples, size_t count, tc_encoding encoding,
                         tc_progress *progress, tc_error *err);

/* Appends the samples' features as CSV, scaled as a perceptron gets them, with the measured times. */
void tc_write_features(tc_text *out, const tc_sample *samples, size_t count, tc_encoding encoding);

#endif
