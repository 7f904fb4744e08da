/* The parts of `plan`. */
#ifndef TC_PLAN_PLANNING_H
#define TC_PLAN_PLANNING_H

#include "base/call.h"
#include "plan/ranking.h"

/* A problem, with what it borrows from. */
typedef struct tc_planning {
    tc_plan_problem problem;
    tc_session *session;
    tc_scenario unplaced;
    tc_scenario *bases;
    size_t base_capacity;
    json_t *kept; /* an array that owns the JSON which bases and plans point to */
    json_t *notes;
    tc_error left_out; /* why the first device that cannot run the job cannot */
    size_t left_out_count;
    int shown_percent;
} tc_planning;

/* Reads the call's options. `job` and `notes` must outlive the planning, which must be closed in any case. */
tc_status tc_planning_open(tc_planning *out, const tc_call *call, json_t *job, json_t *notes, tc_error *err);
void tc_planning_close(tc_planning *planning);

/* Fills the ranking for a job with `workers` or a cluster strategy. */
tc_status tc_plan_clusters(tc_ranking *ranking, tc_planning *planning, tc_error *err);

tc_status tc_plan_answer(json_t **out, tc_planning *planning, const tc_ranking *ranking, tc_error *err);

#endif
