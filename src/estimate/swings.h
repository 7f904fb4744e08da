/* How far an answer would move if a key that the job leaves out had its other likely value. */
#ifndef TC_ESTIMATE_SWINGS_H
#define TC_ESTIMATE_SWINGS_H

#include "cost/forecast.h"

enum { TC_MOST_SWINGS = 3 };

typedef struct tc_swing {
    const char *key;
    const char *when; /* the case in a user's words, to follow "if" */
    tc_job job;       /* resolved */
    double time_ratio, needed_bytes;
    bool fits, flips; /* whether it then fits, and whether that differs from the answer */
    double weight;
} tc_swing;

/* Those that flip the verdict first, then the largest. */
typedef struct tc_swings {
    tc_swing items[TC_MOST_SWINGS + 1];
    size_t count;
} tc_swings;

/* `placed` was resolved from `stated`, and gave `time` and `memory`. */
void tc_find_swings(tc_swings *out, const tc_scenario *placed, const tc_job *stated, const tc_time *time,
                    const tc_memory *memory);

#endif
