/* From a data sheet to the rates that kernels reach. */
#include "cost/rates.h"

#include <string.h>

/* The share of nominal bandwidth that a streaming kernel gets. */
static const double STREAM_SHARE = 0.9;

/* Another maker's kernels. */
typedef struct {
    double matmul_share;                                               /* of the peak */
    double stream_time, convolution_time, attention_time, launch_time; /* over CUDA's on such a data sheet */
    double intensity; /* the most FLOPs for each byte of bandwidth; 0 for no such limit */
} library;

/* On Instinct, PyTorch's own kernels fall well behind the tuned stacks'. */
static library library_of(const tc_rates *rates) {
    const tc_calibration *c = rates->c;
    double eager = rates->runtime->stock_kernels ? c->cdna_eager_time : 1;
    switch (rates->device->design.library) {
    case TC_CDNA:
        return (library){c->cdna_matmul_share, eager, eager, c->rocm_attention_time * eager, 1};
    case TC_RDNA:
        return (library){c->rdna_matmul_share, 1, 1, c->rocm_attention_time, 1};
    case TC_TPU:
        return (library){c->tpu_matmul_share, 1, 1, c->tpu_attention_time, 1};
    case TC_GAUDI:
        return (library){c->gaudi_matmul_share, 1, 1, c->tpu_attention_time, 1, c->gaudi_intensity};
    case TC_METAL:
        return (library){c->metal_matmul_share, c->metal_stream_time, c->metal_stream_time, 1,
                         c->metal_launch_time};
    default:
        return (library){0, 1, 1, 1, 1};
    }
}

static double soft_max(double a, double b) {
    return sqrt(tc_blend(a * a, b * b));
}

/* GeForce cards run above the clock that their data sheets use. */
static double clock_gain(const tc_rates *rates) {
    return rates->device->consumer ? rates->c->consumer_clock : 1;
}

static double tensor_peak(const tc_device *device, tc_dtype dtype) {
    double half = device->bf16 > 0 ? device->bf16 : device->fp16, fp8 = device->fp8 > 0 ? device->fp8 : half;
    switch (dtype) {
    case TC_IN_FP32:
        return device->design.fp32_as_bf16 ? half : 0;
    case TC_IN_TF32:
        return device->design.fp32_as_bf16 ? half : device->tf32;
    case TC_IN_FP16:
        return device->fp16;
    case TC_IN_BF16:
        return device->bf16;
    case TC_IN_FP8:
        return fp8;
    case TC_IN_FP4:
        return 2 * fp8;
    default:
        return 0;
    }
}

/* Without a figure, fp64 is taken to be as slow as on GeForce cards. */
double tc_peak_flops(const tc_device *device, tc_dtype dtype) {
    double peak = dtype == TC_IN_FP64 ? device->fp64 : tensor_peak(device, dtype);
    return peak > 0 ? peak : dtype == TC_IN_FP64 ? device->fp32 / 64 : device->fp32;
}

static tc_engine plain_engine(const tc_rates *rates, tc_dtype dtype) {
    const tc_device *device = rates->device;
    const tc_architecture *design = &device->design;
    const tc_calibration *c = rates->c;
    if (dtype == TC_IN_FP64) {
        return (tc_engine){soft_max(1 / (c->fp64_share * tc_peak_flops(device, dtype) * clock_gain(rates)),
                                    1 / (c->fp64_intensity * device->bandwidth))};
    }
    double share =
        (design->shared_fp32_lanes ? c->plain_dual_issue : 1) * (design->starved_fp32 ? c->plain_kepler : 1);
    if (design->library != TC_CUDA) {
        return (tc_engine){1 / (library_of(rates).matmul_share * share * device->fp32)};
    }
    double pj = c->plain_pj * (design->silicon >= TC_4NM ? c->plain_pj_4nm : 1);
    return (tc_engine){soft_max(1 / (c->plain_share * clock_gain(rates) * share * device->fp32),
                                pj * 1e-12 / device->power_w)};
}

/* Tensor cores can draw more than the card may, so the clock drops: the power limit binds beside the peak.
 * `traffic_s` is what memory adds to each 16-bit FLOP. */
static tc_engine tensor_engine(const tc_rates *rates, tc_dtype dtype, double traffic_s) {
    const tc_device *device = rates->device;
    const tc_calibration *c = rates->c;
    tc_silicon silicon = device->design.silicon;
    if (dtype >= TC_IN_FP8) {
        /* The gain of a narrower format is that of its peak, less what power and scales take. */
        tc_dtype half = device->bf16 > 0 ? TC_IN_BF16 : TC_IN_FP16;
        double peaks = tensor_peak(device, dtype) / tensor_peak(device, half);
        double gain = dtype == TC_IN_FP4 ? c->fp4_speedup * peaks / 4 : c->fp8_speedup * peaks / 2;
        gain *= silicon == TC_4NM_BLACKWELL && device->hbm ? c->narrow_blackwell : 1;
        return (tc_engine){tensor_engine(rates, half, traffic_s).flop_s / fmax(gain, 1), true};
    }
    double width = device->design.fp32_as_bf16 ? 1 : tc_dtype_bytes(dtype) / 2,
           peak = tensor_peak(device, dtype);
    if (device->design.library != TC_CUDA) {
        library kernels = library_of(rates);
        traffic_s = fmax(traffic_s, kernels.intensity > 0 ? 1 / (kernels.intensity * device->bandwidth) : 0);
        return (tc_engine){soft_max(1 / (kernels.matmul_share * peak), width * traffic_s), true};
    }
    double pj = c->tensor_pj *
                (silicon == TC_12NM_OR_OLDER ? c->tensor_pj_old
                 : device->hbm               ? 1
                                             : c->tensor_pj_gddr) *
                (silicon >= TC_4NM ? c->tensor_pj_4nm : 1) *
                (silicon == TC_4NM_BLACKWELL ? c->tensor_pj_blackwell : 1);
    double limit_s =
        width * tc_blend(pj * 1e-12 / device->power_w, traffic_s) * (width > 1 ? c->tf32_time : 1);
    return (tc_engine){soft_max(1 / (c->tensor_share * peak * clock_gain(rates)), limit_s), true};
}

const tc_engine *tc_matmul_engine(tc_rates *rates, tc_dtype dtype) {
    tc_engine *engine = &rates->matmul[dtype];
    if (engine->flop_s == 0) {
        *engine = tensor_peak(rates->device, dtype) > 0 ? tensor_engine(rates, dtype, 0)
                                                        : plain_engine(rates, dtype);
    }
    return engine;
}

/* A convolution gathers its operands tile by tile, and so leans on memory far more than a plain matmul. */
const tc_engine *tc_convolution_engine(tc_rates *rates, tc_dtype dtype) {
    const tc_calibration *c = rates->c;
    tc_engine *engine = &rates->convolution[dtype];
    if (engine->flop_s > 0) {
        return engine;
    }
    if (tensor_peak(rates->device, dtype) > 0) {
        *engine = tensor_engine(rates, dtype, 1 / (c->conv_intensity * rates->device->bandwidth));
        engine->flop_s *= rates->device->design.needs_alignment ? c->conv_old_tensor : 1;
    } else {
        *engine = plain_engine(rates, dtype);
        engine->flop_s *= c->conv_plain;
    }
    return engine;
}

/* Under a cap the clock falls. Above the lowest voltage power goes with its cube, and below that in
 * proportion.
 */
static double capped_time(const tc_rates *rates) {
    const tc_calibration *c = rates->c;
    double limit = rates->job->power_limit_w / rates->device->power_w;
    if (limit <= 0 || limit >= c->busy_power) {
        return 1;
    }
    double share = fmax(limit - c->idle_power, limit / 8) / (c->busy_power - c->idle_power);
    return fmax(1, fmax(cbrt(1 / share), c->voltage_floor_share / share));
}

static void set_streams(tc_rates *rates, library kernels) {
    const tc_device *device = rates->device;
    const tc_calibration *c = rates->c;
    const double traffic[TC_ACCESS_COUNT] = {[TC_CONTIGUOUSLY] = c->pointwise_traffic,
                                             [TC_STRIDED] = c->strided_traffic,
                                             [TC_BY_ROWS] = c->norm_traffic,
                                             [TC_SPELT_OUT] = c->spelt_out_traffic,
                                             [TC_AS_SCORES] = c->score_traffic,
                                             [TC_AS_LOGITS] = c->logit_traffic,
                                             [TC_AS_FUSED_LOGITS] = c->fused_logit_traffic,
                                             [TC_GATHERED] = c->routing_traffic,
                                             [TC_DEQUANTIZING] = c->dequantize_traffic,
                                             [TC_QUANTIZING] = c->quantize_traffic,
                                             [TC_AS_GRADIENTS] = c->gradient_traffic,
                                             [TC_AS_STATE] = c->optimizer_traffic};
    const double fused[] = {[TC_UNFUSED] = 1,
                            [TC_GRAPH_FUSED] = c->tensorflow_traffic,
                            [TC_INDUCTOR_FUSED] = c->compiled_traffic,
                            [TC_XLA_FUSED] = c->xla_traffic};
    /* The fastest memories outrun what multiprocessors can issue, above all for narrow elements. */
    double rate = STREAM_SHARE * device->bandwidth * (device->inline_ecc ? c->ecc_bandwidth : 1);
    double issue_s =
        device->design.tile > 0 ? 0 : c->element_cycles * rates->lane_s / rates->runtime->element_bytes;
    rates->byte_s = tc_blend(1 / rate, issue_s);
    rates->cached_byte_s = fmin(rates->byte_s, tc_blend(1 / (c->cache_speedup * rate), issue_s));
    rates->cache_bytes = c->cache_share * device->cache_bytes;
    for (int i = 0; i < TC_ACCESS_COUNT; i++) {
        rates->access[i] = traffic[i] * kernels.stream_time;
    }
    rates->fused_bytes = fused[rates->runtime->fusion];
    rates->fused_launches = rates->runtime->fusion >= TC_INDUCTOR_FUSED ? c->compiled_launches : 1;
}

static void set_calls(tc_rates *rates, double correction) {
    const tc_calibration *c = rates->c;
    const tc_runtime *runtime = rates->runtime;
    const double launchers[] = {[TC_BY_PYTHON] = 1,
                                [TC_BY_WRAPPERS] = c->host_megatron,
                                [TC_BY_COMPILED_CODE] = c->host_compiled,
                                [TC_BY_GRAPH] = c->host_tensorflow * runtime->launching_for,
                                [TC_BY_REPLAY] = 0};
    const double call_us[TC_CALL_COUNT] = {
        [TC_CALL_OPERATOR] = c->launch_us,         [TC_CALL_MATMUL] = c->launch_matmul_us,
        [TC_CALL_CONVOLUTION] = c->launch_conv_us, [TC_CALL_BATCH_NORM] = c->launch_batch_norm_us,
        [TC_CALL_GROUP] = c->launch_group_us,      [TC_CALL_PYTHON] = c->launch_python_us,
        [TC_CALL_TENSOR] = c->host_tensor_us,      [TC_CALL_COLLECTIVE] = c->host_collective_us,
        [TC_CALL_HOOK] = c->host_hook_us,          [TC_CALL_LOOP] = c->host_loop_us,
        [TC_CALL_SESSION] = c->tensorflow_step_us};
    /* Unless the job says otherwise, an old card sits in an old machine, and a gamer's in a desktop. */
    double usual = rates->device->design.old_host ? c->host_old
                   : rates->device->consumer      ? c->host_desktop
                                                  : 1;
    double speed = rates->job->host_speed > 0 ? rates->job->host_speed : 1 / usual;
    double scale = rates->device->vendor == TC_VENDOR_CPU ? 0 : 1e-6 * correction / speed;
    for (int i = 0; i < TC_CALL_COUNT; i++) {
        bool of_a_kernel = i < TC_CALL_TENSOR || runtime->launcher == TC_BY_REPLAY;
        rates->call_s[i] =
            call_us[i] * scale * (of_a_kernel && i < TC_CALL_LOOP ? launchers[runtime->launcher] : 1);
    }
}

void tc_rates_for(tc_rates *out, const tc_scenario *scenario, const tc_runtime *runtime) {
    const tc_device *device = scenario->device;
    const tc_calibration *c = scenario->calibration;

    double correction = exp(scenario->correction.log_factor);
    *out = (tc_rates){.device = device,
                      .c = c,
                      .job = &scenario->job,
                      .runtime = runtime,
                      .lane_s = 1 / (64 * device->multiprocessors * device->clock_hz),

                      .processors = device->design.tile > 0 ? 1 : device->multiprocessors};
    library kernels = library_of(out);
    out->kernel_s = c->kernel_us * 1e-6 * kernels.launch_time;
    out->convolution_time = kernels.convolution_time * (runtime->untuned_convolutions ? c->untuned_time : 1);
    out->attention_time = kernels.attention_time;
    bool aged = runtime->old_kernels && device->vendor != TC_VENDOR_CPU;
    out->kernel_scale = correction * capped_time(out) * (aged ? c->old_library_time : 1);
    set_streams(out, kernels);
    set_calls(out, correction);
}
