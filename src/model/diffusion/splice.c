#include "model/diffusion/splice.h"

#include <stdlib.h>

typedef struct {
    tc_builder *builder;
    const tc_graph *part;
    const char *frozen_name; /* NULL for the part that is trained */
    const tc_feed *feeds;
    int first_op, first_weight, inputs_seen;
    int *inputs;
    size_t input_capacity;
    tc_text name;
} splice;

static const char *prefixed(splice *at, const char *name) {
    if (!at->frozen_name) {
        return name;
    }
    tc_text_clear(&at->name);
    tc_text_printf(&at->name, "%s%s%s", at->frozen_name, *name ? "." : "", name);
    return tc_text_string(&at->name);
}

static void freeze(tc_op *op) {
    op->detached = op->kind != TC_OP_INPUT;
    op->split = TC_SPLIT_NONE;
    if (op->kind == TC_OP_DROPOUT) {
        op->kind = TC_OP_VIEW;
    } else if (op->kind == TC_OP_ATTENTION) {
        op->attention.dropout = false;
    } else if (op->kind == TC_OP_LINEAR) {
        op->linear.head = false;
    }
}

static void copy_op(splice *at, tc_op op) {
    if (!tc_builder_allocated(at->builder, tc_reserve(&at->inputs, &at->input_capacity,
                                                      (size_t)op.input_count + 1, sizeof *at->inputs))) {
        return;
    }
    for (int i = 0; i < op.input_count; i++) {
        at->inputs[i] = at->first_op + op.inputs[i];
    }
    for (int i = 0; i < op.weight_count; i++) {
        op.weights[i] += at->first_weight;
    }
    op.inputs = at->inputs;
    op.name = prefixed(at, op.name);
    const tc_feed *feed =
        at->feeds && op.kind == TC_OP_INPUT && at->inputs_seen < 2 ? &at->feeds[at->inputs_seen++] : NULL;
    if (feed && feed->count > 0) {
        op.kind = TC_OP_COPY;
        op.inputs = feed->ops;
        op.input_count = feed->count;
        op.detached = true;
    }
    if (at->frozen_name) {
        freeze(&op);
    }
    tc_builder_add(at->builder, &op);
}

static int append(splice *at) {
    tc_builder *builder = at->builder;
    const tc_graph *part = at->part;
    const tc_weight *weight = part->weights;
    at->first_op = builder->graph->op_count;
    if (at->first_weight < builder->graph->weight_count) {
        weight += part->weight_count;
    }
    for (int b = 0; b < part->block_count; b++) {
        tc_block block = part->blocks[b];
        block.name = prefixed(at, block.name);
        block.path = at->frozen_name ? "" : block.path; /* a frozen operator's name starts with its part's */
        block.indexes = NULL;
        block.layer = block.layer && !at->frozen_name;
        block.checkpointed = block.checkpointed && !at->frozen_name;
        tc_builder_begin_block(builder, block);
        for (; weight && weight < part->weights + part->weight_count && weight->block == b; weight++) {
            int index = tc_builder_weight(builder, TC_SHAPE(weight->elements));
            if (index >= 0) {
                builder->graph->weights[index].frozen = weight->frozen || at->frozen_name;
                builder->graph->weights[index].active_share = weight->active_share;
            }
        }
        for (int i = 0; i < block.op_count; i++) {
            copy_op(at, part->ops[block.first_op + i]);
        }
    }
    tc_builder_end_block(builder);
    free(at->inputs);
    tc_text_free(&at->name);
    return builder->status == TC_OK ? builder->graph->op_count - 1 : TC_NO_OP;
}

int tc_splice_frozen(tc_builder *builder, const tc_graph *part, const char *name, int first_weight) {
    return append(&(splice){builder, part, name, .first_weight = first_weight});
}

int tc_splice_trained(tc_builder *builder, const tc_graph *part, const tc_feed feeds[2]) {
    return append(&(splice){builder, part, .feeds = feeds, .first_weight = builder->graph->weight_count});
}
