#include "bench/gpu_watch.h"

#include "external/gpus.h"

#include <math.h>

#define IN_USE_BYTES (64.0 * 1024 * 1024) /* less than any CUDA context, more than a desktop's flicker */

/* Other people's work may fill any card, so each is compared with what it held before. */
typedef struct {
    tc_gpus *gpus;
    json_t *fields, *before;
    double utilization_sum, samples; /* of GPUs, while the program held memory there */
    double most_in_use;
} sampler;

/* NULL if there is no answer. */
static json_t *look(const sampler *watch) {
    json_t *visible = NULL;
    return watch->fields && tc_gpus_query_visible(&visible, watch->gpus, watch->fields, NULL) == TC_OK
               ? visible
               : NULL;
}

static double figure(const json_t *gpus, size_t index, const char *field) {
    return tc_json_get_number(json_array_get(gpus, index), field);
}

static double sample(void *state) {
    sampler *watch = state;
    json_t *now = look(watch);
    double most = NAN, in_use = 0;
    for (size_t i = 0; i < json_array_size(now); i++) {
        double rise = figure(now, i, "memory.used") - figure(watch->before, i, "memory.used");
        double busy = figure(now, i, "utilization.gpu");
        most = fmax(most, rise < IN_USE_BYTES ? 0 : rise);
        in_use += rise >= IN_USE_BYTES;
        if (rise >= IN_USE_BYTES && !isnan(busy)) {
            watch->utilization_sum += busy / 100;
            watch->samples++;
        }
    }
    watch->most_in_use = fmax(watch->most_in_use, in_use);
    json_decref(now);
    return most;
}

tc_status tc_watch_with_gpus(tc_watched *out, const tc_watch_options *options, tc_error *err) {
    sampler watch = {0};
    TC_TRY(tc_gpus_open(&watch.gpus, err));
    watch.fields = json_pack("[ss]", "memory.used", "utilization.gpu");
    watch.before = look(&watch);
    tc_watch_options sampled = *options;
    sampled.gpu_bytes = json_array_size(watch.before) > 0 ? sample : NULL;
    sampled.gpus = &watch;
    tc_status status = tc_watch(out, &sampled, err);
    out->gpu_utilization = watch.samples > 0 ? watch.utilization_sum / watch.samples : NAN;
    out->gpus_used = watch.most_in_use;
    json_decref(watch.fields);
    json_decref(watch.before);
    tc_gpus_close(watch.gpus);
    return status;
}
