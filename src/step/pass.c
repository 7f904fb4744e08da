/* One micro-batch through a model, block by block. */
#include "step/lowering.h"

/* The share of matmul time that PyTorch's selective policy runs again: it keeps every other matmul, and of a
 * Llama layer's seven the three that it repeats are keys, attention's output and the MLP's way up. */
static const double ALTERNATE_MATMUL_SHARE = 0.35;

double tc_recomputed_share(const tc_lowering *l, int block) {
    const tc_block *found = &l->graph->blocks[block];
    if (l->use.no_gradients) {
        return 0;
    }
    if (l->job->recompute != TC_RECOMPUTE_FULL || (!found->layer && l->marks_layers)) {
        return found->checkpointed;
    }
    return l->job->recompute_share > 0 ? l->job->recompute_share : 1;
}

static double selective_share(const tc_lowering *l, const tc_op *op) {
    if (l->job->recompute != TC_RECOMPUTE_SELECTIVE || tc_section_of(l, op->block) != TC_BODY) {
        return 0;
    }
    bool attends = op->kind == TC_OP_ATTENTION;
    if (tc_selects_attention(l)) {
        return attends;
    }
    if (l->traits.selective == TC_KEEP_MATMULS) {
        return op->kind != TC_OP_LINEAR;
    }
    return attends ? 0 : tc_op_flops(l->graph, op) > 0 ? ALTERNATE_MATMUL_SHARE : 1;
}

/* PyTorch's checkpointing stops as soon as the last tensor that the backward pass needs is there again, and a
 * matmul needs only its inputs. Returns the first operator of the block that is spared. */
static int first_not_repeated(const tc_lowering *l, const tc_block *block) {
    int end = block->first_op + block->op_count;
    if (l->traits.reentrant || !block->layer) {
        return end;
    }
    for (; end > block->first_op; end--) {
        const tc_op *op = &l->graph->ops[end - 1];
        const tc_role *role = &l->roles[end - 1];
        if (op->kind == TC_OP_LINEAR && ((role->adapted == 0 && !role->quantized) || l->job->compile)) {
            return end - 1;
        }
        if (op->kind != TC_OP_VIEW && (op->kind != TC_OP_ELEMENTWISE || op->multiplies)) {
            break;
        }
    }
    return end;
}

/* Of one micro-batch on all the ranks of its replica. */
static double model_flops(const tc_lowering *l, const tc_op *op, const tc_role *role) {
    double flops = tc_op_flops(l->graph, op);
    if (flops == 0) {
        return 0;
    }
    bool weighted = op->kind == TC_OP_LINEAR || op->kind == TC_OP_CONV || op->kind == TC_OP_RECURRENT;
    double gradients = l->use.no_gradients ? 0 : weighted ? role->passes + role->trains : 2 * role->takes;
    double unmasked =
        op->kind == TC_OP_ATTENTION ? tc_visible_keys(&op->attention) / (double)op->attention.keys : 1;
    return flops * unmasked * (1 + gradients) * (op->unbatched ? 1 : l->batch);
}

static void lower_op(tc_lowering *l, int index, double whole_again) {
    static void (*const kinds[])(tc_lowering *, const tc_op *, tc_role *) = {
#define TC_OP(KIND, name, ...) tc_lower_##name,
#include "model/ops.def"
#undef TC_OP
    };
    const tc_op *op = l->op = &l->graph->ops[index];
    tc_role *role = l->role = &l->roles[index];
    if (l->use.no_gradients) {
        role->trains = 0;
    }
    double flops = 0;
    l->cpu_flops = l->cpu ? &flops : NULL;
    l->weight = !role->absorbed;
    kinds[op->kind](l, op, role);
    l->weight = 1;
    if (role->summed > 0) {
        double bytes = role->summed * (op->unbatched ? 1 : l->batch) * l->roles[op->inputs[0]].bytes;
        tc_emit_stream(l, TC_BACKWARD, "sum of gradients", TC_CONTIGUOUSLY, 1, 3 * bytes)->calls = 0;
    }
    l->cpu_flops = NULL;
    if (l->cpu && op->input_count > 0 && op->kind != TC_OP_VIEW) {
        tc_emit_kernel(l, TC_KERNEL_OPERATOR, TC_FORWARD, tc_op_kind_name(op->kind), TC_CALL_OPERATOR)
            ->whole = (tc_operator){l->graph,     op,          op->unbatched ? 1 : l->batch, role->passes,
                                    role->trains, role->takes, flops / (1 + l->again)};
    }
    if (l->job->zero == 3) {
        tc_lower_hooks(l);
    }
    if (l->job->devices > 1) {
        tc_lower_op_collectives(l, whole_again);
    }
}

static void lower_block(tc_lowering *l, int number) {
    const tc_block *block = &l->graph->blocks[number];
    tc_step *step = l->step;
    int spared = first_not_repeated(l, block);
    double recomputed = tc_recomputed_share(l, number), flops = 0;
    tc_step_kernel_run(step, block->name, tc_section_of(l, number), (double)block->repeat);
    for (int i = block->first_op; i < block->first_op + block->op_count; i++) {
        const tc_op *op = &l->graph->ops[i];
        if (!l->roles[i].skipped) {
            bool repeatable =
                i < spared && (l->roles[i].takes > 0 || (block->layer && !op->detached && !op->unbatched));
            l->again = !repeatable || l->use.no_gradients ? 0
                       : recomputed > 0                   ? recomputed
                                                          : selective_share(l, op);
            lower_op(l, i, repeatable ? recomputed : 0);
            flops += step->wants & TC_WANTS_KERNELS ? model_flops(l, op, &l->roles[i]) : 0;
        }
    }
    l->op = NULL;
    l->role = NULL;
    l->again = 0;
    double replicas = l->copies[TC_DENSE] / l->context;
    step->model_flops += flops * (double)block->repeat * replicas *
                         (step->failed ? 0 : step->phases.items[step->phases.count - 1].times);
}

/* What holds up the start of each micro-batch. */
static void lower_feeding(tc_lowering *l) {
    if (l->cpu || l->scenario->harness.kernels_only) {
        return;
    }
    tc_step_kernel_run(l->step, "batch", TC_EVERY_STAGE, 1);
    if (l->traits.waits_each_pass || l->traits.shares_process) {
        tc_emit_kernel(l, TC_KERNEL_NONE, TC_FORWARD, "the trainer's loop",
                       l->traits.waits_each_pass ? TC_CALL_LOOP : TC_CALL_SESSION);
    }
    for (int i = 0; l->job->host_copy && i < l->graph->op_count; i++) {
        const tc_op *op = &l->graph->ops[i];
        if (op->kind == TC_OP_INPUT) {
            tc_emit_collective(
                l, TC_FORWARD, TC_TIME_HOST, "copy of the batch",
                (tc_collective){.bytes = tc_output_bytes(l, op, &l->roles[i]), .transfer = TC_PAGEABLE_COPY});
        }
    }
}

/* Clearing gradients, and adding each micro-batch's to those before it. */
static void lower_accumulation(tc_lowering *l) {
    /* A sum reads two tensors and writes one. A matmul that adds in place reads one more than it otherwise
     * would, and now and then the gradient is cleared. */
    static const double SUM_PASSES = 3, FUSED_PASSES = 1.5;
    if (l->cpu || l->traits.launcher == TC_BY_GRAPH || l->traits.launcher == TC_BY_REPLAY ||
        l->scenario->harness.kernels_only) {
        return;
    }
    double later = 1 - 1 / (double)l->job->grad_accum;
    bool copied = l->traits.keeps_gradients || l->copies[TC_DENSE] > 1;
    double passes = l->traits.fused_accumulation
                        ? FUSED_PASSES
                        : later * SUM_PASSES + (1 - later) * copied * (SUM_PASSES + 1);
    for (tc_section section = TC_FRONT; section < TC_EVERY_STAGE; section++) {
        double bytes = 0, tensors = 0;
        for (tc_spread spread = TC_DENSE; spread < TC_SPREAD_COUNT; spread++) {
            const tc_weights *weights = &l->weights[section][spread];
            for (tc_trained_kind kind = TC_OWN_WEIGHTS; kind < TC_TRAINED_KINDS; kind++) {
                bytes += (weights->trained[kind] - (kind == TC_OWN_WEIGHTS) * weights->untouched) *
                         l->formats[kind].gradient / (tc_holds_whole_gradients(l) ? 1 : l->shards[spread]);
            }
            tensors += weights->tensors;
        }
        if (bytes * passes > 0) {
            tc_step_kernel_run(l->step, "gradients", section, 1);
            tc_emit_stream(l, TC_BACKWARD, "accumulation", TC_AS_GRADIENTS, 1, bytes * passes)->calls =
                (float)(later * tensors / 2);
        }
    }
}

void tc_lower_forward(tc_lowering *l) {
    tc_prepare_loss(l);
    lower_feeding(l);
    for (int block = 0; block < l->graph->block_count; block++) {
        lower_block(l, block);
    }
    tc_lower_gathers(l, 1);
    double offloaded = 0;
    for (int block = 0;
         (l->step->wants & TC_WANTS_MEMORY || l->job->offload_activations) && block < l->graph->block_count;
         block++) {
        offloaded += tc_size_at(tc_forward_lifetimes(l, block), (double)l->job->batch_size);
    }
    if (offloaded > 0) {
        tc_collective copy = {
            .bytes = offloaded, .pieces = l->layers, .transfer = TC_PINNED_COPY, .overlap = TC_BESIDE_LAYERS};
        tc_step_kernel_run(l->step, "offload", TC_BODY, 1);
        tc_emit_collective(l, TC_FORWARD, TC_TIME_OFFLOAD, "activations to the host", copy);
        tc_emit_collective(l, TC_BACKWARD, TC_TIME_OFFLOAD, "activations from the host", copy);
    }
}

void tc_lower_backward(tc_lowering *l) {
    tc_step_memory_run(l->step, "autocast", TC_BODY, 1, TC_BACKWARD);
    tc_step_release(l->step, TC_HOLDS_BUFFERS, NULL, "autocast's cache", (tc_size){.fixed = l->cached_casts});
    if (!l->use.no_gradients) {
        for (int block = l->graph->block_count - 1; l->step->wants & TC_WANTS_MEMORY && block >= 0; block--) {
            tc_backward_lifetimes(l, block);
        }
        lower_accumulation(l);
    }
    tc_lower_gathers(l, -1);
    tc_lower_pass_collectives(l);
}

void tc_lower_pass(tc_lowering *l) {
    tc_lower_forward(l);
    tc_lower_loss(l);
    tc_lower_backward(l);
}
