/* Loads what a job needs beside its model: its data set's lengths, and a teacher. */
#ifndef TC_ESTIMATE_WORKLOADS_H
#define TC_ESTIMATE_WORKLOADS_H

#include "estimate/scenario.h"
#include "job/workload.h"

/* For a scenario with its job and graph. Sets the job's workload and the keys that the data set tells, and
 * loads the graph again at the longest sample's length. */
tc_status tc_session_workload(tc_scenario *scenario, tc_session *session, json_t *notes, tc_error *err);

/* Adds `dataset` to the result of a resolved job that has one. */
void tc_put_dataset(json_t *result, const tc_job *job);

#endif
