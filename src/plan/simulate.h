/* Sets up what `simulate` runs: from a duration or from a job, and then the supply and the checkpoints. */
#ifndef TC_PLAN_SIMULATE_H
#define TC_PLAN_SIMULATE_H

#include "base/call.h"
#include "plan/simulation.h"

typedef struct tc_simulate_setup {
    tc_simulation simulation;
    tc_spot_place place;
    bool from_job;
    double spot_usd_hour; /* for all the machines; NaN if unknown */
    tc_elastic elastic;   /* speed is NULL if the job needs all its machines */
    tc_spot_traces traces;
    tc_spot_zones zones;
    tc_arena arena;
    json_t *job, *notes, *result;
} tc_simulate_setup;

#define TC_LONGEST_SIMULATED_S 1e10

extern const char *const tc_policy_names[]; /* in the order of tc_policy; ends with NULL */

/* The answer of `simulate`. `job` is NULL if the call gives `work`. */
tc_status tc_simulate(json_t **out, const tc_call *call, json_t *job, json_t *notes, tc_error *err);

/* Forecasts setup->job, and sets the work, the machines, their place and prices, and the times of a restart
 * and of a checkpoint. */
tc_status tc_simulate_job(tc_simulate_setup *setup, const tc_call *call, tc_error *err);

#endif
