#include "model/builder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tc_status tc_builder_start(tc_builder *builder, const char *name, tc_error *err) {
    tc_graph *graph = calloc(1, sizeof *graph);
    *builder = (tc_builder){.graph = graph, .err = err};
    if (!graph || !(graph->notes = json_array()) || !(graph->name = tc_arena_copy(&graph->arena, name))) {
        tc_graph_free(graph);
        builder->graph = NULL;
        builder->status = tc_no_memory(err);
    }
    return builder->status;
}

int tc_builder_fail(tc_builder *builder, const char *format, ...) {
    if (builder->status == TC_OK) {
        tc_text message = {0};
        va_list args;
        va_start(args, format);
        tc_text_vprintf(&message, format, args);
        va_end(args);
        builder->status = tc_bad_input(builder->err, "%s", tc_text_string(&message));
        tc_text_free(&message);
    }
    return TC_NO_OP;
}

bool tc_builder_allocated(tc_builder *builder, bool ok) {
    if (!ok && builder->status == TC_OK) {
        builder->status = tc_no_memory(builder->err);
    }
    return ok;
}

static bool has_room(tc_builder *builder, void *items, size_t *capacity, int count, size_t size) {
    if (count >= TC_MAX_OPS) {
        tc_builder_fail(builder,
                        "the model is over the limit of %d operators, weights or blocks; check its sizes",
                        TC_MAX_OPS);
    }
    return builder->status == TC_OK &&
           tc_builder_allocated(builder, tc_reserve(items, capacity, (size_t)count + 1, size));
}

/* "outer.inner" in the arena, up to the first `end` in inner. `outer` may be NULL. */
static const char *joined(tc_builder *builder, const char *outer, const char *inner, const char *end) {
    outer = outer ? outer : "";
    int length = (int)strcspn(inner, end);
    size_t size = strlen(outer) + (size_t)length + sizeof ".";
    char *path = tc_arena_alloc(&builder->graph->arena, size, 1);
    if (tc_builder_allocated(builder, path != NULL)) {
        snprintf(path, size, "%s%s%.*s", outer, *outer && length ? "." : "", length, inner);
    }
    return path;
}

void tc_builder_enter(tc_builder *builder, const char *scope, const char *label) {
    tc_builder_end_block(builder);
    builder->scope = scope ? joined(builder, NULL, scope, "") : NULL;
    builder->label = label ? joined(builder, NULL, label, "") : NULL;
}

void tc_builder_begin_block(tc_builder *builder, tc_block block) {
    enum { MOST_REPEATS = 1000000 };
    tc_graph *graph = builder->graph;
    block.name = block.name ? block.name : "";
    if (block.repeat < 1 || block.repeat > MOST_REPEATS) {
        tc_builder_fail(builder, "%s repeats %lld times; the valid range is 1 to %d", block.name,
                        (long long)block.repeat, MOST_REPEATS);
    }
    if (builder->status != TC_OK ||
        !has_room(builder, &graph->blocks, &builder->block_capacity, graph->block_count, sizeof block)) {
        return;
    }
    if (block.path || builder->scope) {
        block.path = block.path ? joined(builder, NULL, block.path, "")
                                : joined(builder, builder->scope, block.name, " ");
    }
    if (!(block.name = joined(builder, builder->label, block.name, ""))) {
        return;
    }
    block.first_op = graph->op_count;
    block.op_count = 0;
    graph->blocks[graph->block_count++] = block;
    builder->block_open = true;
}

void tc_builder_end_block(tc_builder *builder) {
    builder->block_open = false;
}

/* What stands outside any block gets one that runs once. */
static tc_block *current_block(tc_builder *builder) {
    if (!builder->block_open) {
        tc_builder_begin_block(builder, (tc_block){.repeat = 1});
    }
    return builder->status == TC_OK ? &builder->graph->blocks[builder->graph->block_count - 1] : NULL;
}

static int64_t checked_elements(tc_builder *builder, const char *name, const tc_shape *shape) {
    int64_t elements = 1;
    if (shape->rank < 0 || shape->rank > TC_MAX_RANK) {
        return tc_builder_fail(builder, "%s has %d axes; the limit is %d", name, shape->rank, TC_MAX_RANK);
    }
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dim[i] < 1) {
            return tc_builder_fail(builder, "%s has an axis of size %lld; each must be at least 1", name,
                                   (long long)shape->dim[i]);
        }
        if (!tc_multiply(&elements, elements, shape->dim[i])) {
            return tc_builder_fail(builder,
                                   "%s has over 2^53 elements; check the model's sizes and its input", name);
        }
    }
    return elements;
}

int tc_builder_weight(tc_builder *builder, tc_shape shape) {
    tc_graph *graph = builder->graph;
    int64_t elements = checked_elements(builder, "a weight", &shape);
    const tc_block *block = current_block(builder);
    if (!block || !has_room(builder, &graph->weights, &builder->weight_capacity, graph->weight_count,
                            sizeof(tc_weight))) {
        return -1;
    }
    graph->weights[graph->weight_count] = (tc_weight){.elements = elements,
                                                      .copies = block->shares_weights ? 1 : block->repeat,
                                                      .block = graph->block_count - 1,
                                                      .active_share = 1,
                                                      .op = TC_NO_OP};
    return graph->weight_count++;
}

static bool links_are_valid(const tc_graph *graph, const tc_op *op) {
    bool source = op->kind == TC_OP_INPUT || op->kind == TC_OP_CONSTANT;
    bool valid = op->input_count >= !source && op->weight_count >= 0 &&
                 op->weight_count <= (int)TC_COUNT_OF(op->weights);
    for (int i = 0; valid && i < op->input_count; i++) {
        valid = op->inputs[i] >= 0 && op->inputs[i] < graph->op_count;
    }
    for (int i = 0; valid && i < op->weight_count; i++) {
        valid = op->weights[i] >= 0 && op->weights[i] < graph->weight_count;
    }
    return valid;
}

static void link_op(tc_graph *graph, tc_op *op) {
    bool batched = op->kind == TC_OP_INPUT, divided = false;
    for (int i = 0; i < op->input_count; i++) {
        tc_op *input = &graph->ops[op->inputs[i]];
        input->readers++;
        batched = batched || !input->unbatched;
        divided = divided || input->divided;
        op->training_only = op->training_only || (input->training_only && op->input_count == 1);
    }
    for (int i = 0; i < op->weight_count; i++) {
        tc_weight *weight = &graph->weights[op->weights[i]];
        weight->op = weight->op == TC_NO_OP ? graph->op_count : weight->op;
    }
    op->unbatched = op->unbatched || !batched;
    op->divided = op->split == TC_SPLIT_NONE ? divided : op->split == TC_SPLIT_COLUMNS;
}

/* Every answer lists them. */
static void count_unknown(tc_builder *builder, const char *name) {
    enum { MOST_KINDS = 200 };
    builder->unknown = builder->unknown ? builder->unknown : json_object();
    tc_builder_allocated(builder, json_object_set_new_nocheck(builder->unknown, name, json_null()) == 0);
    if (json_object_size(builder->unknown) > MOST_KINDS) {
        tc_builder_fail(builder,
                        "the model is over the limit of %d kinds of operator that cannot be costed; time it "
                        "with `traincast pilot`",
                        MOST_KINDS);
    }
}

/* A model runs without these kernels too, so the answer names them. */
static void note_kernels(json_t *notes, tc_op_kind kind) {
    if (kind == TC_OP_SELECTIVE_SCAN || kind == TC_OP_CHUNK_SCAN || kind == TC_OP_DELTA_RULE) {
        tc_note(notes,
                "Install %s and causal-conv1d: this is the cost of their kernels, and the fallback needs "
                "more time and memory.",
                kind == TC_OP_DELTA_RULE ? "flash-linear-attention" : "mamba-ssm");
    } else if (kind == TC_OP_INDEXER) {
        tc_note(notes, "Sparse attention's indexer is costed as a fused kernel; transformers' own code holds "
                       "every head's scores in fp32.");
    }
}

int tc_builder_add(tc_builder *builder, const tc_op *op) {
    tc_graph *graph = builder->graph;
    tc_op copy = *op;
    const char *name = op->name ? op->name : "";
    copy.elements = (double)checked_elements(builder, name, &op->shape);
    if (builder->status == TC_OK && !links_are_valid(graph, op)) {
        return tc_builder_fail(builder, "%s takes an input or weight that nothing before it makes", name);
    }
    if (builder->status == TC_OK && !tc_op_is_sound(graph, op)) {
        return tc_builder_fail(builder, "%s has sizes that are not positive or do not suit its input", name);
    }
    note_kernels(graph->notes, op->kind);
    if (op->kind == TC_OP_UNKNOWN) {
        count_unknown(builder, op->detail ? op->detail : name);
    }
    tc_block *block = current_block(builder);
    if (!block || !has_room(builder, &graph->ops, &builder->op_capacity, graph->op_count, sizeof copy)) {
        return TC_NO_OP;
    }
    int *inputs = tc_arena_alloc(&graph->arena, (size_t)op->input_count, sizeof *inputs);
    copy.name = tc_arena_copy(&graph->arena, name);
    copy.detail = op->detail ? tc_arena_copy(&graph->arena, op->detail) : NULL;
    if (!tc_builder_allocated(builder, inputs && copy.name && (copy.detail || !op->detail))) {
        return TC_NO_OP;
    }
    for (int i = 0; i < op->input_count; i++) {
        inputs[i] = op->inputs[i];
    }
    copy.inputs = inputs;
    copy.block = graph->block_count - 1;
    copy.readers = 0;
    link_op(graph, &copy);
    block->op_count++;
    graph->ops[graph->op_count] = copy;
    return graph->op_count++;
}

tc_builder_mark tc_builder_here(tc_builder *builder) {
    const tc_graph *graph = builder->graph;
    tc_builder_end_block(builder);
    return (tc_builder_mark){graph->op_count, graph->weight_count, graph->block_count};
}

void tc_builder_leave_idle(tc_builder *builder, tc_builder_mark mark) {
    tc_graph *graph = builder->graph;
    for (int i = mark.weights; i < graph->weight_count; i++) {
        tc_weight *weight = &graph->weights[i];
        if (weight->op != TC_NO_OP) {
            const tc_op *op = &graph->ops[weight->op];
            const tc_block *block = &graph->blocks[op->block];
            char index[16];
            snprintf(index, sizeof index, "%d", block->indexes ? *block->indexes : block->first_index);
            weight->module = joined(
                builder, block->layer ? joined(builder, block->path, index, "") : block->path, op->name, "");
            weight->linear = op->kind == TC_OP_LINEAR && op->weights[0] == i ? op->linear : (tc_linear){0};
        }
        weight->op = TC_NO_OP;
    }
    for (int index = mark.ops; index < graph->op_count; index++) {
        const tc_op *op = &graph->ops[index];
        for (int i = 0; i < op->input_count; i++) {
            graph->ops[op->inputs[i]].readers--;
        }
    }
    graph->op_count = mark.ops;
    for (int index = mark.blocks; index < graph->block_count; index++) {
        tc_block *block = &graph->blocks[index];
        block->first_op = mark.ops;
        block->op_count = 0;
        block->layer = false;
    }
    tc_builder_end_block(builder);
}

tc_shape tc_builder_shape(const tc_builder *builder, int op) {
    return builder->status == TC_OK && op >= 0 ? builder->graph->ops[op].shape : (tc_shape){0};
}

tc_status tc_builder_finish(tc_graph **out, tc_builder *builder) {
    if (builder->status == TC_OK && builder->graph->op_count < 2) {
        tc_builder_fail(builder, "the model has no layers; give it at least one");
    }
    if (builder->status == TC_OK && tc_graph_counts(builder->graph).params > (double)TC_MAX_COUNT) {
        tc_builder_fail(builder, "the model has over 2^53 parameters; check its sizes");
    }
    if (builder->status == TC_OK) {
        *out = builder->graph;
    } else {
        tc_graph_free(builder->graph);
    }
    json_decref(builder->unknown);
    builder->graph = NULL;
    return builder->status;
}
