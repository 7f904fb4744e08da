#include "cost/recorded.h"

#include "base/units.h"
#include "cost/memory.h"
#include "cost/rates.h"

#include <string.h>

/* PyTorch keeps a cuBLAS workspace for each thread, and autograd has its own (CublasHandlePool.cpp). */
static double cublas_bytes(const tc_device *device) {
    enum { THREADS = 2, MIB = 1 << 20 };
    return THREADS * (device->design.flash >= 3 ? 32 : 8.125) * MIB;
}

static double sum_of(const double bytes[TC_FOR_COUNT]) {
    double sum = 0;
    for (int role = 0; role < TC_FOR_COUNT; role++) {
        sum += bytes[role];
    }
    return sum;
}

/* One recorded moment, as it would be with the job's devices and accumulation, and `scale` times the batch.
 */
static void adapt(double out[TC_FOR_COUNT], const double moment[TC_FOR_COUNT], const tc_recorded_run *run,
                  const tc_job *job, double scale) {
    memcpy(out, moment, sizeof(double[TC_FOR_COUNT]));
    if (job->grad_accum > 1 && run->grad_accum == 1) {
        out[TC_FOR_GRADIENTS] = run->memory.most[TC_FOR_GRADIENTS];
    }
    for (int role = TC_FOR_WEIGHTS; run->sharded && role <= TC_FOR_UPDATE; role++) {
        out[role] *= run->devices / (double)job->devices;
    }
    out[TC_FOR_ACTIVATIONS] *= scale;
    out[TC_FOR_WORKSPACE] += job->devices > 1 && !run->reduces ? run->gradient_bytes : 0; /* DDP's buckets */
}

/* The update may be the fullest moment at one batch size, and the loss at another. */
static void find_peak(double peak[TC_FOR_COUNT], const tc_bracket *around, const tc_job *job,
                      double batch_size) {
    bool alone = around->low == around->high;
    double scale = alone ? batch_size / around->low->batch_size : 1;
    memset(peak, 0, sizeof(double[TC_FOR_COUNT]));
    for (int moment = 0; moment < TC_MOMENT_COUNT; moment++) {
        double low[TC_FOR_COUNT], high[TC_FOR_COUNT];
        adapt(low, around->low->memory.moments[moment], around->low, job, scale);
        adapt(high, around->high->memory.moments[moment], around->high, job, scale);
        for (int role = 0; role < TC_FOR_COUNT; role++) {
            low[role] = fmax(0, low[role] + around->share * (high[role] - low[role]));
        }
        if (sum_of(low) > sum_of(peak)) {
            memcpy(peak, low, sizeof low);
        }
    }
}

tc_memory tc_recorded_memory_at(const tc_scenario *scenario, double batch_size) {
    tc_bracket around = tc_recording_bracket(scenario->recording, batch_size);
    const tc_recorded_run *nearest = tc_recording_nearest(scenario->recording, batch_size);
    const tc_recorded_memory *replayed = &nearest->memory;
    tc_runtime runtime = tc_recorded_runtime(scenario);
    double peak[TC_FOR_COUNT];
    find_peak(peak, &around, &scenario->job, batch_size);
    double allocated = sum_of(peak), libraries = cublas_bytes(scenario->device);
    /* What the allocator wastes is among the tensors that come and go. */
    double steady = peak[TC_FOR_WEIGHTS] + peak[TC_FOR_OPTIMIZER];
    double recorded_steady = replayed->most[TC_FOR_WEIGHTS] + replayed->most[TC_FOR_OPTIMIZER];
    double growth = fmax(1, (allocated - steady) / fmax(1, replayed->allocated_bytes - recorded_steady));
    double outside = tc_outside_bytes(&runtime, scenario), capacity = tc_usable_bytes(scenario->device);
    double least =
        allocated + libraries + growth * (replayed->least_reserved_bytes - replayed->allocated_bytes);
    double ample = allocated + libraries + growth * (replayed->reserved_bytes - replayed->allocated_bytes);
    /* Loading the model, or an evaluation before the first step, may need more than any step. */
    bool as_recorded = batch_size == nearest->batch_size && (double)scenario->job.devices == nearest->devices;
    least = fmax(least, as_recorded * (nearest->earlier_peak_bytes + libraries));
    double reserved = fmax(least, fmin(ample, capacity - outside));
    tc_memory memory = {.part_bytes = {peak[TC_FOR_WEIGHTS], peak[TC_FOR_GRADIENTS], peak[TC_FOR_OPTIMIZER],
                                       peak[TC_FOR_ACTIVATIONS], peak[TC_FOR_UPDATE] + peak[TC_FOR_WORKSPACE],
                                       reserved - allocated, outside},
                        .allocated_bytes = allocated,
                        .reserved_bytes = reserved,
                        .device_bytes = reserved + outside,
                        .needed_bytes = least + outside,
                        .uncertain_bytes =
                            least + outside - allocated + runtime.compiles * peak[TC_FOR_ACTIVATIONS],
                        .capacity_bytes = capacity,
                        .saved_bytes = peak[TC_FOR_ACTIVATIONS]};
    tc_judge_memory(&memory, scenario->calibration);
    return memory;
}

int64_t tc_recorded_max_batch(const tc_scenario *scenario, bool safe) {
    int64_t fits = 0, fails = (int64_t)TC_MAX_BATCH + 1;
    while (fails - fits > 1) {
        int64_t middle = (fits + fails) / 2;
        tc_memory memory = tc_recorded_memory_at(scenario, (double)middle);
        *(memory.fits && !(safe && memory.tight) ? &fits : &fails) = middle;
    }
    return fits;
}

/* Without workers the loader still runs while the GPU works, unless the script has waited for the GPU. */
double tc_recorded_loader_s(const tc_scenario *scenario, double step_s) {
    const tc_job *job = &scenario->job;
    const tc_recorded_run *run = tc_recording_nearest(scenario->recording, (double)job->batch_size);
    double batches = (double)job->grad_accum * (double)job->batch_size / run->batch_size;
    double loading_s = batches * run->loader_batch_s / fmax(1, run->loader_workers);
    return run->loader_workers == 0 && run->reads_device ? loading_s : fmax(0, loading_s - step_s);
}

tc_status tc_recorded_site_times(double *seconds, const tc_scenario *scenario, const tc_recorded_run *run,
                                 tc_error *err) {
    tc_scenario recorded = *scenario;
    recorded.job.batch_size = (int64_t)run->batch_size;
    tc_step step;
    TC_TRY(tc_step_lower(&step, &recorded, TC_WANTS_KERNELS, err));
    tc_rates rates;
    tc_rates_for(&rates, &recorded, &step.runtime);
    for (const tc_run_of *part = step.kernel_runs.items;
         part && part < step.kernel_runs.items + step.kernel_runs.count; part++) {
        for (size_t i = part->first; i < part->first + part->count; i++) {
            const tc_kernel *kernel = &step.kernels.items[i];
            int site = 0;
            while (site < run->site_count && run->sites[site].line != kernel->module) {
                site++;
            }
            if (site < run->site_count && kernel->kind != TC_KERNEL_COLLECTIVE) {
                seconds[site] += step.phases.items[part->phase].times * kernel->runs *
                                 tc_cost_kernel(&rates, kernel).seconds * rates.kernel_scale;
            }
        }
    }
    tc_step_free(&step);
    return TC_OK;
}
