/* Collectives over the links inside and between nodes, and copies to and from the host. */
#include "cost/rates.h"

/* A ring can use both directions of each torus axis that its group spans. An axis is about 4 chips or more.
 */
static double torus_links(const tc_architecture *design, double ranks) {
    return 2 * fmin(design->torus_axes, fmax(1, floor(log2(ranks) / 2)));
}

static double node_rate(const tc_rates *rates, double ranks_inside) {
    const tc_device *device = rates->device;
    const tc_calibration *c = rates->c;
    if (device->design.torus_axes > 0) {
        return c->torus_share * device->link_rate * torus_links(&device->design, ranks_inside);
    }
    if (device->fabric || device->vendor == TC_VENDOR_CPU) {
        enum { MESH_PEERS = 7 };
        return c->fabric_share * device->link_rate *
               (device->design.mesh ? fmin(1, (ranks_inside - 1) / MESH_PEERS) : 1);
    }
    /* Cards share the host's root ports. A bridge joins only a pair of them. */
    double crowding = pow(fmax(1, (double)rates->job->devices_per_node / 2), c->pcie_crowding);
    double bridged = rates->job->link != TC_NVLINK_BRIDGE ? 1
                     : ranks_inside <= 2                  ? c->bridge_pair_gain
                                                          : c->bridge_gain;
    double rate = c->pcie_share * device->link_rate;
    return (device->consumer ? fmin(rate, c->staged_gb_s * 1e9) : rate) * bridged / crowding;
}

/* What one device has of its node's network. */
static double network_rate(const tc_rates *rates) {
    return rates->c->network_share * rates->job->network_gbps * 1e9 / 8 /
           (double)rates->job->devices_per_node;
}

/* Copies are at most as fast as the host's memory, which all of a node's devices share. */
static double host_s(const tc_rates *rates, const tc_collective *copy) {
    const tc_calibration *c = rates->c;
    double sharers = fmin(8, (double)rates->job->devices_per_node);
    if (copy->transfer == TC_PAGEABLE_COPY) {
        bool old = rates->job->host_speed == 0 && rates->device->design.old_host;
        return copy->bytes / (c->host_copy_gb_s * 1e9) * (old ? c->host_old : 1);
    }
    if (copy->transfer == TC_HOST_UPDATE) {
        return copy->bytes * sharers / (c->offload_gb_s * 1e9);
    }
    return copy->bytes / (c->offload_link_share * rates->device->host_rate);
}

double tc_cost_collective(const tc_rates *rates, const tc_collective *collective) {
    if (collective->transfer >= TC_PINNED_COPY) {
        return host_s(rates, collective);
    }
    const tc_calibration *c = rates->c;
    double ranks = collective->ranks, bytes = collective->bytes;
    double inside = fmin(ranks, fmax(1, (double)rates->job->devices_per_node / collective->stride));
    double near_s = inside > 1 ? 1 / node_rate(rates, inside) : 0,
           far_s = inside < ranks ? 1 / network_rate(rates) : 0;
    double latency_s =
        (c->collective_us + (inside < ranks ? c->network_hop_us * fmin(ranks, 8 * ranks / inside) : 0)) *
        1e-6;
    /* A ring leaves each node once, over the network share of all its members there. */
    double ring_s = fmax(near_s, far_s / inside);
    switch (collective->transfer) {
    case TC_SEND:
        return bytes * ring_s + c->pipeline_send_us * 1e-6;
    case TC_ALL_TO_ALL:
        return bytes / ranks * fmax((inside - 1) * near_s, (ranks - inside) * far_s) + latency_s;
    default:
        /* An all-reduce is a reduce-scatter and an all-gather. */
        return (collective->transfer == TC_ALL_REDUCE ? 2 : 1) *
               (bytes * (1 - 1 / ranks) * ring_s + fmax(1, collective->pieces) * latency_s);
    }
}
