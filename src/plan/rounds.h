/* What the statistics of a parameter-averaging run say: stragglers, the cost of an exchange, a frequency. */
#ifndef TC_PLAN_ROUNDS_H
#define TC_PLAN_ROUNDS_H

#include "base/json.h"

/* The keys of a worker's seconds, in the order in which a round passes through them. */
enum {
    TC_PHASE_DATA,
    TC_PHASE_COMPUTE,
    TC_PHASE_UPDATE,
    TC_PHASE_WAITING,
    TC_PHASE_EXCHANGE,
    TC_PHASE_COUNT
};
extern const char *const tc_phase_keys[TC_PHASE_COUNT];

/* Checks what traincast.distributed wrote, and adds the conclusions to it. */
tc_status tc_rounds_summarize(json_t *statistics, tc_error *err);

/* A new measurement record, from summarized statistics. */
json_t *tc_rounds_record(const json_t *summary);

#endif
