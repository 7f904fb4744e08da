/* The weights that one rank holds, and what stays in memory beside them. */
#include "step/lowering.h"

#include "step/optimizers.h"
#include "step/recorded.h"

/* bitsandbytes' NF4 has an fp32 scale for each 64 weights, or with double quantization a byte; LLM.int8 has
 * one for each row. This is between the two. */
static const double QUANTIZATION_OVERHEAD_BYTES = 0.04;

/* A paged optimizer gives way when less than this share of the device is left for all else. */
static const double PAGING_ROOM = 0.2;

static tc_spread spread_of(const tc_op *op) {
    return op && op->kind == TC_OP_LINEAR && op->linear.experts > 0 ? TC_ROUTED : TC_DENSE;
}

static double ranks_sharing(const tc_lowering *l, const tc_op *op) {
    bool routed = spread_of(op) == TC_ROUTED;
    return (routed ? l->expert : 1) * (!op || op->split == TC_SPLIT_NONE ? 1
                                       : routed                          ? l->expert_tensor
                                                                         : l->tensor);
}

static void count_frozen(tc_weights *sum, const tc_lowering *l, const tc_weight *weight, const tc_op *op,
                         double elements, bool main) {
    const tc_role *role = op ? &l->roles[op - l->graph->ops] : NULL;
    if (weight->frozen && (!op || op->detached)) {
        sum->unsharded_bytes += elements * l->operand_bytes;
        return;
    }
    bool narrow = main && l->job->fp8_weights && op->kind == TC_OP_LINEAR && !op->linear.head;
    bool quantized = op ? main && role->quantized
                        : weight->linear.inputs > 0 && l->job->weight_bits > 0 && !l->use.unquantized;
    double stored = quantized ? (double)l->job->weight_bits / 8 + QUANTIZATION_OVERHEAD_BYTES
                    : narrow  ? 1
                              : l->frozen_bytes;
    sum->frozen_bytes += elements * stored;
    sum->frozen_read_bytes += elements * (l->mixed && !l->autocast ? fmin(stored, l->operand_bytes) : stored);
}

/* `op` is the weight's user, or NULL: PyTorch gives a weight that nothing uses no gradient and no state. */
static void count_weight(tc_lowering *l, int index, const tc_op *op, tc_section section, bool original) {
    const tc_weight *weight = &l->graph->weights[index];
    const tc_role *role = op ? &l->roles[op - l->graph->ops] : NULL;
    if (role && role->skipped) {
        return;
    }
    tc_weights *sum = &l->weights[section][spread_of(op)];
    bool main = op && op->weights[0] == index;
    double one = (double)weight->elements / ranks_sharing(l, op), all = one * (double)weight->copies;
    double trains = role && !weight->frozen ? role->trains : 0;
    double tensors = spread_of(op) == TC_ROUTED && l->traits.loops_over_experts
                         ? (double)op->linear.experts / l->expert
                         : 1;
    sum->trained[TC_OWN_WEIGHTS] += trains * all;
    sum->tensors += trains * tensors * (double)weight->copies;

    count_frozen(sum, l, weight, op, all * (role && role->copied ? original : 1 - trains), main);
    l->largest_tensor = fmax(l->largest_tensor, one / tensors);
    l->largest_trained = fmax(l->largest_trained, trains > 0 ? one / tensors : 0);
    if (main && op->kind == TC_OP_LINEAR && !op->linear.head) {
        sum->matmul_weights += all;
    } else if (main && op->kind == TC_OP_EMBEDDING && op->sparse) {
        sum->untouched += trains * fmax(0, all - tc_elements(l, op));
    }
}

void tc_take_inventory(tc_lowering *l) {
    const tc_graph *graph = l->graph;
    for (int i = 0; i < graph->weight_count; i++) {
        const tc_weight *weight = &graph->weights[i];
        count_weight(l, i, weight->op == TC_NO_OP ? NULL : &graph->ops[weight->op],
                     tc_section_of(l, weight->block), true);
    }
    for (int i = 0; i < graph->op_count; i++) {
        const tc_op *op = &graph->ops[i];
        const tc_role *role = &l->roles[i];
        bool tied_head = op->kind == TC_OP_LINEAR && op->linear.head && op->weight_count > 0 &&
                         graph->weights[op->weights[0]].op != i;
        /* A pipeline's last stage has its own copy of the embedding. */
        if (tied_head && (l->pipeline > 1 || l->traits.unties_head || role->copied)) {
            count_weight(l, op->weights[0], op, TC_BACK, false);
        }
        if (role->adapted > 0) {
            const tc_block *block = &graph->blocks[op->block];
            tc_weights *sum = &l->weights[tc_section_of(l, op->block)][spread_of(op)];
            double copies = role->adapted * (block->shares_weights ? 1 : (double)block->repeat);
            sum->trained[TC_ADAPTERS] += role->adapter_params * copies / ranks_sharing(l, op);
            sum->tensors += (2 + l->job->dora) * copies;
        }
    }
}

double tc_read_bytes(const tc_lowering *l, const tc_weights *weights) {
    return weights->frozen_read_bytes + weights->trained[TC_OWN_WEIGHTS] * l->formats[TC_OWN_WEIGHTS].weight +
           weights->trained[TC_ADAPTERS] * l->formats[TC_ADAPTERS].weight;
}

bool tc_gradients_stay(const tc_lowering *l) {
    return (l->job->grad_accum > 1 || l->traits.keeps_gradients || l->job->zero == 1) &&
           !l->job->optimizer_in_backward;
}

static bool skips_sync(const tc_lowering *l) {
    return l->traits.accumulates_unsharded && l->job->grad_accum > 1 && l->job->zero >= 2;
}

bool tc_holds_whole_gradients(const tc_lowering *l) {
    return l->job->zero < 2 || skips_sync(l) || (l->shards[TC_DENSE] == 1 && !tc_updates_on_host(l));
}

bool tc_updates_on_host(const tc_lowering *l) {
    return l->job->offload == TC_OFFLOAD_OPTIMIZER || l->job->offload == TC_OFFLOAD_PARAMETERS;
}

bool tc_pages_state(const tc_lowering *l) {
    double bytes = 0;
    for (tc_section section = TC_FRONT; l->job->paged_optimizer && section < TC_EVERY_STAGE; section++) {
        for (tc_spread spread = TC_DENSE; spread < TC_SPREAD_COUNT; spread++) {
            const tc_weights *weights = &l->weights[section][spread];
            bytes += tc_read_bytes(l, weights) / (l->job->zero == 3 ? l->shards[spread] : 1);
            for (tc_trained_kind kind = TC_OWN_WEIGHTS; kind < TC_TRAINED_KINDS; kind++) {
                double gradient = l->job->optimizer_in_backward ? 0 : l->formats[kind].gradient;
                bytes += weights->trained[kind] * (gradient + tc_state_bytes(l, kind)) / l->shards[spread];
            }
        }
    }
    return bytes / l->pipeline > (1 - PAGING_ROOM) * l->scenario->device->memory_bytes;
}

static void hold(tc_lowering *l, tc_holds holds, bool on_host, const char *name, double bytes) {
    tc_step_allocate(l->step, on_host ? TC_HOLDS_HOST : holds, NULL, name, (tc_size){.fixed = bytes});
}

static bool offloads_weights(const tc_lowering *l) {
    return l->job->offload == TC_OFFLOAD_PARAMETERS || l->job->offload == TC_OFFLOAD_PARAMETERS_ONLY;
}

static void hold_gradients(tc_lowering *l, const tc_formats *formats, double all, double owned) {
    const tc_job *job = l->job;
    bool host = tc_updates_on_host(l), whole = tc_holds_whole_gradients(l);
    if (tc_gradients_stay(l) && (whole || !host)) {
        /* Under no_sync they pile up on the gathered weights, in those weights' format. */
        double bytes = skips_sync(l) ? all * formats->weight : (whole ? all : owned) * formats->gradient;
        hold(l, TC_HOLDS_GRADIENTS, false, "gradients", bytes);
    }
    hold(l, TC_HOLDS_GRADIENTS, false, "16-bit gradients",
         l->traits.copies_gradients && formats->gradient > formats->weight ? all * formats->weight : 0);
    hold(l, TC_HOLDS_BUFFERS, false, "DDP's buckets",
         l->traits.copies_to_buckets && job->zero == 0 && l->copies[TC_DENSE] > 1 ? all * formats->gradient
                                                                                  : 0);
    hold(l, TC_HOLDS_GRADIENTS, true, "the host's fp32 gradients", host ? owned * formats->state : 0);
}

static void hold_trained(tc_lowering *l, const tc_weights *weights, tc_spread spread, tc_trained_kind kind,
                         bool pages) {
    const tc_job *job = l->job;
    const tc_formats *formats = &l->formats[kind];
    double all = weights->trained[kind], owned = all / l->shards[spread];
    bool updates = job->optimizer != TC_NO_OPTIMIZER, host = tc_updates_on_host(l);
    /* FSDP keeps only the masters, and casts a layer's shard when it gathers it. */
    bool only_masters = job->zero == 3 && l->masters == TC_MASTERS_SHARDED && formats->master > 0 &&
                        job->offload != TC_OFFLOAD_OPTIMIZER;
    double narrow =
        job->fp8_weights && kind == TC_OWN_WEIGHTS ? fmin(all, weights->matmul_weights) / fmax(all, 1) : 0;
    double bytes = only_masters ? formats->master : narrow + (1 - narrow) * formats->weight;
    hold(l, TC_HOLDS_WEIGHTS, offloads_weights(l), kind == TC_ADAPTERS ? "adapters" : "weights",
         (job->zero == 3 ? owned : all) * bytes);
    hold(l, TC_HOLDS_OPTIMIZER, host, "master weights",
         updates && !only_masters ? owned * formats->master : 0);
    hold(l, TC_HOLDS_OPTIMIZER, host || pages, "optimizer state", owned * tc_state_bytes(l, kind));
    hold(l, TC_HOLDS_OPTIMIZER, false, "moving average",
         job->ema * (job->zero == 3 ? owned : all) * fmax(formats->weight, formats->master));
    hold_gradients(l, formats, all - (kind == TC_OWN_WEIGHTS) * weights->untouched, owned);
}

void tc_lower_resident(tc_lowering *l) {
    const tc_job *job = l->job;
    bool pages = tc_pages_state(l),
         casts_to_fp8 = tc_dtype_bytes(l->narrow_dtype) < 2 && job->zero < 3 && !job->fp8_weights;
    double trained = 0;
    for (tc_section section = TC_FRONT; section < TC_EVERY_STAGE; section++) {
        tc_step_memory_run(l->step, "resident", section, 1, TC_FORWARD);
        for (tc_spread spread = TC_DENSE; spread < TC_SPREAD_COUNT; spread++) {
            const tc_weights *weights = &l->weights[section][spread];
            double shards = job->zero == 3 ? l->shards[spread] : 1;
            hold(l, TC_HOLDS_WEIGHTS, offloads_weights(l), "frozen weights", weights->frozen_bytes / shards);
            hold(l, TC_HOLDS_WEIGHTS, false, "frozen encoders", weights->unsharded_bytes);
            hold(l, TC_HOLDS_BUFFERS, false, "fp8 copies of weights",
                 casts_to_fp8 * weights->matmul_weights * tc_dtype_bytes(l->narrow_dtype));
            for (tc_trained_kind kind = TC_OWN_WEIGHTS; kind < TC_TRAINED_KINDS; kind++) {
                if (weights->trained[kind] > 0) {
                    hold_trained(l, weights, spread, kind, pages);
                }
                trained += weights->trained[kind];
            }
            l->step->loaded_bytes +=
                (tc_read_bytes(l, weights) / shards + weights->unsharded_bytes) / l->pipeline;
        }
    }
    if (job->zero >= 1 && l->traits.bucket_elements > 0) {
        tc_step_memory_run(l->step, "resident", TC_EVERY_STAGE, 1, TC_FORWARD);
        hold(l, TC_HOLDS_BUFFERS, false, "gradient bucket",
             fmin(trained, (double)l->traits.bucket_elements) * l->formats[TC_OWN_WEIGHTS].reduced);
    }
}

tc_status tc_forecast_payload(tc_payload *out, const tc_scenario *scenario, tc_error *err) {
    if (scenario->recording) {
        *out = tc_recorded_payload(scenario);
        return TC_OK;
    }
    tc_step unused = {0};
    tc_lowering l;
    bool opened = tc_lowering_open(&l, &unused, scenario, (tc_model_use){.graph = scenario->graph});
    *out = (tc_payload){0};
    for (tc_section section = TC_FRONT; opened && section < TC_EVERY_STAGE; section++) {
        for (tc_spread spread = TC_DENSE; spread < TC_SPREAD_COUNT; spread++) {
            const tc_weights *weights = &l.weights[section][spread];
            for (tc_trained_kind kind = TC_OWN_WEIGHTS; kind < TC_TRAINED_KINDS; kind++) {
                double all =
                    weights->trained[kind] * (spread == TC_ROUTED ? l.expert * l.expert_tensor : l.tensor);
                out->weight_bytes += all * fmax(l.formats[kind].weight, l.formats[kind].master);
                out->gradient_bytes += all * l.formats[kind].reduced;
                out->optimizer_bytes += all * tc_state_bytes(&l, kind);
            }
            out->tensors += weights->tensors;
        }
    }
    tc_lowering_close(&l);
    return opened ? TC_OK : tc_no_memory(err);
}
