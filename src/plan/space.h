/* The choices that a job leaves open: degrees of parallelism, micro-batches and fleets. */
#ifndef TC_PLAN_SPACE_H
#define TC_PLAN_SPACE_H

#include "plan/problem.h"

/* Ascending, without repeats. */
typedef struct tc_choices {
    int64_t *values;
    size_t count, capacity;
} tc_choices;

typedef struct tc_space {
    tc_choices tensor, context, pipeline, interleave, expert, zero, recompute;
    tc_choices batch_sizes;   /* the divisors of the global batch */
    tc_choices device_counts; /* those that some degrees and number of replicas multiply to */
    int64_t layers;
    bool groups_shards;    /* ZeRO 3 may be kept within each node */
    double steps;          /* of the run, whatever the arrangement; 0 if no device can run it */
    double boundary_bytes; /* the least that one sample passes from layer to layer */
    tc_fleet *fleets;
    size_t fleet_count, fleet_capacity;
} tc_space;

/* The problem must have a base. A space that would take too long to search is refused. */
tc_status tc_space_open(tc_space *out, const tc_plan_problem *problem, tc_error *err);
void tc_space_close(tc_space *space);

/* Whether the model could be split over devices, but the job's trainer does not do that. */
bool tc_space_lacks_splits(const tc_plan_problem *problem);

/* The refusal of such a space, which has over `limit` of `what`. */
tc_status tc_space_refuse(double limit, const char *what, tc_error *err);

#endif
