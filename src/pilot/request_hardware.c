/* The memory, cores and GPUs to ask for. Cores and GPUs stay the pilot's, since its times hold only for them.
 */
#include "base/units.h"
#include "pilot/request.h"
#include "base/scan.h"

#include <math.h>
#include <string.h>

#define MEMORY_MARGIN 0.15 /* Slurm samples, so it misses brief peaks */
#define GPU_MARGIN 0.10
#define CUDA_CONTEXT_BYTES TC_GIB /* outside what PyTorch counts */
#define SAMPLING_S 30.0           /* Slurm's usual JobAcctGatherFrequency */
#define LEAST_TRAINER_BYTES (100 * TC_MIB)

static double round_up(double bytes, double grain) {
    return ceil(bytes / grain) * grain;
}

static double tidy_memory(double bytes) {
    return round_up(bytes, bytes < TC_GIB ? 16 * TC_MIB : bytes < 16 * TC_GIB ? 64 * TC_MIB : TC_GIB);
}

static double node_memory(tc_slurm_request *request, const tc_observed *observed) {
    double peak = observed->peak_host_bytes_per_node,
           asked = observed->requested_bytes / fmax(1, observed->nodes);
    /* Without cgroups, a job that Slurm kills for memory shows as FAILED or CANCELLED. */
    if (strcmp(observed->state, "OUT_OF_MEMORY") == 0 || (tc_observed_was_killed(observed) && peak > asked) ||
        (strcmp(observed->state, "FAILED") == 0 && peak >= 0.95 * asked)) {
        request->memory_is_lower_bound = true;
        if (!isnan(fmax(peak, asked))) {
            tc_note(request->reasoning,
                    "Memory: the pilot ran out at %s, which is only a lower bound. Twice that is a "
                    "guess: run another pilot with it.",
                    tc_format_bytes(fmax(peak, asked)).text);
        }
        return tidy_memory(2 * fmax(peak, asked));
    }
    bool unsampled = observed->elapsed_s < SAMPLING_S && peak < LEAST_TRAINER_BYTES && asked > 0;
    if (unsampled || (isnan(peak) && asked > 0)) {
        tc_note(request->reasoning, "Memory: the pilot's own %s, since %s.", tc_format_bytes(asked).text,
                unsampled ? "it was too short for Slurm's figure to be trusted"
                          : "no file says what it used");
        return round_up(asked, TC_MIB);
    }
    if (peak > 0) {
        tc_note(request->reasoning, "Memory: the peak of %s%s with a margin of %s.",
                tc_format_bytes(peak).text, observed->nodes > 1 ? " on a node" : "",
                tc_format_percent(MEMORY_MARGIN).text);
    }
    if (peak > 0 && observed->nodes > 1 && isnan(observed->peak_host_bytes)) {
        tc_note(request->notes,
                "Only the first node reported its memory; the others are taken to need the same.");
    }
    if (peak > 0 && !(observed->epochs_seen > 0) && tc_observed_was_killed(observed)) {
        tc_note(request->notes,
                "The pilot was stopped, perhaps before it validated or saved, which may take more memory.");
    }
    return tidy_memory(peak * (1 + MEMORY_MARGIN));
}

static double gpu_memory(tc_slurm_request *request, const tc_observed *observed) {
    if (observed->gpu_out_of_memory > 0 || tc_observed_hogs_gpu(observed)) {
        return NAN;
    }
    double bytes = observed->peak_gpu_bytes * (1 + GPU_MARGIN), reserved = observed->peak_gpu_reserved_bytes;
    if (!(bytes > 0)) {
        return NAN;
    }
    bool by_pytorch = reserved >= observed->peak_gpu_bytes; /* not by the driver, which counts CUDA too */
    bytes = round_up(by_pytorch ? fmax(bytes, reserved) + CUDA_CONTEXT_BYTES : bytes, 256 * TC_MIB);
    tc_note(request->reasoning, "GPU memory: the peak of %s with a margin of %s%s%s.",
            tc_format_bytes(observed->peak_gpu_bytes).text, tc_format_percent(GPU_MARGIN).text,
            by_pytorch ? " or what PyTorch reserved, and 1 GiB for CUDA itself" : "",
            bytes > observed->total_gpu_bytes ? ", up to the size of the card that it ran on" : "");
    return fmin(bytes, observed->total_gpu_bytes);
}

void tc_slurm_request_hardware(tc_slurm_request *request, const tc_observed *observed,
                               const tc_full_run *run) {
    double nodes = fmax(1, observed->nodes);
    request->nodes = observed->nodes;
    request->tasks = observed->tasks;
    request->cpus = observed->cpus;
    request->gpus = observed->gpus;
    request->gpu_type = observed->gpu_type;
    request->gres = observed->gres;
    request->memory_per_node_bytes = node_memory(request, observed);
    request->memory_per_cpu_bytes = round_up(request->memory_per_node_bytes * nodes / observed->cpus, TC_MIB);
    request->asks_per_cpu = run->memory_per_cpu && isfinite(request->memory_per_cpu_bytes);
    request->memory_bytes = request->asks_per_cpu ? request->memory_per_cpu_bytes * observed->cpus
                                                  : request->memory_per_node_bytes * nodes;
    if (run->memory_per_cpu && !request->asks_per_cpu && request->memory_bytes > 0) {
        tc_note(request->notes, "No file gives the number of CPUs, so memory is asked for with --mem.");
    }
    if (nodes > 1 && isnan(observed->tasks)) {
        tc_note(request->notes, "No file gives the number of tasks, so one a node is asked for.");
    }
    request->gpu_memory_bytes = gpu_memory(request, observed);
}
