/* Hugging Face's TrainingArguments as JSON, with the keys that TRL and the example scripts add. */
#include "job/settings/file.h"
#include "base/files.h"

#include <string.h>

static void read_sizes(tc_settings_file *file) {
    if (!tc_settings_copy(file, "batch_size", "per_device_train_batch_size per_gpu_train_batch_size")) {
        json_object_set_new(file->settings->implied, "batch_size", json_integer(8));
    }
    tc_settings_copy(file, "grad_accum", "gradient_accumulation_steps");
    tc_settings_copy(file, "seq_len", "max_seq_length max_length block_size cutoff_len model_max_length");
    tc_settings_copy(file, "samples", "max_train_samples");
    tc_settings_copy(file, "devices", "world_size");
    if (tc_settings_take_number(file, "max_steps") > 0) {
        tc_settings_copy(file, "steps", "max_steps");
    } else {
        tc_settings_copy(file, "epochs", "num_train_epochs");
    }
    tc_settings_take(file, "max_steps num_train_epochs");
}

static void read_precision(tc_settings_file *file) {
    static const char weights_key[] =
        "dtype torch_dtype model_init_kwargs.dtype model_init_kwargs.torch_dtype";
    bool bf16 = tc_settings_take_switch(file, "bf16"), fp16 = tc_settings_take_switch(file, "fp16");
    bool tf32 = tc_settings_take_switch(file, "tf32");
    const json_t *stated = file->settings->stated;
    if (bf16 && fp16) {
        tc_settings_fail(file, "fp16 and bf16 are both true; keep one");
    }
    /* Weights that are loaded in bf16 get no fp32 copy, unless they are sharded or the adapters are the copy.
     */
    bool sharded = json_object_get(stated, "zero") || tc_settings_peek(file, "deepspeed") ||
                   file->settings->has_deepspeed;
    bool pure = tc_ends_with(tc_settings_peek_word(file, weights_key).text, "bfloat16") && !fp16 &&
                !sharded && !json_object_get(stated, "lora_rank");
    if (pure || bf16 || fp16) {
        tc_settings_take(file, weights_key);
        tc_settings_state(file, "precision", pure ? "bf16" : bf16 ? "amp-bf16" : "amp-fp16");
    } else {
        tc_settings_imply(file, "precision", tf32 ? "tf32" : "fp32");
    }
}

static void read_optimizer(tc_settings_file *file) {
    /* Those that are only like ours stay unread, and so are listed. */
    static const struct {
        const char *name, *ours;
        bool same;
    } known[] = {{"adamw_torch", "adamw", true},
                 {"adamw_torch_fused", "adamw", true},
                 {"adamw_hf", "adamw", true},
                 {"adamw_apex_fused", "adamw", true},
                 {"adamw_bnb_8bit", "adamw-8bit", true},
                 {"adamw_8bit", "adamw-8bit", true},
                 {"adamw_torch_8bit", "adamw-8bit", true},
                 {"adafactor", "adafactor", true},
                 {"sgd", "sgd", true},
                 {"adagrad", "adagrad", true},
                 {"rmsprop", "rmsprop", true},
                 {"paged_adamw_8bit", "adamw-8bit"},
                 {"adamw_torch_4bit", "adamw-8bit"},
                 {"lion_32bit", "momentum"},
                 {"paged_lion_32bit", "momentum"},
                 {"rmsprop_bnb", "rmsprop"},
                 {"rmsprop_bnb_32bit", "rmsprop"}};
    tc_settings_word name = tc_settings_peek_word(file, "optim");
    tc_settings_imply(file, "optimizer", "adamw");
    for (size_t i = 0; i < TC_COUNT_OF(known); i++) {
        if (strcmp(name.text, known[i].name) == 0) {
            tc_settings_state(file, "optimizer", known[i].ours);
            tc_settings_take(file, known[i].same ? "optim" : "");
        }
    }
    if (tc_settings_take_switch(file, "adafactor")) {
        tc_settings_state(file, "optimizer", "adafactor");
    }
}

static void read_kernels(tc_settings_file *file) {
    static const char attention_key[] = "attn_implementation model_init_kwargs.attn_implementation";
    static const char *const kernels[][2] = {{"eager", "eager"},
                                             {"sdpa", "sdpa"},
                                             {"flash_attention_2", "flash2"},
                                             {"flash_attention_3", "flash3"},
                                             {"kernels-community/flash-attn2", "flash2"},
                                             {"kernels-community/flash-attn3", "flash3"}};
    for (size_t i = 0; i < TC_COUNT_OF(kernels); i++) {
        if (strcmp(tc_settings_peek_word(file, attention_key).text, kernels[i][0]) == 0) {
            tc_settings_take(file, attention_key);
            tc_settings_state(file, "attention", kernels[i][1]);
        }
    }
    if (tc_settings_take_switch(file, "activation_checkpointing gradient_checkpointing")) {
        tc_settings_state(file, "recompute", "full");
    }
    if (tc_settings_take_switch(file, "torch_compile") ||
        tc_settings_peek(file, "torch_compile_backend torch_compile_mode")) {
        tc_settings_state_value(file, "compile", json_true());
    }
    if (tc_settings_take_switch(file, "use_liger_kernel use_liger enable_liger_kernel")) {
        tc_settings_state_value(file, "fused_norm", json_true());
        tc_settings_state_value(file, "chunked_loss", json_true());
    }
    if (tc_settings_peek(file, "dataloader_pin_memory") &&
        !tc_settings_take_switch(file, "dataloader_pin_memory")) {
        tc_settings_state_value(file, "host_copy", json_true());
    }
}

static void read_adapters(tc_settings_file *file) {
    static const char rank_key[] = "lora_r lora_rank", targets_key[] = "lora_target_modules lora_target";
    /* TRL saves its LoRA keys even when they are not in use. */
    bool unused = (tc_settings_peek(file, "use_peft") && !tc_settings_take_switch(file, "use_peft"));
    if (unused) {
        tc_settings_take(file, "lora_r lora_rank lora_target_modules lora_target lora_dropout");
    } else if (tc_settings_copy(file, "lora_rank", rank_key)) {
        tc_settings_copy_targets(file, targets_key);
    }
    bool four = tc_settings_take_switch(file, "load_in_4bit"),
         eight = tc_settings_take_switch(file, "load_in_8bit");
    if (four || eight) {
        tc_settings_state_value(file, "weight_bits", json_integer(four ? 4 : 8));
    }
}

/* A path is tried from the working folder, as the Trainer does, and then from the file's own. */
static json_t *linked_file(tc_settings_file *file, tc_text *path, const char *given) {
    const char *slash = strrchr(file->name, '/');
    if (!tc_file_exists(given) && slash && *given != '/') {
        tc_text_append(path, file->name, (size_t)(slash - file->name) + 1);
    }
    tc_text_puts(path, given);
    json_t *json = NULL;
    if (file->status == TC_OK && tc_file_exists(tc_text_string(path))) {
        file->status = tc_json_read_job(&json, tc_text_string(path), file->err);
    }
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

static void read_fsdp(tc_settings_file *file) {
    static const char strategy_key[] = FSDP("sharding_strategy") " " FSDP("reshard_after_forward");
    const json_t *options = tc_settings_take(file, "fsdp");
    if (!json_is_true(options) && json_array_size(options) == 0 && json_string_length(options) == 0) {
        return;
    }
    tc_text text = {0};
    tc_json_write(&text, options, 0);
    if (!json_is_true(options) && !names_fsdp_option(tc_text_string(&text))) {
        tc_settings_fail(file, "fsdp is %.60s; write true, or options such as \"full_shard auto_wrap\"",
                         tc_text_string(&text));
    }
    tc_text_puts(&text, tc_settings_peek_word(file, strategy_key).text);
    const char *words = tc_text_string(&text);
    bool keeps_weights = json_is_false(tc_settings_take(file, strategy_key)) ||
                         strcasestr(words, "shard_grad_op") || strcasestr(words, "zero2");
    tc_settings_state_value(file, "zero",
                            json_integer(strcasestr(words, "no_shard") ? 0
                                         : keeps_weights               ? 2
                                                                       : 3));
    if (strcasestr(words, "hybrid_shard")) {
        file->settings->shards_within_node = true;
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

/* Puts a file that fsdp_config names where its keys would stand. One that is not there stays unread. */
static void include_fsdp_config(tc_settings_file *file) {
    const char *given = json_string_value(tc_settings_peek(file, "fsdp_config"));
    tc_text path = {0};
    json_t *config = given ? linked_file(file, &path, given) : NULL;
    if (config) {
        tc_settings_take(file, "fsdp_config");
        tc_settings_include(file, config, "fsdp_config.");
    }
    json_decref(config);
    tc_text_free(&path);
}

static void read_parallelism(tc_settings_file *file) {
    static const char *const degrees[][2] = {{"tensor_parallel", "parallelism_config.tp_size tp_size"},
                                             {"context_parallel", "parallelism_config.cp_size"},
                                             {"shard_group", "parallelism_config.dp_shard_size"}};
    for (size_t i = 0; i < TC_COUNT_OF(degrees); i++) {
        if (tc_settings_take_number(file, degrees[i][1]) > 1) {
            tc_settings_copy(file, degrees[i][0], degrees[i][1]);
        }
    }
}

static void read_deepspeed(tc_settings_file *file, json_t *json) {
    json_t *config = json_incref(json_object_get(json, "deepspeed"));
    const char *given = json_string_value(tc_settings_take(file, "deepspeed"));
    tc_text path = {0};
    if (given && *given) {
        json_decref(config);
        config = linked_file(file, &path, given);
        if (!config) {
            tc_error_set(&file->settings->missing_deepspeed,
                         "%s: deepspeed names %s, which is not there; give that config with a second --from",
                         file->name, given);
        }
    }
    if (json_is_object(config) && file->status == TC_OK) {
        file->status = tc_settings_add(file->settings, &tc_deepspeed_format, config,
                                       given ? tc_text_string(&path) : file->name, file->err);
    }
    json_decref(config);
    tc_text_free(&path);
}

static void read_arguments(tc_settings_file *file, json_t *json) {
    tc_settings_imply_model(file, "model_name_or_path");
    read_sizes(file);
    read_optimizer(file);
    read_kernels(file);
    read_adapters(file);
    include_fsdp_config(file);
    read_fsdp(file);
    read_parallelism(file);
    read_deepspeed(file, json);
    read_precision(file);
}

const tc_settings_format tc_trainer_format = {
    "per_device_train_batch_size output_dir num_train_epochs max_steps optim gradient_checkpointing "
    "deepspeed fsdp model_name_or_path learning_rate "
    "max_seq_length torch_compile use_liger_kernel bf16 fp16 gradient_accumulation_steps",
    read_arguments,
    "deepspeed.* _* output_dir overwrite_output_dir do_train do_predict learning_rate weight_decay adam_* "
    "max_grad_norm lr_scheduler_* warmup_* log_* logging_* "
    "save_steps save_total_limit save_safetensors save_only_model save_on_each_node save_strategy=no "
    "eval_strategy=no evaluation_strategy=no eval_steps eval_delay "
    "eval_do_concat_batches per_device_eval_batch_size *seed local_rank run_name project trackio_* "
    "disable_tqdm remove_unused_columns label_names "
    "load_best_model_at_end metric_for_best_model greater_is_better ignore_data_skip report_to "
    "length_column_name skip_memory_metrics push_to_hub* hub_* "
    "resume_from_checkpoint ddp_timeout ddp_backend=nccl ray_scope fp16_opt_level "
    "average_tokens_across_devices include_num_input_tokens_seen "
    "include_tokens_per_second dataloader_drop_last train_sampling_strategy=random "
    "accelerator_config.even_batches accelerator_config.use_seedable_sampler "
    "*_checkpointing_kwargs.use_reentrant dataloader_in_order torch_compile_backend=inductor "
    "torch_compile_mode=default "
    "fsdp_config.*layer_cls_to_wrap fsdp_config.*version "
    "fsdp_config.*state_dict_type fsdp_config.*cpu_ram_efficient_loading fsdp_config.*sync_module_states "
    "fsdp_config.*use_orig_params "
    "parallelism_config.dp_replicate_size dataset_* *_token chat_template_path packing_strategy "
    "loss_type=nll completion_only_loss assistant_only_loss "
    "lora_alpha lora_task_type use_rslora model_revision trust_remote_code bnb_4bit_quant_type *_file "
    "cache_dir",
    NULL};
