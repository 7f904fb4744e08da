/* Axolotl's YAML. */
#include "job/settings/file.h"

#include <string.h>

/* Gives the table plugins.Liger for axolotl.integrations.liger.LigerPlugin, and plugins.PATH for another's.
 */
static void include_plugins(tc_settings_file *file) {
    const json_t *plugins = tc_settings_take(file, "plugins");
    json_t *by_name = json_object();
    for (size_t i = 0; i < (json_is_string(plugins) ? 1 : json_array_size(plugins)); i++) {
        json_t *plugin = json_is_string(plugins) ? (json_t *)plugins : json_array_get(plugins, i);
        const char *path = json_is_string(plugin) ? json_string_value(plugin) : "";
        bool own = tc_starts_with(path, "axolotl.integrations.") && tc_ends_with(path, "Plugin");
        const char *name = own ? strrchr(path, '.') + 1 : path;
        json_object_setn(by_name, name, strlen(name) - (own ? strlen("Plugin") : 0), plugin);
    }
    tc_settings_include(file, by_name, "plugins.");
    json_decref(by_name);
    bool cuts =
        !tc_settings_peek(file, "cut_cross_entropy") || tc_settings_take_switch(file, "cut_cross_entropy");
    if (cuts && tc_settings_peek(file, "plugins.CutCrossEntropy")) {
        tc_settings_state(file, "chunked_loss", "true");
    }
    if (!tc_settings_peek(file, "plugins.Liger")) {
        static const char switches[] =
            "liger_fused_linear_cross_entropy liger_cross_entropy liger_rms_norm liger_rope "
            "liger_layer_norm liger_swiglu liger_glu_activation";
        if (!tc_settings_is_off(tc_settings_take(file, switches))) {
            tc_note(file->settings->notes,
                    "The liger_ keys of %s do nothing, as its plugins lack LigerPlugin.", file->name);
        }
    }
}

static void read_adapter(tc_settings_file *file) {
    tc_settings_word adapter = tc_settings_peek_word(file, "adapter");
    if (tc_settings_is_off(tc_settings_peek(file, "adapter"))) {
        tc_settings_take(file,
                         "lora_r lora_dropout lora_target_modules lora_target_linear lora_modules_to_save "
                         "lora_target_parameters peft_use_dora peft_layers_to_transform");
        tc_settings_copy_modules(file, "unfrozen", "unfrozen_parameters", false);
        return;
    }
    if (!tc_settings_among(adapter.text, "lora qlora", ' ')) {
        tc_settings_refuse(file, "adapter", "of the adapters, only LoRA is");
    }
    tc_settings_take(file, "adapter");
    if (!tc_settings_copy(file, "lora_rank", "lora_r")) {
        tc_settings_fail(file, "adapter is %s, but lora_r, its rank, is missing; add it", adapter.text);
    }
    tc_settings_copy(file, "lora_dropout", "lora_dropout");
    tc_settings_copy(file, "dora", "peft_use_dora");
    if (tc_settings_take_switch(file, "lora_target_linear")) {
        tc_settings_state(file, "lora_targets", "all-linear");
    }
    tc_settings_copy_modules(file, "lora_targets", "lora_target_modules", false);
    tc_settings_copy_modules(file, "modules_to_save", "lora_modules_to_save", false);
    tc_settings_copy_modules(file, "lora_layers", "peft_layers_to_transform", true);
    tc_settings_copy_ranks(file, "lora_rank_pattern");
    if (!tc_settings_is_off(tc_settings_take(file, "lora_target_parameters"))) {
        tc_settings_state(file, "lora_experts", "true");
    } else if (tc_settings_take_switch(file, "lora_target_linear")) { /* which lists nn.Linear modules */
        tc_settings_imply(file, "lora_experts",
                          tc_settings_peek(file, "llama4_linearized_experts") ? "true" : "false");
    }
    tc_settings_default_targets(file);
}

/* As resolve_dtype has it. The weights are loaded in the type that the step computes in. */
static void read_precision(tc_settings_file *file) {
    const json_t *says = tc_settings_take(file, "bf16");
    bool fp16 = tc_settings_take_switch(file, "fp16"), tf32 = tc_settings_take_switch(file, "tf32");
    bool bf16 = tc_settings_take_switch(file, "bfloat16") || (says ? !tc_settings_is_off(says) : !fp16);
    fp16 = tc_settings_take_switch(file, "float16") || fp16;
    tc_settings_state(file, "_weights", bf16 ? "bf16" : fp16 ? "fp16" : "fp32");
    if (tc_settings_take_switch(file, "fp8")) {
        tc_settings_state(file, "precision", "fp8");
    }
    if (!bf16 || says) { /* "auto" is fp16 on a GPU without bf16, as a job's default is */
        tc_settings_state(file, "precision", bf16 ? "amp-bf16" : fp16 ? "amp-fp16" : tf32 ? "tf32" : "fp32");
    }
}

static const char *layout_of(const char *type) {
    return !type                                                                    ? NULL
           : tc_starts_with(type, "alpaca") && !strstr(type, "chat")                ? "alpaca"
           : tc_settings_among(type, "completion pretrain", ' ')                    ? "text"
           : strcmp(type, "chat_template") == 0 || tc_starts_with(type, "sharegpt") ? "chat"
                                                                                    : NULL;
}

static void add_datasets(tc_settings_file *file, const json_t *sets, bool for_evaluation) {
    static const char *const columns[][2] = {
        {"text", "field"},          {"text", "text_column"},    {"messages", "field_messages"},
        {"prompt", "field_prompt"}, {"chosen", "field_chosen"}, {"rejected", "field_rejected"}};
    bool compares = !tc_settings_is_off(tc_settings_peek(file, "rl")) ||
                    !tc_settings_is_off(tc_settings_peek(file, "reward_model"));
    for (size_t i = 0; i < json_array_size(sets); i++) {
        json_t *set = json_array_get(sets, i);
        const char *layout = compares ? NULL : layout_of(tc_json_get_string(set, "type"));
        if (layout && strcmp(layout, "text") == 0) {
            tc_settings_state(file, "split_long", "true");
            tc_settings_state(file, "drop_long", "false");
        }
        tc_settings_add_dataset(file, json_pack("{sO*sO*sO*ss*so*so*}", "path", json_object_get(set, "path"),
                                                "data_files", json_object_get(set, "data_files"), "split",
                                                json_object_get(set, "split"), "layout", layout, "fields",
                                                tc_dataset_fields(set, columns, TC_COUNT_OF(columns)),
                                                "evaluation", for_evaluation ? json_true() : NULL));
    }
}

static void read_datasets(tc_settings_file *file) {
    if (!tc_settings_is_off(tc_settings_peek(file, "pretraining_dataset"))) {
        tc_settings_imply(file, "packing", "true");
    }
    add_datasets(file, tc_settings_take(file, "datasets pretraining_dataset"), false);
    if (tc_settings_evaluates(file)) {
        add_datasets(file, tc_settings_take(file, "test_datasets"), true);
    }
    tc_settings_copy_dataset_option(file, "chat_template", "chat_template_jinja");
    tc_settings_copy_dataset_option(file, "holdout", "val_set_size");
}

static void read_sharding(tc_settings_file *file) {
    const json_t *options = tc_settings_take(file, "fsdp");
    bool shards = json_object_size(json_object_get(file->json, "fsdp_config")) > 0 ||
                  tc_settings_take_number(file, "dp_shard_size") > 1;
    tc_settings_read_fsdp(file, tc_settings_is_off(options) ? json_boolean(shards) : options, "fsdp2");
    tc_settings_take(file, "fsdp_version");
    if (tc_settings_take_number(file, "dp_replicate_size") > 1 &&
        tc_settings_take_number(file, "dp_shard_size") > 1) {
        tc_settings_copy(file, "shard_group", "dp_shard_size");
    }
    double devices = tc_settings_take_number(file, "dp_shard_size");
    tc_settings_word degree;
    for (const char *degrees = "dp_replicate_size tensor_parallel_size context_parallel_size";
         tc_settings_next_word(&degree, &degrees);) {
        double size = json_number_value(tc_settings_peek(file, degree.text));
        devices *= size > 1 ? size : 1;
    }
    if (devices > 1 && !tc_settings_peek(file, "expert_parallel_size")) {
        tc_settings_state_value(file, "devices", tc_json_number(devices));
    }
    tc_settings_link_deepspeed(file, "deepspeed");
}

static void read_config(tc_settings_file *file) {
    tc_settings_copy(file, "_revision", "revision_of_model model_revision");
    tc_settings_imply_model(file, "model", "base_model");
    tc_settings_copy(file, "_tokenizer", "tokenizer_config");
    tc_settings_read_length(file, "num_epochs");
    include_plugins(file);
    read_adapter(file);
    read_precision(file);
    read_datasets(file);
    read_sharding(file);
    if (tc_settings_among(tc_settings_peek_word(file, "rl").text, "grpo gdpo", ' ')) {
        tc_settings_read_rollouts(file, "trl.", "server");
    }
    if (tc_settings_peek(file, "model_quantization_config") &&
        !tc_settings_take_switch(file, "model_quantization_config_kwargs.dequantize")) {
        tc_settings_refuse(file, "model_quantization_config",
                           "of the quantized bases, only bitsandbytes' 4-bit and 8-bit weights are");
    }
    tc_settings_take(file, "model_quantization_config");
}

const tc_settings_format tc_axolotl_format = {"axolotl", "base_model sequence_len sample_packing",
                                              read_config, .is_trainers = true};
