/* Hugging Face's TrainingArguments, with the keys that the example scripts add. */
#include "job/settings/file.h"

#include <math.h>
#include <string.h>

/* `steps` is a count, or below 1 a share of the run. */
static void read_schedule(tc_settings_file *file, const char *strategy_paths, const char *steps_key,
                          const char *per_epoch_key, bool on_by_default) {
    enum { DEFAULT_STEPS = 500 };
    tc_settings_word strategy = tc_settings_peek_word(file, strategy_paths);
    bool given = tc_settings_take(file, strategy_paths);
    double steps = tc_settings_take_number(file, steps_key);
    double run_steps = json_number_value(tc_settings_given(file, "steps"));
    double epochs = json_number_value(tc_settings_given(file, "epochs"));
    if (strcmp(strategy.text, "epoch") == 0) {
        tc_settings_state(file, per_epoch_key, "1");
    } else if (given ? strcmp(strategy.text, "steps") != 0 : steps <= 0 || !on_by_default) {
        return;
    } else if (steps > 0 && steps < 1 && run_steps == 0) {
        tc_settings_state_value(file, per_epoch_key, tc_json_number(1 / (steps * (epochs > 0 ? epochs : 1))));
    } else {
        steps = steps <= 0 ? DEFAULT_STEPS : steps < 1 ? steps * run_steps : steps;
        if (run_steps == 0 || steps <= run_steps) {
            tc_settings_state_value(file, steps_key, tc_json_number(ceil(steps)));
        }
    }
}

void tc_settings_read_length(tc_settings_file *file, const char *epochs_path) {
    if (tc_settings_take_number(file, "max_steps") > 0) {
        tc_settings_copy(file, "steps", "max_steps");
    }
    tc_settings_copy(file, "epochs", epochs_path);
    bool axolotl = strcmp(epochs_path, "num_epochs") == 0; /* for which eval_steps alone is enough */
    read_schedule(file, "eval_strategy evaluation_strategy", "eval_steps", "evals_per_epoch", axolotl);
    read_schedule(file, "save_strategy", "save_steps", "saves_per_epoch", true);
}

static void read_precision(tc_settings_file *file) {
    bool bf16 = tc_settings_take_switch(file, "bf16"), fp16 = tc_settings_take_switch(file, "fp16");
    bool tf32 = tc_settings_take_switch(file, "tf32");
    if (bf16 && fp16) {
        tc_settings_fail(file, "fp16 and bf16 are both true; keep one");
    }
    if (bf16 || fp16) {
        tc_settings_state(file, "precision", bf16 ? "amp-bf16" : "amp-fp16");
    } else if (tf32 || tc_settings_peek(file, "bf16")) {
        bool trl_default = !tc_settings_peek(file, "bf16") && tc_settings_gives(file, "trainer", "trl");
        tc_settings_imply(file, "precision", trl_default ? "amp-bf16" : tf32 ? "tf32" : "fp32");
    }
}

void tc_settings_read_lora_arguments(tc_settings_file *file, bool needs_use_peft) {
    static const char keys[] =
        "lora_r lora_rank lora_target_modules lora_target lora_dropout lora_modules_to_save "
        "lora_target_parameters use_dora";
    bool has_rank = tc_settings_peek(file, "lora_r lora_rank"), says = tc_settings_peek(file, "use_peft");
    if (!tc_settings_take_switch(file, "use_peft") && (says || needs_use_peft || !has_rank)) {
        if (has_rank && !says) {
            tc_note(file->settings->notes, "%s has lora_r but no use_peft, so TRL trains every weight.",
                    file->name);
        }
        tc_settings_take(file, keys);
        return;
    }
    tc_settings_copy(file, "lora_rank", "lora_r lora_rank");
    tc_settings_copy(file, "lora_dropout", "lora_dropout");
    tc_settings_copy(file, "dora", "use_dora");
    tc_settings_copy_modules(file, "lora_targets", "lora_target_modules lora_target", false);
    tc_settings_copy_modules(file, "modules_to_save", "lora_modules_to_save", false);
    if (!tc_settings_is_off(tc_settings_take(file, "lora_target_parameters"))) {
        tc_settings_state(file, "lora_experts", "true");
    }
    tc_settings_default_targets(file);
    if (says) { /* TRL's ModelConfig */
        tc_settings_imply(file, "lora_rank", "16");
        tc_settings_imply(file, "lora_dropout", "0.05");
    }
}

/* A file that is there and cannot be read is an error. */
static json_t *linked_file(tc_settings_file *file, tc_text *path, const char *given) {
    json_t *json = NULL;
    tc_text text = {0};
    if (file->status == TC_OK && tc_settings_find_path(path, file, given) &&
        (file->status = tc_settings_read_text(&text, tc_text_string(path), file->err)) == TC_OK) {
        file->status = tc_settings_parse(&json, tc_text_string(&text), tc_text_string(path), file->err);
    }
    if (file->status == TC_OK && json && !json_is_object(json)) {
        tc_settings_fail(file, "%s holds no settings", tc_text_string(path));
    }
    tc_text_free(&text);
    return json;
}

/* Keys of fsdp_config may start with "fsdp_". */
#define FSDP(key) "fsdp_config." key " fsdp_config.fsdp_" key

static bool names_fsdp_option(const char *text) {
    static const char *const options[] = {"full_shard",   "shard_grad_op", "no_shard",
                                          "hybrid_shard", "offload",       "auto_wrap"};
    for (size_t i = 0; i < TC_COUNT_OF(options); i++) {
        if (strcasestr(text, options[i])) {
            return true;
        }
    }
    return false;
}

/* Accelerate also takes a strategy's place in torch's ShardingStrategy. */
static void write_strategy(tc_text *out, const json_t *value) {
    static const char *const numbered[] = {"full_shard", "shard_grad_op", "no_shard", "hybrid_shard",
                                           "hybrid_shard_zero2"};
    json_int_t number = json_integer_value(value);
    tc_text_printf(out, " %s",
                   json_is_string(value)                ? json_string_value(value)
                   : tc_settings_is_off(value) && value ? "shard_grad_op"
                   : number >= 1 && number <= 5         ? numbered[number - 1]
                                                        : "");
}

void tc_settings_read_fsdp(tc_settings_file *file, const json_t *options, const char *default_library) {
    if (tc_settings_is_off(options)) {
        tc_settings_take_section(file, "fsdp_config.");
        return;
    }
    tc_text text = {0};
    tc_json_write(&text, options, 0);
    if (!json_is_true(options) && !names_fsdp_option(tc_text_string(&text))) {
        tc_settings_fail(file, "fsdp is %.60s; write true, or options such as \"full_shard auto_wrap\"",
                         tc_text_string(&text));
    }
    write_strategy(&text, tc_settings_take(file, FSDP("sharding_strategy")));
    write_strategy(&text, tc_settings_take(file, FSDP("reshard_after_forward")));
    const char *words = tc_text_string(&text);
    bool keeps_weights =
        strcasestr(words, "shard_grad_op") || strcasestr(words, "zero2") || strcasestr(words, "false");
    bool whole = strcasestr(words, "no_shard"), hybrid = strcasestr(words, "hybrid_shard");
    double version = tc_settings_take_number(file, "fsdp_version " FSDP("version"));
    tc_settings_state(file, "zero", whole ? "0" : keeps_weights ? "2" : "3");
    if (!whole) {
        tc_settings_state(file, "sharding",
                          version == 2             ? "fsdp2"
                          : version == 1 || hybrid ? "fsdp1"
                                                   : default_library);
    }
    if (hybrid) {
        tc_settings_state(file, "_hybrid", "true");
    }
    if (tc_settings_take_switch(file, FSDP("cpu_offload") " " FSDP("offload_params")) ||
        strcasestr(words, "offload")) {
        tc_settings_state(file, "offload", "parameters");
    }
    if (tc_settings_take_switch(file, FSDP("activation_checkpointing"))) {
        tc_settings_state(file, "recompute", "full");
    }
    tc_text_free(&text);
}

/* Puts a file that fsdp_config names where its keys would stand. */
static void include_fsdp_config(tc_settings_file *file) {
    const char *given = json_string_value(tc_settings_peek(file, "fsdp_config"));
    tc_text path = {0};
    json_t *config = given && *given ? linked_file(file, &path, given) : NULL;
    if (config) {
        tc_settings_take(file, "fsdp_config");
        tc_settings_include(file, config, "fsdp_config.");
    } else if (given && *given) {
        tc_settings_refuse(file, "fsdp_config", "that file is not there");
    }
    json_decref(config);
    tc_text_free(&path);
}

/* The files that `axolotl fetch deepspeed_configs` and LlamaFactory's examples hold say all in their names.
 */
static json_t *stock_deepspeed(const char *given) {
    static const struct {
        const char *name;
        int stage;
        bool optimizer, parameters;
    } stock[] = {{"deepspeed_configs/zero1.json", 1},
                 {"deepspeed_configs/zero2.json", 2, true},
                 {"deepspeed_configs/zero3.json", 3},
                 {"deepspeed_configs/zero3_bf16.json", 3},
                 {"deepspeed_configs/zero3_bf16_cpuoffload_all.json", 3, true, true},
                 {"deepspeed_configs/zero3_bf16_cpuoffload_params.json", 3, false, true},
                 {"examples/deepspeed/ds_z0_config.json", 0},
                 {"examples/deepspeed/ds_z2_config.json", 2},
                 {"examples/deepspeed/ds_z2_offload_config.json", 2, true},
                 {"examples/deepspeed/ds_z3_config.json", 3},
                 {"examples/deepspeed/ds_z3_offload_config.json", 3, true, true}};
    for (size_t i = 0; i < TC_COUNT_OF(stock); i++) {
        if (tc_ends_with(given, stock[i].name)) {
            return tc_deepspeed_config(NULL, stock[i].stage, stock[i].optimizer, stock[i].parameters);
        }
    }
    return NULL;
}

void tc_settings_link_deepspeed(tc_settings_file *file, const char *path) {
    json_t *value = tc_json_at(file->json, path);
    const char *given = json_string_value(tc_settings_take(file, path));
    if (json_object_size(value) > 0) {
        tc_settings_take_section(file, "deepspeed.");
        tc_text_puts(&file->deepspeed_name, file->name);
        file->deepspeed = json_incref(value);
    } else if (given && !tc_settings_is_off(value) &&
               !(file->deepspeed = linked_file(file, &file->deepspeed_name, given))) {
        tc_text_clear(&file->deepspeed_name);
        tc_text_puts(&file->deepspeed_name, given);
        if ((file->deepspeed = stock_deepspeed(given))) {
            tc_note(file->settings->notes,
                    "%s is not there, and is taken to be the trainer's own file of that name.", given);
        } else {
            tc_error_set(&file->settings->missing_deepspeed,
                         "%s: %s names %s, which is not there; give that config with a second --from",
                         file->name, path, given);
        }
    }
}

void tc_settings_read_trainer(tc_settings_file *file) {
    tc_settings_copy(file, "_revision", "model_revision model_init_kwargs.revision");
    tc_settings_imply_model(file, "model", "model_name_or_path");
    tc_settings_read_length(file, "num_train_epochs");
    read_precision(file);
    const json_t *fsdp = tc_settings_take(file, "fsdp");
    if (!tc_settings_is_off(fsdp)) {
        include_fsdp_config(file);
    }
    tc_settings_read_fsdp(file, fsdp, "fsdp2");
    if (tc_settings_take_number(file, "parallelism_config.dp_shard_size") > 1) {
        tc_settings_copy(file, "shard_group", "parallelism_config.dp_shard_size");
    }
    tc_settings_link_deepspeed(file, "deepspeed");
}

static void read_arguments(tc_settings_file *file) {
    tc_settings_read_trainer(file);
    tc_settings_read_lora_arguments(file, false);
    json_t *data = tc_settings_take(file, "train_file dataset_name");
    if (json_is_string(data)) {
        tc_settings_add_dataset(file, json_pack("{sO}", "path", data));
    }
    json_t *held_out = tc_settings_take(file, "validation_file");
    if (json_is_string(held_out) && tc_settings_evaluates(file)) {
        tc_settings_add_dataset(file, json_pack("{sOsb}", "path", held_out, "evaluation", true));
    }
}

const tc_settings_format tc_trainer_format = {
    "transformers",
    "per_device_train_batch_size output_dir num_train_epochs max_steps optim gradient_checkpointing "
    "deepspeed fsdp model_name_or_path learning_rate "
    "max_seq_length torch_compile use_liger_kernel bf16 fp16 gradient_accumulation_steps",
    read_arguments, .is_trainers = true};
