/* Collectives over the links inside and between machines. */
#ifndef TC_COST_LINKS_H
#define TC_COST_LINKS_H

#include "cost/recipe.h"

/* Ranks that talk to each other. They nest: tensor, then context or expert, then data, then pipeline. */
typedef struct tc_group {
    double ranks;
    double byte_s; /* over the slowest link of their ring */
    double latency_s;
} tc_group;

/* `ranks` of them, each `stride` from the last. */
tc_group tc_group_of(const tc_recipe *recipe, double ranks, double stride);

/* An all-gather or a reduce-scatter of a tensor of this size, in `pieces` calls. An all-reduce is two. */
double tc_gather_s(const tc_group *group, double bytes, double pieces);

double tc_all_to_all_s(const tc_recipe *recipe, double ranks, double stride, double bytes);

/* What `traffic_s` adds when it runs beside `compute_s`. */
double tc_exposed_s(const tc_recipe *recipe, double traffic_s, double compute_s);

#endif
