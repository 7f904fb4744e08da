/* peft's adapter_config.json, and its way to name modules. */
#include "job/settings/file.h"

#include <string.h>

enum { MOST_NAMES = 1000, LONGEST_PATTERN = 10000 };

void tc_settings_copy_modules(tc_settings_file *file, const char *key, const char *paths, bool commas) {
    json_t *modules = tc_settings_take(file, paths);
    const char *text = json_string_value(modules);
    if (json_string_length(modules) > LONGEST_PATTERN) {
        tc_settings_fail(file, "the pattern of target modules is over the limit of 10,000 bytes");
    } else if (json_array_size(modules) > MOST_NAMES) {
        tc_settings_fail(file, "it is over the limit of 1,000 target modules");
    } else if (text && tc_settings_among(text, "all-linear all", ' ')) {
        tc_settings_state(file, key, "all-linear");
    } else if (!tc_settings_is_off(modules) && text && !commas) {
        tc_settings_state_value(file, key, json_pack("[O]", modules));
    } else if (!tc_settings_is_off(modules)) {
        tc_settings_copy(file, key, paths);
    }
}

void tc_settings_copy_ranks(tc_settings_file *file, const char *path) {
    json_t *ranks = json_object_get(file->json, path);
    tc_text section = {0};
    tc_text_printf(&section, "%s.", path);
    tc_settings_take_section(file, tc_text_string(&section));
    tc_text_free(&section);
    if (json_object_size(ranks) > 0) {
        tc_settings_state_value(file, "lora_ranks", json_incref(ranks));
    }
}

static void read_config(tc_settings_file *file) {
    const char *type = json_string_value(tc_settings_take(file, "peft_type"));
    if (!type || !tc_same_name(type, "LORA")) {
        tc_settings_fail(
            file,
            "peft_type is %.40s, and only LORA is modelled; trace the adapted model as FILE.py:FUNCTION",
            type ? type : "missing");
    }
    if (!tc_settings_copy(file, "lora_rank", "r")) {
        tc_settings_fail(file, "r, the adapter's rank, is missing; add it");
    }
    tc_settings_copy_modules(file, "lora_targets", "target_modules", false);
    tc_settings_copy_modules(file, "lora_exclude", "exclude_modules", false);
    tc_settings_copy_modules(file, "modules_to_save", "modules_to_save", false);
    tc_settings_copy_ranks(file, "rank_pattern");
    if (json_is_integer(tc_settings_peek(file, "layers_to_transform"))) {
        tc_settings_copy(file, "lora_layers", "layers_to_transform");
    }
    tc_settings_copy_modules(file, "lora_layers", "layers_to_transform", true);
    tc_settings_default_targets(file);
    tc_settings_take(file, "revision");
    tc_settings_imply_model(file, "model", "base_model_name_or_path");
}

void tc_settings_default_targets(tc_settings_file *file) {
    if (!tc_settings_given(file, "lora_targets")) {
        /* The names of queries and values in peft's TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING. */
        tc_settings_imply(file, "lora_targets",
                          "(.*[.])?(q_proj|v_proj|query|value|q|v|c_attn|query_key_value|Wqkv|qkv_proj)");
    }
}

const tc_settings_format tc_peft_format = {"peft", "peft_type", read_config};

tc_status tc_settings_add_adapter(tc_settings *settings, json_t *adapter, const char *name, tc_error *err) {
    TC_TRY(
        tc_settings_add(settings, &tc_peft_format, &(tc_settings_file){.name = name, .json = adapter}, err));
    json_t *targets = tc_settings_get(settings, "lora_targets");
    json_object_set(settings->stated, "lora_targets", targets);
    return tc_settings_check(settings, NULL, err);
}
