/* A forecast as the JSON that `estimate` and `plan` share. */
#ifndef TC_ESTIMATE_FORECAST_JSON_H
#define TC_ESTIMATE_FORECAST_JSON_H

#include "estimate/rental.h"

/* Each part's key under `breakdown`, and its name for people. */
typedef struct tc_part_name {
    const char *key, *label;
} tc_part_name;

extern const tc_part_name tc_time_part_names[TC_TIME_PART_COUNT];
extern const tc_part_name tc_memory_part_names[TC_MEMORY_PART_COUNT];

void tc_put_time(json_t *result, const tc_scenario *scenario, const tc_time *time);
void tc_put_rental(json_t *result, const tc_rental *rental, const tc_time *time);

/* The trainer that was assumed, and how many of the user's own records moved the forecast. */
void tc_put_basis(json_t *result, const tc_scenario *scenario);
void tc_put_memory(json_t *result, const tc_memory *memory, int64_t max_batch_size);
void tc_put_breakdown(json_t *result, const tc_time *time, const tc_memory *memory);

#endif
