/* The bill of a cluster of mixed workers, with its parameter servers and its traffic between regions. */
#ifndef TC_PLAN_CLUSTER_BILLING_H
#define TC_PLAN_CLUSTER_BILLING_H

#include "estimate/billing.h"

/* Workers alike, each on a machine of its own. */
typedef struct tc_rented_group {
    const tc_device *device;
    double count;
    const char *region;                /* NULL for the hub's */
    double sent_bytes, received_bytes; /* by the whole group over the run, to and from the hub */
    double power_w;                    /* of the whole group; only `usd_kwh` needs it */
    tc_quote quote;                    /* filled in */
} tc_rented_group;

typedef struct tc_cluster_quote {
    const char *cloud;
    const char *hub_region;
    double workers_usd, servers_usd, traffic_usd, cost_usd;
    double usd_hour; /* workers and servers, without traffic */
    double servers_usd_hour;
    double startup_s;
} tc_cluster_quote;

/* The cheapest way to rent every group from one cloud, within the job's market, cloud and region. Workers
 * that name no region share the hub's, which NULL leaves open. Servers are on demand. Figures are NaN if any
 * group has no price. */
tc_status tc_quote_cluster(tc_cluster_quote *out, tc_prices *prices, const tc_job *job,
                           tc_rented_group *groups, size_t group_count, const char *hub, double servers,
                           double total_s, json_t *notes, tc_error *err);

#endif
