/* Many seeded runs of one job on spot machines, and their spread. */
#ifndef TC_PLAN_SIMULATION_H
#define TC_PLAN_SIMULATION_H

#include "plan/spot_run.h"

typedef struct tc_simulation {
    tc_spot_job job;
    double work_spread; /* the standard deviation of log work from run to run; often 0 */
    tc_policy policy;
    double deadline_s;         /* infinite for none */
    const tc_elastic *elastic; /* NULL if the job needs all its machines at once */

    const tc_spot_traces *traces; /* the runs take turns among the traces or, without any, among the zones */
    const tc_spot_zones *zones;

    double price_ratio;        /* spot's over on-demand's */
    double on_demand_usd_hour; /* for all the machines; NaN if unknown */
    double servers_usd_hour;   /* paid from start to end */
    double traffic_usd;

    size_t runs;
    uint64_t seed;
} tc_simulation;

/* A run meets the same supply under every policy. */
tc_status tc_simulation_run(tc_spot_result *out, const tc_simulation *simulation, size_t index,
                            tc_error *err);

/* Refuses runs that would take too long in all, judging by the `effort` of the first `done`. */
tc_status tc_simulation_check_effort(const tc_simulation *simulation, double effort, size_t done,
                                     tc_error *err);

/* The checkpoint interval that costs least on this supply. */
double tc_simulation_best_interval(const tc_simulation *simulation);

/* Adds the means and percentiles of all the runs' outcomes to `result`. */
tc_status tc_simulation_summarize(json_t *result, const tc_simulation *simulation,
                                  const tc_spot_result *outcomes, tc_error *err);

#endif
