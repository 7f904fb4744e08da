/* What a run on spot machines takes on average, in closed form, and the checkpoint interval that costs least.
 */
#ifndef TC_ESTIMATE_SPOT_EXPECT_H
#define TC_ESTIMATE_SPOT_EXPECT_H

#include "estimate/spot_rates.h"

/* A job that needs all its machines at once. */
typedef struct tc_spot_job {
    double work_s;
    double machines;
    double restart_s;    /* paid for and wasted at every start, the first included */
    double checkpoint_s; /* training stands still while one is written */
    double interval_s;   /* of work between checkpoints; 0 if a revocation loses nothing */
} tc_spot_job;

/* Means. They are infinite if the machines practically never last from one checkpoint to the next. */
typedef struct tc_spot_outlook {
    double elapsed_s; /* from asking for the machines to the end, with the waits for replacements */
    double paid_s;    /* the part of it for which every machine is billed */
    double revocations;
    double median_s, spread; /* a log-normal with the elapsed time's mean and, roughly, its variance */
    double interval_s;
    double paid_spread; /* as `spread`, of the paid time */
} tc_spot_outlook;

/* For a job that waits for spot machines, has them at first, and runs in any of the zones with equal chance.
 * Its interval must be positive. */
tc_spot_outlook tc_spot_expect(const tc_spot_job *job, const tc_spot_zones *zones);

/* The interval with the least paid time in the long run; at most the whole work, which means no checkpoint.
 */
double tc_spot_best_interval(const tc_spot_job *job, const tc_spot_zones *zones);

/* Minimises a function of the interval that falls and then rises. */
double tc_spot_search_interval(const tc_spot_job *job, double (*cost)(double interval_s, const void *context),
                               const void *context);

#endif
