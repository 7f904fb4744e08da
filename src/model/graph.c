#include "model/graph.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

double tc_shape_elements(const tc_shape *shape) {
    double elements = 1;
    for (int i = 0; i < shape->rank; i++) {
        elements *= (double)shape->dim[i];
    }
    return elements;
}

int64_t tc_shape_last(const tc_shape *shape) {
    return shape->rank > 0 ? shape->dim[shape->rank - 1] : 1;
}

json_t *tc_shape_to_json(const tc_shape *shape) {
    json_t *array = json_array();
    for (int i = 0; i < shape->rank; i++) {
        json_array_append_new(array, json_integer(shape->dim[i]));
    }
    return array;
}

void tc_shape_write(tc_text *out, const tc_shape *shape) {
    tc_text_puts(out, shape->rank == 0 ? "()" : "");
    for (int i = 0; i < shape->rank; i++) {
        tc_text_puts(out, i > 0 ? "x" : "");
        if (shape->dim[i] > 0) {
            tc_text_printf(out, "%lld", (long long)shape->dim[i]);
        } else {
            tc_text_puts(out, "?");
        }
    }
}

bool tc_shape_equal(const tc_shape *a, const tc_shape *b) {
    return a->rank == b->rank && memcmp(a->dim, b->dim, (size_t)a->rank * sizeof *a->dim) == 0;
}

bool tc_shape_insert(tc_shape *shape, int axis, int64_t size) {
    if (shape->rank == TC_MAX_RANK) {
        return false;
    }
    memmove(shape->dim + axis + 1, shape->dim + axis, (size_t)(shape->rank++ - axis) * sizeof size);
    shape->dim[axis] = size;
    return true;
}

void tc_shape_remove(tc_shape *shape, int axis) {
    memmove(shape->dim + axis, shape->dim + axis + 1, (size_t)(--shape->rank - axis) * sizeof *shape->dim);
}

bool tc_shape_broadcast(tc_shape *out, const tc_shape *a, const tc_shape *b) {
    tc_shape shape = a->rank >= b->rank ? *a : *b;
    bool joins = true;
    for (int back = 1; back <= a->rank && back <= b->rank; back++) {
        int64_t left = a->dim[a->rank - back], right = b->dim[b->rank - back];
        joins = joins && (left == right || left == 1 || right == 1);
        shape.dim[shape.rank - back] = left == 1 ? right : left;
    }
    *out = shape;
    return joins;
}

static int64_t clamp_position(int64_t position, int64_t size, bool backward) {
    position += position < 0 ? size : 0;
    return position < 0 ? -backward : position >= size ? size - backward : position;
}

int64_t tc_slice_size(int64_t *start, int64_t stop, int64_t step, int64_t size) {
    *start = clamp_position(*start, size, step < 0);
    int64_t span = clamp_position(stop, size, step < 0) - *start;
    if (step < 0) {
        return span < 0 ? (span + 1) / step + 1 : 0;
    }
    return span > 0 ? (span - 1) / step + 1 : 0;
}

int64_t tc_nearest_divisor(int64_t number, int64_t wanted) {
    enum { MOST_TRIES = 1 << 16 };
    int64_t best = 1;
    for (int64_t low = 1; low <= MOST_TRIES && low * low <= number; low++) {
        int64_t pair[] = {low, number / low};
        for (int i = 0; number % low == 0 && i < 2; i++) {
            int64_t gain = llabs(best - wanted) - llabs(pair[i] - wanted);
            best = gain > 0 || (gain == 0 && pair[i] < best) ? pair[i] : best;
        }
    }
    return best;
}

void tc_graph_free(tc_graph *graph) {
    if (!graph) {
        return;
    }
    free(graph->ops);
    free(graph->weights);
    free(graph->blocks);
    json_decref(graph->notes);
    json_decref(graph->job_defaults);
    json_decref(graph->facts);
    tc_arena_free(&graph->arena);
    free(graph);
}

tc_counts tc_graph_counts(const tc_graph *graph) {
    tc_counts counts = {0};
    for (int i = 0; i < graph->weight_count; i++) {
        const tc_weight *weight = &graph->weights[i];
        double elements = (double)weight->elements * (double)weight->copies;
        counts.params += elements;
        counts.active_params += round(elements * weight->active_share);
        counts.trainable_params += weight->frozen ? 0 : elements;
    }
    for (int i = 0; i < graph->op_count; i++) {
        const tc_op *op = &graph->ops[i];
        if (!op->training_only) {
            counts.forward_flops += tc_op_flops(graph, op) * (double)graph->blocks[op->block].repeat;
        }
    }
    for (int i = 0; i < graph->block_count; i++) {
        counts.layers += graph->blocks[i].layer ? graph->blocks[i].repeat : 0;
    }
    return counts;
}

bool tc_graph_takes_sequence(const tc_graph *graph) {
    for (int i = 0; (graph->input.rank == 1 || graph->input.rank == 2) && i < graph->op_count; i++) {
        const tc_op *op = &graph->ops[i];
        bool mixes_steps = op->kind == TC_OP_RECURRENT || op->kind == TC_OP_ATTENTION ||
                           (op->kind == TC_OP_CONV && op->window.axes == 1);
        if (graph->input.rank == 1 ? op->kind == TC_OP_EMBEDDING : mixes_steps) {
            return true;
        }
    }
    return false;
}
