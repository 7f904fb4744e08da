/* TRL's configs, which do not say which of its trainers they are for. */
#include "job/settings/file.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const char *name;      /* TRL's */
    const char *objective; /* NULL if it is not modelled */
    const char *marks;     /* keys that no trainer further down has */
} trl_trainer;

static const trl_trainer trainers[] = {
    {"ppo", NULL, "num_ppo_epochs sft_model_path vf_coef"},
    {"online_dpo", NULL, "missing_eos_penalty judge"},
    {"distillation", "distill", "teacher_model_name_or_path"},
    {"gkd", "distill", "lmbda seq_kd"},
    {"grpo", "grpo",
     "num_generations reward_funcs use_vllm generation_batch_size steps_per_generation num_iterations "
     "scale_rewards"},
    {"rloo", "grpo", ""},
    {"kto", "kto", "desirable_weight undesirable_weight"},
    {"cpo", "orpo", "cpo_alpha simpo_gamma"},
    {"orpo", "orpo", ""},
    {"reward", "reward", "center_rewards_coefficient"},
    {"sft", "sft", "packing dataset_text_field completion_only_loss assistant_only_loss"},
    {"dpo", "dpo", "precompute_ref_log_probs f_divergence_type use_weighting rpo_alpha ld_alpha"}};

static const trl_trainer *named(const char *name) {
    for (size_t i = 0; i < TC_COUNT_OF(trainers); i++) {
        if (strcmp(trainers[i].name, name) == 0) {
            return &trainers[i];
        }
    }
    return NULL;
}

/* The last of these words that stands alone in a path: "recipes/zephyr/orpo/full.yaml". */
static const trl_trainer *named_in(const char *path, const char *words) {
    const trl_trainer *found = NULL;
    while (path && *path) {
        tc_settings_word word;
        size_t length = strcspn(path, "/_-. ");
        for (size_t i = 0; i <= length && i < sizeof word.text; i++) {
            word.text[i] = i < length && i + 1 < sizeof word.text ? (char)(path[i] | ' ') : '\0';
        }
        found = length > 0 && tc_settings_among(word.text, words, ' ') ? named(word.text) : found;
        path += length + (path[length] != '\0');
    }
    return found;
}

static const trl_trainer *trainer_of_loss(const tc_settings_file *file) {
    const json_t *value = tc_settings_peek(file, "loss_type");
    const char *loss = json_string_value(json_is_array(value) ? json_array_get(value, 0) : value);
    return !loss                                                                           ? NULL
           : tc_settings_among(loss, "nll dft chunked_nll", ' ')                           ? named("sft")
           : tc_settings_among(loss, "grpo dr_grpo bnpo dapo cispo sapo luspo vespo", ' ') ? named("grpo")
           : tc_settings_among(loss, "kto apo_zero_unpaired", ' ')                         ? named("kto")
           : tc_settings_among(loss, "simpo alphapo", ' ')                                 ? named("cpo")
                                                                                           : named("dpo");
}

static const trl_trainer *find_trainer(tc_settings_file *file) {
    const trl_trainer *found = file->program ? named(file->program) : NULL;
    for (size_t i = 0; !found && i < TC_COUNT_OF(trainers); i++) {
        found = tc_settings_has_any(file->json, trainers[i].marks) ? &trainers[i] : NULL;
    }
    found = found ? found : trainer_of_loss(file);
    if (found || tc_settings_has_any(file->json, "is_encoder_decoder")) { /* ORPO alone has no loss_type */
        return found ? found : named("orpo");
    }
    bool compares = tc_settings_peek(file, "beta max_prompt_length max_completion_length");
    const char *words = compares ? "dpo orpo kto cpo grpo rloo" : "sft dpo orpo kto cpo grpo rloo reward";
    const char *slash = strrchr(file->name, '/'), *folder = slash ? slash : file->name;
    while (folder > file->name && folder[-1] != '/') {
        folder--;
    }
    found = named_in(folder, words);
    found = found ? found : named_in(json_string_value(tc_settings_peek(file, "output_dir")), words);
    found = found ? found
            : tc_settings_peek(file, "max_completion_length") && !tc_settings_peek(file, "max_length")
                ? named("grpo")
            : compares                                                                   ? named("dpo")
            : strcmp(tc_settings_peek_word(file, "lora_task_type").text, "seq_cls") == 0 ? named("reward")
                                                                                         : named("sft");
    if (found != named("sft")) {
        tc_settings_state(file, "_guessed_objective", found->name);
    }
    return found;
}

static tc_settings_word under(const char *prefix, const char *key) {
    tc_settings_word path;
    snprintf(path.text, sizeof path.text, "%s%s", prefix, key);
    return path;
}

void tc_settings_read_rollouts(tc_settings_file *file, const char *prefix, const char *default_vllm_mode) {
    static const char *const sizes[][2] = {{"generations", "num_generations"},
                                           {"completion_len", "max_completion_length"},
                                           {"prompt_len", "max_prompt_length"},
                                           {"iterations", "num_iterations"},
                                           {"steps_per_generation", "steps_per_generation"},
                                           {"_generation_batch", "generation_batch_size"}};
    for (size_t i = 0; i < TC_COUNT_OF(sizes); i++) {
        tc_settings_copy(file, sizes[i][0], under(prefix, sizes[i][1]).text);
    }
    tc_settings_imply(file, "generations", "8");
    tc_settings_imply(file, "completion_len", "512");
    if (tc_settings_peek(file, under(prefix, "beta").text)) {
        bool anchored = tc_settings_take_number(file, under(prefix, "beta").text) > 0;
        tc_settings_state(file, "_anchored", anchored ? "true" : "false");
    }
    tc_settings_imply(file, "_anchored", "false");
    bool vllm = tc_settings_take_switch(file, under(prefix, "use_vllm").text);
    const char *mode = json_string_value(tc_settings_take(file, under(prefix, "vllm_mode").text));
    bool server = strcmp(mode ? mode : default_vllm_mode, "server") == 0;
    tc_settings_state(file, "rollout", vllm ? "vllm" : "transformers");
    const char *memory = *prefix ? "vllm.gpu_memory_utilization" : "vllm_gpu_memory_utilization";
    tc_settings_word sleep = under(prefix, "vllm_enable_sleep_mode");
    if (vllm && server) {
        tc_settings_state(file, "rollout_server", "true");
    } else if (vllm) {
        tc_settings_copy(file, "rollout_memory", memory);
        tc_settings_copy(file, "rollout_sleep", sleep.text);
    }
    tc_settings_take(file, memory);
    tc_settings_take(file, sleep.text);
}

static void read_datasets(tc_settings_file *file) {
    const json_t *mixture = tc_settings_take(file, "datasets dataset_mixture.datasets");
    json_t *name = tc_settings_take(file, "dataset_name");
    for (size_t i = 0; i < json_array_size(mixture); i++) {
        json_t *entry = json_array_get(mixture, i), *path = json_object_get(entry, "path");
        tc_settings_add_dataset(
            file, json_pack("{sO*sO*sO*}", "path", path ? path : json_object_get(entry, "id"), "data_files",
                            json_object_get(entry, "data_files"), "split", json_object_get(entry, "split")));
    }
    if (json_is_string(name) && json_array_size(mixture) == 0) {
        tc_settings_add_dataset(
            file, json_pack("{sOsO*}", "path", name, "split", tc_settings_peek(file, "dataset_train_split")));
    }
    if (json_is_string(name) && json_array_size(mixture) == 0 && tc_settings_evaluates(file)) {
        const char *split = json_string_value(tc_settings_peek(file, "dataset_test_split"));
        tc_settings_add_dataset(
            file, json_pack("{sOsssb}", "path", name, "split", split ? split : "test", "evaluation", true));
    }
    tc_settings_copy_dataset_option(file, "chat_template", "chat_template chat_template_path");
    tc_settings_copy_dataset_option(file, "holdout", "test_split_size dataset_mixture.test_split_size");
    const char *column = json_string_value(tc_settings_peek(file, "dataset_text_field"));
    if (column && strcmp(column, "text") != 0) {
        tc_settings_copy_dataset_option(file, "fields.text", "dataset_text_field");
    }
}

static void read_objective(tc_settings_file *file, const trl_trainer *trainer) {
    if (!trainer->objective) {
        tc_settings_refuse(file, trainer->name,
                           "of the objectives with rewards, DPO, KTO, ORPO, CPO, GRPO and RLOO are");
        return;
    }
    tc_settings_state(file, "objective", trainer->objective);
    if (trainer == named("rloo")) {
        tc_settings_imply(file, "generations", "2");
        tc_settings_imply(file, "_anchored", "true");
    }
    if (tc_settings_gives(file, "objective", "grpo")) {
        tc_settings_read_rollouts(file, "", "colocate");
    } else if (!tc_settings_copy(file, "seq_len", "max_length max_seq_length") &&
               trainer != named("distillation") && !json_object_get(file->json, "max_length")) {
        tc_settings_imply(file, "seq_len", "1024"); /* a null is no limit */
    }
    tc_settings_imply_model(file, "teacher", "teacher_model_name_or_path");
    if (trainer == named("distillation")) { /* whose student generates its samples */
        tc_settings_copy(file, "completion_len", "max_completion_length");
        tc_settings_imply(file, "completion_len", "512");
        tc_settings_state(file, "rollout",
                          tc_settings_take_switch(file, "use_vllm") ? "vllm" : "transformers");
    } else if (trainer == named("gkd") &&
               !(tc_settings_peek(file, "lmbda") && tc_settings_is_off(tc_settings_peek(file, "lmbda")))) {
        tc_note(file->settings->notes,
                "In a share lmbda of its steps, GKD's student generates its samples; that time is left out.");
    }
}

static void read_config(tc_settings_file *file) {
    const trl_trainer *trainer = find_trainer(file);
    bool for_its_command = file->program || tc_settings_peek(file, "model_name_or_path");
    file->program = trainer->name;
    tc_settings_imply(file, "trainer", "trl");
    read_objective(file, trainer);
    tc_settings_read_trainer(file);
    tc_settings_read_lora_arguments(file, for_its_command);
    read_datasets(file);
    tc_settings_copy(file, "devices", "num_processes");
    double each = tc_settings_take_number(file, "nproc_per_node"),
           nodes = tc_settings_take_number(file, "nnodes num_machines");
    if (each > 0) {
        tc_settings_state_value(file, "devices", tc_json_number(nodes > 1 ? nodes * each : each));
    }
    tc_settings_copy(file, "_nodes", "nnodes num_machines");
    tc_settings_link_accelerate(file, "accelerate_config");
    const json_t *recomputes = tc_settings_peek(file, "activation_checkpointing gradient_checkpointing");
    if (recomputes && tc_settings_is_off(recomputes)) {
        tc_settings_imply(file, "recompute", "none");
    }
}

const tc_settings_format tc_trl_format = {
    "trl",
    "use_peft dataset_text_field packing packing_strategy padding_free loss_type beta completion_only_loss "
    "assistant_only_loss num_generations max_completion_length max_prompt_length model_init_kwargs "
    "dataset_num_proc "
    "dataset_mixture dataset_mixer dataset_train_split accelerate_config activation_offloading "
    "chat_template_path "
    "center_rewards_coefficient desirable_weight teacher_model_name_or_path reward_funcs num_ppo_epochs "
    "use_vllm",
    read_config, .is_trainers = true};
