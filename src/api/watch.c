#include "api/watch.h"

#include "external/gpus.h"

#include <math.h>

typedef struct {
    tc_gpus *gpus;
    double before_bytes;
    double utilization_sum, samples; /* while the program held memory there */
} sampler;

static double sample(void *state) {
    sampler *gpu = state;
    tc_gpu_sample now = tc_gpus_sample(gpu->gpus);
    if (now.memory_bytes > gpu->before_bytes && !isnan(now.utilization)) {
        gpu->utilization_sum += now.utilization;
        gpu->samples++;
    }
    return now.memory_bytes < gpu->before_bytes ? 0 : now.memory_bytes - gpu->before_bytes;
}

tc_status tc_watch_with_gpus(tc_watched *out, const tc_watch_options *options, tc_error *err) {
    sampler gpu = {0};
    TC_TRY(tc_gpus_open(&gpu.gpus, err));
    gpu.before_bytes = tc_gpus_sample(gpu.gpus).memory_bytes;
    tc_watch_options sampled = *options;
    sampled.gpu_bytes = isnan(gpu.before_bytes) ? NULL : sample;
    sampled.gpus = &gpu;
    tc_status status = tc_watch(out, &sampled, err);
    out->gpu_utilization = gpu.samples > 0 ? gpu.utilization_sum / gpu.samples : NAN;
    tc_gpus_close(gpu.gpus);
    return status;
}
