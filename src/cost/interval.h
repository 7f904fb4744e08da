/* The 80% interval around a step time. */
#ifndef TC_COST_INTERVAL_H
#define TC_COST_INTERVAL_H

#include "cost/forecast.h"

/* The 90th percentile of a normal distribution, in standard deviations. */
#define TC_NORMAL_P90 1.2816

/* An accelerator of a maker or an architecture that no source timed. */
static inline bool tc_is_unmeasured(const tc_device *device) {
    return device->design.unmeasured;
}

/* Sets the spread and the two ends from the rest of `time`. */
void tc_set_interval(tc_time *time, const tc_scenario *scenario);

/* Adds a sentence for each reason that the evidence for this job is thin. */
void tc_note_thin_evidence(json_t *notes, const tc_time *time, const tc_scenario *scenario);

#endif
