/* How well a fit did, as `fit` reports it. */
#ifndef TC_LEARN_FIT_SUMMARY_H
#define TC_LEARN_FIT_SUMMARY_H

#include "learn/fitting.h"

/* `progress` may be NULL. */
json_t *tc_fit_summary(const tc_fit *fit, const tc_sample *samples, size_t count,
                       const tc_progress *progress);

#endif
