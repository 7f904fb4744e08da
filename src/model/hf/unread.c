/* Keys that matter, in a config whose family does not read them. */
#include "model/hf/spec.h"

#include "base/notes.h"

#include <string.h>

typedef struct {
    const char *keys;
    const char *harmless;  /* a value, as JSON, that changes nothing; null and empty ones never do */
    const char *asks_for;  /* for the message */
    tc_hf_setting read_as; /* a family that has keys for this setting models it */
    const char *family;    /* the only one that the row is for, or NULL */
} unmodelled_key;

static const unmodelled_key unmodelled[] = {
    {"num_experts num_local_experts n_routed_experts moe_num_experts", "1", "experts", EXPERTS},
    {"kv_lora_rank", "0", "latent attention", LATENT_KV},
    {"moe_layer_freq", "1", "experts in only some layers"},
    {"add_cross_attention", "false", "attention to another model's output"},
    {"cross_attention_layers", "[]", "attention to another model's output", CROSS_LAYERS},
    {"pruned_heads", "{}", "pruned heads"},
    {"per_layer_config", "{}", "layers of different sizes", FULL_HEAD_WIDTH},
    {"block_configs", "[]", "layers of different sizes"},
    {"state_size mamba_d_state ssm_cfg", "0", "state-space layers", STATE_WIDTH},
    {"audio_config", "{}", "an audio encoder"},
    {"position_embedding_type", "\"absolute\"", "other positions than learned ones", ROTARY},
    {"qk_layernorm", "false", "norms on queries and keys", HEAD_NORM},
    {"use_sliding_window", "false", "windows in some layers", .family = "smollm3"},
    {"n_head_kv", "0", "Falcon's first code; use the config of transformers' own", .family = "falcon"},
    {"no_bias", "true", "biases", .family = "mpt"},
    {"ffn_config.ffn_type", "\"mptmlp\"", "another feed-forward", .family = "mpt"},
    {"attn_config.alibi", "true", "other positions than ALiBi", .family = "mpt"},
    {"attn_config.qk_ln", "false", "norms on queries and keys", .family = "mpt"},
    {"attn_config.attn_type", "\"multihead_attention\"", "shared key and value heads", .family = "mpt"},
    {"index_topk_pattern", "\"\"", "layers that share their choice of keys"},
    {"index_topk_freq", "1", "layers that share their choice of keys"},
    {"conv_kernel_size", "0", "a convolution after the first layer", .family = "deberta-v2"},
    {"embedding_size attention_head_size", "0", "narrower embeddings or heads", .family = "deberta-v2"},
    {"add_adapter", "false", "an adapter", .family = "wav2vec2"},
    {"adapter_attn_dim", "0", "an adapter in each layer", .family = "wav2vec2"},
    {"architecture", "\"mobilenetv5_300m_enc\"", "another tower", .family = "gemma3n_vision"},
    {"model_args", "{}", "another tower", .family = "gemma3n_vision"},
    {"sscp_conv_kernel_size", "[[3, 3], [3, 3]]", "other convolutions", .family = "gemma3n_audio"},
    {"sscp_conv_stride_size", "[[2, 2], [2, 2]]", "other convolutions", .family = "gemma3n_audio"},
    {"pixel_shuffle_ratio", "0.5", "another number of tokens", .family = "llama4_vision_model"},
};

static void check_key(tc_builder *builder, const tc_hf_spec *spec, const unmodelled_key *row) {
    tc_hf_key key;
    const json_t *value = tc_hf_lookup(&key, spec->config, row->keys);
    if (!value || json_is_null(value)) {
        return;
    }
    tc_text text = {0};
    tc_json_write(&text, value, 0);
    const char *shown = tc_text_string(&text);
    bool empty = (json_is_number(value) && json_number_value(value) == 0) || strcmp(shown, "{}") == 0 ||
                 strcmp(shown, "[]") == 0;
    if (!empty && strcmp(shown, row->harmless) != 0) {
        tc_hf_beyond_rows(builder, "%s%s is %.40s, which asks for %s. That is not built in for the %s family",
                          spec->place, key.text, shown, row->asks_for, spec->family->name);
    }
    tc_text_free(&text);
}

static void note_training_keys(json_t *notes, const tc_hf_spec *spec) {
    const json_t *config = spec->config;
    if (json_is_object(json_object_get(config, "quantization_config"))) {
        tc_note(notes, "The config's quantization_config is ignored: the job's precision and weight_bits say "
                       "how the weights are held.");
    }
    if (json_is_true(json_object_get(config, "gradient_checkpointing"))) {
        tc_note(notes, "The config's gradient_checkpointing is ignored: the job's recompute decides.");
    }
    if (json_number_value(json_object_get(config, "num_nextn_predict_layers")) > 0) {
        tc_note_detail(notes, "The layers that predict further tokens are left out, as in transformers.");
    }
    if (spec->of[LAYER_DROP]) {
        tc_note(notes, "Every layer runs in every step: the config's layerdrop is ignored.");
    }
    if (json_object_get(config, "expansion_ratio") && spec->of[FFN_RATIO] && spec->of[FFN_RATIO] != 4) {
        tc_note(notes, "expansion_ratio is honoured, as in LLM Foundry; transformers always builds 4.");
    }
    if (spec->of[EAGER_ONLY]) {
        tc_note_detail(notes,
                       "The %s family's attention is taken to be eager, unless the job names a flash kernel.",
                       spec->family->name);
    }
}

void tc_hf_check_unread_keys(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_entry *entries) {
    for (const unmodelled_key *row = unmodelled; row < unmodelled + TC_COUNT_OF(unmodelled); row++) {
        bool read = row->read_as ? *entries[row->read_as].keys || entries[row->read_as].value
                                 : spec->family->audio.add && strcmp(row->keys, "audio_config") == 0;
        if (!read && (!row->family || strcmp(row->family, spec->family->name) == 0)) {
            check_key(builder, spec, row);
        }
    }
    note_training_keys(builder->graph->notes, spec);
}
