/* DeepSpeed's JSON config. */
#include "job/settings/file.h"
#include "base/field.h"
#include "base/yaml.h"

#include <string.h>

static void read_batch(tc_settings_file *file) {
    static const tc_field field = {{"train_batch_size"}, TC_FIELD_COUNT};
    json_t *total = tc_settings_take(file, field.info.name), *normal = NULL;
    tc_error why;
    if (total && tc_field_normalize(&normal, &field, total, &why) != TC_OK) {
        tc_settings_fail(file, "%s", why.message);
    } else if (total) {
        tc_settings_state_value(file, "_total_batch", json_incref(normal));
        tc_settings_state(file, "_total_batch_key", field.info.name);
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
    json_int_t stage = json_integer_value(tc_settings_given(file, "zero"));
    bool optimizer = stage >= 1 && (offloads(file, "zero_optimization.offload_optimizer.device") ||
                                    tc_settings_take_switch(file, "zero_optimization.cpu_offload"));
    bool parameters =
        stage == 3 && (offloads(file, "zero_optimization.offload_param.device") ||
                       tc_settings_take_switch(
                           file, "zero_optimization.cpu_offload_params zero_optimization.cpu_offload_param"));
    if (optimizer || parameters) {
        tc_settings_state(file, "offload",
                          !parameters ? "optimizer"
                          : optimizer ? "parameters"
                                      : "parameters-only");
    }
    if (stage > 0) {
        tc_settings_state(file, "sharding", "deepspeed");
    }
}

static void read_config(tc_settings_file *file) {
    file->settings->has_deepspeed = true;
    read_batch(file);
    read_precision(file, file->json);
    read_zero(file);
    if (strcmp(tc_settings_peek_word(file, "optimizer.type").text, "sgd") == 0 &&
        tc_settings_take_number(file, "optimizer.params.momentum") > 0) {
        tc_settings_state(file, "optimizer", "momentum");
    }
    if (json_object_get(file->json, "activation_checkpointing")) {
        tc_note(file->settings->notes,
                "activation_checkpointing in %s only tunes recomputation that the model's code asks for; "
                "give recompute full if yours does.",
                file->name);
    }
}

const tc_settings_format tc_deepspeed_format = {
    "deepspeed",
    "zero_optimization train_micro_batch_size_per_gpu train_batch_size fp16.enabled bf16.enabled "
    "bfloat16.enabled optimizer.type steps_per_print activation_checkpointing.partition_activations",
    read_config};

static void set_offload(json_t *config, const char *path, bool offloads) {
    json_t *host = json_pack("{sssb}", "device", "cpu", "pin_memory", true);
    const char *device = tc_json_get_string(tc_json_at(config, path), "device");
    if (offloads != (device && strcmp(device, "none") != 0)) {
        tc_tree_set(config, path, offloads ? host : NULL);
    }
    json_decref(host);
}

json_t *tc_deepspeed_config(json_t *base, int stage, bool offloads_optimizer, bool offloads_parameters) {
    static const char *const left_to_trainer[] = {"train_batch_size", "train_micro_batch_size_per_gpu",
                                                  "gradient_accumulation_steps"};
    json_t *config = base ? json_copy(base)
                          : json_pack("{s{ss}s{ss}ss}", "bf16", "enabled", "auto", "fp16", "enabled", "auto",
                                      "gradient_clipping", "auto");
    for (size_t i = 0; i < TC_COUNT_OF(left_to_trainer); i++) {
        if (!base || json_object_get(base, left_to_trainer[i])) {
            tc_json_set_string(config, left_to_trainer[i], "auto");
        }
    }
    json_t *number = json_integer(stage);
    if (stage == 3 && tc_json_get_number(config, "zero_optimization.stage") != 3) {
        /* Without it, the Trainer saves no whole model. */
        tc_tree_set(config, "zero_optimization.stage3_gather_16bit_weights_on_model_save", json_true());
    }
    tc_tree_set(config, "zero_optimization.stage", number);
    json_decref(number);
    set_offload(config, "zero_optimization.offload_optimizer", offloads_optimizer);
    set_offload(config, "zero_optimization.offload_param", offloads_parameters);
    return config;
}
