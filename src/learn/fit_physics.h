/* The `ops` fit: one factor for the device as a whole, then each coefficient, pulled towards the shipped one.
 */
#ifndef TC_LEARN_FIT_PHYSICS_H
#define TC_LEARN_FIT_PHYSICS_H

#include "learn/fitting.h"

enum { TC_FOLDS = 5 };

/* Sets the physical part of `fit`, and each sample's left-out forecasts. */
tc_status tc_fit_physics(tc_fit *fit, tc_sample *samples, size_t count, bool move_coefficients,
                         tc_error *err);

tc_status tc_trace_physics(tc_progress *progress, const tc_fit *fit, const tc_sample *samples, size_t count,
                           tc_error *err);

#endif
