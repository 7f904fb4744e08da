/* The time that a run spends on other things than its steps. */
#ifndef TC_COST_PAUSES_H
#define TC_COST_PAUSES_H

#include "cost/forecast.h"

/* Assumed, not measured: a cloud disk or a bucket, and the time to open and commit a file there. */
#define TC_STORAGE_BYTES_PER_S 500e6
#define TC_STORAGE_DELAY_S 2.0

/* To write or read a checkpoint, with each node taking a share. */
static inline double tc_checkpoint_s(const tc_payload *payload, double nodes) {
    return TC_STORAGE_DELAY_S +
           (payload->weight_bytes + payload->optimizer_bytes) / (nodes * TC_STORAGE_BYTES_PER_S);
}

/* Adds evaluation and saving to total_s, unless the job gives overhead_s, and a precomputed reference's pass
 * to the set-up. */
tc_status tc_add_pauses(tc_time *time, const tc_scenario *scenario, tc_error *err);

#endif
