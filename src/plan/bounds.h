/* Figures that no forecast of an arrangement falls below, and that take far less time to work out. */
#ifndef TC_PLAN_BOUNDS_H
#define TC_PLAN_BOUNDS_H

#include "plan/problem.h"

/* Remembers the forecasts that it has asked for. Start with {0}. */
typedef struct tc_bounds {
    struct tc_remembered *cache;
} tc_bounds;

void tc_bounds_free(tc_bounds *bounds);

/* What the bounds need to know of a fleet's job. */
typedef struct tc_fleet_work {
    const tc_scenario *twin; /* the first base whose step holds the same tensors, whatever its device */
    double steps;
    double least_fixed_s; /* of total_s, whatever the steps take */
    double least_step_s;  /* with every device at its peak rate */
    double layers;
    double trained_weights;
    double state_bytes;    /* the least that the optimizer keeps for each */
    double boundary_bytes; /* of one sample, between two layers */
    double straggling;     /* the factor that waiting for the slowest rank puts on a step */
    double nodes, network_gbps;
} tc_fleet_work;

const tc_scenario *tc_memory_twin(const tc_plan_problem *problem, const tc_scenario *base);

/* The least set-up and overhead of a resolved job, however it is arranged. */
double tc_bound_on_fixed_time(const tc_scenario *scenario);

/* The time of one sample on one of the fleet's devices, at its peak rate. */
double tc_bound_by_peak(tc_bounds *bounds, const tc_fleet *fleet);

typedef struct tc_pass_time {
    double whole_s;
    double head_s; /* the part after the layers, which is all the last stage's; 0 if it is not known */
} tc_pass_time;

/* The time of one micro-batch through the whole model. Its kernels do not depend on the number of replicas or
 * stages, so one forecast serves every fleet of the device. */
tc_pass_time tc_bound_by_kernels(tc_bounds *bounds, const tc_fleet *fleet, const tc_arrangement *arrangement);

/* The least step_s if a micro-batch takes `pass`: with the pipeline's bubble, and the traffic that must
 * cross the network. */
double tc_bound_on_step(const tc_fleet_work *work, const tc_fleet *fleet, const tc_arrangement *arrangement,
                        tc_pass_time pass);

/* The least bytes on a device for what is trained. */
double tc_bound_on_state(const tc_fleet_work *work, const tc_fleet *fleet, const tc_arrangement *arrangement);

/* The same with the activations, from one forecast for every fleet of like devices. */
double tc_bound_on_memory(tc_bounds *bounds, const tc_fleet_work *work, const tc_fleet *fleet,
                          const tc_arrangement *arrangement);

#endif
