/* LlamaFactory's YAML, and that of its rewrite, which USE_V1=1 selects. */
#include "job/settings/file.h"

#include <stdlib.h>
#include <string.h>

static void read_lora(tc_settings_file *file) {
    tc_settings_copy(file, "lora_rank", "lora_rank");
    tc_settings_copy(file, "lora_dropout", "lora_dropout");
    tc_settings_copy(file, "dora", "use_dora");
    tc_settings_copy_modules(file, "lora_targets", "lora_target", true);
    tc_settings_copy_modules(file, "modules_to_save", "additional_target", true);
    tc_settings_imply(file, "lora_rank", "8");
    tc_settings_imply(file, "lora_targets", "all-linear");
    if (!tc_settings_peek(file, "lora_target") ||
        strcmp(tc_settings_peek_word(file, "lora_target").text, "all") == 0) {
        tc_settings_imply(file, "lora_experts", "false"); /* it lists nn.Linear modules */
    }
}

static void read_freeze(tc_settings_file *file) {
    enum { DEFAULT_LAYERS = 2 };
    double layers = tc_settings_peek(file, "freeze_trainable_layers")
                        ? tc_settings_take_number(file, "freeze_trainable_layers")
                        : DEFAULT_LAYERS;
    tc_settings_state_value(file, layers > 0 ? "last_layers" : "first_layers",
                            tc_json_number(layers > 0 ? layers : -layers));
    if (strcmp(tc_settings_peek_word(file, "freeze_trainable_modules").text, "all") == 0) {
        tc_settings_take(file, "freeze_trainable_modules");
    }
}

static void read_towers(tc_settings_file *file) {
    static const struct {
        const char *key, *module;
        bool frozen;
    } towers[] = {{"freeze_vision_tower", "vision_tower", true},
                  {"freeze_multi_modal_projector", "multi_modal_projector", true},
                  {"freeze_language_model", "language_model", false}};
    json_t *frozen = json_array();
    for (size_t i = 0; i < TC_COUNT_OF(towers); i++) {
        if (tc_settings_peek(file, towers[i].key) ? tc_settings_take_switch(file, towers[i].key)
                                                  : towers[i].frozen) {
            tc_note(frozen, "%s", towers[i].module);
        }
    }
    if (json_array_size(frozen) > 0) {
        json_object_set(file->implied, "frozen", frozen);
    }
    json_decref(frozen);
}

/* Only the weights that are trained are cast to fp32, and without bf16 or fp16 there is no autocast. */
static void read_tuning(tc_settings_file *file) {
    tc_settings_word type = tc_settings_peek_word(file, "finetuning_type");
    bool pure = tc_settings_take_switch(file, "pure_bf16"), full = strcmp(type.text, "full") == 0;
    if (tc_settings_take_switch(file, "fp8")) {
        tc_settings_state(file, "precision", "fp8");
    } else if (pure) {
        tc_settings_state(file, "precision", "bf16");
    }
    if (full && !pure) {
        tc_settings_state(file, "_weights", "fp32");
    }
    if (strcmp(type.text, "freeze") == 0) {
        tc_settings_state(file, "_keeps_masters", "true");
        read_freeze(file);
    } else if (!full) {
        read_lora(file);
    }
    if (*type.text && !tc_settings_among(type.text, "lora freeze full", ' ')) {
        tc_settings_refuse(file, "finetuning_type", "of the adapters, only LoRA is");
    }
    tc_settings_take(file, "finetuning_type lora_rank lora_dropout use_dora lora_target additional_target");
    read_towers(file);
}

static void read_stage(tc_settings_file *file) {
    tc_settings_word stage = tc_settings_peek_word(file, "stage"),
                     loss = tc_settings_peek_word(file, "pref_loss");
    if (strcmp(stage.text, "dpo") == 0) {
        tc_settings_state(file, "objective",
                          tc_settings_among(loss.text, "orpo simpo", ' ') ? "orpo" : "dpo");
    } else if (strcmp(stage.text, "pt") == 0) {
        tc_settings_imply(file, "packing", "true");
        tc_settings_imply(file, "split_long", "true");
    }
    bool trains = !tc_settings_is_off(tc_settings_peek(file, "do_train"));
    tc_settings_word key;
    for (const char *others = "export_dir infer_backend task do_predict";
         !trains && tc_settings_next_word(&key, &others);) {
        if (!tc_settings_is_off(tc_settings_peek(file, key.text))) {
            tc_settings_fail(
                file, "it has %s and no do_train, so it trains nothing; give the config that you train with",
                key.text);
        }
    }
}

/* dataset_info.json says where each data set is, and what its columns are called. */
static void add_dataset(tc_settings_file *file, const char *name, const char *folder, const json_t *info,
                        bool for_evaluation) {
    const json_t *entry = json_object_get(info, name);
    const char *file_name = tc_json_get_string(entry, "file_name");
    if (!file_name || json_object_get(entry, "hf_hub_url")) {
        if (!for_evaluation) {
            tc_settings_state(file, "_missing_dataset", name);
        }
        return;
    }
    static const char *const columns[][2] = {
        {"prompt", "prompt"},     {"input", "query"},   {"completion", "response"},
        {"messages", "messages"}, {"system", "system"}, {"history", "history"},
        {"tools", "tools"},       {"chosen", "chosen"}, {"rejected", "rejected"}};
    json_t *fields = tc_dataset_fields(json_object_get(entry, "columns"), columns, TC_COUNT_OF(columns));
    tc_text path = {0};
    tc_text_printf(&path, "%s%s%s", *file_name == '/' ? "" : folder, *file_name == '/' ? "" : "/", file_name);
    tc_settings_add_dataset(file, json_pack("{soso*sO*so*}", "path", tc_json_string(tc_text_string(&path)),
                                            "fields", fields, "limit", json_object_get(entry, "num_samples"),
                                            "evaluation", for_evaluation ? json_true() : NULL));
    tc_text_free(&path);
}

static void add_datasets(tc_settings_file *file, const char *list, const char *folder, const json_t *info,
                         bool for_evaluation) {
    char *names = list ? strdup(list) : NULL;
    for (char *rest = names, *name; (name = strsep(&rest, ","));) {
        add_dataset(file, tc_trim(name), folder, info, for_evaluation);
    }
    free(names);
}

static void read_datasets(tc_settings_file *file) {
    const char *given = json_string_value(tc_settings_take(file, "dataset_dir"));
    const char *list = json_string_value(tc_settings_take(file, "dataset"));
    tc_text wanted = {0}, path = {0};
    json_t *info = NULL;
    tc_text_printf(&wanted, "%s/dataset_info.json", given ? given : "data");
    if (list && file->status == TC_OK && tc_settings_find_path(&path, file, tc_text_string(&wanted)) &&
        !path.failed) {
        file->status = tc_json_read(&info, path.data, file->err);
        *strrchr(path.data, '/') = '\0';
    }
    add_datasets(file, list, tc_text_string(&path), info, false);
    if (tc_settings_evaluates(file)) {
        add_datasets(file, json_string_value(tc_settings_take(file, "eval_dataset")), tc_text_string(&path),
                     info, true);
    }
    tc_settings_copy_dataset_option(file, "chat_template", "template");
    tc_settings_copy_dataset_option(file, "limit", "max_samples");
    tc_settings_copy_dataset_option(file, "holdout", "val_size");
    json_decref(info);
    tc_text_free(&wanted);
    tc_text_free(&path);
}

static void read_config(tc_settings_file *file) {
    read_stage(file);
    read_tuning(file);
    tc_settings_read_trainer(file);
    read_datasets(file);
}

const tc_settings_format tc_llama_factory_format = {
    "llama-factory",
    "finetuning_type stage template cutoff_len lora_target quantization_bit export_dir infer_backend",
    read_config, .is_trainers = true, .interpolates = true};

static void read_v1_config(tc_settings_file *file) {
    tc_settings_imply_model(file, "model", "model");
    if (strcmp(tc_settings_peek_word(file, "peft_config.name").text, "lora") == 0) {
        tc_settings_take(file, "peft_config.name");
        tc_settings_copy(file, "lora_rank", "peft_config.r");
        tc_settings_copy(file, "lora_dropout", "peft_config.lora_dropout");
        tc_settings_copy(file, "dora", "peft_config.use_dora");
        tc_settings_copy_modules(file, "lora_targets", "peft_config.target_modules", true);
        tc_settings_copy_modules(file, "modules_to_save", "peft_config.modules_to_save", true);
        tc_settings_imply(file, "lora_rank", "8");
    }
    if (file->program && strcmp(file->program, "sft") != 0) {
        tc_settings_state(file, "objective", strcmp(file->program, "rm") == 0 ? "reward" : file->program);
        tc_settings_take(file, "train_dataset");
    }
    tc_settings_state(file, "_total_batch_key", "global_batch_size");
    tc_settings_link_deepspeed(file, "dist_config.config_file");
}

const tc_settings_format tc_llama_factory_v1_format = {
    "llama-factory-v1", "model_class dist_config.name kernel_config.name sample_backend peft_config.name",
    read_v1_config, .is_trainers = true, .interpolates = true};
