#include "estimate/forecast_json.h"

#include "base/units.h"
#include "job/workload.h"

#include <math.h>

const tc_part_name tc_time_part_names[TC_TIME_PART_COUNT] = {
    {"compute_s", "compute"},
    {"recompute_s", "recomputation"},
    {"host_s", "waiting for the host"},
    {"loader_s", "waiting for the data loader"},
    {"optimizer_s", "optimizer"},
    {"offload_s", "offload"},
    {"data_parallel_s", "data-parallel traffic"},
    {"tensor_parallel_s", "tensor-parallel traffic"},
    {"context_parallel_s", "context-parallel traffic"},
    {"expert_parallel_s", "expert-parallel traffic"},
    {"pipeline_parallel_s", "pipeline traffic"},
    {"bubble_s", "pipeline bubble"}};

const tc_part_name tc_memory_part_names[TC_MEMORY_PART_COUNT] = {
    {"weights_bytes", "weights"},
    {"gradients_bytes", "gradients"},
    {"optimizer_bytes", "optimizer state"},
    {"activations_bytes", "activations and logits"},
    {"workspace_bytes", "workspace"},
    {"allocator_bytes", "allocator's cache"},
    {"context_bytes", "context and libraries"}};

/* The peak that MFU is quoted against: that of the job's number format, and bf16's for fp8. */
static double quoted_peak(const tc_scenario *scenario) {
    const tc_device *device = scenario->device;
    if (device->design.fp32_as_bf16 && scenario->job.precision != TC_FP64) {
        return device->bf16;
    }
    const double peaks[] = {[TC_FP32] = 0,
                            [TC_TF32_CONV] = device->tf32,
                            [TC_TF32] = device->tf32,
                            [TC_AMP_FP16] = device->fp16,
                            [TC_AMP_BF16] = device->bf16,
                            [TC_FP16] = device->fp16,
                            [TC_BF16] = device->bf16,
                            [TC_FP8] = device->bf16,
                            [TC_FP64] = device->fp64,
                            [TC_MXFP8] = device->bf16,
                            [TC_NVFP4] = device->bf16};
    return peaks[scenario->job.precision] > 0 ? peaks[scenario->job.precision] : device->fp32;
}

void tc_put_time(json_t *result, const tc_scenario *scenario, const tc_time *time) {
    const tc_job *job = &scenario->job;
    double devices = (double)job->devices,
           fixed_s = time->setup_s + job->overhead_s + time->evaluation_s + time->saving_s;
    double length = job->mean_seq_len > 0 ? job->mean_seq_len : (double)scenario->graph->tokens;
    double samples_per_s = time->global_batch / time->step_s;
    tc_json_set_number(result, "step_s", time->step_s);
    tc_json_set_number(result, "step_s_low", time->step_s_low);
    tc_json_set_number(result, "step_s_high", time->step_s_high);
    tc_json_set_number(result, "setup_s", time->setup_s);
    tc_json_set_number(result, "epoch_s", tc_epoch_steps(job, time->global_batch) * time->step_s);
    tc_json_set_number(result, "evaluation_s", time->evaluation_s);
    tc_json_set_number(result, "saving_s", time->saving_s);
    tc_json_set_number(result, "total_s", time->total_s);
    tc_json_set_number(result, "total_s_low", time->steps * time->step_s_low + fixed_s);
    tc_json_set_number(result, "total_s_high", time->steps * time->step_s_high + fixed_s);
    tc_json_set_number(result, "steps", time->steps);
    tc_json_set_number(result, "step_flops", time->step_flops > 0 ? time->step_flops : NAN);
    tc_json_set_number(result, "global_batch", time->global_batch);
    tc_json_set_number(result, "samples_per_s", samples_per_s);
    tc_json_set_number(result, "tokens_per_s",
                       length > 0 ? samples_per_s * length * tc_sample_sequences(job) : NAN);
    tc_json_set_number(result, "mfu", time->model_flops / (time->step_s * devices * quoted_peak(scenario)));
    tc_json_set_number(result, "energy_kwh", time->power_w * time->total_s / TC_HOUR_S / 1000);
}

void tc_put_rental(json_t *result, const tc_rental *rental, const tc_time *time) {
    tc_rental_end low = tc_rental_at(rental, time, time->step_s_low),
                  high = tc_rental_at(rental, time, time->step_s_high);
    bool revocable = rental->outlook.paid_s > 0;
    tc_json_set_number(result, "startup_s", rental->quote.startup_s);
    tc_json_set_number(result, "elapsed_s", rental->elapsed_s);
    tc_json_set_number(result, "elapsed_s_low", low.elapsed_s);
    tc_json_set_number(result, "elapsed_s_high", high.elapsed_s);
    tc_json_set_number(result, "revocations", revocable ? rental->outlook.revocations : NAN);
    tc_json_set_number(result, "checkpoint_interval_s", revocable ? rental->outlook.interval_s : NAN);
    tc_json_set_number(result, "gpu_hours", rental->gpu_hours);
    tc_json_set_number(result, "cost_usd", rental->quote.cost_usd);
    tc_json_set_number(result, "cost_usd_low", low.cost_usd);
    tc_json_set_number(result, "cost_usd_high", high.cost_usd);
    tc_json_set_number(result, "usd_hour", rental->quote.usd_hour);
    json_object_set_new(result, "cost_is_lower_bound", json_boolean(tc_quote_is_doubtful(&rental->quote)));
    json_object_set_new(result, "offer", tc_quote_to_json(&rental->quote));
}

void tc_put_basis(json_t *result, const tc_scenario *scenario) {
    const json_t *trainer = scenario->job.trainer;
    tc_json_set_string(
        result, "trainer",
        json_string_value(json_is_object(trainer) ? json_object_get(trainer, "name") : trainer));
    tc_json_set_string(result, "trainer_version", scenario->job.trainer_version);
    tc_json_set_number(result, "pilots", scenario->correction.pilots);
    tc_json_set_number(result, "fitted_records", scenario->correction.fitted_records);
}

void tc_put_memory(json_t *result, const tc_memory *memory, int64_t max_batch_size) {
    tc_json_set_number(result, "memory_allocated_bytes", round(memory->allocated_bytes));
    tc_json_set_number(result, "memory_reserved_bytes", round(memory->reserved_bytes));
    tc_json_set_number(result, "memory_bytes", round(memory->device_bytes));
    tc_json_set_number(result, "memory_needed_bytes", round(memory->needed_bytes));
    tc_json_set_number(result, "memory_needed_bytes_low", round(memory->needed_bytes_low));
    tc_json_set_number(result, "memory_needed_bytes_high", round(memory->needed_bytes_high));
    tc_json_set_number(result, "fit_chance", memory->fit_chance);
    tc_json_set_number(result, "memory_capacity_bytes", round(memory->capacity_bytes));
    tc_json_set_number(result, "saved_for_backward_bytes", round(memory->saved_bytes));
    tc_json_set_number(result, "offloaded_bytes", round(memory->host_bytes));
    json_object_set_new(result, "fits", json_boolean(memory->fits));
    json_object_set_new(result, "tight", json_boolean(memory->tight));
    json_object_set_new(result, "max_batch_size", json_integer(max_batch_size));
}

void tc_put_breakdown(json_t *result, const tc_time *time, const tc_memory *memory) {
    json_t *step = json_object(), *peak = json_object();
    for (int i = 0; i < TC_TIME_PART_COUNT; i++) {
        tc_json_set_number(step, tc_time_part_names[i].key, time->part_s[i]);
    }
    for (int i = 0; i < TC_MEMORY_PART_COUNT; i++) {
        tc_json_set_number(peak, tc_memory_part_names[i].key, round(memory->part_bytes[i]));
    }
    json_object_set_new(result, "breakdown", json_pack("{soso}", "time", step, "memory", peak));
}
