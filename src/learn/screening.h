/* Keeps wrong or disturbed timings from teaching a fit. */
#ifndef TC_LEARN_SCREENING_H
#define TC_LEARN_SCREENING_H

#include "learn/fitting.h"

/* Sets the sample's shipped_s, and refuses a time that its device cannot have given. */
tc_status tc_sample_check(tc_sample *sample, tc_error *err);

/* Moves the outliers behind the other samples, whose number goes in *kept. */
tc_status tc_samples_screen(size_t *kept, tc_sample *samples, size_t count, tc_error *err);

/* Divides the times taken on a busy machine by how much slower they are than like ones on a quiet machine,
 * and gives that ratio: NaN if there are too few of either kind. */
tc_status tc_samples_discount_busy(double *slowdown, tc_sample *samples, size_t count, tc_error *err);

#endif
