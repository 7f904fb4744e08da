/* Megatron-LM's flags, which give the model's sizes too. */
#include "job/settings/file.h"

#include <math.h>
#include <string.h>

static double number_or(tc_settings_file *file, const char *paths, double fallback) {
    return tc_settings_peek(file, paths) ? tc_settings_take_number(file, paths) : fallback;
}

static bool is(tc_settings_file *file, const char *path, const char *word) {
    bool same = strcmp(tc_settings_peek_word(file, path).text, word) == 0;
    tc_settings_take(file, path);
    return same;
}

/* 0 if only the tokenizer's files tell. */
static double padded_vocabulary(tc_settings_file *file) {
    enum { GPT2_VOCABULARY = 50257, LLAMA2_VOCABULARY = 32000, DEFAULT_MULTIPLE = 128 };
    tc_settings_word type = tc_settings_peek_word(file, "tokenizer_type");
    double size = strcmp(type.text, "llama2tokenizer") == 0 ? LLAMA2_VOCABULARY
                  : strcmp(type.text, "gpt2bpetokenizer") == 0 || tc_settings_peek(file, "merge_file")
                      ? GPT2_VOCABULARY
                      : 0;
    double multiple = fmax(1, number_or(file, "make_vocab_size_divisible_by", DEFAULT_MULTIPLE) *
                                  number_or(file, "tensor_model_parallel_size", 1));
    size = number_or(file, "vocab_size", size);
    return number_or(file, "padded_vocab_size", multiple * ceil(size / multiple));
}

typedef struct {
    double width, heads, kv_heads, feed_forward, experts;
    bool gated, rotary, rms, qk_norm, latent, squared_relu, biased, qkv_biased;
} shape;

static shape read_shape(tc_settings_file *file) {
    shape s = {.width = tc_settings_take_number(file, "hidden_size"),
               .heads = tc_settings_take_number(file, "num_attention_heads"),
               .experts = tc_settings_take_number(file, "num_experts")};
    double groups = number_or(file, "num_query_groups", 1);
    s.kv_heads = tc_settings_take_switch(file, "group_query_attention") ? groups : s.heads;
    s.gated = tc_settings_take_switch(file, "swiglu");
    s.feed_forward =
        number_or(file, "ffn_hidden_size", s.gated ? 64 * floor(4 * s.width * 2 / 3 / 64) : 4 * s.width);
    s.rotary = tc_settings_peek(file, "position_embedding_type") &&
               !is(file, "position_embedding_type", "learned_absolute");
    s.rotary |= tc_settings_take_switch(file, "use_rotary_position_embeddings");
    s.rms = is(file, "normalization", "rmsnorm");
    s.qk_norm = tc_settings_take_switch(file, "qk_layernorm");
    s.latent = tc_settings_take_switch(file, "multi_latent_attention");
    s.squared_relu = tc_settings_take_switch(file, "squared_relu");
    s.biased = !tc_settings_take_switch(file, "disable_bias_linear");
    s.qkv_biased = tc_settings_take_switch(file, "add_qkv_bias");
    tc_settings_take(file, "no_position_embedding openai_gelu");
    return s;
}

/* The family of transformers that has the same layers; NULL if there is none. */
static const char *family_of(const shape *s) {
    if (s->gated) {
        return s->latent        ? NULL
               : s->experts > 0 ? (s->qk_norm ? "qwen3_moe" : "mixtral")
               : s->qk_norm     ? "qwen3"
               : s->qkv_biased  ? "qwen2"
                                : "llama";
    }
    return s->latent || s->experts > 0            ? NULL
           : s->squared_relu                      ? "nemotron"
           : s->rotary || s->kv_heads != s->heads ? "starcoder2"
                                                  : "gpt2";
}

static json_t *model_of(tc_settings_file *file, const shape *s, double layers) {
    const char *family = family_of(s);
    bool gpt2 = family && strcmp(family, "gpt2") == 0;
    double dropout = number_or(file, "hidden_dropout", 0.1),
           attention_dropout = number_or(file, "attention_dropout", 0.1);
    double expert_width = number_or(file, "moe_ffn_hidden_size", s->feed_forward),
           vocabulary = padded_vocabulary(file);
    const struct {
        const char *key;
        double value;
        bool applies;
    } sizes[] = {
        {gpt2 ? "n_layer" : "num_hidden_layers", layers, true},
        {gpt2 ? "n_embd" : "hidden_size", s->width, true},
        {gpt2 ? "n_head" : "num_attention_heads", s->heads, true},
        {gpt2 ? "n_inner" : "intermediate_size", s->experts > 0 ? expert_width : s->feed_forward, true},
        {gpt2 ? "n_positions" : "max_position_embeddings",
         number_or(file, "max_position_embeddings", json_number_value(tc_settings_peek(file, "seq_length"))),
         true},
        {gpt2 ? "attn_pdrop" : "attention_dropout", attention_dropout, true},
        {"resid_pdrop", dropout, gpt2},
        {"embd_pdrop", dropout, gpt2},
        {"num_key_value_heads", s->kv_heads, !gpt2},
        {"head_dim", number_or(file, "kv_channels", s->width / fmax(1, s->heads)), s->gated},
        {s->qk_norm ? "num_experts" : "num_local_experts", s->experts, s->experts > 0},
        {"moe_intermediate_size", expert_width, s->experts > 0 && s->qk_norm},
        {"num_experts_per_tok", number_or(file, "moe_router_topk", 2), s->experts > 0},
        {"vocab_size", vocabulary, vocabulary > 0}};
    json_t *config = json_pack("{ss*sb}", "model_type", family, "tie_word_embeddings",
                               !tc_settings_take_switch(file, "untie_embeddings_and_output_weights"));
    for (size_t i = 0; i < TC_COUNT_OF(sizes); i++) {
        if (sizes[i].applies) {
            tc_json_set_number(config, sizes[i].key, sizes[i].value);
        }
    }
    if (family && strcmp(family, "llama") == 0) {
        json_object_set_new(config, "attention_bias", json_boolean(s->biased));
        json_object_set_new(config, "mlp_bias", json_boolean(s->biased));
    }
    if (vocabulary == 0) {
        tc_settings_state(file, "_needs_vocabulary", "true");
    }
    return config;
}

static void read_flags(tc_settings_file *file) {
    double layers = tc_settings_take_number(file, "num_layers");
    double stages = fmax(1, json_number_value(tc_settings_peek(file, "pipeline_model_parallel_size")));
    double chunk = tc_settings_take_number(file, "num_layers_per_virtual_pipeline_stage");
    if (chunk > 0 && layers > 0) {
        tc_settings_state_value(file, "pipeline_interleave", tc_json_number(layers / stages / chunk));
    }
    if (strcmp(tc_settings_peek_word(file, "recompute_method").text, "block") == 0 && layers > 0) {
        tc_settings_take(file, "recompute_method");
        tc_settings_state_value(file, "recompute_share",
                                tc_json_number(fmin(1, number_or(file, "recompute_num_layers", 1) *
                                                           (chunk > 0 ? 1 / chunk : stages / layers))));
    }
    tc_settings_copy(file, "tensor_parallel", "tensor_model_parallel_size");
    tc_settings_link_deepspeed(file, "deepspeed_config");
    tc_settings_state(file, "_total_batch_key", "--global-batch-size");
    shape s = read_shape(file);
    json_t *model = model_of(file, &s, layers);
    bool other_layers =
        tc_settings_take(file, "moe_shared_expert_intermediate_size moe_layer_freq window_size");
    if (layers > 0 && family_of(&s) && !other_layers &&
        (!file->program || !strstr(file->program, "pretrain_") || strstr(file->program, "gpt"))) {
        json_object_set(file->implied, "model", model);
    } else if (layers > 0) {
        tc_settings_state(file, "_unknown_builder", "the model that these flags describe");
    }
    tc_settings_take(file, "q_lora_rank kv_lora_rank qk_head_dim qk_pos_emb_head_dim v_head_dim");
    json_decref(model);
}

const tc_settings_format tc_megatron_format = {"megatron", "", read_flags, .is_trainers = true};
