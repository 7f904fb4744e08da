/* peft's adapter_config.json. */
#include "job/settings/file.h"

#include <string.h>

enum { MOST_NAMES = 1000, LONGEST_PATTERN = 10000 };

static const char name_letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

/* Layers are alike in our graphs, so "model.layers.3.self_attn.q_proj" is cut to what follows its last index.
 */
static const char *within_layer(const char *target) {
    const char *start = target;
    for (const char *part = target; *part; part += strcspn(part, "."), part += *part == '.') {
        size_t digits = strspn(part, "0123456789");
        start = digits > 0 && part[digits] == '.' ? part + digits + 1 : start;
    }
    return start;
}

/* The names that end a pattern: ".*\.(q_proj|v_proj)$", ".*(q|v)_proj" or ".*\.query". Empty for any other.
 */
static json_t *names_in_pattern(const char *pattern) {
    json_t *names = json_array();
    size_t end = strlen(pattern) - tc_ends_with(pattern, "$"), tail = end;
    while (tail > 0 && strchr(name_letters, pattern[tail - 1])) {
        tail--;
    }
    const char *open = strrchr(pattern, '(');
    if (tail == 0 || pattern[tail - 1] != ')' || !open) {
        if (tail < end && !strchr(pattern, '|')) {
            tc_note(names, "%.*s", (int)(end - tail), pattern + tail);
        }
        return names;
    }
    for (const char *at = open + (tc_starts_with(open, "(?:") ? 3 : 1); at < pattern + tail;) {
        size_t length = strspn(at, name_letters);
        if (length == 0 || (at[length] != '|' && at[length] != ')')) {
            json_array_clear(names);
            break;
        }
        tc_note(names, "%.*s%.*s", (int)length, at, (int)(end - tail), pattern + tail);
        at += length + 1;
    }
    return names;
}

static json_t *names_in_list(tc_settings_file *file, const json_t *list) {
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(list) && json_array_size(names) <= MOST_NAMES; i++) {
        const char *target = json_string_value(json_array_get(list, i));
        if (target && within_layer(target) != target) {
            tc_note(file->settings->notes,
                    "%s names modules of single layers; every layer gets their adapters.", file->name);
        }
        if (target && *within_layer(target)) {
            tc_note(names, "%s", within_layer(target));
        }
    }
    return names;
}

void tc_settings_copy_targets(tc_settings_file *file, const char *paths) {
    const json_t *targets = tc_settings_take(file, paths);
    const char *text = json_string_value(targets);
    if (!targets) {
        tc_note(file->settings->notes,
                "%s names no target modules. peft then adapts only a few, usually queries and values: give "
                "them as lora_targets.",
                file->name);
        return;
    }
    if (json_string_length(targets) > LONGEST_PATTERN) {
        tc_settings_fail(file, "the pattern of target modules is over the limit of 10,000 bytes");
        return;
    }
    bool all = text && (tc_same_name(text, "all-linear") || tc_same_name(text, "all"));
    json_t *names = all    ? json_pack("[s]", "all-linear")
                    : text ? names_in_pattern(text)
                           : names_in_list(file, targets);
    if (json_array_size(names) > MOST_NAMES) {
        tc_settings_fail(file, "it is over the limit of 1,000 target modules in a layer");
    }
    if (json_array_size(names) == 0) {
        tc_note(file->settings->notes,
                "The target modules of %s cannot be read as names: give them as lora_targets.", file->name);
        json_decref(names);
        return;
    }
    if (text && !all && text[strspn(text, name_letters)]) {
        tc_note(file->settings->notes,
                "The target modules of %s are a pattern, of which only the names at its end count.",
                file->name);
    }
    tc_settings_state_value(file, "lora_targets", names);
}

static void read_config(tc_settings_file *file, json_t *json) {
    (void)json;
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
    tc_settings_copy_targets(file, "target_modules");
    tc_settings_imply_model(file, "base_model_name_or_path");
}

const tc_settings_format tc_peft_format = {
    "peft_type", read_config,
    "lora_alpha alpha_pattern.* task_type inference_mode init_lora_weights fan_in_fan_out use_rslora "
    "revision peft_version auto_mapping.* megatron_core "
    "qalora_group_size layers_pattern ensure_weight_tying loftq_config.* eva_config.* corda_config.*"};
