/* Training on a processor, where the host is the device: nothing runs beside anything else. */
#ifndef TC_COST_CPU_H
#define TC_COST_CPU_H

#include "cost/kernels.h"

/* One micro-batch through one operator. Its host_s is ignored. */
tc_cost tc_cpu_op_cost(const tc_recipe *recipe, const tc_op *op, const tc_role *role);

/* The loss, and whatever else each micro-batch costs. */
tc_cost tc_cpu_loss_cost(const tc_recipe *recipe);

/* One optimizer step over this many weights in this many tensors. */
double tc_cpu_update_s(const tc_recipe *recipe, double weights, double tensors);

/* Importing the framework, building the model and what the first step takes beyond a usual one. */
double tc_cpu_setup_s(const tc_recipe *recipe);
double tc_cpu_job_setup_s(const tc_calibration *c, const tc_job *job, const tc_graph *graph);

#endif
