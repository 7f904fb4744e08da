/* From a step's allocations to the memory of its fullest rank. */
#ifndef TC_COST_MEMORY_H
#define TC_COST_MEMORY_H

#include "cost/forecast.h"
#include "cost/replay.h"

void tc_cost_memory(tc_memory *out, const tc_step *step, const tc_scenario *scenario);

/* The largest batch_size that fits, up to `limit`; 0 if none does. A `safe` one is not tight. */
int64_t tc_cost_max_batch(const tc_step *step, const tc_scenario *scenario, bool safe, int64_t limit);

/* Counts what the framework has allocated, on the fullest stage at the job's batch. */
tc_replay tc_fullest_replay(const tc_step *step, const tc_scenario *scenario);

tc_memory_part tc_memory_part_of(tc_holds holds);

/* The context and the libraries, which the framework's allocator does not see. */
double tc_outside_bytes(const tc_runtime *runtime, const tc_scenario *scenario);

/* What a process can have of the device. */
double tc_usable_bytes(const tc_device *device);

/* Sets the interval, `fits`, its chance and `tight`, from needed_bytes, capacity_bytes and uncertain_bytes.
 */
void tc_judge_memory(tc_memory *memory, const tc_calibration *c);

#endif
