/* Goes through a step's allocations and frees in the order of time. */
#ifndef TC_COST_REPLAY_H
#define TC_COST_REPLAY_H

#include "step/step.h"

typedef struct tc_replay {
    const tc_step *step;
    const tc_stage *stage;
    double batch;
    double weight[TC_HOLDS_KIND_COUNT]; /* what a byte of each kind counts for */
} tc_replay;

typedef struct tc_moment {
    double bytes;
    size_t run, at; /* indexes into the step's runs and allocations */
    double before;  /* whole repeats of that run */
} tc_moment;

/* How often a run happens on the stage, with the micro-batches in flight. */
double tc_replay_repeats(const tc_replay *replay, const tc_run_of *run);

/* The highest. If `phase_bytes` is not NULL it gets each phase's own. */
tc_moment tc_replay_peak(const tc_replay *replay, double *phase_bytes);

typedef struct tc_stage_peak {
    tc_moment moment;
    double other_bytes; /* the highest under a second set of weights */
} tc_stage_peak;

/* The same for every stage, in one pass. `first` is on the step's first stage. */
void tc_replay_stages(tc_stage_peak out[TC_MOST_STAGES], const tc_replay *first, const double *other_weight);

/* Calls `visit` with signed bytes, which add up to what is held at that moment. They are not weighted. */
typedef void tc_holding_visitor(const tc_allocation *allocation, double bytes, void *user);
void tc_replay_to(const tc_replay *replay, const tc_moment *moment, tc_holding_visitor *visit, void *user);

static inline bool tc_lasts(tc_holds holds) {
    return holds <= TC_HOLDS_HOST;
}

#endif
