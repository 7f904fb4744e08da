/* What `plan` is asked, and the plans that it weighs. docs/plan.md describes the space. */
#ifndef TC_PLAN_PROBLEM_H
#define TC_PLAN_PROBLEM_H

#include "estimate/rental.h"

typedef enum { TC_LEAST_COST, TC_LEAST_TIME, TC_LEAST_GPU_HOURS } tc_plan_goal;

/* Some machines of one kind. */
typedef struct tc_fleet {
    const tc_scenario *base; /* the unresolved job, on this fleet's device */
    int64_t devices;
    int64_t per_node;      /* 0 leaves it to the job's default */
    double network_gbps;   /* likewise */
    double machine_size;   /* devices in each rented machine; 0 for any that holds per_node */
    double least_usd_hour; /* of all its machines, on its cheapest offer; NaN without a price */
} tc_fleet;

/* How a job is laid over a fleet. */
typedef struct tc_arrangement {
    int64_t tensor, context, pipeline, interleave, expert;
    int64_t zero, shard_group;
    int64_t batch_size, grad_accum;
    tc_recompute recompute;
    bool sequence_parallel;
} tc_arrangement;

typedef struct tc_plan {
    tc_fleet fleet;
    tc_arrangement arrangement;
    tc_time time;
    tc_memory memory;
    tc_rental rental; /* its elapsed_s is what the deadline is set against */
    bool unmeasured;  /* no measurement backs the forecast for its devices */
    json_t *answer; /* of a cluster, which has workers in place of an arrangement; borrowed, and only shown */
} tc_plan;

typedef struct tc_plan_problem {
    const tc_scenario *bases; /* one for each device, and each recipe that is allowed on it */
    size_t base_count;
    const json_t *stated;    /* the user's job, whose keys stay fixed */
    const tc_prices *prices; /* NULL on the user's own cluster */
    int64_t global_batch, max_devices;
    double deadline_s, budget_usd; /* infinite if there is none */
    tc_plan_goal objective;
    size_t top;
    bool roomy_only;     /* leave out plans whose memory is tight */
    bool safe_only;      /* list only plans that are safe, as ranking.h has it */
    bool risky;          /* rank the others beside them */
    bool for_skypilot;   /* join machines only in clouds where SkyPilot can */
    bool passing_prices; /* the list was given to this command alone */
    bool for_config;     /* the plan must be one that a trainer's own file can state */
    bool exhaustive;     /* forecast every arrangement, without bounds or short cuts */
    tc_session *session;

    void (*progress)(void *user, size_t done, size_t total); /* may be NULL */
    void *user;
} tc_plan_problem;

/* Whether the user gave this job key. */
bool tc_problem_fixes(const tc_plan_problem *problem, const char *key);

/* The fleet's job, arranged and not yet resolved. */
tc_scenario tc_arranged(const tc_fleet *fleet, const tc_arrangement *arrangement);

#endif
