/* `estimate` for mixed workers, parameter servers and parameter averaging. */
#ifndef TC_PLAN_CLUSTER_ESTIMATE_H
#define TC_PLAN_CLUSTER_ESTIMATE_H

#include "estimate/scenario.h"

/* Whether the job has `workers`, or a strategy other than data-parallel. */
bool tc_wants_cluster(const tc_job *job);

/* The keys of `estimate`, null where unknown, and `workers`, `cost`, `servers` and `warnings`. `unplaced`
 * comes from tc_session_job, and `notes`, which may be NULL, become the assumptions. report/cluster.h shows
 * it. */
tc_status tc_cluster_estimate(json_t **out, tc_session *session, const tc_scenario *unplaced, json_t *notes,
                              tc_error *err);

/* Hands a result's `warnings` to the session's message handler, once for all the jobs of a request. */
void tc_cluster_warn(tc_session *session, const json_t *result);

#endif
