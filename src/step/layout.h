/* Whether a job's degrees of parallelism can run. */
#ifndef TC_STEP_LAYOUT_H
#define TC_STEP_LAYOUT_H

#include "job/job.h"

/* The job's degrees and devices must be set. A refusal names the nearest value that can run. */
tc_status tc_layout_check(const tc_job *job, const tc_graph *graph, tc_error *err);

#endif
