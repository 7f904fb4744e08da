/* Adds up a step: what hides behind what, the wait for the host, the pipeline's bubble and the slowest rank.
 */
#include "cost/timeline.h"

#include "cost/cpu.h"
#include "cost/interval.h"
#include "cost/recorded.h"
#include "job/workload.h"

#include <string.h>

/* The last bucket of gradients is ready only when the backward pass ends. */
static const double HIDEABLE_SHARE = 0.9;

/* Of a micro-batch, waits included. */
static const double BACKWARD_SHARE = 2.0 / 3;

/* Winograd's F(2 x 2, 3 x 3) needs 16 multiplications for 36. */
static const double WINOGRAD_SAVING = 36.0 / 16;

/* What runs beside the layers: collectives, and copies to and from the host. */
enum { OVER_LINKS, OVER_SLOT, ROUTE_COUNT };

/* Some runs of kernels, once through. */
typedef struct {
    double part_s[TC_TIME_PART_COUNT];
    double pass_s[2], host_s[2]; /* kernels and their launches; recomputation counts as backward */
    double beside_s[2][ROUTE_COUNT], pieces;
    double exchange_s, exchange_latency_s;
    double idle_s; /* the host works while the device has nothing */
    double convolution_s;
    double flops, least_s;
} tally;

static void add_tally(tally *sum, const tally *part, double times) {
    double *to = (double *)sum;
    const double *from = (const double *)part;
    for (size_t i = 0; i < sizeof(tally) / sizeof(double); i++) {
        to[i] += times * from[i];
    }
}

/* What `traffic_s` adds when it runs beside `compute_s`. */
static double exposed_s(const tc_rates *rates, double traffic_s, double compute_s) {
    return fmax(traffic_s - compute_s, 0) + fmin(rates->c->overlap_loss, 1) * fmin(traffic_s, compute_s);
}

static void add_collective(tally *sum, const tc_rates *rates, const tc_kernel *kernel, double one_s,
                           double beside_s) {
    const tc_calibration *c = rates->c;
    const tc_collective *collective = &kernel->collective;
    double runs = kernel->runs * (1 + kernel->again), *part_s = &sum->part_s[kernel->part];
    switch (collective->overlap) {
    case TC_BESIDE_WEIGHT_GRADIENT:
        *part_s += runs * one_s * fmin(c->tensor_backward_exposed, 1);
        break;
    case TC_BESIDE_BOTH_GRADIENTS:
        *part_s += runs * one_s * fmin(c->sequence_backward_exposed, 1);
        break;
    case TC_BESIDE_PIECES:
        *part_s += runs * one_s *
                   fmin(kernel->part == TC_TIME_EXPERT_PARALLEL ? c->expert_overlap_exposed
                                                                : c->tensor_overlap_exposed,
                        1);
        break;
    case TC_BESIDE_KERNEL:
        *part_s += runs * exposed_s(rates, one_s, beside_s);
        break;
    case TC_BESIDE_LAYERS:
        sum->beside_s[kernel->pass][kernel->part == TC_TIME_OFFLOAD ? OVER_SLOT : OVER_LINKS] += runs * one_s;
        sum->pieces = fmax(sum->pieces, collective->pieces);
        break;
    case TC_BESIDE_BACKWARD:
        if (collective->pieces > 1) {
            /* Tensors that travel alone each wait for every rank, and nothing hides that. */
            tc_collective whole = *collective;
            whole.pieces = 1;
            one_s = tc_cost_collective(rates, &whole);
            sum->exchange_latency_s +=
                runs * collective->pieces * log2(collective->ranks) * c->tensorflow_tensor_us * 1e-6;
        }
        sum->exchange_s += runs * one_s;
        break;
    default:
        *(collective->transfer == TC_PAGEABLE_COPY ? &sum->idle_s : part_s) += runs * one_s;
    }
}

/* No kernel does its FLOPs faster than the data sheet says. */
static double least_s(const tc_rates *rates, const tc_kernel *kernel, double flops) {
    const tc_convolution *conv = &kernel->convolution;
    switch (kernel->kind) {
    case TC_KERNEL_MATMUL:
        return flops / tc_peak_flops(rates->device, kernel->matmul.dtype);
    case TC_KERNEL_ATTENTION:
        return flops * kernel->attention.visible_keys / kernel->attention.keys /
               tc_peak_flops(rates->device, kernel->attention.dtype);
    case TC_KERNEL_CONVOLUTION: {
        double peak = tc_peak_flops(rates->device, conv->dtype);
        return flops / peak /
               (peak == rates->device->fp32 && conv->taps >= 3 * 3 && conv->stride == 1 ? WINOGRAD_SAVING
                                                                                        : 1);
    }
    default:
        return 0;
    }
}

static void add_kernel(tally *sum, const tc_rates *rates, const tc_kernel *kernel, double one_s) {
    double all_s = kernel->runs * one_s, again_s = kernel->again * all_s;
    if (kernel->kind == TC_KERNEL_OPERATOR) {
        /* It holds both passes, of which the forward one is about a third. */
        double gradients = kernel->whole.takes_gradient > 0 ? BACKWARD_SHARE : 0;
        again_s *= 1 - gradients;
        sum->pass_s[TC_BACKWARD] += gradients * all_s;
        sum->pass_s[TC_FORWARD] -= gradients * all_s;
    }
    sum->part_s[kernel->part] += all_s;
    sum->part_s[TC_TIME_RECOMPUTE] += again_s;
    sum->pass_s[kernel->pass] += all_s;
    sum->pass_s[TC_BACKWARD] += again_s;
    sum->convolution_s += kernel->kind == TC_KERNEL_CONVOLUTION ? all_s + again_s : 0;
    if (kernel->kind != TC_KERNEL_STREAM) {
        double flops = tc_kernel_flops(kernel) * kernel->runs * (1 + kernel->again);
        sum->flops += flops;
        sum->least_s += least_s(rates, kernel, flops);
    }
}

static tally tally_run(tc_rates *rates, const tc_step *step, const tc_run_of *run) {
    tally sum = {0};
    double attention_s[2] = {0};
    for (size_t i = run->first; i < run->first + run->count; i++) {
        const tc_kernel *kernel = &step->kernels.items[i];
        double one_s = tc_cost_kernel(rates, kernel).seconds;
        if (kernel->kind == TC_KERNEL_COLLECTIVE) {
            add_collective(&sum, rates, kernel, one_s, attention_s[kernel->pass]);
        } else {
            add_kernel(&sum, rates, kernel, one_s * rates->kernel_scale);
            attention_s[kernel->pass] =
                kernel->kind == TC_KERNEL_ATTENTION ? one_s : attention_s[kernel->pass];
        }
        bool fused = kernel->kind == TC_KERNEL_STREAM && kernel->call == TC_CALL_OPERATOR;
        double host_s =
            kernel->runs * kernel->calls * rates->call_s[kernel->call] * (fused ? rates->fused_launches : 1);
        *(kernel->call >= TC_CALL_LOOP ? &sum.idle_s : &sum.host_s[kernel->pass]) += host_s;
        sum.host_s[TC_BACKWARD] += kernel->again * host_s;
    }
    return sum;
}

/* The host launches ahead of the device but never the other way round, so some blocks wait for it while
 * others keep the device busy. A lead is host time less device time. */
typedef struct {
    double forward_lead_s, most_forward_lead_s, most_backward_lead_s;
    double device_s;
} queue;

static void enqueue(queue *q, const tally *block, double repeat) {
    q->forward_lead_s += repeat * (block->host_s[TC_FORWARD] - block->pass_s[TC_FORWARD]);
    q->most_forward_lead_s = fmax(q->most_forward_lead_s, q->forward_lead_s);
    q->device_s += repeat * (block->pass_s[TC_FORWARD] + block->pass_s[TC_BACKWARD]);
    /* The backward pass meets the blocks in reverse. */
    q->most_backward_lead_s =
        fmax(0, q->most_backward_lead_s + repeat * (block->host_s[TC_BACKWARD] - block->pass_s[TC_BACKWARD]));
}

typedef struct {
    tally sections[TC_SECTION_COUNT];
    double queue_s; /* when its last kernel ends, were it all on one device */
} phase_tally;

/* One phase on one pipeline stage, once through. */
typedef struct {
    tally sum;
    double total_s;
    double host_bound_s; /* how much total_s would grow for each unit of relative growth in host time */
} stage_time;

/* All pieces but one run beside the neighbouring layer. Copies have what the collectives leave of it. */
static void expose_beside_layers(tally *sum, const tc_rates *rates, const tally *section, double share) {
    double hidden = 1 - 1 / fmax(1, section->pieces * share);
    for (tc_pass pass = TC_FORWARD; pass <= TC_BACKWARD; pass++) {
        double links_s = share * section->beside_s[pass][OVER_LINKS],
               slot_s = share * section->beside_s[pass][OVER_SLOT];
        double compute_s = share * section->pass_s[pass];
        sum->part_s[TC_TIME_DATA_PARALLEL] +=
            exposed_s(rates, hidden * links_s, compute_s) + (1 - hidden) * links_s;
        sum->part_s[TC_TIME_OFFLOAD] +=
            exposed_s(rates, hidden * slot_s,
                      fmax(0, compute_s - links_s) * fmin(rates->c->offload_window, 1)) +
            (1 - hidden) * slot_s;
    }
}

/* Gradients travel while the last backward pass still runs, unless the trainer waits for its end. */
static double exposed_exchange_s(const tc_rates *rates, const tally *sum, double pass_s) {
    const tc_calibration *c = rates->c;
    tc_exchange exchange = rates->runtime->exchange;
    double traffic_s = sum->exchange_s * (exchange == TC_EXCHANGE_TENSORS ? c->tensorflow_exchange
                                          : exchange == TC_EXCHANGE_AFTER ? c->legacy_exchange
                                                                          : 1);
    double window_s =
               exchange == TC_EXCHANGE_AFTER ? 0 : fmin(c->gradient_window, 1) * BACKWARD_SHARE * pass_s,
           hideable_s = HIDEABLE_SHARE * traffic_s;
    return traffic_s -
           (window_s > 0 && hideable_s > 0 ? hideable_s * window_s / tc_blend(hideable_s, window_s) : 0) +
           sum->exchange_latency_s;
}

static double sum_of(const double part_s[TC_TIME_PART_COUNT]) {
    double total_s = 0;
    for (int i = 0; i < TC_TIME_PART_COUNT; i++) {
        total_s += part_s[i];
    }
    return total_s;
}

/* The slower of the host and the device sets the pace, but for their swings. Joining the queue's time with
 * the shorter one keeps the result from falling when either grows. */
static void wait_for_host(stage_time *time, const tc_rates *rates, double queue_s) {
    double host_s = time->sum.host_s[TC_FORWARD] + time->sum.host_s[TC_BACKWARD],
           device_s = time->total_s = sum_of(time->sum.part_s);
    if (host_s > 0) {
        double sharpness =
            1 + (rates->runtime->uniform ? rates->c->host_sharpness : rates->c->host_sharpness_other);
        queue_s = fmax(fmax(device_s, host_s), queue_s);
        time->total_s = queue_s * pow(1 + pow(fmin(device_s, host_s) / queue_s, sharpness), 1 / sharpness);
        time->host_bound_s = time->total_s / (1 + pow(device_s / host_s, sharpness));
    }
    time->total_s += time->sum.idle_s;
    time->host_bound_s += time->sum.idle_s;
    time->sum.part_s[TC_TIME_HOST] += time->total_s - device_s;
}

/* `pass_s` is the last micro-batch's time, for a closing phase. */
static stage_time run_stage(const tc_rates *rates, const phase_tally *phase,
                            const double share[TC_SECTION_COUNT], double pass_s) {
    stage_time time = {0};
    for (int i = 0; i < TC_SECTION_COUNT; i++) {
        add_tally(&time.sum, &phase->sections[i], share[i]);
        if (phase->sections[i].pieces > 0) {
            expose_beside_layers(&time.sum, rates, &phase->sections[i], share[i]);
        }
    }
    time.sum.part_s[TC_TIME_DATA_PARALLEL] += exposed_exchange_s(rates, &time.sum, pass_s);
    wait_for_host(&time, rates,
                  rates->job->pipeline_parallel * rates->job->tensor_parallel == 1 ? phase->queue_s : 0);
    return time;
}

/* Moves `next` past the phase's runs. */
static void tally_phase(phase_tally *out, size_t *next, tc_rates *rates, const tc_step *step, int phase) {
    queue q = {0};
    memset(out, 0, sizeof *out);
    for (; *next < step->kernel_runs.count && step->kernel_runs.items[*next].phase == phase; ++*next) {
        const tc_run_of *run = &step->kernel_runs.items[*next];
        tally sum = tally_run(rates, step, run), *section = &out->sections[run->section];
        double pieces = fmax(section->pieces, sum.pieces * run->repeat);
        add_tally(section, &sum, run->repeat);
        section->pieces = pieces;
        enqueue(&q, &sum, run->repeat);
    }
    out->queue_s = q.device_s + fmax(q.most_forward_lead_s, q.forward_lead_s + q.most_backward_lead_s);
}

typedef struct {
    tally sum;
    double host_bound_s;
    double pass_s; /* the latest micro-batch that had a backward pass */
    double variance_s2;
} whole_step;

/* 1F1B (Narayanan and others, 2021): the other stages fill and drain, a chunk at a time. However few the
 * micro-batches, the first must cross every stage in turn. */
static double bubble_passes(const tc_job *job, double micro_batches) {
    double stages = (double)job->pipeline_parallel, chunks = (double)job->pipeline_interleave;
    return fmax((stages - 1) / chunks, stages - micro_batches + (micro_batches - 1) / chunks);
}

/* The slowest stage sets the pace. Returns the phase's seconds in a step. */
static double add_phase(whole_step *whole, const tc_rates *rates, const tc_step *step, const tc_phase *phase,
                        const phase_tally *tallied) {
    stage_time slowest = {0};
    for (int i = 0; i < step->stage_count; i++) {
        stage_time time = run_stage(rates, tallied, step->stages[i].share, whole->pass_s);
        slowest = time.total_s >= slowest.total_s ? time : slowest;
    }
    add_tally(&whole->sum, &slowest.sum, phase->times);
    whole->host_bound_s += phase->times * slowest.host_bound_s;
    whole->pass_s = slowest.sum.pass_s[TC_BACKWARD] > 0 ? slowest.total_s : whole->pass_s;
    double seconds = phase->times * slowest.total_s;
    if (step->stage_count > 1 && !phase->closing) {
        const double share[TC_SECTION_COUNT] = {
            [TC_BODY] = 1 / (double)rates->job->pipeline_parallel, [TC_EVERY_STAGE] = 1};
        stage_time mean = run_stage(rates, tallied, share, 0);
        double passes = bubble_passes(rates->job, fmax(1, phase->times)) * fmin(1, phase->times);
        whole->sum.part_s[TC_TIME_BUBBLE] += passes * mean.total_s;
        whole->host_bound_s += passes * mean.host_bound_s;
        seconds += passes * mean.total_s;
    }
    whole->variance_s2 += pow(phase->spread * seconds, 2);
    return seconds;
}

static void wait_for_others(tc_time *out, const tc_scenario *scenario) {
    const tc_job *job = &scenario->job;
    double devices = (double)job->devices, *part_s = out->part_s;
    double copies = devices / (double)(job->tensor_parallel * job->pipeline_parallel),
           replicas = copies / (double)job->context_parallel;
    part_s[copies > 1                   ? TC_TIME_DATA_PARALLEL
           : job->pipeline_parallel > 1 ? TC_TIME_BUBBLE
                                        : TC_TIME_TENSOR_PARALLEL] +=
        sum_of(part_s) * scenario->calibration->straggling * log2(devices);
    out->global_batch = replicas * (double)job->batch_size * (double)job->grad_accum;
    if (job->loader_samples_per_s > 0) {
        double nodes = fmin(replicas, ceil(devices / (double)job->devices_per_node));
        part_s[TC_TIME_LOADER] =
            fmax(0, out->global_batch / (nodes * job->loader_samples_per_s) - sum_of(part_s));
    } else if (scenario->recording) {
        part_s[TC_TIME_LOADER] = tc_recorded_loader_s(scenario, sum_of(part_s));
    }
}

static double setup_s(const tc_step *step, const tc_scenario *scenario) {
    const tc_calibration *c = scenario->calibration;
    if (scenario->device->vendor == TC_VENDOR_CPU) {
        return tc_cpu_job_setup_s(c, &scenario->job, scenario->mean_graph);
    }
    return c->setup_s + step->runtime.compiles * c->setup_compile_s +
           c->setup_group_s * log2((double)scenario->job.devices) +
           step->loaded_bytes / (c->setup_load_gb_s * 1e9);
}

static void sum_up(tc_time *out, const whole_step *whole, const tc_step *step, const tc_scenario *scenario) {
    const tc_calibration *c = scenario->calibration;
    const tc_job *job = &scenario->job;
    const double *part_s = out->part_s;
    out->step_s = sum_of(part_s);
    out->host_share = whole->host_bound_s / out->step_s;
    out->convolution_share = whole->sum.convolution_s / out->step_s;
    out->offload_share = part_s[TC_TIME_OFFLOAD] / out->step_s;
    for (int i = TC_TIME_DATA_PARALLEL; i <= TC_TIME_PIPELINE_PARALLEL; i++) {
        out->communication_share += part_s[i] / out->step_s;
    }
    out->unmeasured_spread = sqrt(whole->variance_s2) / out->step_s;
    out->hand_written = step->runtime.hand_written;
    out->model_flops = step->model_flops;
    out->step_flops = whole->sum.flops;
    out->setup_s = setup_s(step, scenario) * exp(scenario->correction.setup_log_factor);
    out->steps = tc_run_steps(job, scenario->graph->tokens, out->global_batch);
    out->total_s = out->steps * out->step_s + out->setup_s + job->overhead_s;
    double busy =
        (part_s[TC_TIME_COMPUTE] + part_s[TC_TIME_RECOMPUTE] + part_s[TC_TIME_OPTIMIZER]) / out->step_s;
    double draw_w = scenario->device->rated_w * (busy * c->busy_power + (1 - busy) * c->idle_power);
    out->power_w =
        (double)job->devices * (job->power_limit_w > 0 ? fmin(draw_w, job->power_limit_w) : draw_w);
}

void tc_cost_time(tc_time *out, double *phase_s, const tc_step *step, const tc_scenario *scenario) {
    tc_rates rates;
    tc_rates_for(&rates, scenario, &step->runtime);
    whole_step whole = {0};
    size_t next = 0;
    for (size_t i = 0; i < step->phases.count; i++) {
        double seconds = 0;
        if (next < step->kernel_runs.count && step->kernel_runs.items[next].phase == (int)i) {
            phase_tally tallied;
            tc_rates plain, *used = &rates;
            tc_runtime eager = step->runtime;
            if (step->phases.items[i].uncompiled) {
                eager.launcher = TC_BY_PYTHON;
                eager.fusion = TC_UNFUSED;
                tc_rates_for(used = &plain, scenario, &eager);
            }
            tally_phase(&tallied, &next, used, step, (int)i);
            seconds = add_phase(&whole, used, step, &step->phases.items[i], &tallied);
        }
        if (phase_s) {
            phase_s[i] = seconds;
        }
    }
    *out = (tc_time){.least_step_s = whole.sum.least_s};
    memcpy(out->part_s, whole.sum.part_s, sizeof out->part_s);
    if (!scenario->harness.kernels_only) {
        out->part_s[TC_TIME_COMPUTE] +=
            fmax(0, out->least_step_s - out->part_s[TC_TIME_COMPUTE] - out->part_s[TC_TIME_RECOMPUTE] -
                        out->part_s[TC_TIME_OPTIMIZER]);
    }
    wait_for_others(out, scenario);
    sum_up(out, &whole, step, scenario);
    tc_set_interval(out, scenario);
}
