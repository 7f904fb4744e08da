/* The smallest change that makes a job fit safely. */
#ifndef TC_ESTIMATE_ADVICE_H
#define TC_ESTIMATE_ADVICE_H

#include "cost/forecast.h"

typedef struct tc_remedy {
    tc_job job;
    double needed_bytes;
    bool changes_training;
} tc_remedy;

/* The smallest first: another batch or setting, else more devices and then adapters. */
typedef struct tc_advice {
    tc_remedy remedies[2];
    size_t count;
} tc_advice;

/* A remedy keeps the global batch where it can. The footprint is the scenario's. */
tc_status tc_advise_on_memory(tc_advice *advice, tc_footprint *footprint, const tc_scenario *scenario,
                              tc_error *err);

#endif
