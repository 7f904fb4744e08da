/* Norms. */
#include "step/lowering.h"

/* Going forward it reads for the statistics, reads again and writes. Going backward it reads the gradient and
 * the input twice, and writes. */
static void lower_batch_norm(tc_lowering *l, const tc_op *op, const tc_role *role) {
    bool by_channel = !role->channels_last && !l->job->compile && op->shape.rank > 1;
    tc_batch_norm norm = {.elements = tc_elements(l, op),
                          .bytes = role->bytes,
                          .passes = 3,
                          .channels = by_channel ? (double)op->shape.dim[0] : 0};
    tc_emit_kernel(l, TC_KERNEL_BATCH_NORM, TC_FORWARD, "batch norm", TC_CALL_BATCH_NORM)->batch_norm = norm;
    norm.passes = 5;
    tc_emit_kernel(l, TC_KERNEL_BATCH_NORM, TC_BACKWARD, "batch norm", TC_CALL_BATCH_NORM)->batch_norm = norm;
    tc_keep(l, op->inputs[0], role->takes);
}

/* As transformers writes it, in bytes an element. Forward: a cast (6), a square (8), a mean (4), a product
 * (8), a cast (6) and the scale (4). Backward, autograd undoes each and sums two branches (64); the scale's
 * gradient is a product and a reduction (12). */
static void lower_spelt_out_rms(tc_lowering *l, const tc_op *op, const tc_role *role) {
    double elements = tc_elements(l, op), input_bytes = l->roles[op->inputs[0]].bytes;
    tc_emit_stream(l, TC_FORWARD, "RMS norm", TC_SPELT_OUT, 7, 36 * elements);
    tc_emit_stream(l, TC_BACKWARD, "RMS norm", TC_SPELT_OUT, 11, (64 + 12 * role->trains) * elements);
    /* It saves the input in fp32, and the normalised tensor if the scale is trained. */
    tc_keep(l, op->inputs[0], input_bytes >= 4 ? role->passes : 0);
    tc_keep_bytes(l, elements * ((input_bytes < 4) * role->passes * 4 + role->trains * input_bytes));
    tc_scratch(l, TC_FORWARD, tc_sized(l, op, 4 * elements));
    tc_scratch(l, TC_BACKWARD, tc_sized(l, op, 3 * 4 * elements));
}

void tc_lower_norm(tc_lowering *l, const tc_op *op, tc_role *role) {
    if (op->norm == TC_NORM_BATCH) {
        lower_batch_norm(l, op, role);
        return;
    }
    if (op->norm == TC_NORM_RMS && !l->fused) {
        lower_spelt_out_rms(l, op, role);
        return;
    }
    double in = tc_input_bytes(l, op, 0), out = tc_output_bytes(l, op, role);
    bool casts = in < out && !l->job->compile;
    double rows =
        op->norm == TC_NORM_GROUP || l->fused ? 0 : tc_elements(l, op) / (double)tc_shape_last(&op->shape);
    tc_emit_streams(l, "cast", TC_CONTIGUOUSLY, casts, in + out, in + out);
    for (tc_pass pass = TC_FORWARD; pass <= TC_BACKWARD; pass++) {
        /* The input's gradient reads two tensors and writes one; the scale's reads both again. */
        double passes = pass == TC_FORWARD ? 2 : 3 + 2 * role->trains;
        tc_kernel *kernel = tc_emit_stream(l, pass, "norm", TC_BY_ROWS, 1 + pass, passes * out);
        kernel->stream.rows = rows * (1 + pass);
        kernel->call = l->triton ? TC_CALL_PYTHON : TC_CALL_OPERATOR;
        kernel->calls = l->triton ? 1 : 1.5F;
    }
    tc_keep(l, op->inputs[0], casts ? 0 : role->takes);
    tc_keep_bytes(l, casts * role->takes * out);
}
