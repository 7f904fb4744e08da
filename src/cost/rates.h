/* What a kernel or a collective takes on one device. */
#ifndef TC_COST_RATES_H
#define TC_COST_RATES_H

#include "cost/calibration.h"
#include "step/step.h"

#include <math.h>

/* How one kind of matmul runs. */
typedef struct tc_engine {
    double flop_s; /* seconds a FLOP; 0 until it is first asked for */
    bool tensor_cores;
} tc_engine;

/* The device under this runtime. */
typedef struct tc_rates {
    const tc_device *device;
    const tc_calibration *c;
    const tc_job *job; /* for its machines and links */
    const tc_runtime *runtime;
    tc_engine matmul[TC_DTYPE_COUNT], convolution[TC_DTYPE_COUNT];
    double byte_s;                     /* seconds a byte of memory traffic */
    double cached_byte_s, cache_bytes; /* the same from the L2, which holds this much of a kernel's tensors */
    double lane_s;     /* seconds a cycle of one of the 64 lanes that each multiprocessor has */
    double kernel_s;   /* that any kernel adds */
    double processors; /* that a last wave of tiles can leave idle */
    double access[TC_ACCESS_COUNT];
    double fused_bytes, fused_launches;      /* what the compiler leaves of fusible kernels */
    double convolution_time, attention_time; /* of its library over CUDA's */
    double kernel_scale;                     /* on all kernels: the user's correction, a power cap */
    double call_s[TC_CALL_COUNT];
} tc_rates;

void tc_rates_for(tc_rates *out, const tc_scenario *scenario, const tc_runtime *runtime);

const tc_engine *tc_matmul_engine(tc_rates *rates, tc_dtype dtype);
const tc_engine *tc_convolution_engine(tc_rates *rates, tc_dtype dtype);

/* The data sheet's FLOP/s in that format. */
double tc_peak_flops(const tc_device *device, tc_dtype dtype);

/* One run, by the limits that it meets. They overlap, so they need not add up to `seconds`. */
typedef struct tc_kernel_time {
    double seconds;
    double compute_s, memory_s;
} tc_kernel_time;

/* Of a collective, before anything hides it. Kernels are before rates->kernel_scale. */
tc_kernel_time tc_cost_kernel(tc_rates *rates, const tc_kernel *kernel);

/* The arithmetic alone, with padding and idle multiprocessors. */
double tc_matmul_compute_s(const tc_rates *rates, const tc_engine *engine, const tc_matmul *matmul);

tc_kernel_time tc_cost_convolution(tc_rates *rates, const tc_convolution *conv);
double tc_cost_collective(const tc_rates *rates, const tc_collective *collective);

/* A small tensor is still in the L2 from the kernel that wrote it. `bytes` are those of one launch. */
static inline double tc_byte_s(const tc_rates *rates, double bytes) {
    double missed = bytes * bytes / (bytes * bytes + rates->cache_bytes * rates->cache_bytes + 1);
    return rates->cached_byte_s + missed * (rates->byte_s - rates->cached_byte_s);
}

/* Two limits that bind together: neither is quite hidden behind the other. */
static inline double tc_blend(double a, double b) {
    return sqrt(a * a + b * b);
}

static inline double tc_round_up(double value, double step) {
    return ceil(value / step) * step;
}

#endif
