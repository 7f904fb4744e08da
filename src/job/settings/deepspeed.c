/* DeepSpeed's JSON config. */
#include "job/settings/file.h"
#include "base/field.h"

#include <string.h>

static void read_batch(tc_settings_file *file) {
    static const tc_field field = {{"train_batch_size"}, TC_FIELD_COUNT};
    tc_settings_copy(file, "batch_size", "train_micro_batch_size_per_gpu");
    tc_settings_copy(file, "grad_accum", "gradient_accumulation_steps");
    json_t *total = tc_settings_take(file, field.info.name), *normal = NULL;
    tc_error why;
    if (total && tc_field_normalize(&normal, &field, total, &why) != TC_OK) {
        tc_settings_fail(file, "%s", why.message);
    } else if (total) {
        file->settings->global_batch = json_integer_value(normal);
    }
    json_decref(normal);
}

static void read_precision(tc_settings_file *file, const json_t *json) {
    bool fp16 = tc_settings_take_switch(file, "fp16.enabled");
    bool bf16 = tc_settings_take_switch(file, "bf16.enabled bfloat16.enabled");
    if (fp16 && bf16) {
        tc_settings_fail(file, "fp16 and bf16 are both enabled; keep one");
    }
    if (tc_settings_take_switch(file, "torch_autocast.enabled")) {
        bf16 = strstr(tc_settings_peek_word(file, "torch_autocast.dtype").text, "bf") != NULL;
        fp16 = !bf16;
        tc_settings_take(file, "torch_autocast.dtype");
    }
    if (fp16 || bf16 || tc_settings_take_switch(file, "amp.enabled")) {
        tc_settings_state(file, "precision", bf16 ? "amp-bf16" : "amp-fp16");
    } else if (!tc_json_get_string(json, "fp16.enabled") && !tc_json_get_string(json, "bf16.enabled") &&
               !tc_json_get_string(json, "bfloat16.enabled")) {
        tc_settings_imply(file, "precision", "fp32");
    }
}

/* NVMe is left unread, so that it is listed: it is slower than the host's memory, which stands for it. */
static bool offloads(tc_settings_file *file, const char *path) {
    tc_settings_word device = tc_settings_peek_word(file, path);
    bool to_host = strcmp(device.text, "cpu") == 0;
    if (to_host) {
        tc_settings_take(file, path);
    }
    return to_host || strcmp(device.text, "nvme") == 0;
}

static void read_zero(tc_settings_file *file) {
    if (json_is_true(tc_settings_take(file, "zero_optimization"))) {
        tc_settings_state_value(file, "zero", json_integer(1));
    }
    tc_settings_copy(file, "zero", "zero_optimization.stage");
    json_int_t stage = json_integer_value(json_object_get(file->settings->stated, "zero"));
    bool optimizer = stage >= 1 && (offloads(file, "zero_optimization.offload_optimizer.device") ||
                                    tc_settings_take_switch(file, "zero_optimization.cpu_offload"));
    bool parameters =
        stage == 3 && (offloads(file, "zero_optimization.offload_param.device") ||
                       tc_settings_take_switch(
                           file, "zero_optimization.cpu_offload_params zero_optimization.cpu_offload_param"));
    if (optimizer || parameters) {
        tc_settings_state(file, "offload", parameters ? "parameters" : "optimizer");
    }
    if (tc_settings_take_number(file, "zero_optimization.mics_shard_size") > 0) {
        tc_settings_copy(file, "shard_group", "zero_optimization.mics_shard_size");
    }
}

static void read_optimizer(tc_settings_file *file) {
    static const char *const known[][2] = {
        {"adam", "adam"},     {"fusedadam", "adam"},  {"muadam", "adam"},         {"adamw", "adamw"},
        {"muadamw", "adamw"}, {"adagrad", "adagrad"}, {"adadelta", "adadelta"},   {"adamax", "adamax"},
        {"nadam", "nadam"},   {"rmsprop", "rmsprop"}, {"adafactor", "adafactor"}, {"sgd", "sgd"}};
    tc_settings_word type = tc_settings_peek_word(file, "optimizer.type");
    bool momentum =
        strcmp(type.text, "sgd") == 0 && tc_settings_take_number(file, "optimizer.params.momentum") > 0;
    for (size_t i = 0; i < TC_COUNT_OF(known); i++) {
        if (strcmp(type.text, known[i][0]) == 0) {
            tc_settings_take(file, "optimizer.type");
            tc_settings_state(file, "optimizer", momentum ? "momentum" : known[i][1]);
        }
    }
}

static void read_config(tc_settings_file *file, json_t *json) {
    static const char tensor_degree[] =
        "tensor_parallel.autotp_size tensor_parallel.tp_size tensor_parallel.tp.tp_size";
    file->settings->has_deepspeed = true;
    read_batch(file);
    read_precision(file, json);
    read_zero(file);
    read_optimizer(file);
    if (tc_settings_take_number(file, tensor_degree) > 0) {
        tc_settings_copy(file, "tensor_parallel", tensor_degree);
    }
    tc_settings_copy(file, "pipeline_parallel", "pipeline.stages");
    tc_settings_copy(file, "context_parallel", "sequence_parallel_size");
    if (tc_settings_take_number(file, "pipeline.activation_checkpoint_interval") > 0) {
        tc_settings_state(file, "recompute", "full");
    } else if (json_object_get(json, "activation_checkpointing")) {
        tc_note(file->settings->notes,
                "activation_checkpointing in %s only tunes recomputation that the model's code asks for; "
                "give recompute full if yours does.",
                file->name);
    }
}

const tc_settings_format tc_deepspeed_format = {
    "zero_optimization train_micro_batch_size_per_gpu train_batch_size fp16.enabled bf16.enabled "
    "bfloat16.enabled optimizer.type steps_per_print activation_checkpointing.partition_activations",
    read_config,
    "scheduler.* optimizer.params.lr optimizer.params.betas optimizer.params.eps "
    "optimizer.params.weight_decay optimizer.params.adam_w_mode "
    "optimizer.params.bias_correction fp16.*scale* fp16.*hysteresis fp16.auto_cast gradient_clipping "
    "steps_per_print prescale_gradients "
    "gradient_predivide_factor zero_allow_untested_optimizer zero_force_ds_cpu_optimizer tensorboard.* "
    "wandb.* comet.* csv_monitor.* checkpoint.* "
    "dump_state *_on_model_save zero_optimization.zero_hpz_partition_size=1",
    "zero_optimization.reduce_scatter zero_optimization.contiguous_gradients "
    "zero_optimization.allgather_partitions zero_optimization.overlap_comm"};
