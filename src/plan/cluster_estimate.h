/* `estimate` for parameter servers, parameter averaging and mixed workers. */
#ifndef TC_PLAN_CLUSTER_ESTIMATE_H
#define TC_PLAN_CLUSTER_ESTIMATE_H

#include "estimate/rental.h"
#include "plan/workers.h"

bool tc_wants_cluster(const tc_job *job);

/* What one more server would do, and the number that costs least. */
typedef struct tc_server_advice {
    double speedup, cost_ratio, best_count;
    bool another_pays;
} tc_server_advice;

typedef struct tc_cluster_estimate {
    tc_workers *workers; /* owned */
    tc_time time;
    tc_cluster_run run;
    tc_cluster_pace pace;
    tc_cluster_quote bill;
    tc_rented_group rented[TC_MOST_WORKER_GROUPS];
    tc_rental rental; /* of the whole cluster, with the first group's offer */
    tc_server_advice servers;
    int64_t max_batch_size;
    bool unmeasured;
    json_t *notes; /* borrowed */
} tc_cluster_estimate;

/* `unplaced` comes from tc_session_job. Close the estimate in any case. */
tc_status tc_cluster_estimate_open(tc_cluster_estimate *out, tc_session *session, const tc_scenario *unplaced,
                                   json_t *notes, tc_error *err);
void tc_cluster_estimate_close(tc_cluster_estimate *estimate);

json_t *tc_cluster_estimate_to_json(const tc_cluster_estimate *estimate);

/* Those of its keys that a plan shows. */
json_t *tc_cluster_workers_to_json(const tc_cluster_estimate *estimate);
void tc_put_cluster_cost(json_t *result, const tc_cluster_estimate *estimate);

/* Warns of stale gradients if the job has them, once in a request. */
void tc_cluster_warn(tc_session *session, tc_strategy strategy, int64_t workers);

#endif
