/* The collectives of each kind of parallelism, and the buffers that they fill. */
#include "step/lowering.h"

/* DeepSpeed keeps a gathered weight that is needed again within stage3_max_reuse_distance, 1e9 weights by
 * default. The backward pass comes back over the same layers, so that is half as many at the turn. */
static const double REUSED_WEIGHTS = 5e8;

static double stride_of(const tc_lowering *l, tc_spread spread) {
    return spread == TC_ROUTED ? l->expert_tensor * l->expert : l->tensor;
}

static double trained_bytes(const tc_lowering *l, const tc_weights *weights, bool reduced) {
    double bytes = 0;
    for (tc_trained_kind kind = TC_OWN_WEIGHTS; kind < TC_TRAINED_KINDS; kind++) {
        bytes += (weights->trained[kind] - (kind == TC_OWN_WEIGHTS) * weights->untouched) *
                 (reduced ? l->formats[kind].reduced : l->formats[kind].weight);
    }
    return bytes;
}

static bool offloads_weights(const tc_lowering *l) {
    return l->job->offload == TC_OFFLOAD_PARAMETERS || l->job->offload == TC_OFFLOAD_PARAMETERS_ONLY;
}

/* Megatron-LM (Shoeybi and others, 2019): a row layer sums its outputs, and a column layer its input
 * gradients. With sequence parallelism each sum becomes a scatter here and a gather there. */
static void lower_tensor_collectives(tc_lowering *l) {
    const tc_op *op = l->op;
    bool routed = op->kind == TC_OP_LINEAR && op->linear.experts > 0;
    if (op->split == TC_SPLIT_NONE || l->role->sibling || (routed ? l->expert_tensor : l->tensor) == 1) {
        return;
    }
    bool rows = op->split == TC_SPLIT_ROWS, pieces = l->job->tensor_overlap;
    const tc_op *whole = rows ? op : tc_input(l, op, 0);
    double elements = whole->elements * l->batch / l->context;
    tc_collective sum = {.bytes = elements * l->operand_bytes,
                         .ranks = l->tensor,
                         .stride = 1,
                         .overlap = pieces ? TC_BESIDE_PIECES : TC_BESIDE_NOTHING};
    if (!l->job->sequence_parallel) {
        sum.overlap = rows || pieces ? sum.overlap : TC_BESIDE_WEIGHT_GRADIENT;
        tc_emit_collective(l, rows ? TC_FORWARD : TC_BACKWARD, TC_TIME_TENSOR_PARALLEL, "all-reduce", sum);
        return;
    }
    /* Transformer Engine casts to fp8 before it gathers; sums stay in 16 bits. */
    tc_collective gather = sum;
    sum.transfer = TC_REDUCE_SCATTER;
    gather.transfer = TC_ALL_GATHER;
    gather.bytes =
        l->traits.transformer_engine ? elements * fmax(1, tc_dtype_bytes(l->narrow_dtype)) : gather.bytes;
    tc_emit_collective(l, TC_FORWARD, TC_TIME_TENSOR_PARALLEL, rows ? "reduce-scatter" : "all-gather",
                       rows ? sum : gather)
        ->call = TC_CALL_PYTHON;
    if (!rows) {
        sum.overlap = gather.overlap = pieces ? TC_BESIDE_PIECES : TC_BESIDE_BOTH_GRADIENTS;
        tc_emit_collective(l, TC_BACKWARD, TC_TIME_TENSOR_PARALLEL, "reduce-scatter", sum);
    }
    if (rows || l->role->trains > 0) {
        tc_emit_collective(l, TC_BACKWARD, TC_TIME_TENSOR_PARALLEL, "all-gather", gather)->call =
            TC_CALL_PYTHON;
    }
    if (!rows && l->traits.holds_gathered_inputs) {
        l->role->cached = tc_sized(l, op, gather.bytes);
    }
}

/* Keys and values go round the ring, and their gradients with them going backward. */
static void lower_context_collectives(tc_lowering *l) {
    tc_collective ring = {.bytes = tc_key_value_elements(l, l->op) * l->context * l->operand_bytes,
                          .ranks = l->context,
                          .stride = l->tensor,
                          .pieces = l->context - 1,
                          .transfer = TC_ALL_GATHER,
                          .overlap = TC_BESIDE_KERNEL};
    tc_emit_collective(l, TC_FORWARD, TC_TIME_CONTEXT_PARALLEL, "ring of keys and values", ring);
    ring.bytes *= 2;
    tc_emit_collective(l, TC_BACKWARD, TC_TIME_CONTEXT_PARALLEL, "ring of keys and values", ring);
}

static void lower_expert_collectives(tc_lowering *l) {
    const tc_op *routed = l->op->kind == TC_OP_DISPATCH ? l->op : tc_input(l, l->op, 0);
    tc_collective exchange = {.bytes = tc_elements(l, routed) * l->operand_bytes,
                              .ranks = l->expert,
                              .stride = l->expert_tensor,
                              .transfer = TC_ALL_TO_ALL,
                              .overlap = l->job->expert_overlap ? TC_BESIDE_PIECES : TC_BESIDE_NOTHING};
    tc_emit_collective(l, TC_FORWARD, TC_TIME_EXPERT_PARALLEL, "all-to-all", exchange);
    tc_emit_collective(l, TC_BACKWARD, TC_TIME_EXPERT_PARALLEL, "all-to-all", exchange);
}

void tc_lower_op_collectives(tc_lowering *l, double whole_again) {
    if (l->op->kind == TC_OP_ATTENTION && l->context > 1) {
        lower_context_collectives(l);
    }
    l->again = whole_again;
    if (l->op->kind == TC_OP_DISPATCH || l->op->kind == TC_OP_COMBINE) {
        lower_expert_collectives(l);
    }
    lower_tensor_collectives(l);
}

/* FSDP gathers the ends for the whole pass, and the next layer beside the present one. XLA gathers each
 * weight as its matmul comes near. */
void tc_lower_gathers(tc_lowering *l, double sign) {
    double bytes[TC_EVERY_STAGE] = {0}, all = 0, held = 0;
    if (!offloads_weights(l) &&
        (l->job->zero < 3 || (l->shards[TC_DENSE] == 1 && l->masters != TC_MASTERS_SHARDED))) {
        return;
    }
    for (tc_section section = TC_FRONT; section < TC_EVERY_STAGE; section++) {
        for (tc_spread spread = TC_DENSE; spread < TC_SPREAD_COUNT; spread++) {
            double read = tc_read_bytes(l, &l->weights[section][spread]);
            bytes[section] += read;
            all += read / l->pipeline;
            held += offloads_weights(l) || (l->masters == TC_MASTERS_SHARDED && l->mixed)
                        ? 0
                        : read / l->shards[spread] / l->pipeline;
        }
    }
    double gathered =
        l->traits.hooks == TC_HOOKS_MODULE ? fmax(REUSED_WEIGHTS, 2 * l->largest_tensor) * l->operand_bytes
        : l->traits.compiler == TC_XLA     ? 2 * l->largest_tensor * l->operand_bytes
                                           : (bytes[TC_FRONT] + bytes[TC_BACK]) / fmin(l->pipeline, 2) +
                                             fmin(2, l->layers) * bytes[TC_BODY] / l->layers;
    tc_step_memory_run(l->step, "gather", TC_EVERY_STAGE, 1, TC_BACKWARD);
    tc_step_allocate(l->step, TC_HOLDS_BUFFERS, NULL, "gathered weights",
                     (tc_size){.fixed = sign * fmin(gathered, all - held)});
}

/* DeepSpeed hooks every module that has weights, an adapter's two among them, and FSDP every layer. */
void tc_lower_hooks(tc_lowering *l) {
    const tc_op *op = l->op;
    const tc_block *block = &l->graph->blocks[op->block];
    double hooks = block->layer && op == &l->graph->ops[block->first_op];
    if (l->traits.hooks == TC_HOOKS_MODULE) {
        bool looped = op->kind == TC_OP_LINEAR && op->linear.experts > 0 && l->traits.loops_over_experts;
        hooks = ((op->weight_count > 0 && !op->detached) + 2 * l->role->adapted) *
                (looped ? (double)op->linear.experts : 1);
    }
    for (tc_pass pass = TC_FORWARD; hooks > 0 && pass <= TC_BACKWARD; pass++) {
        tc_emit_kernel(l, TC_KERNEL_NONE, pass, "ZeRO 3's hooks", TC_CALL_HOOK)->calls = (float)hooks;
    }
}

/* ZeRO 2 scatters each layer's gradients as they appear; ZeRO 3 also gathers its weights before each pass. */
static void lower_section_collectives(tc_lowering *l, tc_section section, tc_spread spread) {
    const tc_job *job = l->job;
    const tc_weights *weights = &l->weights[section][spread];
    bool backward = !l->use.no_gradients, by_module = l->traits.hooks == TC_HOOKS_MODULE;
    double shards = job->zero == 3 ? l->shards[spread] : 1, pieces = section == TC_BODY ? l->layers : 1;
    tc_collective gather = {.bytes = job->zero == 3 ? tc_read_bytes(l, weights) : 0,
                            .ranks = l->shards[spread],
                            .stride = stride_of(l, spread),
                            .pieces = pieces,
                            .transfer = TC_ALL_GATHER,
                            .overlap = TC_BESIDE_LAYERS};
    tc_collective fetch = {.bytes = offloads_weights(l) ? tc_read_bytes(l, weights) / shards : 0,
                           .pieces = pieces,
                           .transfer = TC_PINNED_COPY,
                           .overlap = TC_BESIDE_LAYERS};
    for (tc_pass pass = TC_FORWARD; pass <= (tc_pass)(backward && (section == TC_BODY || by_module));
         pass++) {
        tc_emit_collective(l, pass, TC_TIME_DATA_PARALLEL, "all-gather of weights", gather)->calls = 0;
        tc_emit_collective(l, pass, TC_TIME_OFFLOAD, "weights from the host", fetch);
    }
    if (backward && job->zero >= 2) {
        tc_collective scatter = gather;
        scatter.bytes = trained_bytes(l, weights, true);
        scatter.transfer = TC_REDUCE_SCATTER;
        bool once = tc_holds_whole_gradients(l);
        l->weight = once ? 1 / (double)job->grad_accum : 1;
        tc_emit_collective(l, TC_BACKWARD, TC_TIME_DATA_PARALLEL, "reduce-scatter of gradients", scatter)
            ->calls = 0;
        fetch.bytes = tc_updates_on_host(l) && !once ? scatter.bytes / l->shards[spread] : 0;
        tc_emit_collective(l, TC_BACKWARD, TC_TIME_OFFLOAD, "gradients to the host", fetch);
        l->weight = 1;
    }
}

void tc_lower_pass_collectives(tc_lowering *l) {
    for (tc_section section = TC_FRONT;
         (l->job->zero >= 2 || offloads_weights(l)) && section < TC_EVERY_STAGE; section++) {
        tc_step_kernel_run(l->step, "sharding", section, 1);
        lower_section_collectives(l, section, TC_DENSE);
        lower_section_collectives(l, section, TC_ROUTED);
    }
    const tc_block *layer = &l->graph->blocks[l->last_layer];
    if (l->pipeline > 1 && layer->op_count > 0) {
        double elements = l->graph->ops[layer->first_op + layer->op_count - 1].elements;
        tc_collective send = {.bytes = elements * l->batch * l->operand_bytes / (l->tensor * l->context),
                              .ranks = l->pipeline,
                              .stride = (double)l->job->devices / l->pipeline,
                              .transfer = TC_SEND};
        tc_step_kernel_run(l->step, "pipeline", TC_EVERY_STAGE, (double)l->job->pipeline_interleave);
        tc_emit_collective(l, TC_FORWARD, TC_TIME_PIPELINE_PARALLEL, "send of activations", send);
        send.bytes *= !l->use.no_gradients;
        tc_emit_collective(l, TC_BACKWARD, TC_TIME_PIPELINE_PARALLEL, "send of gradients", send);
    }
}

/* Once a step: replicas sum what sharding has not, and under ZeRO 1 and 2 gather the new weights. */
void tc_lower_exchange(tc_lowering *l, tc_section section) {
    const tc_job *job = l->job;
    for (tc_spread spread = TC_DENSE; spread < TC_SPREAD_COUNT; spread++) {
        const tc_weights *weights = &l->weights[section][spread];
        double shards = l->shards[spread], bytes = trained_bytes(l, weights, true);
        bool by_tensor = l->step->runtime.exchange == TC_EXCHANGE_TENSORS;
        tc_collective sum = {.bytes = bytes / shards,
                             .ranks = l->copies[spread] / shards,
                             .stride = stride_of(l, spread) * shards,
                             .pieces = by_tensor ? weights->tensors : 1,
                             .overlap = TC_BESIDE_BACKWARD};
        tc_emit_collective(l, TC_FORWARD, TC_TIME_DATA_PARALLEL, "all-reduce of gradients", sum);
        tc_collective within = {
            .bytes = bytes, .ranks = shards, .stride = stride_of(l, spread), .overlap = TC_BESIDE_BACKWARD};
        if (job->zero == 1) {
            bool whole = l->traits.exchange == TC_EXCHANGE_AFTER;
            within.transfer = whole ? TC_ALL_REDUCE : TC_REDUCE_SCATTER;
            tc_emit_collective(l, TC_FORWARD, TC_TIME_DATA_PARALLEL,
                               whole ? "all-reduce of gradients" : "reduce-scatter of gradients", within);
        }
        if ((job->zero == 1 || job->zero == 2) && job->optimizer != TC_NO_OPTIMIZER) {
            within.bytes = trained_bytes(l, weights, false);
            within.transfer = TC_ALL_GATHER;
            tc_emit_collective(l, TC_FORWARD, TC_TIME_DATA_PARALLEL, "all-gather of weights", within);
        }
    }
}
