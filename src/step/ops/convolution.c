/* Convolutions and pools. */
#include "step/lowering.h"

static void emit_convolution(tc_lowering *l, tc_pass pass, tc_convolution conv, tc_conv_result result,
                             double share) {
    if (share == 0) {
        return;
    }
    tc_kernel *kernel = tc_emit_kernel(l, TC_KERNEL_CONVOLUTION, pass, "convolution", TC_CALL_CONVOLUTION);
    kernel->convolution = conv;
    kernel->convolution.result = result;
    kernel->runs = l->weight * share;
    if (l->cpu_flops) {
        *l->cpu_flops += tc_kernel_flops(kernel) * kernel->runs * (1 + kernel->again);
    }
}

void tc_lower_conv(tc_lowering *l, const tc_op *op, tc_role *role) {
    enum { LOOPED_WIDTH = 32 }; /* from this many channels a group, cuDNN launches each group apart */
    const tc_op *input = tc_input(l, op, 0);
    /* A transposed convolution is the input gradient of an ordinary one from its output to its input. */
    bool transposed = op->window.transposed;
    const tc_op *from = transposed ? op : input, *to = transposed ? input : op;
    double groups = (double)op->window.groups;
    tc_convolution conv = {.groups = groups,
                           .inputs = (double)from->shape.dim[0] / groups,
                           .outputs = (double)to->shape.dim[0] / groups,
                           .taps = 1,
                           .stride = 1,
                           .input_pixels = tc_elements(l, from) / (double)from->shape.dim[0],
                           .pixels = tc_elements(l, to) / (double)to->shape.dim[0],
                           .dtype = l->conv_dtype,
                           .channels_last = role->channels_last,
                           .any_layout = l->traits.picks_layout};
    for (int i = 0; i < op->window.axes; i++) {
        conv.taps *= (double)op->window.kernel[i];
        conv.stride *= (double)op->window.stride[i];
    }
    tc_cast_operands(l, op, role);
    emit_convolution(l, TC_FORWARD, conv, transposed ? TC_CONV_INPUT_GRADIENT : TC_CONV_OUTPUT, 1);
    emit_convolution(l, TC_BACKWARD, conv, transposed ? TC_CONV_OUTPUT : TC_CONV_INPUT_GRADIENT,
                     role->passes);
    emit_convolution(l, TC_BACKWARD, conv, TC_CONV_WEIGHT_GRADIENT, role->trains);
    for (tc_pass pass = TC_FORWARD; groups > 1 && conv.inputs >= LOOPED_WIDTH && pass <= TC_BACKWARD;
         pass++) {
        tc_emit_kernel(l, TC_KERNEL_NONE, pass, "groups", TC_CALL_GROUP)->calls =
            (float)(groups * (1 + pass));
    }
    if (input->elements < l->graph->ops[l->roles[op->inputs[0]].storage].elements) {
        double bytes = 2 * tc_elements(l, input) * role->bytes;
        tc_emit_streams(l, "contiguous copy", TC_STRIDED, 1, bytes, bytes);
    }
    double output = tc_output_bytes(l, op, role);
    if (op->weight_count > 1) {
        /* cuDNN leaves the bias to a kernel of its own. */
        tc_emit_streams(l, "bias", TC_STRIDED, 1, 2 * output, role->trains * output);
    }
    tc_cast_weights(l, role, groups * conv.inputs * conv.outputs * conv.taps);
    if (role->takes > 0) {
        tc_keep_operand(l, op->inputs[0], role->takes); /* even under a frozen weight */
    }
}

void tc_lower_pool(tc_lowering *l, const tc_op *op, tc_role *role) {
    double outputs = tc_elements(l, op), inputs = tc_elements(l, tc_input(l, op, 0));
    if (op->elements == (double)op->shape.dim[0] && !op->window.maximum) {
        tc_lower_reduce(l, op, role);
        return;
    }
    double indexes = op->window.maximum && !l->traits.picks_layout ? 8 * outputs : 0, taps = 1, stride = 1;
    for (int i = 0; i < op->window.axes; i++) {
        taps *= (double)op->window.kernel[i];
        stride *= (double)op->window.stride[i];
    }
    /* An output reads its window; an input's gradient reads every window that covers it. */
    double bytes = (inputs + outputs) * role->bytes + indexes;
    tc_emit_kernel(l, TC_KERNEL_POOL, TC_FORWARD, "pool", TC_CALL_OPERATOR)->pool =
        (tc_pooling){bytes, outputs, taps};
    tc_emit_kernel(l, TC_KERNEL_POOL, TC_BACKWARD, "pool", TC_CALL_OPERATOR)->pool =
        (tc_pooling){bytes, inputs, taps / stride};
    tc_keep(l, op->inputs[0], role->takes);
    tc_keep_bytes(l, role->takes * indexes);
}
