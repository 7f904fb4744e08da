#include "cost/saved.h"

#include "cost/attention.h"

#include <math.h>

/* The share of a layer that PyTorch's selective policy keeps. */
static const double SELECTIVE_KEPT_SHARE = 0.45;

static double elements_of(const tc_recipe *recipe, int index) {
    const tc_op *op = &recipe->graph->ops[index];
    return op->unbatched ? 0 : op->elements * tc_rank_share(recipe, op);
}

static double bytes_of(const tc_recipe *recipe, int index) {
    return elements_of(recipe, index) * recipe->roles[index].bytes;
}

/* A tensor that several operators save, or that is a view of another, is counted once. */
static double keep(tc_recipe *recipe, int index) {
    int storage = recipe->roles[index].storage;
    bool kept = recipe->roles[storage].kept;
    recipe->roles[storage].kept = true;
    return kept ? 0 : bytes_of(recipe, storage);
}

/* A product saves its operand as it reads it. Each cast is a copy of its own. */
static double keep_operand(tc_recipe *recipe, int index, const tc_role *reader) {
    if (recipe->roles[index].bytes <= recipe->product_bytes || recipe->fp32_base) {
        return keep(recipe, index);
    }
    return reader->sibling && recipe->job->compile ? 0 : elements_of(recipe, index) * recipe->product_bytes;
}

static double product_saved(tc_recipe *recipe, const tc_op *op, const tc_role *role) {
    int input = op->inputs[0];
    bool fp8 = recipe->job->precision == TC_FP8 && op->kind == TC_OP_LINEAR && !op->linear.head;
    double bytes = 0;
    if (role->trains && fp8) {
        bytes = role->sibling ? 0 : elements_of(recipe, input);
    } else if (role->trains) {
        bytes = keep_operand(recipe, input, role);
    }
    if (role->adapted) {
        /* peft casts the input to its fp32 adapter; autocast turns it back. */
        bool copied = !recipe->job->compile && recipe->roles[input].bytes < 4;
        double rows = elements_of(recipe, input) / (double)op->linear.inputs;
        bytes += (copied ? elements_of(recipe, input) * (recipe->mixed ? 2 : 4) : keep(recipe, input)) +
                 rows * (double)recipe->job->lora_rank * 4;
    }
    return bytes;
}

static double score_bytes(const tc_recipe *recipe, const tc_op *op, const tc_role *role) {
    if (tc_flash_version(recipe, op) > 0) {
        return 0;
    }
    tc_attention_share share = tc_attention_share_of(recipe, op);
    double e = role->bytes, softmax = share.fp32_softmax ? 4 : e;
    /* Dropout adds its mask and its output; without it, only a cast makes a second copy. */
    return share.scores * (softmax + (op->attention.dropout ? 1 + e : share.fp32_softmax ? e : 0));
}

static double attention_saved(tc_recipe *recipe, int index) {
    const tc_op *op = &recipe->graph->ops[index];
    const tc_role *role = &recipe->roles[index];
    tc_attention_share share = tc_attention_share_of(recipe, op);
    if (tc_flash_version(recipe, op) == 0) {
        return (share.query_elements + share.expanded_elements) * role->bytes + score_bytes(recipe, op, role);
    }
    /* Grouped keys and values are repeated first, unless the kernel takes them as they are. */
    bool repeats = recipe->job->attention == TC_SDPA && (recipe->flash == 1 || recipe->version < 205);
    double keys = repeats ? share.expanded_elements : share.key_value_elements;
    return (share.query_elements + keys) * role->bytes + 4 * share.heads * share.queries +
           keep(recipe, index);
}

static double norm_saved(tc_recipe *recipe, int index) {
    const tc_op *op = &recipe->graph->ops[index];
    const tc_role *role = &recipe->roles[index];
    double elements = elements_of(recipe, index), input_bytes = recipe->roles[op->inputs[0]].bytes;
    if (op->norm == TC_NORM_RMS && !recipe->fused) {
        /* The input in fp32, and the normalised tensor if the scale is trained. */
        return (input_bytes >= 4 ? keep(recipe, op->inputs[0]) : 4 * elements) +
               role->trains * elements * input_bytes;
    }
    return input_bytes < role->bytes && !recipe->job->compile ? elements * role->bytes
                                                              : keep(recipe, op->inputs[0]);
}

static double activation_saved(tc_recipe *recipe, int index) {
    const tc_op *op = &recipe->graph->ops[index];
    if (op->activation.saves_output) {
        return keep(recipe, index);
    }
    if (op->in_place) {
        return bytes_of(recipe, index); /* autograd clones the input */
    }
    /* Spelt out, about every other kernel saves a tensor. */
    double more = recipe->fused ? 0 : fmax(0, floor(op->activation.kernels / 2.0) - 1);
    return keep(recipe, op->inputs[0]) + more * bytes_of(recipe, index);
}

/* Each factor is saved for the other's gradient. */
static double factors_saved(tc_recipe *recipe, const tc_op *op, const tc_role *role) {
    double bytes = 0;
    for (int i = 0; i < op->input_count; i++) {
        int other = op->inputs[(i + 1) % op->input_count];
        bool needed = role->trains ||
                      (op->input_count > 1 && (recipe->roles[other].takes_grad || other == op->inputs[i]));
        if (needed && !recipe->roles[op->inputs[i]].absorbed) {
            bytes += op->kind == TC_OP_MATMUL ? keep_operand(recipe, op->inputs[i], role)
                                              : keep(recipe, op->inputs[i]);
        }
    }
    return bytes;
}

static double op_saved(tc_recipe *recipe, int index) {
    const tc_op *op = &recipe->graph->ops[index];
    const tc_role *role = &recipe->roles[index];
    if (role->skipped || !role->takes_grad) {
        return op->kind == TC_OP_INPUT ? keep(recipe, index) : 0;
    }
    switch (op->kind) {
    case TC_OP_LINEAR:
    case TC_OP_CONV:
        return product_saved(recipe, op, role);
    case TC_OP_MATMUL:
        return factors_saved(recipe, op, role);
    case TC_OP_ELEMENTWISE:
        return op->multiplies ? factors_saved(recipe, op, role) : 0;
    case TC_OP_ATTENTION:
        return attention_saved(recipe, index);
    case TC_OP_RECURRENT: {
        /* cuDNN's reserve: every gate and the state, at every step. */
        static const double tensors[] = {[TC_CELL_SIMPLE] = 2, [TC_CELL_GRU] = 6, [TC_CELL_LSTM] = 6};
        return keep(recipe, op->inputs[0]) +
               tensors[op->recurrent.cell] * op->recurrent.steps * op->recurrent.units * role->bytes;
    }
    case TC_OP_NORM:
        return norm_saved(recipe, index);
    case TC_OP_ACTIVATION:
        return activation_saved(recipe, index);
    case TC_OP_SOFTMAX:
        return keep(recipe, index);
    case TC_OP_DROPOUT:
        return elements_of(recipe, index);
    case TC_OP_POOL:
        return keep(recipe, op->inputs[0]) +
               (op->window.maximum && !recipe->tensorflow ? 8 * elements_of(recipe, index) : 0);
    case TC_OP_COMBINE:
    case TC_OP_UNKNOWN:
        return keep(recipe, op->inputs[0]);
    default:
        return 0;
    }
}

static double op_scratch(const tc_recipe *recipe, int index, double experts) {
    const tc_op *op = &recipe->graph->ops[index];
    const tc_calibration *c = recipe->c;
    const tc_role *role = &recipe->roles[index];
    if (role->skipped || op->readers == 0 || role->storage != index) {
        return 0;
    }
    if (op->kind == TC_OP_ATTENTION && tc_flash_version(recipe, op) == 0) {
        tc_attention_share share = tc_attention_share_of(recipe, op);
        return share.scores * c->scratch_score_bytes * (share.fp32_softmax || role->bytes > 2 ? 1 : 0.5);
    }
    double tensors = c->scratch_tensors + (op->kind == TC_OP_CONV ? c->conv_workspace : 0);
    /* PyTorch's models take their experts one at a time. */
    return tensors * bytes_of(recipe, index) / (recipe->megatron ? 1 : experts);
}

static bool is_causal(const tc_graph *graph) {
    const tc_op *op = graph->ops + graph->op_count - 1;
    while (op > graph->ops && !(op->kind == TC_OP_ATTENTION && op->attention.causal)) {
        op--;
    }
    return op > graph->ops;
}

static void count_loss(tc_saved *saved, const tc_recipe *recipe) {
    const tc_job *job = recipe->job;
    const tc_calibration *c = recipe->c;
    int output = recipe->graph->op_count - 1;
    double logits = elements_of(recipe, output), bytes = recipe->roles[output].bytes;
    if (job->chunked_loss) {
        /* An eighth at a time, with its fp32 copies. */
        saved->loss_peak = logits * (bytes + c->logit_peak_bytes) / 8;
        return;
    }
    bool fused = job->fused_loss || job->compile;
    double peak = recipe->legacy     ? c->legacy_logit_peak_bytes
                  : recipe->megatron ? c->megatron_logit_peak_bytes
                  : job->fused_loss  ? c->fused_logit_peak_bytes
                  : job->compile     ? c->compiled_logit_peak_bytes
                                     : c->logit_peak_bytes * fmax(bytes, 4) / 4;
    saved->logits = logits * bytes;
    /* The losses of language models that generate raise the logits to fp32; the rest take them as they are.
     */
    saved->loss_kept =
        fused ? 0 : logits * (recipe->mixed || is_causal(recipe->graph) ? fmax(bytes, 4) : bytes);
    saved->loss_peak = fmax(logits * peak, saved->loss_kept);
}

static void count_block(tc_saved *saved, tc_recipe *recipe, int number) {
    const tc_block *block = &recipe->graph->blocks[number];
    tc_section section = tc_section_of(recipe, number);
    double all = 0, scores = 0, outputs = 0, experts = 1, scratch = 0, overshoot = 0;
    int last = block->first_op + block->op_count - 1;
    for (int i = block->first_op; i <= last; i++) {
        const tc_op *op = &recipe->graph->ops[i];
        experts = op->kind == TC_OP_DISPATCH  ? (double)op->experts / recipe->expert
                  : op->kind == TC_OP_COMBINE ? 1
                                              : experts;
        double bytes = op_saved(recipe, i), needs = op_scratch(recipe, i, experts);
        all += bytes;
        outputs += bytes_of(recipe, i);
        scores += op->kind == TC_OP_ATTENTION && recipe->roles[i].takes_grad
                      ? score_bytes(recipe, op, &recipe->roles[i])
                      : 0;
        scratch = fmax(scratch, needs);
        overshoot = fmax(overshoot - bytes, needs);
    }
    double segments =
        recipe->marks_layers ? 1 : fmax(1, recipe->layers * block->op_count / recipe->graph->op_count);
    double kept = all;
    if (block->op_count > 0 && tc_is_recomputed(recipe, number)) {
        kept =
            fmin(all, recipe->marks_layers ? bytes_of(recipe, last) : segments * outputs / block->op_count);
    } else if (section == TC_BODY && recipe->job->recompute == TC_RECOMPUTE_SELECTIVE) {
        kept = tc_recomputes_attention_only(recipe) ? all - scores : all * SELECTIVE_KEPT_SHARE;
    }
    saved->kept[section] += kept * (double)block->repeat;
    /* The last segment of the backward pass needs its activations, whether they were kept or are rebuilt. */
    double last_segment = fmin(all / segments + scratch, all + overshoot);
    saved->backward = fmax(saved->backward, section == TC_BACK ? scratch : last_segment);
    double freed = section == TC_BACK ? 0 : kept * (double)block->repeat, dropped = all - kept;
    saved->overshoot =
        fmax(saved->overshoot - freed, fmin(dropped / segments + scratch, dropped + overshoot));
    if (block->layer && block->op_count > 0) {
        saved->gathered += bytes_of(recipe, last) * recipe->tensor * (double)block->repeat;
    }
}

tc_saved tc_count_saved(tc_recipe *recipe) {
    tc_saved saved = {0};
    for (int i = 0; i < recipe->graph->block_count; i++) {
        count_block(&saved, recipe, i);
    }
    count_loss(&saved, recipe);
    return saved;
}
