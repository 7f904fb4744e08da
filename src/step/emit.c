/* Adds an operator's kernels to the step, and marks what it saves. */
#include "step/lowering.h"

tc_kernel *tc_emit_kernel(tc_lowering *l, tc_kernel_kind kind, tc_pass pass, const char *name,
                          tc_call_kind call) {
    double runs = l->weight * (pass == TC_BACKWARD && l->role ? l->role->takes : 1);
    bool listed =
        runs > 0 && l->step->wants & TC_WANTS_KERNELS && (!l->cpu_flops || kind == TC_KERNEL_COLLECTIVE);
    tc_kernel *kernel = listed ? tc_step_kernel(l->step) : &l->step->spare;
    kernel->module = l->op ? l->op->name : NULL;
    kernel->name = name;
    kernel->runs = runs;
    kernel->again = pass == TC_FORWARD ? (float)l->again : 0;
    kernel->calls = 1;
    kernel->kind = (unsigned char)kind;
    kernel->pass = (unsigned char)pass;
    kernel->part = (unsigned char)l->part;
    kernel->call = (unsigned char)call;
    return kernel;
}

tc_kernel *tc_emit_stream(tc_lowering *l, tc_pass pass, const char *name, tc_access access, double launches,
                          double bytes) {
    if (!(l->step->wants & TC_WANTS_KERNELS) || launches == 0) {
        return &l->step->spare;
    }
    tc_kernel *kernel = tc_emit_kernel(l, TC_KERNEL_STREAM, pass, name, TC_CALL_OPERATOR);
    bool fusible = access <= TC_SPELT_OUT || access == TC_GATHERED;
    kernel->stream =
        (tc_streaming){.bytes = bytes, .launches = launches, .access = access, .fusible = fusible};
    kernel->calls = (float)launches;
    return kernel;
}

void tc_emit_streams(tc_lowering *l, const char *name, tc_access access, double launches,
                     double forward_bytes, double backward_bytes) {
    tc_emit_stream(l, TC_FORWARD, name, access, forward_bytes > 0 ? launches : 0, forward_bytes);
    tc_emit_stream(l, TC_BACKWARD, name, access, backward_bytes > 0 ? launches : 0, backward_bytes);
}

tc_kernel *tc_emit_matmul(tc_lowering *l, tc_pass pass, const char *name, tc_matmul matmul, double share) {
    if (!(l->step->wants & TC_WANTS_KERNELS) || share == 0) {
        return &l->step->spare;
    }
    tc_kernel *kernel = tc_emit_kernel(l, TC_KERNEL_MATMUL, pass, name, TC_CALL_MATMUL);
    kernel->matmul = matmul;
    kernel->runs = l->weight * share;
    if (l->cpu_flops) {
        *l->cpu_flops += tc_kernel_flops(kernel) * kernel->runs * (1 + kernel->again);
    }
    return kernel;
}

void tc_emit_matmuls(tc_lowering *l, const char *name, tc_matmul matmul, double left, double right) {
    /* Of an adapter's two matmuls, the one that widens adds into a tensor that is there. */
    tc_matmul gradient = matmul;
    matmul.accumulates &= matmul.columns > matmul.depth;
    tc_emit_matmul(l, TC_FORWARD, name, matmul, 1);
    gradient.columns = matmul.depth;
    gradient.depth = matmul.columns;
    gradient.accumulates &= gradient.columns > gradient.depth;
    tc_emit_matmul(l, TC_BACKWARD, name, gradient, left);
    gradient = matmul;
    gradient.rows = matmul.depth;
    gradient.depth = matmul.rows;
    gradient.accumulates = false;
    tc_emit_matmul(l, TC_BACKWARD, name, gradient, right);
}

tc_kernel *tc_emit_collective(tc_lowering *l, tc_pass pass, tc_time_part part, const char *name,
                              tc_collective collective) {
    bool among_ranks = collective.transfer < TC_PINNED_COPY;
    if (collective.bytes <= 0 || (among_ranks && collective.ranks <= 1)) {
        return &l->step->spare;
    }
    tc_kernel *kernel = tc_emit_kernel(l, TC_KERNEL_COLLECTIVE, pass, name, TC_CALL_COLLECTIVE);
    kernel->collective = collective;
    kernel->collective.pieces = fmax(1, collective.pieces);
    kernel->part = (unsigned char)part;
    kernel->calls =
        among_ranks && collective.overlap != TC_BESIDE_BACKWARD ? (float)kernel->collective.pieces : 0;
    return kernel;
}

void tc_keep(tc_lowering *l, int index, double share) {
    tc_role *storage = &l->roles[l->roles[index].storage];
    if (share > 0 && !l->roles[index].rebuilt) {
        storage->keeper = storage->kept > 0 ? storage->keeper : (int)(l->role - l->roles);
        storage->kept = fmaxf(storage->kept, (float)share);
    }
}

void tc_keep_bytes(tc_lowering *l, double bytes) {
    l->role->own = tc_size_plus(l->role->own, tc_sized(l, l->op, bytes));
}

void tc_keep_operand(tc_lowering *l, int index, double share) {
    if (l->roles[index].bytes <= l->operand_bytes) {
        tc_keep(l, index, share);
    } else if (!(l->role->sibling && l->job->compile)) {
        tc_keep_bytes(l, share * tc_elements(l, &l->graph->ops[index]) * l->operand_bytes);
    }
}

void tc_scratch(tc_lowering *l, tc_pass pass, tc_size size) {
    tc_size *most = &l->role->scratch[pass];
    *most = (tc_size){fmax(most->each, size.each), fmax(most->fixed, size.fixed)};
}
