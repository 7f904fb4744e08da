/* Matmuls: linear layers in their number formats, products of two tensors, and recurrent layers. */
#include "step/lowering.h"

/* Tensor cores want rows of whole 16-byte words. */
static bool is_unaligned(tc_dtype dtype, int64_t inputs, int64_t outputs) {
    int64_t multiple = tc_dtype_bytes(dtype) > 2 ? 4 : 8;
    return inputs % multiple != 0 || outputs % multiple != 0;
}

void tc_cast_operands(tc_lowering *l, const tc_op *op, tc_role *role) {
    double narrow = role->quantized ? tc_dtype_bytes(l->narrow_dtype) : l->operand_bytes;
    for (int i = 0; !l->job->compile && i < op->input_count; i++) {
        double wide = l->roles[op->inputs[i]].bytes, elements = tc_elements(l, tc_input(l, op, i));
        if (wide > narrow && !tc_input(l, op, i)->integer) {
            double bytes = elements * (wide + narrow);
            tc_emit_streams(l, "cast", TC_CONTIGUOUSLY, 1, bytes, role->passes > 0 ? bytes : 0);
            tc_scratch(l, TC_BACKWARD, tc_sized(l, op, elements * narrow));
        }
    }
}

void tc_cast_weights(tc_lowering *l, tc_role *role, double weights) {
    if (l->autocast && !l->op->detached) {
        double bytes = weights * (l->frozen_bytes + l->operand_bytes);
        tc_emit_stream(l, TC_FORWARD, "cast of weights", TC_CONTIGUOUSLY, 1, bytes)->stream.fusible = false;
        tc_emit_stream(l, TC_BACKWARD, "cast of weights", TC_CONTIGUOUSLY, role->trains > 0,
                       bytes * role->trains)
            ->stream.fusible = false;
        role->cast_bytes =
            role->takes > 0 && l->masters == TC_MASTERS_AUTOCAST ? weights * l->operand_bytes : 0;
    }
}

static tc_matmul matmul_of(const tc_lowering *l, const tc_op *op, const tc_role *role) {
    bool routed = op->linear.experts > 0;
    double tensor = routed ? l->expert_tensor : l->tensor,
           experts = routed ? (double)op->linear.experts / l->expert : 1;
    double columns = (double)op->linear.outputs / (op->split == TC_SPLIT_COLUMNS ? tensor : 1);
    double rows = op->elements / (double)op->linear.outputs * (op->unbatched ? 1 : l->batch / l->context) *
                  (op >= l->head ? l->use.scored_share : 1);
    if ((op->split == TC_SPLIT_NONE && (op->divided || l->job->sequence_parallel)) || tensor < l->tensor) {
        rows /= l->tensor;
    }
    experts = fmin(experts, ceil(rows));
    bool narrow = role->quantized || (!op->linear.head && tc_dtype_bytes(l->narrow_dtype) < 2);
    bool padded = op->linear.head && (l->traits.pads_vocabulary || l->job->compile);
    tc_dtype dtype = narrow ? l->narrow_dtype : l->dtype;
    return (tc_matmul){.count = experts,
                       .rows = rows / experts,
                       .columns = columns,
                       .depth = (double)op->linear.inputs / (op->split == TC_SPLIT_ROWS ? tensor : 1),
                       .dtype = dtype,
                       .unaligned = is_unaligned(dtype, op->linear.inputs, padded ? 8 : op->linear.outputs),
                       .grouped = routed && !l->traits.loops_over_experts};
}

/* bitsandbytes turns the weight back to 16 bits for each matmul that reads it, and saves no input. */
static void lower_dequantizing(tc_lowering *l, const tc_op *op, tc_role *role, tc_matmul m) {
    double weights = m.count * m.columns * m.depth, narrow = tc_dtype_bytes(m.dtype),
           outputs = m.count * m.rows * m.columns;
    double bytes = weights * ((double)l->job->weight_bits / 8 + narrow);
    for (tc_pass pass = TC_FORWARD; pass <= (tc_pass)(role->passes > 0); pass++) {
        tc_kernel *kernel = tc_emit_stream(l, pass, "dequantize", TC_DEQUANTIZING, 2, bytes);
        kernel->call = TC_CALL_PYTHON;
        kernel->calls = 1;
        /* The weight in the format that it was loaded in, and its cast. */
        tc_scratch(l, pass, (tc_size){.fixed = weights * narrow * (1 + l->upcast)});
    }
    if (role->bytes > narrow) {
        tc_emit_streams(l, "cast", TC_CONTIGUOUSLY, 1, outputs * (narrow + role->bytes),
                        outputs * (narrow + role->bytes));
        tc_scratch(l, TC_FORWARD, tc_sized(l, op, (outputs + m.count * m.rows * m.depth) * narrow));
        tc_scratch(l, TC_BACKWARD, tc_sized(l, op, (outputs + m.count * m.rows * m.depth) * narrow));
    }
    if (l->job->weight_bits == 8) {
        /* LLM.int8 (Dettmers and others, 2022) also looks for outliers, quantizes the input and rescales an
         * int32 output; going backward it multiplies the weight by its scales. */
        double inputs = m.count * m.rows * m.depth;
        tc_emit_streams(l, "int8", TC_QUANTIZING, 8, inputs * (3 * narrow + 1) + outputs * (4 + 4 + narrow),
                        2 * weights * narrow);
    }
}

/* Each operand is read for its scale, then read again and written in fp8 both ways round. Fused with its
 * neighbour, only the two copies are left. */
static void lower_fp8_casts(tc_lowering *l, tc_matmul m) {
    bool fused = l->traits.transformer_engine;
    double copies = 2 * tc_dtype_bytes(m.dtype), each = fused ? copies : 2 * l->operand_bytes + copies;
    double weights = fused || l->job->fp8_weights ? 0 : m.count * m.columns * m.depth;
    double inputs = l->role->sibling ? 0 : m.count * m.rows * m.depth;
    tc_emit_streams(l, "cast to fp8", TC_QUANTIZING, 2, (inputs + weights) * each,
                    (m.count * m.rows * m.columns + weights) * each);
}

void tc_lower_linear(tc_lowering *l, const tc_op *op, tc_role *role) {
    tc_matmul m = matmul_of(l, op, role);
    bool fp8 = tc_dtype_bytes(m.dtype) < 2, joined = role->sibling && l->traits.fused_projections;
    double experts = m.count, weight = l->weight;
    tc_cast_operands(l, op, role);
    if (!m.grouped) {
        l->weight *= m.count;
        m.count = 1;
    }
    size_t first = l->step->kernels.count;
    tc_emit_matmuls(l, "linear", m, role->passes, role->trains);
    if (role->quantized) {
        lower_dequantizing(l, op, role, m);
    } else {
        tc_cast_weights(l, role, m.count * m.columns * m.depth);
        role->cast_bytes *= experts / m.count;
    }
    if (fp8) {
        lower_fp8_casts(l, m);
    }
    for (size_t i = first; joined && i < l->step->kernels.count; i++) {
        l->step->kernels.items[i].calls = 0;
    }
    if (op->weight_count > 1 && role->trains > 0 && !l->scenario->harness.kernels_only) {
        tc_emit_stream(l, TC_BACKWARD, "bias's gradient", TC_STRIDED, 1,
                       m.count * m.rows * m.columns * role->bytes)
            ->calls = 0;
    }
    if (role->adapted > 0) {
        tc_lower_adapter(l, op, role, m);
    }
    l->weight = weight;
    if (fp8) {
        tc_keep_bytes(l, role->sibling
                             ? 0
                             : role->trains * tc_elements(l, tc_input(l, op, 0)) * tc_dtype_bytes(m.dtype));
    } else if (role->trains > 0) {
        tc_keep_operand(l, op->inputs[0], role->trains);
    }
}

void tc_lower_matmul(tc_lowering *l, const tc_op *op, tc_role *role) {
    double columns = (double)tc_shape_last(&op->shape);
    double rows = op->shape.rank >= 2 ? (double)op->shape.dim[op->shape.rank - 2] : 1;
    tc_matmul m = {.count = tc_elements(l, op) / (rows * columns),
                   .rows = rows,
                   .columns = columns,
                   .depth = (double)op->matmul_depth,
                   .dtype = l->dtype};
    tc_cast_operands(l, op, role);
    tc_emit_matmuls(l, "matmul", m, role->takes, role->takes);
    for (int i = 0; role->takes > 0 && i < op->input_count; i++) {
        int other = op->inputs[(i + 1) % op->input_count];
        if (role->trains > 0 || (op->input_count > 1 && l->roles[other].takes > 0)) {
            tc_keep_operand(l, op->inputs[i], role->takes);
        }
    }
}

/* cuDNN projects all inputs at once, then takes the steps one by one. */
void tc_lower_recurrent(tc_lowering *l, const tc_op *op, tc_role *role) {
    /* cuDNN's reserve: every gate and the state, at every step. */
    static const double saved_tensors[] = {[TC_CELL_SIMPLE] = 2, [TC_CELL_GRU] = 6, [TC_CELL_LSTM] = 6};
    double steps = (double)op->recurrent.steps, units = (double)op->recurrent.units,
           inputs = (double)op->recurrent.inputs;
    double gated = tc_op_flops(l->graph, op) / (2 * steps * (inputs + units));
    /* A sample may hold several sequences, such as the rows of an image, which run side by side. */
    double rows = (op->unbatched ? 1 : l->batch) * steps;
    steps = op->shape.rank > 2 ? fmin(steps, (double)op->shape.dim[op->shape.rank - 2]) : steps;
    tc_matmul all = {.count = 1,
                     .rows = rows,
                     .columns = gated,
                     .depth = inputs,
                     .dtype = l->dtype,
                     .unaligned = is_unaligned(l->dtype, op->recurrent.units, op->recurrent.units)};
    tc_matmul one = all;
    one.rows /= steps;
    one.depth = units;
    one.in_sequence = true;
    tc_emit_matmul(l, TC_FORWARD, "time step", one, steps)->calls = (float)(1 / steps);
    one.columns = units;
    one.depth = gated;
    tc_emit_matmul(l, TC_BACKWARD, "time step", one, steps * role->takes)->calls = (float)(1 / steps);
    if (!l->scenario->harness.skip_input) {
        tc_emit_matmuls(l, "input projection", all, role->passes, role->trains);
    }
    all.rows = units;
    all.depth = rows;
    tc_emit_matmul(l, TC_BACKWARD, "recurrent weights", all, role->trains);
    tc_keep(l, op->inputs[0], role->takes);
    tc_keep_bytes(l, role->takes * saved_tensors[op->recurrent.cell] * rows * units * role->bytes);
}
