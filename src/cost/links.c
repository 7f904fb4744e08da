#include "cost/links.h"

#include <math.h>

static double machine_rate(const tc_recipe *recipe, double ranks_inside) {
    const tc_device *device = recipe->device;
    const tc_calibration *c = recipe->c;
    if (device->fabric || recipe->cpu) {
        return c->fabric_share * device->link_rate;
    }
    /* Cards share the host's root ports. A bridge joins only a pair of them. */
    double crowding = pow(fmax(1, (double)recipe->job->devices_per_node / 2), c->pcie_crowding);
    double bridged = recipe->job->link != TC_NVLINK_BRIDGE ? 1
                     : ranks_inside <= 2                   ? c->bridge_pair_gain
                                                           : c->bridge_gain;
    double rate = c->pcie_share * device->link_rate;
    return (device->consumer ? fmin(rate, c->staged_gb_s * 1e9) : rate) * bridged / crowding;
}

/* What one device has of its machine's network. */
static double network_rate(const tc_recipe *recipe) {
    const tc_job *job = recipe->job;
    return recipe->c->network_share * job->network_gbps * 1e9 / 8 / (double)job->devices_per_node;
}

static double ranks_in_a_machine(const tc_recipe *recipe, double ranks, double stride) {
    return fmin(ranks, fmax(1, (double)recipe->job->devices_per_node / stride));
}

tc_group tc_group_of(const tc_recipe *recipe, double ranks, double stride) {
    if (ranks <= 1) {
        return (tc_group){.ranks = 1};
    }
    const tc_calibration *c = recipe->c;
    double inside = ranks_in_a_machine(recipe, ranks, stride);
    double rate = inside > 1 ? machine_rate(recipe, inside) : INFINITY, latency_us = c->collective_us;
    if (inside < ranks) {
        /* A ring leaves each machine once, over the network share of all its members there. */
        rate = fmin(rate, network_rate(recipe) * inside);
        latency_us += c->network_hop_us * ranks;
    }
    return (tc_group){ranks, 1 / rate, latency_us * 1e-6};
}

double tc_gather_s(const tc_group *group, double bytes, double pieces) {
    return bytes > 0 ? bytes * (1 - 1 / group->ranks) * group->byte_s + pieces * group->latency_s : 0;
}

double tc_all_to_all_s(const tc_recipe *recipe, double ranks, double stride, double bytes) {
    if (ranks <= 1) {
        return 0;
    }
    double inside = ranks_in_a_machine(recipe, ranks, stride);
    double near_s = bytes * (inside - 1) / ranks / machine_rate(recipe, inside);
    double far_s = inside < ranks ? bytes * (ranks - inside) / ranks / network_rate(recipe) : 0;
    return fmax(near_s, far_s) + tc_group_of(recipe, ranks, stride).latency_s;
}

double tc_exposed_s(const tc_recipe *recipe, double traffic_s, double compute_s) {
    return fmax(traffic_s - compute_s, 0) + fmin(recipe->c->overlap_loss, 1) * fmin(traffic_s, compute_s);
}
