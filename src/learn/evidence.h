/* Records as a least-squares problem: which errors count, and for how much. */
#ifndef TC_LEARN_EVIDENCE_H
#define TC_LEARN_EVIDENCE_H

#include "learn/records.h"
#include "learn/solver.h"

typedef enum { TC_SAW_TIME, TC_SAW_MEMORY, TC_SAW_FAILURE, TC_SAW_SUCCESS, TC_SIGHTING_COUNT } tc_sighting;

typedef struct tc_observation {
    size_t record;
    tc_sighting sighting;
    double weight; /* with nothing left out */
} tc_observation;

/* It must not move once gathered: its problem points back at it. */
typedef struct tc_evidence {
    const tc_records *records;
    tc_observation *observations;
    double *weights;
    tc_step *steps; /* one for each record, once they have been lowered */
    tc_problem problem;
} tc_evidence;

/* `group` is TC_GROUP_TIME or TC_GROUP_MEMORY. Free the evidence even after a failure. */
tc_status tc_evidence_gather(tc_evidence *out, const tc_records *records, tc_coefficient_group group,
                             tc_error *err);
void tc_evidence_free(tc_evidence *evidence);

/* Lowers each record's step once, for a fit that costs it many times. */
tc_status tc_evidence_lower(tc_evidence *evidence, tc_error *err);

/* NULL if it has not been lowered. */
const tc_step *tc_evidence_step(const tc_evidence *evidence, size_t record);

/* Leaves out the marked records. Returns how many observations that is. */
size_t tc_evidence_weigh(tc_evidence *evidence, const bool *left_out);

#endif
