/* The one test of "the same job": two jobs whose steps must take the same time and memory. Every key counts,
 * and so will any new one, but for the run's length, its pauses and its price. */
#ifndef TC_JOB_SAME_JOB_H
#define TC_JOB_SAME_JOB_H

#include "job/job.h"

bool tc_job_key_shapes_step(const char *key);

/* The first key in which the steps of two resolved jobs differ, or NULL if they are the same job. `model` and
 * `device` have many spellings, so the caller compares what they resolved to. `apart_from` lists further keys
 * to pass over, and ends with NULL; it may be NULL. */
const char *tc_job_difference(const tc_job *a, const tc_job *b, const char *const *apart_from);

#endif
