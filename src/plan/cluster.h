/* How fast mixed workers train together, and how long their run takes. docs/clusters.md explains it. */
#ifndef TC_PLAN_CLUSTER_H
#define TC_PLAN_CLUSTER_H

#include "cost/forecast.h"

enum { TC_MOST_WORKER_GROUPS = 256 };

/* data/cluster-calibration.json, which scripts/fit_cluster.py writes. */
typedef struct tc_cluster_calibration {
    double server_bytes_per_s; /* that a server unpacks, applies and packs */
    double server_scaling;     /* P servers are P to this power times as fast, since shards are uneven */
    double queueing;         /* a half for steady service of random arrivals; less as workers fall in step */
    double wan_bytes_per_s;  /* between regions, before distance counts */
    double wan_window_bytes; /* that cost one more round trip */
    double spread;           /* of log time, from run to run and cluster to cluster */
} tc_cluster_calibration;

tc_status tc_cluster_calibration_load(tc_cluster_calibration *out, tc_error *err);

/* Workers alike. Times count from the run's first step. */
typedef struct tc_worker_group {
    double count;
    double step_s;          /* of one worker alone */
    bool includes_exchange; /* with one parameter server, as a measured step_s does */
    double round_trip_s;    /* to the servers, or the farthest other worker; 0 within a region */
    double shared_s; /* what a step adds among all the workers, as `devices` has it; NaN if not forecast */
    double joins_at_s, revoked_at_s, replaced_after_s; /* the last two are infinite for never */
} tc_worker_group;

typedef struct tc_cluster {
    tc_strategy strategy;
    tc_worker_group groups[TC_MOST_WORKER_GROUPS];
    size_t group_count;
    double down_bytes, up_bytes; /* what a worker gets and gives in one exchange */
    double link_rate;            /* of a machine, in useful bytes a second each way */
    double peer_rate;            /* between the workers of one machine */
    double workers_per_machine;
    double servers;
    double frequency;      /* steps for each exchange */
    double overlap_share;  /* of a step, during which gradients can already be sent */
    double exchange_scale; /* 1, but for finding the interval */
    const tc_cluster_calibration *calibration;
} tc_cluster;

/* What a link of so many Gbit/s carries over TCP. */
double tc_tcp_bytes_per_s(double gbps);

/* One worker's step. */
typedef struct tc_worker_pace {
    double compute_s, exchange_s;
    double waiting_s; /* for a busy server or a slower worker */
} tc_worker_pace;

typedef struct tc_cluster_pace {
    double batches_per_s; /* steps of single workers, added up */
    double server_load;   /* the share of the time that the servers are busy; NaN without any */
    tc_worker_pace workers[TC_MOST_WORKER_GROUPS];
} tc_cluster_pace;

/* With present[i] of group i's workers; NULL means all. */
void tc_cluster_steady_pace(tc_cluster_pace *out, const tc_cluster *cluster, const double *present);

typedef struct tc_cluster_run {
    double seconds;                          /* infinite if every worker is lost for good */
    double batches[TC_MOST_WORKER_GROUPS];   /* that each group does */
    double present_s[TC_MOST_WORKER_GROUPS]; /* how long each group is there */
} tc_cluster_run;

/* Follows the workers' comings and goings until `batches` are done. */
void tc_cluster_follow(tc_cluster_run *out, const tc_cluster *cluster, double batches);

double tc_cluster_worker_count(const tc_cluster *cluster);

#endif
