/* Operators that do little arithmetic, and take as long as their bytes take to move. */
#include "step/lowering.h"

void tc_lower_input(tc_lowering *l, const tc_op *op, tc_role *role) {
    (void)l, (void)op, (void)role;
}

void tc_lower_constant(tc_lowering *l, const tc_op *op, tc_role *role) {
    (void)l, (void)op, (void)role;
}

void tc_lower_view(tc_lowering *l, const tc_op *op, tc_role *role) {
    (void)l, (void)op, (void)role;
}

static const char *name_of(const tc_op *op) {
    return op->detail ? op->detail : tc_op_kind_name(op->kind);
}

/* It reads and writes; going backward it reads the gradient and what it saved, and writes. */
void tc_lower_activation(tc_lowering *l, const tc_op *op, tc_role *role) {
    double kernels = l->fused || op->activation.kernels < 1 ? 1 : op->activation.kernels,
           bytes = tc_output_bytes(l, op, role);
    tc_emit_streams(l, name_of(op), TC_CONTIGUOUSLY, kernels, 2 * kernels * bytes, 3 * kernels * bytes);
    if (op->activation.saves_output) {
        tc_keep(l, (int)(role - l->roles), role->takes);
    } else if (op->in_place) {
        tc_keep_bytes(l, role->takes * bytes); /* autograd clones the input */
    } else {
        /* Spelt out, about every other kernel saves a tensor. */
        tc_keep(l, op->inputs[0], role->takes);
        tc_keep_bytes(l, role->takes * fmax(0, floor(kernels / 2) - 1) * bytes);
    }
}

void tc_lower_elementwise(tc_lowering *l, const tc_op *op, tc_role *role) {
    double out = tc_output_bytes(l, op, role), forward = out, backward = 0;
    bool broadcasts = op->weight_count > 0, fuses = false;
    for (int i = 0; i < op->input_count; i++) {
        const tc_role *source = &l->roles[op->inputs[i]];
        double in = tc_input_bytes(l, op, i);
        bool smaller = tc_elements(l, tc_input(l, op, i)) * role->bytes < out;
        broadcasts |= smaller;
        fuses |= source->absorbed;
        forward += in;
        if (source->takes > 0) {
            /* A factor's gradient is a product; a broadcast one is then reduced, and another format cast. */
            backward += (op->multiplies ? (smaller || op->input_count > 1 ? 2.5 : 2) * out : 0) +
                        (smaller ? out : 0) + (source->bytes != role->bytes ? in + out : 0);
        }
        /* Each factor is saved for the other's gradient. */
        int other = op->inputs[(i + 1) % op->input_count];
        if (op->multiplies && (role->trains > 0 || (op->input_count > 1 &&
                                                    (l->roles[other].takes > 0 || other == op->inputs[i])))) {
            tc_keep(l, op->inputs[i], role->takes);
        }
    }
    backward += role->trains * (op->multiplies ? 4 : 1) * out;
    size_t first = l->step->kernels.count;
    tc_emit_streams(l, name_of(op), broadcasts ? TC_STRIDED : TC_CONTIGUOUSLY, 1, forward, backward);
    for (size_t i = first; fuses && l->triton && i < l->step->kernels.count; i++) {
        l->step->kernels.items[i].call = TC_CALL_PYTHON;
    }
}

void tc_lower_softmax(tc_lowering *l, const tc_op *op, tc_role *role) {
    double in = tc_input_bytes(l, op, 0), out = tc_output_bytes(l, op, role);
    tc_emit_streams(l, "softmax", TC_AS_SCORES, 1, in + out, in + 2 * out);
    tc_keep(l, (int)(role - l->roles), role->takes);
}

/* Its mask has a byte an element. */
void tc_lower_dropout(tc_lowering *l, const tc_op *op, tc_role *role) {
    double bytes = 2 * tc_output_bytes(l, op, role) + tc_elements(l, op);
    tc_emit_streams(l, "dropout", TC_CONTIGUOUSLY, 1, bytes, bytes);
    tc_keep_bytes(l, role->takes * tc_elements(l, op));
}

/* Spelt out, in passes: two products (4), a negation of half (1), a concatenation (2) and a sum (3). Going
 * backward each half's gradient is also filled out and summed (4). */
void tc_lower_rotary(tc_lowering *l, const tc_op *op, tc_role *role) {
    double bytes = tc_output_bytes(l, op, role);
    if (l->fused) {
        tc_emit_streams(l, "rotary", TC_STRIDED, 1, 2 * bytes, 2 * bytes);
    } else {
        tc_emit_streams(l, "rotary", TC_SPELT_OUT, 6, 10 * bytes, 14 * bytes);
        tc_scratch(l, TC_FORWARD, tc_sized(l, op, 2 * bytes));
        tc_scratch(l, TC_BACKWARD, tc_sized(l, op, 2 * bytes));
    }
}

void tc_lower_reduce(tc_lowering *l, const tc_op *op, tc_role *role) {
    double bytes = tc_input_bytes(l, op, 0) + tc_output_bytes(l, op, role);
    tc_emit_streams(l, name_of(op), TC_STRIDED, 1, bytes, bytes);
}

/* A concatenation's gradients are views. */
void tc_lower_copy(tc_lowering *l, const tc_op *op, tc_role *role) {
    double bytes = 2 * tc_output_bytes(l, op, role);
    tc_emit_streams(l, name_of(op), TC_STRIDED, 1, bytes, op->input_count > 1 ? 0 : bytes);
}

void tc_lower_unknown(tc_lowering *l, const tc_op *op, tc_role *role) {
    tc_lower_copy(l, op, role);
    if (op->input_count > 0) {
        tc_keep(l, op->inputs[0], role->takes);
    }
}

/* Going backward it fills a gradient of the whole. */
void tc_lower_slice(tc_lowering *l, const tc_op *op, tc_role *role) {
    tc_emit_streams(l, "slice", TC_CONTIGUOUSLY, 1, 0,
                    tc_input_bytes(l, op, 0) + 2 * tc_output_bytes(l, op, role));
}

/* Unless it is sparse, its gradient is as large as the whole table. */
void tc_lower_embedding(tc_lowering *l, const tc_op *op, tc_role *role) {
    double out = tc_output_bytes(l, op, role);
    double table =
        op->weight_count > 0 && !op->sparse ? (double)l->graph->weights[op->weights[0]].elements : 0;
    tc_emit_streams(l, "lookup", TC_CONTIGUOUSLY, 2, 2 * out,
                    role->trains * (3 * out + table * l->formats[TC_OWN_WEIGHTS].weight / l->tensor));
}

/* Sorting, counting and gathering take about ten kernels. A loop over experts adds, for each, a search for
 * its tokens, a gather and a scatter. Dispatchers such as DeepEP permute in one pass. */
static void lower_routing(tc_lowering *l, const tc_op *op, const tc_role *role) {
    double bytes = 2 * fmax(tc_input_bytes(l, op, 0), tc_output_bytes(l, op, role));
    double launches = 10 + (l->traits.loops_over_experts ? 3 * (double)op->experts / l->expert : 0);
    tc_emit_streams(l, tc_op_kind_name(op->kind), l->job->expert_overlap ? TC_STRIDED : TC_GATHERED, launches,
                    bytes, bytes);
}

void tc_lower_dispatch(tc_lowering *l, const tc_op *op, tc_role *role) {
    lower_routing(l, op, role);
}

void tc_lower_combine(tc_lowering *l, const tc_op *op, tc_role *role) {
    lower_routing(l, op, role);
    /* For the weights' gradient, unless a fused activation has applied them. */
    tc_keep(l, op->inputs[0], l->job->expert_overlap ? 0 : role->takes);
}
