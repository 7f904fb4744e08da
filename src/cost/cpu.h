/* Training on a processor, where the host is the device: nothing runs beside anything else. */
#ifndef TC_COST_CPU_H
#define TC_COST_CPU_H

#include "cost/rates.h"

tc_kernel_time tc_cpu_cost_kernel(const tc_rates *rates, const tc_kernel *kernel);

/* Importing the framework, building the model and what the first step takes beyond a usual one. */
double tc_cpu_job_setup_s(const tc_calibration *c, const tc_job *job, const tc_graph *graph);

#endif
