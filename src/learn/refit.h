/* Fits the shipped calibration to records, and forecasts each record from a fit that never saw it. */
#ifndef TC_LEARN_REFIT_H
#define TC_LEARN_REFIT_H

#include "learn/records.h"

/* What is left out together. The names are in the same order, and end with NULL. */
typedef enum { TC_BY_SOURCE, TC_BY_DEVICE, TC_BY_FAMILY, TC_BY_JOB, TC_HOLDOUT_COUNT } tc_holdout;
extern const char *const tc_holdout_names[];

typedef struct tc_refit tc_refit;

/* Fits time and memory from the priors, then the interval from errors on sources left out. The records
 * must outlive the result. */
tc_status tc_refit_run(tc_refit **out, const tc_records *records, tc_error *err);
void tc_refit_free(tc_refit *refit);

const tc_calibration *tc_refit_calibration(const tc_refit *refit);

/* {COEFFICIENT: [the teams that move it, each by its first source]} */
json_t *tc_refit_movers(const tc_refit *refit);

/* Sets one outcome for each record. */
tc_status tc_refit_left_out(tc_outcome *outcomes, tc_refit *refit, tc_holdout holdout, tc_error *err);

#endif
