/* Builds a graph. The first failure sticks and later calls do nothing, so a reader checks once, at the end.
 */
#ifndef TC_MODEL_BUILDER_H
#define TC_MODEL_BUILDER_H

#include "model/graph.h"

typedef struct tc_builder {
    tc_graph *graph;
    tc_status status;
    tc_error *err;
    const char *scope, *label; /* see tc_builder_enter */
    bool block_open;
    bool needs_trace; /* the failure is a config that no row covers, which its own library could build */
    json_t *unknown;  /* the names of unknown operators, as keys */
    size_t op_capacity, weight_capacity, block_capacity;
} tc_builder;

tc_status tc_builder_start(tc_builder *builder, const char *name, tc_error *err);

/* Hands over the graph, or frees it and returns the first failure. */
tc_status tc_builder_finish(tc_graph **out, tc_builder *builder);

/* Records bad input unless something failed before. Returns TC_NO_OP. */
int tc_builder_fail(tc_builder *builder, const char *format, ...) TC_PRINTF(2, 3);

/* Records that memory ran out unless `ok`. Returns `ok`. */
bool tc_builder_allocated(tc_builder *builder, bool ok);

/* Operators and weights between these two belong to the block. Blocks do not nest. */
void tc_builder_begin_block(tc_builder *builder, tc_block block);
void tc_builder_end_block(tc_builder *builder);

/* Declares a trainable weight, which counts even if no operator uses it. Returns its index, or -1. */
int tc_builder_weight(tc_builder *builder, tc_shape shape);

/* Checks and copies an operator, with its name, detail and inputs. Returns its index, or TC_NO_OP. */
int tc_builder_add(tc_builder *builder, const tc_op *op);

/* What follows lies in the module `scope`, which blocks without a path of their own take as theirs. `label`
 * goes before the blocks' names. Either may be NULL. */
void tc_builder_enter(tc_builder *builder, const char *scope, const char *label);

/* Ends the open block, and gives a place to come back to. */
typedef struct tc_builder_mark {
    int ops, weights, blocks;
} tc_builder_mark;

tc_builder_mark tc_builder_here(tc_builder *builder);

/* Takes back the operators since `mark` but keeps their weights and blocks: a module that is loaded and never
 * run. */
void tc_builder_leave_idle(tc_builder *builder, tc_builder_mark mark);

/* A scalar's shape for TC_NO_OP. */
tc_shape tc_builder_shape(const tc_builder *builder, int op);

/* ---- Common operators, with their shapes and weights worked out. `x` is the input. ---- */

int tc_add_input(tc_builder *builder, const char *name, tc_shape shape, bool integer);
int tc_add_linear(tc_builder *builder, const char *name, int x, int64_t outputs, bool bias, tc_split split);
int tc_add_embedding(tc_builder *builder, const char *name, int ids, int64_t rows, int64_t width,
                     tc_split split);

/* `weights` is 0, 1 for a scale, or 2 for a scale and a shift. */
int tc_add_norm(tc_builder *builder, const char *name, int x, tc_norm_kind kind, int weights);
int tc_add_activation(tc_builder *builder, const char *name, int x, const char *function);
bool tc_activation_saves_output(const char *function);

/* Broadcasts as NumPy does. */
int tc_add_elementwise(tc_builder *builder, const char *name, int x, int y, bool multiplies);

/* For kinds that need nothing but a shape: dropout, softmax, rotary, reduce, copy, slice and view. */
int tc_add_simple(tc_builder *builder, tc_op_kind kind, const char *name, int x, tc_shape shape);

#endif
