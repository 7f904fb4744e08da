#include "cost/memory.h"

#include "base/units.h"
#include "cost/interval.h"

#include <math.h>

tc_memory_part tc_memory_part_of(tc_holds holds) {
    static const tc_memory_part parts[TC_HOLDS_KIND_COUNT] = {
        [TC_HOLDS_WEIGHTS] = TC_MEMORY_WEIGHTS,     [TC_HOLDS_GRADIENTS] = TC_MEMORY_GRADIENTS,
        [TC_HOLDS_OPTIMIZER] = TC_MEMORY_OPTIMIZER, [TC_HOLDS_BUFFERS] = TC_MEMORY_WORKSPACE,
        [TC_HOLDS_HOST] = TC_MEMORY_WORKSPACE,      [TC_HOLDS_ACTIVATIONS] = TC_MEMORY_ACTIVATIONS,
        [TC_HOLDS_LOGITS] = TC_MEMORY_ACTIVATIONS,  [TC_HOLDS_WORKSPACE] = TC_MEMORY_WORKSPACE,
        [TC_HOLDS_LIBRARY] = TC_MEMORY_WORKSPACE,   [TC_HOLDS_CACHED] = TC_MEMORY_ALLOCATOR};
    return parts[holds];
}

double tc_outside_bytes(const tc_runtime *runtime, const tc_scenario *scenario) {
    const tc_calibration *c = scenario->calibration;
    bool networked =
        scenario->job.devices > scenario->job.devices_per_node && scenario->device->vendor != TC_VENDOR_CPU;
    double gib = c->context_gib + runtime->loads_all_kernels * c->eager_loading_gib;
    if (scenario->device->design.torus_axes == 0) {
        gib += (scenario->device->design.tile == 0) * scenario->device->multiprocessors * c->processor_mib /
               1024;
        gib += runtime->communicators * c->communicator_gib +
               networked * (runtime->exchange == TC_EXCHANGE_AFTER ? c->legacy_network_gib : c->network_gib);
    }
    return TC_GIB * gib;
}

/* ECC in GDDR takes a sixteenth, and the driver a little: PyTorch sees 14.6 GiB of a T4 and 79.2 of an A100.
 */
double tc_usable_bytes(const tc_device *device) {
    if (device->design.usable_share > 0) {
        return device->design.usable_share * device->memory_bytes;
    }
    double bytes = device->memory_bytes * (device->inline_ecc ? 15.0 / 16 : 1);
    return fmax(0.9935 * bytes - 0.3 * TC_GIB, 0.5 * bytes);
}

static tc_replay allocated_replay(const tc_step *step, const tc_scenario *scenario, double batch) {
    tc_replay replay = {step, step->stages, batch};
    for (int i = 0; i < TC_HOLDS_KIND_COUNT; i++) {
        replay.weight[i] = i != TC_HOLDS_HOST && i != TC_HOLDS_CACHED;
    }
    replay.weight[TC_HOLDS_LIBRARY] = scenario->calibration->conv_workspace;
    return replay;
}

/* Freed blocks are cached, and seldom suit the next request exactly. XLA plans its buffers, and only pads
 * them.
 */
static tc_replay reserved_replay(tc_replay replay, const tc_calibration *c) {
    const tc_runtime *runtime = &replay.step->runtime;
    if (runtime->fusion != TC_XLA_FUSED) {
        replay.weight[TC_HOLDS_ACTIVATIONS] += runtime->uniform ? c->slack_activations : c->slack_other;
        replay.weight[TC_HOLDS_WORKSPACE] += runtime->uniform ? c->slack_workspace : c->slack_other;
        replay.weight[TC_HOLDS_BUFFERS] += c->slack_buffers;
        replay.weight[TC_HOLDS_LOGITS] += c->slack_logits;
        replay.weight[TC_HOLDS_CACHED] = 1;
    }
    for (int i = 0; i < TC_HOLDS_KIND_COUNT; i++) {
        replay.weight[i] *= 1 + c->slack_share;
    }
    return replay;
}

void tc_judge_memory(tc_memory *memory, const tc_calibration *c) {
    double needed = memory->needed_bytes;
    double spread = hypot(c->memory_spread_base, c->memory_spread_passing * memory->uncertain_bytes / needed);
    memory->needed_bytes_low = needed * exp(-TC_NORMAL_P90 * spread);
    memory->needed_bytes_high = needed * exp(TC_NORMAL_P90 * spread);
    memory->fits = needed <= memory->capacity_bytes;
    memory->fit_chance = erfc(log(needed / memory->capacity_bytes) / (spread * M_SQRT2)) / 2;
    memory->tight = memory->needed_bytes_low <= memory->capacity_bytes &&
                    memory->capacity_bytes < memory->needed_bytes_high;
}

/* Weights and state are counted exactly; what comes and goes within a pass is less sure. */
static double certain_bytes(const tc_replay *replay) {
    const tc_step *step = replay->step;
    double bytes = 0;
    for (const tc_run_of *run = step->memory_runs.items;
         run && run < step->memory_runs.items + step->memory_runs.count &&
         step->phases.items[run->phase].resident;
         run++) {
        for (size_t i = run->first; i < run->first + run->count; i++) {
            const tc_allocation *a = &step->allocations.items[i];
            bytes += tc_replay_repeats(replay, run) * a->size.fixed * replay->weight[a->holds];
        }
    }
    return bytes;
}

typedef struct {
    tc_memory memory; /* without its parts */
    tc_replay replay;
    tc_moment peak;
} fullness;

static fullness fullest(const tc_step *step, const tc_scenario *scenario, double batch) {
    const tc_calibration *c = scenario->calibration;
    double outside = tc_outside_bytes(&step->runtime, scenario), capacity = tc_usable_bytes(scenario->device);
    tc_replay replay = allocated_replay(step, scenario, batch), cached = reserved_replay(replay, c);
    fullness most = {.replay = replay};
    tc_stage_peak peaks[TC_MOST_STAGES];
    tc_replay_stages(peaks, &replay, cached.weight);
    for (int stage = 0; stage < step->stage_count; stage++, replay.stage++) {
        tc_moment peak = peaks[stage].moment;
        double slack = peaks[stage].other_bytes - peak.bytes,
               least = peak.bytes + fmin(c->slack_kept, 1) * slack;
        double reserved = fmax(least, fmin(peak.bytes + slack, capacity - outside));
        if (least + outside > most.memory.needed_bytes) {
            most = (fullness){{.allocated_bytes = peak.bytes,
                               .reserved_bytes = reserved,
                               .device_bytes = reserved + outside,
                               .needed_bytes = least + outside,
                               .capacity_bytes = capacity},
                              replay,
                              peak};
        }
    }
    most.memory.uncertain_bytes =
        (most.memory.needed_bytes - certain_bytes(&most.replay)) *
        (step->runtime.hand_written && step->runtime.uniform ? c->memory_spread_hand_written : 1);
    tc_judge_memory(&most.memory, c);
    return most;
}

tc_replay tc_fullest_replay(const tc_step *step, const tc_scenario *scenario) {
    return fullest(step, scenario, (double)scenario->job.batch_size).replay;
}

static void add_to_part(const tc_allocation *allocation, double bytes, void *user) {
    fullness *at = user;
    at->memory.part_bytes[tc_memory_part_of(allocation->holds)] +=
        bytes * at->replay.weight[allocation->holds];
}

void tc_cost_memory(tc_memory *out, const tc_step *step, const tc_scenario *scenario) {
    const tc_job *job = &scenario->job;
    fullness most = fullest(step, scenario, (double)job->batch_size);
    tc_replay_to(&most.replay, &most.peak, add_to_part, &most);
    *out = most.memory;
    /* A stage without the first or last blocks can be a tensor short of balance. */
    double *part_bytes = out->part_bytes,
           both = part_bytes[TC_MEMORY_ACTIVATIONS] + part_bytes[TC_MEMORY_WORKSPACE];
    part_bytes[TC_MEMORY_ACTIVATIONS] = fmax(0, fmin(part_bytes[TC_MEMORY_ACTIVATIONS], both));
    part_bytes[TC_MEMORY_WORKSPACE] = fmax(0, both - part_bytes[TC_MEMORY_ACTIVATIONS]);
    part_bytes[TC_MEMORY_ALLOCATOR] = out->reserved_bytes - out->allocated_bytes;
    part_bytes[TC_MEMORY_CONTEXT] = out->device_bytes - out->reserved_bytes;
    out->saved_bytes = tc_size_at(step->saved, (double)job->batch_size);
    if (job->offload != TC_NO_OFFLOAD || job->offload_activations || job->paged_optimizer) {
        tc_replay host = {step, most.replay.stage, most.replay.batch, {[TC_HOLDS_HOST] = 1}};
        out->host_bytes = tc_replay_peak(&host, NULL).bytes;
    }
}

/* The need is nearly a straight line in the batch, so secants close the bracket in a few tries. */
int64_t tc_cost_max_batch(const tc_step *step, const tc_scenario *scenario, bool safe, int64_t limit) {
    enum { SECANTS = 8 };
    int64_t fits = 0, fails = limit + 1, batch = 1;
    double last_batch = 0, last_excess = 0;
    for (int tries = 0; fails - fits > 1; tries++) {
        tc_memory memory = fullest(step, scenario, (double)batch).memory;
        double excess = (safe ? memory.needed_bytes_high : memory.needed_bytes) - memory.capacity_bytes;
        *(excess <= 0 ? &fits : &fails) = batch;
        double slope = (excess - last_excess) / ((double)batch - last_batch);
        double guess = tries == 0        ? 64
                       : tries > SECANTS ? sqrt((double)fits * (double)fails)
                       : slope > 0       ? (double)batch - excess / slope
                                         : 64 * (double)batch;
        last_batch = (double)batch;
        last_excess = excess;
        batch = (int64_t)fmax((double)fits + 1, fmin(guess, (double)fails - 1));
    }
    return fits;
}
