/* torchtune's YAML. The recipe is no part of it, but its configs name theirs in a comment. */
#include "job/settings/file.h"

#include "base/files.h"

#include <math.h>
#include <string.h>

/* llama2() and llama3() take their sizes from the config. */
static json_t *llama_of_sizes(tc_settings_file *file) {
    static const char *const sizes[][2] = {
        {"vocab_size", "model.vocab_size"},         {"num_hidden_layers", "model.num_layers"},
        {"num_attention_heads", "model.num_heads"}, {"num_key_value_heads", "model.num_kv_heads"},
        {"hidden_size", "model.embed_dim"},         {"intermediate_size", "model.intermediate_dim"}};
    json_t *config = json_pack("{sss[s]}", "model_type", "llama", "architectures", "LlamaForCausalLM");
    double width = json_number_value(tc_settings_peek(file, "model.embed_dim"));
    tc_json_set_number(config, "intermediate_size",
                       256 * ceil(4 * floor(2 * width / 3) / 256)); /* scale_hidden_dim_for_mlp */
    for (size_t i = 0; i < TC_COUNT_OF(sizes); i++) {
        json_t *size = tc_settings_take(file, sizes[i][1]);
        if (size) {
            json_object_set(config, sizes[i][0], size);
        }
    }
    return config;
}

/* The downloaded folder if it is there, since it has the tokenizer too. */
static void read_model(tc_settings_file *file, const char *key, const char *builder_path,
                       const char *folder_path) {
    json_t *builder = tc_settings_take(file, builder_path), *found = json_object();
    const char *folder = json_string_value(tc_settings_peek(file, folder_path));
    tc_text config = {0};
    tc_text_printf(&config, "%s/config.json", folder ? folder : "");
    if (builder && folder && tc_file_exists(tc_text_string(&config))) {
        tc_settings_imply_model(file, key, folder_path);
    } else if (builder && tc_settings_spell(found, "torchtune-models", NULL, "builder", builder)) {
        json_object_set(file->implied, key, json_object_get(found, "model"));
    } else if (builder && tc_settings_peek(file, "model.embed_dim") &&
               strstr(tc_settings_peek_word(file, builder_path).text, ".llama")) {
        json_object_set_new(file->implied, key, llama_of_sizes(file));
    } else if (builder) {
        tc_settings_copy(file, "_unknown_builder", builder_path);
    }
    json_decref(found);
    tc_text_free(&config);
}

static void read_lora(tc_settings_file *file, const char *builder) {
    const json_t *attention = tc_settings_take(file, "model.lora_attn_modules");
    bool fused = strstr(builder, "phi"); /* as transformers holds it */
    json_t *targets = json_array();
    for (size_t i = 0; i < json_array_size(attention); i++) {
        const char *name = json_string_value(json_array_get(attention, i));
        bool output = name && strcmp(name, "output_proj") == 0;
        tc_note(targets, "%s", output ? "o_proj" : name ? name : "");
        if (fused && !output) {
            tc_note(targets, "qkv_proj");
        }
    }
    tc_settings_word name;
    const char *feed_forward = !tc_settings_take_switch(file, "model.apply_lora_to_mlp") ? ""
                               : fused ? "gate_up_proj gate_proj up_proj down_proj"
                                       : "gate_proj up_proj down_proj";
    while (tc_settings_next_word(&name, &feed_forward)) {
        tc_note(targets, "%s", name.text);
    }
    if (tc_settings_take_switch(file, "model.apply_lora_to_output")) {
        tc_note(targets, "lm_head");
    }
    if (json_array_size(targets) > 0) {
        tc_settings_state_value(file, "lora_targets", json_incref(targets));
    }
    json_decref(targets);
    tc_settings_copy(file, "lora_rank", "model.lora_rank");
    tc_settings_copy(file, "lora_dropout", "model.lora_dropout");
    tc_settings_copy(file, "dora", "model.use_dora");
    tc_settings_imply(file, "lora_rank", "8");
    if (tc_settings_take_switch(file, "model.quantize_base") || strstr(builder, ".qlora_")) {
        tc_settings_state(file, "weight_bits", "4");
    }
}

/* A part is trained if it is true, "full" or "lora". */
static void read_towers(tc_settings_file *file) {
    static const char *const towers[][2] = {{"model.decoder_trainable", "language_model"},
                                            {"model.encoder_trainable", "vision_tower"},
                                            {"model.fusion_trainable", "multi_modal_projector"}};
    json_t *frozen = json_array();
    for (size_t i = 0; i < TC_COUNT_OF(towers); i++) {
        if (strcmp(tc_settings_peek_word(file, towers[i][0]).text, "frozen") == 0 ||
            json_is_false(tc_settings_peek(file, towers[i][0]))) {
            tc_note(frozen, "%s", towers[i][1]);
        }
        tc_settings_take(file, towers[i][0]);
    }
    if (json_array_size(frozen) > 0) {
        tc_settings_state_value(file, "frozen", json_incref(frozen));
    }
    json_decref(frozen);
}

static void add_dataset(tc_settings_file *file, const json_t *set) {
    json_t *source = json_object_get(set, "source"), *column = json_object_get(set, "conversation_column");
    const char *builder = tc_json_get_string(set, "_component_");
    if (source) {
        tc_settings_add_dataset(file, json_pack("{sOsO*sO*so*}", "path", source, "data_files",
                                                json_object_get(set, "data_files"), "split",
                                                json_object_get(set, "split"), "fields",
                                                column ? json_pack("{sO}", "messages", column) : NULL));
    } else if (builder) {
        tc_settings_state(file, "_missing_dataset", builder);
    }
    if (tc_json_get_switch(set, "packed")) {
        tc_settings_state(file, "packing", "true");
    }
}

/* Whether the recipe is one of the *_single_device ones. */
static bool runs_alone(const tc_settings_file *file) {
    const char *command = file->text ? strstr(file->text, "tune run ") : NULL;
    const char *alone = command ? strstr(command, "single_device") : NULL,
               *config = command ? strstr(command, "--config") : NULL;
    return file->program ? strstr(file->program, "single_device") != NULL
           : config      ? alone && alone < config
                         : strstr(file->name, "single_device") || strstr(file->name, "low_memory");
}

static const char *recipe_of(const tc_settings_file *file, bool alone) {
    static const char *const recipes[][2] = {
        {"knowledge_distillation_distributed", "knowledge_distillation_single_device"},
        {"lora_dpo_distributed", "lora_dpo_single_device"},
        {"full_dpo_distributed", "full_dpo_distributed"},
        {"qat_lora_finetune_distributed", "qat_lora_finetune_distributed"},
        {"qat_distributed", "qat_single_device"},
        {"lora_finetune_distributed", "lora_finetune_single_device"},
        {"full_finetune_distributed", "full_finetune_single_device"},
        {"dev/grpo_full_finetune_distributed", "dev/grpo_full_finetune_distributed"}};
    bool lora = tc_settings_given(file, "lora_rank");
    size_t row = tc_settings_gives(file, "objective", "distill")   ? 0
                 : tc_settings_gives(file, "objective", "grpo")    ? 7
                 : tc_settings_given(file, "objective")            ? 2 - lora
                 : tc_settings_peek(file, "quantizer._component_") ? 4 - lora
                                                                   : 6 - lora;
    return recipes[row][alone];
}

static void read_config(tc_settings_file *file) {
    if (!json_object_get(file->json, "optimizer") && !json_object_get(file->json, "training")) {
        tc_settings_fail(file,
                         "it has no optimizer, so it trains nothing; give the config that you train with");
    }
    tc_settings_word builder = tc_settings_peek_word(file, "model._component_");
    if (strstr(builder.text, "lora_") || tc_settings_peek(file, "model.lora_attn_modules")) {
        read_lora(file, builder.text);
    }
    read_model(file, "model", "model._component_", "checkpointer.checkpoint_dir");
    read_model(file, "teacher", "teacher_model._component_", "teacher_checkpointer.checkpoint_dir");
    read_towers(file);
    const json_t *sets = json_object_get(file->json, "dataset");
    for (size_t i = 0; i < (json_is_array(sets) ? json_array_size(sets) : 1); i++) {
        add_dataset(file, json_is_array(sets) ? json_array_get(sets, i) : sets);
    }
    double most_steps = tc_settings_take_number(file, "max_steps_per_epoch");
    if (most_steps > 0) {
        tc_settings_state_value(
            file, "steps",
            tc_json_number(most_steps * fmax(1, json_number_value(tc_settings_peek(file, "epochs")))));
        tc_note(file->settings->notes, "Each epoch is taken to reach max_steps_per_epoch.");
    }
    if (tc_settings_take_number(file, "data_parallel_replicate_dim") > 1 &&
        tc_settings_take_number(file, "data_parallel_shard_dim") > 0) {
        tc_settings_copy(file, "shard_group", "data_parallel_shard_dim");
    }
}

static void finish(tc_settings_file *file) {
    bool alone = runs_alone(file);
    file->program = file->program ? file->program : recipe_of(file, alone);
    tc_settings_imply(file, alone ? "devices" : "zero", alone ? "1" : "3");
    if (!alone) {
        tc_settings_imply(file, "sharding", "fsdp2");
    }
    json_t *prompts = tc_settings_given(file, "batch_size"),
           *generations = tc_settings_given(file, "generations");
    if (prompts && generations) { /* torchtune counts prompts */
        tc_json_set_number(file->stated, "batch_size",
                           json_number_value(prompts) * json_number_value(generations));
        tc_settings_state(file, "_anchored", "true");
    }
}

const tc_settings_format tc_torchtune_format = {
    "torchtune",
    "model._component_ checkpointer._component_ tokenizer._component_ optimizer._component_",
    read_config,
    finish,
    .is_trainers = true,
    .interpolates = true};
