/* One simulated run. Greedy, Uniform Progress and the optimum are those of Wu and others, "Can't Be Late:
 * Optimizing Spot Instance Savings under Deadlines" (NSDI 2024), extended here to checkpoints. */
#ifndef TC_PLAN_SPOT_RUN_H
#define TC_PLAN_SPOT_RUN_H

#include "estimate/spot_expect.h"
#include "plan/spot_supply.h"

typedef enum {
    TC_POLICY_GREEDY,
    TC_POLICY_UNIFORM_PROGRESS,
    TC_POLICY_OPTIMAL,
    TC_POLICY_SPOT_ONLY,
    TC_POLICY_ON_DEMAND
} tc_policy;

/* Where a run's time goes. */
typedef enum {
    TC_SPENT_SPOT_WORK,
    TC_SPENT_ON_DEMAND_WORK,
    TC_SPENT_LOST_WORK,
    TC_SPENT_CHECKPOINTS,
    TC_SPENT_RESTARTS,
    TC_SPENT_WAITING,
    TC_SPENT_PART_COUNT
} tc_spent_part;

typedef struct tc_spot_result {
    double total_s; /* infinite if the run never finishes */
    double part_s[TC_SPENT_PART_COUNT];
    double spot_s, on_demand_s; /* billed, counted in all the job's machines */
    double revocations;
    double effort; /* of simulating it, in events of the simplest policy; set by tc_simulation_run */
} tc_spot_result;

/* Follows any policy but the optimum. Without an interval, the job saves in checkpoint_s when it is warned of
 * a revocation. Greedy and Uniform Progress meet any deadline that on-demand machines can. */
tc_spot_result tc_spot_run(const tc_spot_job *job, tc_policy policy, double deadline_s, tc_supply *supply);

/* The cheapest run that meets the deadline, for one who knows the supply in advance and so writes a
 * checkpoint only before leaving machines. `price_ratio` is spot's price over on-demand's. */
tc_status tc_spot_run_optimal(tc_spot_result *out, const tc_spot_job *job, double deadline_s,
                              double price_ratio, tc_supply *supply, tc_error *err);

/* A cluster that trains on with the workers that it has, and replaces the others when it can. */
typedef struct tc_elastic {
    const double *speed; /* with 0, 1, ... all workers, as a share of the whole cluster's */
    double pause_s;      /* for everyone, whenever a worker leaves or joins */
} tc_elastic;

tc_status tc_spot_run_elastic(tc_spot_result *out, const tc_spot_job *job, const tc_elastic *elastic,
                              tc_supply *supply, tc_error *err);

#endif
