/* Scans, short convolutions and sparse attention's indexer, each as the fused kernels that GPUs run it with:
 * mamba-ssm 2.3, causal-conv1d and flash-linear-attention 0.6. The kernels and saved tensors follow their
 * source; no measurement has checked the times. */
#include "step/lowering.h"

enum { FP32_BYTES = 4, GATED_INPUTS = 5 };

/* One rank's part of a scan, in a micro-batch. */
typedef struct {
    double chunks; /* of all sequences and heads */
    double chunk, key, value;
    double inputs, output; /* bytes */
} scan_sizes;

static scan_sizes sizes_of(const tc_lowering *l, const tc_op *op, const tc_role *role) {
    const tc_scan *scan = &op->scan;
    scan_sizes s = {.chunk = fmax(1, (double)scan->chunk),
                    .key = (double)scan->key_width,
                    .value = (double)scan->value_width,
                    .output = tc_output_bytes(l, op, role)};
    double heads = tc_elements(l, op) / ((double)scan->steps * s.value);
    s.chunks = heads * ceil((double)scan->steps / s.chunk);
    for (int i = 0; i < op->input_count; i++) {
        s.inputs += tc_input_bytes(l, op, i);
    }
    return s;
}

/* A Triton kernel, or a CUDA one behind a Python function, which no compiler fuses further. */
static void emit_pass(tc_lowering *l, tc_pass pass, const char *name, double launches, double bytes) {
    tc_kernel *kernel = tc_emit_stream(l, pass, name, TC_BY_ROWS, launches, bytes);
    kernel->call = TC_CALL_PYTHON;
    kernel->stream.fusible = false;
}

/* `count` small products in each of so many kernels of each pass. */
static void emit_products(tc_lowering *l, const char *name, tc_matmul products, double forward,
                          double backward) {
    products.dtype = l->dtype;
    tc_emit_matmul(l, TC_FORWARD, name, products, forward)->call = TC_CALL_PYTHON;
    tc_emit_matmul(l, TC_BACKWARD, name, products, backward * l->role->takes)->call = TC_CALL_PYTHON;
}

/* Its last input of a sample's own is the gate. Others, such as A, serve the whole batch. */
static bool is_gated(const tc_lowering *l, const tc_op *op) {
    int batched = 0;
    for (int i = 0; i < op->input_count; i++) {
        batched += !tc_input(l, op, i)->unbatched;
    }
    return batched == GATED_INPUTS;
}

/* Mamba's functions save the projection before their convolution, and the scan's result before its gate. They
 * compute the convolution, Mamba 1's steps, and the output layer's input again. */
static void keep_as_mamba(tc_lowering *l, const tc_op *op, tc_role *role) {
    bool whole = is_gated(l, op);
    for (int i = 0; i < op->input_count; i++) {
        const tc_op *storage = &l->graph->ops[l->roles[op->inputs[i]].storage];
        if (!whole || storage->kind != TC_OP_SHORT_CONV) {
            tc_keep(l, op->inputs[i], role->takes);
        }
    }
    tc_keep_bytes(l, role->takes * tc_output_bytes(l, op, role));
    role->rebuilt = whole && op->readers == 1;
    if (whole) {
        emit_pass(l, TC_BACKWARD, "convolution again", 1, 2 * tc_input_bytes(l, op, 0));
    }
}

/* One block of threads takes each channel, so every channel reads B and C, and adds to their fp32 gradients.
 * The L2 cache serves that, at about three times the memory's rate. */
void tc_lower_selective_scan(tc_lowering *l, const tc_op *op, tc_role *role) {
    static const double CACHE_SPEEDUP = 3;
    scan_sizes s = sizes_of(l, op, role);
    double shared = 2 * s.chunks * s.key / CACHE_SPEEDUP;
    emit_pass(l, TC_FORWARD, "selective scan", 1, s.inputs + 2 * s.output + shared * role->bytes);
    emit_pass(l, TC_BACKWARD, "selective scan", 1,
              2 * s.inputs + 3 * s.output + shared * (role->bytes + FP32_BYTES));
    keep_as_mamba(l, op, role);
    tc_scratch(l, TC_BACKWARD, tc_sized(l, op, 2 * s.output));
}

/* Scores within each chunk, their sums over values, and each chunk's fp32 state written, passed on and read.
 * Going backward, scores and states are made again, and each product has two gradients. */
static void lower_chunks(tc_lowering *l, const tc_op *op, scan_sizes s) {
    double groups = s.chunks * (double)op->scan.key_heads / (double)op->scan.heads;
    double states = s.chunks * s.key * s.value * FP32_BYTES, scores = groups * s.chunk * s.chunk * FP32_BYTES;
    emit_products(l, "chunk scores", (tc_matmul){groups, s.chunk, s.chunk, s.key}, 1, 3);
    emit_products(l, "chunk sums", (tc_matmul){s.chunks, s.chunk, s.value, s.chunk}, 1, 2);
    emit_products(l, "chunk states", (tc_matmul){s.chunks, s.value, s.key, s.chunk}, 1, 3);
    emit_products(l, "state outputs", (tc_matmul){s.chunks, s.chunk, s.value, s.key}, 1, 2);
    emit_pass(l, TC_FORWARD, "state passing", 2, 2 * states);
    emit_pass(l, TC_BACKWARD, "state passing", 4, 5 * states);
    tc_scratch(l, TC_FORWARD, tc_sized(l, op, 2 * states + scores));
    tc_scratch(l, TC_BACKWARD, tc_sized(l, op, 3 * states + 2 * scores + 2 * s.output));
}

void tc_lower_chunk_scan(tc_lowering *l, const tc_op *op, tc_role *role) {
    scan_sizes s = sizes_of(l, op, role);
    lower_chunks(l, op, s);
    if (is_gated(l, op)) {
        emit_pass(l, TC_FORWARD, "gated norm", 1, 3 * s.output);
        emit_pass(l, TC_BACKWARD, "gated norm", 1, 6 * s.output);
    }
    keep_as_mamba(l, op, role);
}

void tc_lower_linear_attention(tc_lowering *l, const tc_op *op, tc_role *role) {
    lower_chunks(l, op, sizes_of(l, op, role));
    for (int i = 0; i < op->input_count; i++) {
        tc_keep(l, op->inputs[i], role->takes);
    }
}

/* The products are those of delta_rule_flops. It saves contiguous copies of its inputs, with queries and keys
 * normalised, and each chunk's inverted triangle. Going backward it makes W, U and the states again. */
void tc_lower_delta_rule(tc_lowering *l, const tc_op *op, tc_role *role) {
    scan_sizes s = sizes_of(l, op, role);
    double triangles = s.chunks * s.chunk * s.chunk, states = s.chunks * s.key * s.value * role->bytes;
    emit_pass(l, TC_FORWARD, "normalised copies", 4, 2 * s.inputs);
    emit_pass(l, TC_BACKWARD, "normalised copies", 3, 3 * s.inputs);
    emit_pass(l, TC_FORWARD, "triangular solve", 1, triangles * (FP32_BYTES + role->bytes));
    emit_products(l, "chunk scores", (tc_matmul){3 * s.chunks, s.chunk, s.chunk, s.key}, 1, 3);
    emit_products(l, "chunk sums", (tc_matmul){2 * s.chunks, s.chunk, s.value, s.chunk}, 1, 2.5);
    emit_products(l, "chunk states", (tc_matmul){3 * s.chunks, s.chunk, s.value, s.key}, 1, 2 + 2.0 / 3);
    tc_keep_bytes(l, role->takes * (s.inputs + triangles * role->bytes));
    tc_scratch(l, TC_FORWARD, tc_sized(l, op, states + 3 * s.output));
    tc_scratch(l, TC_BACKWARD, tc_sized(l, op, 2 * states + 5 * s.output));
}

/* Its activation is made again going backward, so it saves only its input. */
void tc_lower_short_conv(tc_lowering *l, const tc_op *op, tc_role *role) {
    double bytes = tc_output_bytes(l, op, role);
    emit_pass(l, TC_FORWARD, "short convolution", 1, 2 * bytes);
    emit_pass(l, TC_BACKWARD, "short convolution", 1, 3 * bytes);
    tc_keep(l, op->inputs[0], role->takes);
}

/* The heads' scores are summed on the chip, like attention's. One fp32 score for each pair is written, and
 * read to choose the best. */
void tc_lower_indexer(tc_lowering *l, const tc_op *op, tc_role *role) {
    (void)role;
    const tc_attention *index = &op->attention;
    double queries = (double)index->queries / l->context, keys = (double)index->keys;
    double scores = l->batch * queries * keys * FP32_BYTES;
    tc_emit_kernel(l, TC_KERNEL_ATTENTION, TC_FORWARD, "index scores", TC_CALL_PYTHON)->attention =
        (tc_fused_attention){.heads = l->batch * (double)index->heads,
                             .queries = queries,
                             .keys = keys,
                             .visible_keys = (keys + 1) / 2,
                             .key_width = (double)index->key_width,
                             .value_width = 1,
                             .moved_elements = tc_elements(l, tc_input(l, op, 0)),
                             .dtype = l->dtype,
                             .version = 2};
    emit_pass(l, TC_FORWARD, "top keys", 1, 2 * scores);
    tc_scratch(l, TC_FORWARD, tc_sized(l, op, scores));
}
