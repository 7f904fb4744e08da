/* Each operator's number format, storage and part in the backward pass. */
#include "step/lowering.h"

/* Autocast's rules: matmuls in 16 bits, norms and softmax in fp32, and otherwise the widest input. */
static double output_bytes(const tc_lowering *l, const tc_op *op, const tc_role *role, double widest_input) {
    if (op->integer) {
        return 8;
    }
    /* A pipeline's frozen encoders are cast whole, and run outside autocast. */
    if (!l->autocast || l->masters == TC_MASTERS_LAYER || op->detached) {
        return l->operand_bytes;
    }
    switch (op->kind) {
    case TC_OP_LINEAR:
        return role->quantized ? widest_input : 2; /* bitsandbytes casts back to what it was given */
    case TC_OP_CONV:
    case TC_OP_MATMUL:
    case TC_OP_ATTENTION:
    case TC_OP_RECURRENT:
        return 2;
    case TC_OP_NORM:
        return op->norm == TC_NORM_BATCH ? widest_input : 4;
    case TC_OP_ELEMENTWISE:
        return op->weight_count > 0 && !op->in_place ? 4 : widest_input;
    case TC_OP_INPUT:
    case TC_OP_CONSTANT:
    case TC_OP_EMBEDDING:
    case TC_OP_SOFTMAX:
    case TC_OP_ROTARY: /* its tables are in the embeddings' format */
        return 4;
    default:
        return widest_input;
    }
}

static bool is_quantized(const tc_lowering *l, const tc_op *op, const tc_role *role) {
    if (l->job->weight_bits == 0 || l->use.unquantized || op->kind != TC_OP_LINEAR || role->trains > 0 ||
        op->detached) {
        return false;
    }
    /* bitsandbytes replaces linear modules, and fused experts are none. */
    return op->linear.head          ? l->traits.quantizes_head
           : op->linear.experts > 0 ? l->traits.loops_over_experts || l->job->quantize_experts
                                    : true;
}

static void start_role(tc_lowering *l, int index) {
    const tc_op *op = &l->graph->ops[index];
    tc_role *role = &l->roles[index];
    *role = (tc_role){.storage = index,
                      .last_reader = TC_NO_OP,
                      .last_user = TC_NO_OP,
                      .last_gradient = TC_NO_OP,
                      .keeper = TC_NO_OP};
    role->skipped = op->training_only && l->traits.drops_auxiliary_heads;
    if (op->weight_count > 0 && !l->use.frozen) {
        tc_tuning tuning = tc_tuning_of(l->job, l->graph, op);
        role->trains = (float)tuning.trained;
        role->copied = tuning.copied;
        role->reached = (float)tuning.reached;
        role->adapted = l->adapts ? (float)tuning.adapted : 0;
        role->rank = (float)tuning.rank;
        role->adapter_params = tuning.params;
    }
    role->quantized = is_quantized(l, op, role);
}

/* `fed_back` is the share of the repeats whose input comes from the block itself, with a gradient. */
static void read_input(tc_lowering *l, int index, int from, float fed_back) {
    const tc_op *op = &l->graph->ops[index], *input = &l->graph->ops[from];
    tc_role *role = &l->roles[index], *source = &l->roles[from], *storage = &l->roles[source->storage];
    bool outer = input->block != op->block;
    float share = outer && source->takes > 0 ? 1 : source->takes;
    if (outer && fed_back > 0 && tc_is_fed_back(l, op->block, from)) {
        share = fmaxf(share, fed_back);
    }
    share = op->detached || op->integer ? 0 : share;
    const tc_op *earlier = source->last_reader == TC_NO_OP ? NULL : &l->graph->ops[source->last_reader];
    role->skipped |= source->skipped && op->input_count == 1;
    role->passes = fmaxf(role->passes, share);
    role->sibling =
        earlier && op->kind == TC_OP_LINEAR && earlier->kind == TC_OP_LINEAR && earlier->block == op->block;
    /* The pieces of a split are joined, not summed. */
    if (share > 0 && earlier && !(role->sibling && l->traits.fused_projections)) {
        role->summed += (float)((op->kind == TC_OP_VIEW ? op : input)->elements * tc_rank_share(l, input));
    }
    source->absorbed = l->fused && input->readers == 1 && op->kind == TC_OP_ELEMENTWISE &&
                       (input->kind == TC_OP_ACTIVATION || input->kind == TC_OP_DROPOUT);
    source->rebuilt = source->absorbed && input->kind == TC_OP_ACTIVATION && !input->activation.saves_output;
    if (role->adapted > 0 && l->traits.fused_adapters && l->job->lora_dropout == 0 && !l->job->dora) {
        source->rebuilt = input->kind == TC_OP_ELEMENTWISE && input->multiplies && input->input_count == 2 &&
                          input->readers == 1;
    }
    source->last_reader = index;
    if (!role->skipped) {
        storage->last_user = index;
        bool shares_storage = op->kind == TC_OP_VIEW || op->kind == TC_OP_SLICE;
        storage->last_gradient = share > 0 && !shares_storage ? index : storage->last_gradient;
    }
}

static void assign_role(tc_lowering *l, int index, float fed_back) {
    const tc_op *op = &l->graph->ops[index];
    tc_role *role = &l->roles[index];
    double widest = 0;
    for (int i = 0; i < op->input_count; i++) {
        read_input(l, index, op->inputs[i], fed_back);
        if (!l->graph->ops[op->inputs[i]].integer && l->roles[op->inputs[i]].bytes > widest) {
            widest = l->roles[op->inputs[i]].bytes;
        }
    }
    role->bytes = (float)output_bytes(l, op, role, widest > 0 ? widest : 4);
    if ((op->kind == TC_OP_VIEW || op->kind == TC_OP_SLICE || op->in_place) && op->input_count > 0) {
        role->storage = l->roles[op->inputs[0]].storage;
        role->bytes = l->roles[op->inputs[0]].bytes;
    }
    /* A layer that works on the last axis leaves its output that way, and convolutions keep what they get. */
    role->channels_last =
        l->traits.picks_layout
            ? l->conv_dtype != TC_IN_FP32 && l->conv_dtype != TC_IN_FP64
            : l->job->memory_format == TC_CHANNELS_LAST ||
                  (op->shape.rank >= 3 &&
                   (op->kind == TC_OP_LINEAR || (op->kind == TC_OP_NORM && op->norm == TC_NORM_LAYER))) ||
                  (op->input_count > 0 && op->kind != TC_OP_COPY && l->roles[op->inputs[0]].channels_last);
    bool forced = op->kind == TC_OP_INPUT
                      ? l->scenario->harness.input_gradient
                      : op->kind == TC_OP_EMBEDDING && !op->detached && !op->unbatched &&
                            l->traits.inputs_take_gradients && l->job->recompute == TC_RECOMPUTE_FULL;
    role->takes = forced ? 1 : fmaxf(role->passes, fmaxf(role->trains, role->adapted));
    if (l->use.no_gradients) {
        role->takes = role->passes = 0;
    }
}

void tc_assign_roles(tc_lowering *l) {
    const tc_graph *graph = l->graph;
    for (const tc_block *block = graph->blocks; block < graph->blocks + graph->block_count; block++) {
        int end = block->first_op + block->op_count;
        float learning = 0;
        for (int i = block->first_op; i < end; i++) {
            start_role(l, i);
            learning = fmaxf(learning, l->roles[i].reached);
        }
        float fed_back = l->use.no_gradients ? 0 : fmaxf(0, learning - 1 / (float)block->repeat);
        for (int i = block->first_op; i < end; i++) {
            assign_role(l, i, fed_back);
        }
    }
}
