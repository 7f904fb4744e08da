/* What follows from the rows of ops.def: each kind's name, FLOPs and sound sizes. */
#include "model/graph.h"

#include <math.h>

static double no_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph, (void)op;
    return 0;
}

static double linear_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return 2 * op->elements * (double)op->linear.inputs;
}

static double conv_flops(const tc_graph *graph, const tc_op *op) {
    const tc_op *input = &graph->ops[op->inputs[0]];
    /* A transposed convolution applies its kernel once for each element of its input. */
    double applications = op->window.transposed ? input->elements : op->elements;
    double channels = (double)(op->window.transposed ? op : input)->shape.dim[0] / (double)op->window.groups;
    double flops = 2 * applications * channels;
    for (int i = 0; i < op->window.axes; i++) {
        flops *= (double)op->window.kernel[i];
    }
    return flops;
}

static double matmul_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return 2 * op->elements * (double)op->matmul_depth;
}

static double attention_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    const tc_attention *attention = &op->attention;
    return 2.0 * attention->groups * attention->heads * attention->queries * attention->keys *
           (attention->key_width + attention->value_width);
}

static double recurrent_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    static const double gates[] = {[TC_CELL_SIMPLE] = 1, [TC_CELL_GRU] = 3, [TC_CELL_LSTM] = 4};
    return 2 * gates[op->recurrent.cell] * op->recurrent.steps * op->recurrent.units *
           (op->recurrent.inputs + op->recurrent.units);
}

/* Reading the state out is the only product; updating it is elementwise. */
static double selective_scan_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return 2.0 * op->scan.steps * op->scan.heads * op->scan.key_width * op->scan.value_width;
}

static double padded_steps(const tc_scan *scan) {
    return ceil((double)scan->steps / (double)scan->chunk) * (double)scan->chunk;
}

/* Dao and Gu 2024, listing 1: attention within each chunk, then each chunk's state written and read. As in
 * PyTorch's count, each head has its own scores, although the fused kernel shares them within a group. */
static double chunk_scan_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    const tc_scan *scan = &op->scan;
    double chunk = (double)scan->chunk, key = (double)scan->key_width, value = (double)scan->value_width;
    return 2 * padded_steps(scan) * scan->heads * (chunk * (key + value) + 2 * key * value);
}

/* Yang, Kautz and Hatamizadeh 2025, section 3.3. Within a chunk: K K', Q K' and W over keys, U and the
 * weighted sum over values. With the state: W S, Q S and its update. */
static double delta_rule_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    const tc_scan *scan = &op->scan;
    double chunk = (double)scan->chunk, key = (double)scan->key_width, value = (double)scan->value_width;
    return 2 * padded_steps(scan) * scan->heads * (chunk * (3 * key + 2 * value) + 3 * key * value);
}

static double short_conv_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return 2 * op->elements * (double)op->taps;
}

/* Each head's scores, and their weighted sum over the heads. */
static double indexer_flops(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    const tc_attention *index = &op->attention;
    return 2.0 * index->queries * index->keys * index->heads * (index->key_width + 1);
}

static bool is_size(int64_t size) {
    return size >= 1 && size <= TC_MAX_COUNT;
}

static bool no_sizes(const tc_graph *graph, const tc_op *op) {
    (void)graph, (void)op;
    return true;
}

static bool linear_is_sound(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return is_size(op->linear.inputs) && is_size(op->linear.outputs) && op->linear.experts >= 0;
}

static bool window_is_sound(const tc_graph *graph, const tc_op *op) {
    const tc_window *window = &op->window;
    const tc_shape *input = &graph->ops[op->inputs[0]].shape;
    bool valid =
        window->axes >= 1 && window->axes <= 3 && input->rank > window->axes && op->shape.rank > window->axes;
    for (int i = 0; valid && i < window->axes; i++) {
        valid = is_size(window->kernel[i]) && is_size(window->stride[i]);
    }
    return valid && (op->kind == TC_OP_POOL || (window->groups >= 1 && input->dim[0] % window->groups == 0 &&
                                                op->shape.dim[0] % window->groups == 0));
}

static bool matmul_is_sound(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return is_size(op->matmul_depth);
}

static bool indexer_is_sound(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    const tc_attention *index = &op->attention;
    return is_size(index->heads) && is_size(index->key_width) && is_size(index->queries) &&
           is_size(index->keys);
}

static bool attention_is_sound(const tc_graph *graph, const tc_op *op) {
    const tc_attention *attention = &op->attention;
    return indexer_is_sound(graph, op) && is_size(attention->groups) && is_size(attention->kv_heads) &&
           is_size(attention->value_width) && attention->window >= 0;
}

static bool recurrent_is_sound(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return (unsigned)op->recurrent.cell <= TC_CELL_LSTM && is_size(op->recurrent.steps) &&
           is_size(op->recurrent.inputs) && is_size(op->recurrent.units);
}

static bool norm_is_sound(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return (unsigned)op->norm <= TC_NORM_GROUP;
}

static bool routing_is_sound(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return is_size(op->experts);
}

static bool scan_is_sound(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    const tc_scan *scan = &op->scan;
    return is_size(scan->steps) && is_size(scan->heads) && is_size(scan->key_heads) &&
           is_size(scan->key_width) && is_size(scan->value_width);
}

static bool chunked_scan_is_sound(const tc_graph *graph, const tc_op *op) {
    return scan_is_sound(graph, op) && is_size(op->scan.chunk);
}

static bool short_conv_is_sound(const tc_graph *graph, const tc_op *op) {
    (void)graph;
    return is_size(op->taps);
}

static const struct {
    const char *name;
    double (*flops)(const tc_graph *graph, const tc_op *op);
    bool (*is_sound)(const tc_graph *graph, const tc_op *op);
} kinds[TC_OP_KIND_COUNT] = {
#define TC_OP(KIND, name, flops, is_sound) {#name, flops, is_sound},
#include "model/ops.def"
#undef TC_OP
};

const char *tc_op_kind_name(tc_op_kind kind) {
    return kinds[kind].name;
}

double tc_op_flops(const tc_graph *graph, const tc_op *op) {
    return kinds[op->kind].flops(graph, op);
}

bool tc_op_is_sound(const tc_graph *graph, const tc_op *op) {
    return (unsigned)op->kind < TC_OP_KIND_COUNT && kinds[op->kind].is_sound(graph, op);
}
