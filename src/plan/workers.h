/* From a job with `workers` or a cluster strategy to a cluster that can be forecast. */
#ifndef TC_PLAN_WORKERS_H
#define TC_PLAN_WORKERS_H

#include "estimate/scenario.h"
#include "plan/cluster.h"
#include "plan/cluster_billing.h"

typedef struct tc_worker_kind {
    const tc_device *device; /* NULL if only step_s is given */
    const char *region;
    const char *basis; /* of its step: "given", "recorded" or "forecast" */
    double spread;     /* of its log step */
    double power_w;    /* of one */
} tc_worker_kind;

typedef struct tc_workers {
    tc_cluster cluster;
    tc_worker_kind kinds[TC_MOST_WORKER_GROUPS]; /* one for each of the cluster's groups */
    tc_job job;                                  /* resolved, with the cluster's keys */
    tc_scenario fullest;                         /* one worker alone, on the device with the least room */
    tc_memory memory;                            /* likewise */
    tc_time alone;                               /* likewise */
    tc_time together; /* of data-parallel workers, were all of the last kind; else zeroed */
    bool link_measured;
    const char *hub; /* the servers' region, else the job's, else the first that a worker names, else NULL */
    double batches_per_step; /* 1 with parameter servers; otherwise a step is one of every worker */
    double steps;            /* in the run; NaN if the job gives no length */
    double exchange_spread;  /* of the log time of an exchange */
    bool all_named;          /* every worker has a device */
} tc_workers;

/* `unplaced` comes from tc_session_job. Free *out with free(). */
tc_status tc_session_workers(tc_workers **out, tc_session *session, const tc_scenario *unplaced,
                             json_t *notes, tc_error *err);

/* The mean step of the workers' run on `cluster`, which may be a changed copy of theirs. Without a run's
 * length it is the step with every worker there, and run->seconds is NaN. */
double tc_workers_step_s(tc_cluster_run *run, const tc_workers *workers, const tc_cluster *cluster);

/* All of `time` but its parts and its power. */
void tc_workers_time(tc_time *time, tc_cluster_run *run, const tc_workers *workers);

/* The bill for a run in `market`, with each worker paid for only while it is there. `fixed_s` is added to the
 * run's time. Fills one of `groups` for each of the cluster's. */
tc_status tc_workers_quote(tc_cluster_quote *out, tc_rented_group *groups, tc_session *session,
                           const tc_workers *workers, const tc_cluster_run *run, double fixed_s,
                           tc_market market, json_t *notes, tc_error *err);

/* Takes the step times that the job leaves out, and the link's rate, from the newest stored run of
 * traincast.distributed with the same model, input and batch. */
tc_status tc_workers_recall(tc_workers *workers, tc_session *session, const tc_job *stated, json_t *notes,
                            tc_error *err);

#endif
