/* Convolutions, as the three implicit products that cuDNN runs: forward, input gradient and weight gradient.
 */
#include "cost/kernels.h"

typedef struct {
    double groups, inputs, outputs; /* the last two are channels of one group */
    double taps, stride;            /* of the kernel, over all axes */
    double pixels;                  /* of the batch's output */
    double input_bytes, output_bytes, weight_bytes;
    bool channels_last;
} convolution;

typedef struct {
    double forward_s, input_gradient_s, weight_gradient_s;
} passes;

static convolution describe(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    const tc_recipe *recipe = machine->recipe;
    const tc_op *input = &recipe->graph->ops[op->inputs[0]];
    /* A transposed convolution is the input gradient of an ordinary one from its output to its input. */
    const tc_op *from = op->window.transposed ? op : input, *to = op->window.transposed ? input : op;
    double groups = (double)op->window.groups;
    convolution conv = {.groups = groups,
                        .inputs = (double)from->shape.dim[0] / groups,
                        .outputs = (double)to->shape.dim[0] / groups,
                        .taps = 1,
                        .stride = 1,
                        .pixels = tc_local_elements(machine, to) / (double)to->shape.dim[0],
                        .channels_last = tc_runs_channels_last(machine, role)};
    for (int i = 0; i < op->window.axes; i++) {
        conv.taps *= (double)op->window.kernel[i];
        conv.stride *= (double)op->window.stride[i];
    }
    double bytes = machine->convolution.bytes;
    conv.input_bytes = tc_local_elements(machine, from) * bytes;
    conv.output_bytes = tc_local_elements(machine, to) * bytes;
    conv.weight_bytes = groups * conv.inputs * conv.outputs * conv.taps * bytes;
    return conv;
}

/* No tensor cores and no reuse across channels: ordinary lanes and memory set the pace. */
static passes depthwise_passes(const tc_machine *machine, const convolution *conv) {
    const tc_calibration *c = machine->c;
    double cycles = !conv->channels_last ? (conv->taps > 25 ? c->depthwise_wide_cycles : c->depthwise_cycles)
                    : conv->taps > 49    ? c->depthwise_large_cycles
                                         : c->depthwise_last_cycles;
    double multiply_adds = conv->pixels * conv->groups * conv->outputs * conv->taps;
    double pass_s = tc_blend(
        fmax(multiply_adds * cycles * machine->lane_s, 2 * multiply_adds * machine->plain.flop_s),
        (conv->input_bytes + conv->output_bytes) *
            (conv->channels_last ? c->depthwise_last_traffic : c->depthwise_traffic) * machine->byte_s);
    return (passes){pass_s, pass_s, pass_s};
}

/* Fewer multiplications (Lavin and Gray, 2016), once there are enough channels and pixels to pay for the
 * transforms. Tensor cores are faster without it. */
static double winograd_speedup(const tc_machine *machine, const convolution *conv) {
    if (machine->convolution.tensor_cores || conv->stride > 1 || conv->taps < 9 ||
        machine->recipe->job->precision == TC_FP64) {
        return 1;
    }
    double channels = fmin(conv->inputs, conv->outputs);
    return 1 + machine->c->winograd_gain * channels / (channels + 128) * conv->pixels /
                   (conv->pixels + machine->c->winograd_pixels);
}

/* cuDNN's grouped kernels take eight groups at a time, of these widths. */
static bool has_grouped_kernel(const convolution *conv) {
    return (conv->inputs == 4 || conv->inputs == 8 || conv->inputs == 16 || conv->inputs == 32) &&
           conv->outputs == conv->inputs && fmod(conv->groups, 8) == 0;
}

/* What each pass moves to bring its operands to the form that its kernel takes. */
static double reshaped_bytes(const tc_machine *machine, const convolution *conv) {
    const tc_calibration *c = machine->c;
    if (!machine->convolution.tensor_cores) {
        return winograd_speedup(machine, conv) > 1 ? conv->weight_bytes * c->filter_passes : 0;
    }
    double transposed = conv->channels_last ? 0
                        : conv->taps > 1    ? c->transpose_passes
                                            : c->pointwise_transpose_passes;
    return conv->input_bytes * (fmod(conv->inputs * conv->groups, 8) == 0 ? transposed : c->padding_passes) +
           conv->output_bytes *
               (fmod(conv->outputs * conv->groups, 8) == 0 ? transposed : c->padding_passes) +
           conv->weight_bytes * (conv->channels_last ? 0 : c->filter_passes);
}

static passes dense_passes(const tc_machine *machine, const convolution *conv) {
    const tc_calibration *c = machine->c;
    const tc_engine *engine = &machine->convolution;
    /* Narrow groups are packed side by side into 32 channels. */
    double packed = fmin(conv->groups, fmax(1, floor(32 / conv->inputs)));
    double count = conv->groups / packed, inputs = conv->inputs * packed, outputs = conv->outputs * packed;
    double scale = (conv->groups == 1 || has_grouped_kernel(conv) ? 1 : c->grouped_time) /
                   winograd_speedup(machine, conv);

    tc_product forward = {count, conv->pixels, outputs, inputs * conv->taps};
    tc_product input_gradient = {count, conv->pixels, inputs, outputs * conv->taps};
    tc_product weight_gradient = {count, outputs, inputs * conv->taps, conv->pixels};
    double traffic_s =
        (conv->input_bytes + conv->output_bytes + conv->weight_bytes) * c->product_traffic * machine->byte_s;
    double strided = conv->stride > 1 ? c->strided_gradient : 1;
    passes result = {
        tc_blend(scale * tc_product_compute_s(machine, engine, forward), traffic_s),
        tc_blend(scale * strided * tc_product_compute_s(machine, engine, input_gradient), traffic_s),
        tc_blend(scale * tc_product_compute_s(machine, engine, weight_gradient), traffic_s)};
    double reshaping_s = reshaped_bytes(machine, conv) * machine->byte_s;
    result = (passes){result.forward_s + reshaping_s, result.input_gradient_s + reshaping_s,
                      result.weight_gradient_s + reshaping_s};
    if (conv->groups > 1 && conv->channels_last && !has_grouped_kernel(conv)) {
        /* The fallback gives each group one multiprocessor, which walks every pixel. */
        const tc_device *device = machine->recipe->device;
        result.weight_gradient_s += c->grouped_gradient_cycles * conv->pixels * conv->inputs *
                                    fmax(1, conv->groups / device->multiprocessors) / device->clock_hz;
    }
    return result;
}

tc_cost tc_conv_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    const tc_recipe *recipe = machine->recipe;
    const tc_calibration *c = machine->c;
    convolution conv = describe(machine, op, role);
    bool depthwise = conv.groups > 1 && conv.inputs == 1;
    passes pass = depthwise ? depthwise_passes(machine, &conv) : dense_passes(machine, &conv);
    if (op->window.transposed) {
        pass = (passes){pass.input_gradient_s, pass.forward_s, pass.weight_gradient_s};
    }
    double kernel_s = machine->kernel_s + c->conv_kernel_us * 1e-6;
    bool looped = conv.groups > 1 && conv.inputs >= 32;
    tc_cost cost = {.forward_s = pass.forward_s + kernel_s,
                    .backward_s = role->passes_grad * (pass.input_gradient_s + kernel_s) +
                                  role->trains * (pass.weight_gradient_s + kernel_s),
                    .host_s = (c->host_conv_us + (looped ? conv.groups * c->host_group_us : 0)) * 1e-6};
    const tc_op *input = &recipe->graph->ops[op->inputs[0]];
    if (input->elements < recipe->graph->ops[recipe->roles[op->inputs[0]].storage].elements) {
        /* A piece of a larger tensor is first made contiguous. */
        double copy_s =
            2 * tc_local_elements(machine, input) * role->bytes * c->strided_traffic * machine->pointwise_s;
        tc_add_traffic(&cost, machine, role, 1, copy_s, copy_s);
    }
    if (op->weight_count > 1) {
        /* cuDNN leaves the bias to a kernel of its own. */
        double pass_s =
            tc_local_elements(machine, op) * role->bytes * c->strided_traffic * machine->pointwise_s;
        tc_add_traffic(&cost, machine, role, 1, 2 * pass_s, role->trains ? pass_s : 0);
    }
    if (recipe->autocast) {
        double pass_s = 3 * conv.weight_bytes * machine->byte_s;
        tc_add_traffic(&cost, machine, role, 1, pass_s, role->trains ? pass_s : 0);
    }
    return cost;
}
