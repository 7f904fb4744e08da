/* Convolutions, as the implicit matmuls that cuDNN runs: output, input gradient and weight gradient. */
#include "cost/rates.h"

typedef struct {
    double input, output, weight;
} operand_bytes;

/* No tensor cores and no reuse across channels: ordinary lanes and memory set the pace. */
static tc_kernel_time cost_depthwise(tc_rates *rates, const tc_convolution *conv, operand_bytes bytes) {
    const tc_calibration *c = rates->c;
    double cycles = !conv->channels_last
                        ? (conv->taps > 5 * 5 ? c->depthwise_wide_cycles : c->depthwise_cycles)
                    : conv->taps > 7 * 7 ? c->depthwise_large_cycles
                                         : c->depthwise_last_cycles;
    /* cuDNN has quick channels_last kernels only for 16 bits. */
    cycles *= conv->channels_last && tc_dtype_bytes(conv->dtype) > 2 ? c->depthwise_last_fp32 : 1;
    double flop_s = tc_matmul_engine(rates, conv->dtype == TC_IN_FP64 ? TC_IN_FP64 : TC_IN_FP32)->flop_s;
    double compute_s =
        conv->pixels * conv->groups * conv->outputs * conv->taps * fmax(cycles * rates->lane_s, 2 * flop_s);
    double memory_s = (bytes.input + bytes.output) *
                      (conv->channels_last ? c->depthwise_last_traffic : c->depthwise_traffic) *
                      tc_byte_s(rates, bytes.input + bytes.output + bytes.weight);
    return (tc_kernel_time){tc_blend(compute_s, memory_s), compute_s, memory_s};
}

/* Fewer multiplications (Lavin and Gray, 2016), once there are enough channels and pixels to pay for the
 * transforms. Tensor cores are faster without it. */
static double winograd_speedup(const tc_rates *rates, const tc_engine *engine, const tc_convolution *conv) {
    enum { HALF_GAIN_CHANNELS = 128 };
    if (engine->tensor_cores || conv->stride > 1 || conv->taps < 3 * 3 || conv->dtype == TC_IN_FP64) {
        return 1;
    }
    double channels = fmin(conv->inputs, conv->outputs);
    return 1 + rates->c->winograd_gain * channels / (channels + HALF_GAIN_CHANNELS) * conv->pixels /
                   (conv->pixels + rates->c->winograd_pixels);
}

/* cuDNN's grouped kernels take eight groups at a time, of these widths. */
static bool has_grouped_kernel(const tc_convolution *conv) {
    return (conv->inputs == 4 || conv->inputs == 8 || conv->inputs == 16 || conv->inputs == 32) &&
           conv->outputs == conv->inputs && fmod(conv->groups, 8) == 0;
}

/* What it moves to bring its operands to the form that its kernel takes. */
static double reshaped_bytes(const tc_rates *rates, const tc_engine *engine, const tc_convolution *conv,
                             operand_bytes bytes) {
    const tc_calibration *c = rates->c;
    if (!engine->tensor_cores) {
        return winograd_speedup(rates, engine, conv) > 1 ? bytes.weight * c->filter_passes : 0;
    }
    double transposed = conv->channels_last ? 0
                        : conv->taps > 1    ? c->transpose_passes
                                            : c->pointwise_transpose_passes;
    return bytes.input * (fmod(conv->inputs * conv->groups, 8) == 0 ? transposed : c->padding_passes) +
           bytes.output * (fmod(conv->outputs * conv->groups, 8) == 0 ? transposed : c->padding_passes) +
           bytes.weight * (conv->channels_last ? 0 : c->filter_passes);
}

static tc_matmul implicit_matmul(const tc_convolution *conv) {
    /* Narrow groups are packed side by side into 32 channels. */
    double packed = fmin(conv->groups, fmax(1, floor(32 / conv->inputs)));
    double count = conv->groups / packed, inputs = conv->inputs * packed, outputs = conv->outputs * packed;
    switch (conv->result) {
    case TC_CONV_OUTPUT:
        return (tc_matmul){count, .rows = conv->pixels, .columns = outputs, .depth = inputs * conv->taps,
                           conv->dtype};
    case TC_CONV_INPUT_GRADIENT:
        return (tc_matmul){count, .rows = conv->pixels, .columns = inputs, .depth = outputs * conv->taps,
                           conv->dtype};
    default:
        return (tc_matmul){count, .rows = outputs, .columns = inputs * conv->taps, .depth = conv->pixels,
                           conv->dtype};
    }
}

static tc_kernel_time cost_dense(tc_rates *rates, const tc_convolution *conv, operand_bytes bytes) {
    const tc_calibration *c = rates->c;
    const tc_engine *engine = tc_convolution_engine(rates, conv->dtype);
    bool falls_back = conv->groups > 1 && !has_grouped_kernel(conv);
    tc_matmul matmul = implicit_matmul(conv);
    double compute_s = tc_matmul_compute_s(rates, engine, &matmul) * (falls_back ? c->grouped_time : 1) /
                       winograd_speedup(rates, engine, conv) *
                       (conv->result == TC_CONV_INPUT_GRADIENT && conv->stride > 1 ? c->strided_gradient : 1);
    double memory_s = (bytes.input + bytes.output + bytes.weight) * c->product_traffic *
                      tc_byte_s(rates, bytes.input + bytes.output + bytes.weight);
    double reshaping_s = reshaped_bytes(rates, engine, conv, bytes) *
                         tc_byte_s(rates, bytes.input + bytes.output + bytes.weight),
           walking_s = 0;
    if (falls_back && conv->channels_last && !conv->any_layout && conv->result == TC_CONV_WEIGHT_GRADIENT &&
        rates->device->design.library == TC_CUDA) {
        /* The fallback gives each group one multiprocessor, which walks every pixel. */
        walking_s = c->grouped_gradient_cycles * conv->pixels * conv->inputs *
                    fmax(1, conv->groups / rates->processors) / rates->device->clock_hz;
    }
    return (tc_kernel_time){tc_blend(compute_s, memory_s) + reshaping_s + walking_s, compute_s + walking_s,
                            memory_s + reshaping_s};
}

tc_kernel_time tc_cost_convolution(tc_rates *rates, const tc_convolution *conv) {
    double each = conv->groups * tc_dtype_bytes(conv->dtype);
    operand_bytes bytes = {.input = each * conv->input_pixels * conv->inputs,
                           .output = each * conv->pixels * conv->outputs,
                           .weight = each * conv->inputs * conv->outputs * conv->taps};
    tc_kernel_time time = conv->groups > 1 && conv->inputs == 1 ? cost_depthwise(rates, conv, bytes)
                                                                : cost_dense(rates, conv, bytes);
    time.seconds = time.seconds * rates->convolution_time + rates->kernel_s + rates->c->conv_kernel_us * 1e-6;
    return time;
}
