/* The time of one kernel: a roofline, with the losses that its kind is known for. */
#include "cost/cpu.h"

double tc_matmul_compute_s(const tc_rates *rates, const tc_engine *engine, const tc_matmul *m) {
    const tc_calibration *c = rates->c;
    double systolic = rates->device->design.tile;
    if (systolic > 0 && engine->tensor_cores) {
        /* The weights' two sides fill the array, and rows stream through it. */
        return 2 * m->count * (m->rows + systolic) * tc_round_up(m->columns, systolic) *
               tc_round_up(m->depth, systolic) * engine->flop_s;
    }
    double tile = engine->tensor_cores ? 64 : 32;
    double outputs = m->count * tc_round_up(m->rows, tile) * tc_round_up(m->columns, tile);
    /* A tile's prologue and epilogue move data, so they take no longer where fp64 arithmetic is slow. */
    double pace = m->dtype == TC_IN_FP64 ? fmin(1, 2 / (rates->device->fp32 * engine->flop_s)) : 1;
    double depth =
        tc_round_up(m->depth, 8) + (engine->tensor_cores ? c->tensor_depth : c->plain_depth * pace);
    /* The last wave of tiles leaves multiprocessors idle. A deep matmul is split to make more tiles. */
    double idle = (engine->tensor_cores ? c->tensor_waves : c->plain_waves) * rates->processors * 64 * 64 /
                  (1 + m->depth / c->split_depth);
    return 2 * (outputs + idle) * depth * engine->flop_s;
}

static tc_kernel_time cost_matmul(tc_rates *rates, const tc_matmul *m) {
    const tc_calibration *c = rates->c;
    const tc_architecture *design = &rates->device->design;
    const tc_engine *engine = tc_matmul_engine(
        rates, m->unaligned && design->needs_alignment && m->dtype != TC_IN_FP64 ? TC_IN_FP32 : m->dtype);
    double compute_s = tc_matmul_compute_s(rates, engine, m) *
                       (m->unaligned && engine->tensor_cores && design->tile == 0 ? c->unaligned_time : 1) *
                       (m->grouped ? c->grouped_matmul_time : 1);
    double bytes = tc_dtype_bytes(m->dtype);
    double moved = m->count * (m->rows * m->columns * fmax(bytes, 2) * (1 + m->accumulates) +
                               (m->rows + m->columns) * m->depth * bytes);
    double memory_s = moved * c->product_traffic * rates->byte_s,
           seconds = tc_blend(compute_s, memory_s) + rates->kernel_s;
    if (m->in_sequence) {
        seconds = (seconds + c->recurrent_step_us * 1e-6) * (design->stepwise_rnn ? c->recurrent_old : 1);
    }
    return (tc_kernel_time){seconds, compute_s, memory_s};
}

static tc_kernel_time cost_attention(tc_rates *rates, const tc_fused_attention *a) {
    enum { TILE_QUERIES = 128 };
    const tc_calibration *c = rates->c;
    const tc_device *device = rates->device;
    double efficiency = a->version == 1   ? c->flash1_share
                        : a->version == 2 ? c->flash2_share
                                          : c->flash3_share;
    efficiency *= a->version < 3 && device->design.flash >= 3 ? c->flash_hopper_share : 1;
    double step = device->design.tile > 0 ? 128 : 32;
    double widths = tc_round_up(a->key_width, step) + tc_round_up(a->value_width, step);
    widths = a->version == 1 ? exp2(ceil(log2(widths))) : widths;
    double flop_s = tc_matmul_engine(rates, a->dtype)->flop_s;
    if (a->dtype == TC_IN_FP8) {
        /* Softmax and the rescaling take as long as ever, so about half of the gain is had. */
        flop_s = (flop_s + tc_matmul_engine(rates, TC_IN_BF16)->flop_s) / 2;
    }
    double score_s =
        (2 * widths * flop_s / efficiency + c->flash_score_flops / device->fp32) * rates->attention_time;
    double queries =
        a->heads * tc_round_up(a->queries, 64) + c->flash_waves * rates->processors * TILE_QUERIES;
    double compute_s =
        queries * (a->visible_keys + c->flash_keys) * score_s * (a->gradient ? TC_FLASH_BACKWARD : 1);
    /* Going backward it reads them all and their output's gradient, and writes and sums their own in fp32. */
    double memory_s =
        a->moved_elements * fmax(2, tc_dtype_bytes(a->dtype)) * rates->byte_s * (a->gradient ? 4 : 1);
    return (tc_kernel_time){compute_s + memory_s + 2 * rates->kernel_s, compute_s, memory_s};
}

static tc_kernel_time cost_stream(const tc_rates *rates, const tc_streaming *s) {
    /* Weights and their state were last touched a step ago. */
    bool cold = s->access >= TC_AS_GRADIENTS || s->launches < 1;
    double byte_s = cold ? rates->byte_s : tc_byte_s(rates, s->bytes / s->launches);
    double memory_s = s->bytes * byte_s * rates->access[s->access] * (s->fusible ? rates->fused_bytes : 1);
    double rows_s = s->rows * rates->c->norm_row_cycles * 64 * rates->lane_s;
    return (tc_kernel_time){memory_s + rows_s + s->launches * rates->fused_launches * rates->kernel_s, rows_s,
                            memory_s};
}

/* In NCHW one block of threads takes each channel, so few channels leave the device idle. */
static tc_kernel_time cost_batch_norm(const tc_rates *rates, const tc_batch_norm *norm) {
    const tc_calibration *c = rates->c;
    double fused = rates->runtime->fusion == TC_XLA_FUSED     ? c->xla_norm_traffic
                   : rates->runtime->fusion == TC_GRAPH_FUSED ? c->tensorflow_traffic
                                                              : 1;
    double elements = norm->passes * norm->elements;
    double memory_s = elements * norm->bytes * c->batch_norm_traffic *
                      tc_byte_s(rates, 2 * norm->elements * norm->bytes) * fused;
    double compute_s = norm->channels > 0
                           ? elements * (1 + c->batch_norm_waves * rates->processors / norm->channels) *
                                 c->batch_norm_cycles * rates->lane_s
                           : 0;
    return (tc_kernel_time){tc_blend(memory_s, compute_s) + 1.5 * rates->kernel_s, compute_s, memory_s};
}

static tc_kernel_time cost_pool(const tc_rates *rates, const tc_pooling *pool) {
    double compute_s =
        pool->written * (rates->c->pool_cycles + pool->taps * rates->c->pool_tap_cycles) * rates->lane_s;
    double memory_s = pool->bytes * rates->byte_s;
    return (tc_kernel_time){tc_blend(memory_s, compute_s) + rates->kernel_s, compute_s, memory_s};
}

tc_kernel_time tc_cost_kernel(tc_rates *rates, const tc_kernel *kernel) {
    if (kernel->kind == TC_KERNEL_COLLECTIVE) {
        return (tc_kernel_time){tc_cost_collective(rates, &kernel->collective)};
    }
    if (rates->device->vendor == TC_VENDOR_CPU) {
        return tc_cpu_cost_kernel(rates, kernel);
    }
    switch (kernel->kind) {
    case TC_KERNEL_STREAM:
        return cost_stream(rates, &kernel->stream);
    case TC_KERNEL_MATMUL:
        return cost_matmul(rates, &kernel->matmul);
    case TC_KERNEL_CONVOLUTION:
        return tc_cost_convolution(rates, &kernel->convolution);
    case TC_KERNEL_ATTENTION:
        return cost_attention(rates, &kernel->attention);
    case TC_KERNEL_BATCH_NORM:
        return cost_batch_norm(rates, &kernel->batch_norm);
    case TC_KERNEL_POOL:
        return cost_pool(rates, &kernel->pool);
    default:
        return (tc_kernel_time){0};
    }
}
