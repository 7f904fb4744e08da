/* From a data sheet to the rates that kernels reach. */
#include "cost/kernels.h"

/* The share of nominal bandwidth that a streaming kernel gets. */
static const double STREAM_SHARE = 0.9;

static double soft_max(double a, double b) {
    return sqrt(tc_blend(a * a, b * b));
}

/* GeForce cards run above the clock that their data sheets use. */
static double clock_gain(const tc_recipe *recipe) {
    return recipe->device->consumer ? recipe->c->consumer_clock : 1;
}

/* The fastest memories outrun what multiprocessors can issue, above all for narrow elements. */
static double stream_s(const tc_recipe *recipe, double lane_s) {
    const tc_device *device = recipe->device;
    double rate = STREAM_SHARE * device->bandwidth * (device->inline_ecc ? recipe->c->ecc_bandwidth : 1);
    return tc_blend(1 / rate, recipe->c->element_cycles * lane_s / recipe->product_bytes);
}

static tc_engine plain_engine(const tc_recipe *recipe) {
    const tc_device *device = recipe->device;
    const tc_calibration *c = recipe->c;
    tc_engine engine = {.bytes = recipe->product_bytes};
    if (recipe->job->precision == TC_FP64) {
        double peak = device->fp64 > 0 ? device->fp64 : device->fp32 / 64;
        engine.flop_s = soft_max(1 / (c->fp64_share * peak * clock_gain(recipe)),
                                 1 / (c->fp64_intensity * device->bandwidth));
        return engine;
    }
    bool dual_issue = device->generation >= TC_AMPERE && !device->hbm;
    double share = c->plain_share * clock_gain(recipe) * (dual_issue ? c->plain_dual_issue : 1) *
                   (device->generation == TC_KEPLER ? c->plain_kepler : 1);
    double pj = c->plain_pj * (device->generation >= TC_ADA ? c->plain_pj_4nm : 1);
    engine.flop_s = soft_max(1 / (share * device->fp32), pj * 1e-12 / device->power_w);
    return engine;
}

/* Tensor cores can draw more than the card may, so the clock drops: the power limit binds beside the peak.
 * `traffic_s` is what memory adds to each 16-bit FLOP. */
static tc_engine tensor_engine(const tc_recipe *recipe, double peak, double traffic_s) {
    const tc_device *device = recipe->device;
    const tc_calibration *c = recipe->c;
    double width = recipe->product_bytes / 2, pj = c->tensor_pj;
    pj *= device->generation <= TC_TURING ? c->tensor_pj_old : device->hbm ? 1 : c->tensor_pj_gddr;
    pj *= device->generation >= TC_ADA ? c->tensor_pj_4nm : 1;
    pj *= device->generation >= TC_BLACKWELL ? c->tensor_pj_blackwell : 1;
    double limit_s =
        width * tc_blend(pj * 1e-12 / device->power_w, traffic_s) * (width > 1 ? c->tf32_time : 1);
    return (tc_engine){soft_max(1 / (c->tensor_share * peak * clock_gain(recipe)), limit_s),
                       recipe->product_bytes, true};
}

static double tensor_peak(const tc_recipe *recipe, bool convolution) {
    const tc_device *device = recipe->device;
    switch (recipe->job->precision) {
    case TC_TF32_CONV:
        return convolution ? device->tf32 : 0;
    case TC_TF32:
        return device->tf32;
    case TC_AMP_FP16:
    case TC_FP16:
        return device->fp16;
    case TC_AMP_BF16:
    case TC_BF16:
    case TC_FP8:
        return device->bf16;
    default:
        return 0;
    }
}

/* A convolution gathers its operands tile by tile, and so leans on memory far more than a plain product. */
static tc_engine convolution_engine(const tc_recipe *recipe, tc_engine plain) {
    const tc_calibration *c = recipe->c;
    double peak = tensor_peak(recipe, true);
    if (peak == 0) {
        plain.flop_s *= c->conv_plain;
        return plain;
    }
    tc_engine engine = tensor_engine(recipe, peak, 1 / (c->conv_intensity * recipe->device->bandwidth));
    engine.flop_s *= recipe->device->generation <= TC_TURING ? c->conv_old_tensor : 1;
    return engine;
}

tc_machine tc_machine_for(const tc_recipe *recipe) {
    const tc_device *device = recipe->device;
    const tc_calibration *c = recipe->c;
    tc_machine machine = {.recipe = recipe,
                          .c = c,
                          .batch = (double)recipe->job->batch_size,
                          .plain = plain_engine(recipe),

                          .lane_s = 1 / (64 * device->multiprocessors * device->clock_hz),
                          .kernel_s = c->kernel_us * 1e-6};
    machine.byte_s = stream_s(recipe, machine.lane_s);
    double peak = tensor_peak(recipe, false);
    machine.product = peak > 0 ? tensor_engine(recipe, peak, 0) : machine.plain;
    machine.convolution = convolution_engine(recipe, machine.plain);
    double compiled = recipe->tensorflow ? c->xla_traffic : c->compiled_traffic;
    machine.pointwise_s = machine.byte_s * (recipe->job->compile ? compiled
                                            : recipe->tensorflow ? c->tensorflow_traffic
                                                                 : 1);
    return machine;
}
