/* GPT-2 and the decoders of its generation, with layer norms and a plain feed-forward. */
#include "model/hf/family.h"

#define HEADS_NAMES .head = "lm_head", .classifier = "score", .token_classifier = "classifier"
#define MEGATRON_LAYER(path)                                                                                 \
    .attention = {path, "input_layernorm", .packed = path ".query_key_value", .output = path ".dense"},      \
    .ffn = {"post_attention_layernorm", .up = "mlp.dense_h_to_4h", .down = "mlp.dense_4h_to_h"}

static const tc_hf_names gpt2_names = {
    HEADS_NAMES,
    .base = "transformer",
    .tokens = "wte",
    .positions = "wpe",
    .layers = "h",
    .final_norm = "ln_f",
    .attention = {"attn", "ln_1", .packed = "attn.c_attn", .output = "attn.c_proj"},
    .ffn = {"ln_2", .up = "mlp.c_fc", .down = "mlp.c_proj"}};
static const tc_hf_names gptj_names = {HEADS_NAMES,
                                       .base = "transformer",
                                       .tokens = "wte",
                                       .layers = "h",
                                       .final_norm = "ln_f",
                                       .attention = {"attn", "ln_1", .query = "attn.q_proj",
                                                     .key = "attn.k_proj", .value = "attn.v_proj",
                                                     .output = "attn.out_proj"},
                                       .ffn = {.up = "mlp.fc_in", .down = "mlp.fc_out"}};
static const tc_hf_names neox_names = {HEADS_NAMES,
                                       .base = "gpt_neox",
                                       .tokens = "embed_in",
                                       .layers = "layers",
                                       .final_norm = "final_layer_norm",
                                       MEGATRON_LAYER("attention")};
static const tc_hf_names bloom_names = {HEADS_NAMES,
                                        .base = "transformer",
                                        .tokens = "word_embeddings",
                                        .embedding_norm = "word_embeddings_layernorm",
                                        .layers = "h",
                                        .final_norm = "ln_f",
                                        MEGATRON_LAYER("self_attention")};
static const tc_hf_names falcon_names = {
    HEADS_NAMES,   .base = "transformer", .tokens = "word_embeddings",
    .layers = "h", .final_norm = "ln_f",  MEGATRON_LAYER("self_attention")};
static const tc_hf_names mpt_names = {
    HEADS_NAMES,
    .base = "transformer",
    .tokens = "wte",
    .layers = "blocks",
    .final_norm = "norm_f",
    .attention = {"attn", "norm_1", .packed = "attn.Wqkv", .output = "attn.out_proj"},
    .ffn = {"norm_2", .up = "ffn.up_proj", .down = "ffn.down_proj"}};
static const tc_hf_names opt_names = {
    HEADS_NAMES,
    .base = "model.decoder",
    .tokens = "embed_tokens",
    .positions = "embed_positions",
    .project_in = "project_in",
    .project_out = "project_out",
    .layers = "layers",
    .final_norm = "final_layer_norm",
    .attention = {"self_attn", "self_attn_layer_norm", .query = "self_attn.q_proj", .key = "self_attn.k_proj",
                  .value = "self_attn.v_proj", .output = "self_attn.out_proj"},
    .ffn = {"final_layer_norm", .up = "fc1", .down = "fc2"}};

static const tc_hf_entry gpt[] = {{WIDTH, 768, "hidden_size"},
                                  {LAYERS, 12, "num_hidden_layers"},
                                  {HEADS, 12, "num_attention_heads"},
                                  {VOCABULARY, 50257, "vocab_size"},
                                  {TIED, true, "tie_word_embeddings"},
                                  {ATTENTION_DROPOUT, false, "attention_dropout"},
                                  {RESIDUAL_DROPOUT, false, "hidden_dropout"},
                                  {CLASSIFIER_DROPOUT, true, "classifier_dropout hidden_dropout"},
                                  {FFN_RATIO, 4},
                                  {CAUSAL, true},
                                  {PRE_NORM, true},
                                  {NORM_SHIFT, true},
                                  {QKV_BIAS, true},
                                  {OUTPUT_BIAS, true},
                                  {FFN_BIAS, true},
                                  {TOKEN_HEAD_BIAS, true},
                                  {FP32_SOFTMAX, true},
                                  {0}};

static const tc_hf_entry gpt2[] = {{WIDTH, 768, "hidden_size n_embd"},
                                   {LAYERS, 12, "num_hidden_layers n_layer"},
                                   {HEADS, 12, "num_attention_heads n_head"},
                                   {FFN_WIDTH, 0, "n_inner"},
                                   {POSITIONS, 1024, "max_position_embeddings n_positions"},
                                   {ACTIVATION, GELU_NEW, "activation_function"},
                                   {EMBEDDING_DROPOUT, true, "embd_pdrop"},
                                   {ATTENTION_DROPOUT, true, "attn_pdrop"},
                                   {RESIDUAL_DROPOUT, true, "resid_pdrop"},
                                   {LEARNED_POSITIONS, true},
                                   {0}};

#define BIASES(value, keys)                                                                                  \
    {QKV_BIAS, value, keys}, {OUTPUT_BIAS, value, keys}, {                                                   \
        FFN_BIAS, value, keys                                                                                \
    }

const tc_hf_family tc_hf_gpt_families[] = {
    {"gpt2", TC_HF_TEXT, &gpt2_names, {gpt, gpt2, ENTRIES({FP32_SOFTMAX, false, "reorder_and_upcast_attn"})}},
    {"gpt_bigcode",
     TC_HF_TEXT,
     &gpt2_names,
     {gpt, gpt2, ENTRIES({ACTIVATION, GELU_TANH}, {MULTI_QUERY, true, "multi_query"})}},
    {"gptj",
     TC_HF_TEXT,
     &gptj_names,
     {gpt, gpt2,
      ENTRIES({WIDTH, 4096}, {LAYERS, 28}, {HEADS, 16}, {VOCABULARY, 50400}, {POSITIONS, 2048}, {TIED, false},
              {EMBEDDING_DROPOUT, false}, {ATTENTION_DROPOUT, false}, {RESIDUAL_DROPOUT, false},
              {LEARNED_POSITIONS, false}, {ROTARY, true}, {PARALLEL, true}, {QKV_BIAS, false},
              {OUTPUT_BIAS, false}, {HEAD_BIAS, true})}},
    {"gpt_neox",
     TC_HF_TEXT,
     &neox_names,
     {gpt,
      ENTRIES({WIDTH, 6144}, {LAYERS, 44}, {HEADS, 64}, {FFN_WIDTH, 24576, "intermediate_size"},
              {VOCABULARY, 50432}, {POSITIONS, 2048, "max_position_embeddings"}, {TIED, false},
              {ACTIVATION, GELU, "hidden_act"}, {ROTARY, true}, {PARALLEL, true, "use_parallel_residual"},
              {PARALLEL_NORMS, 2}, {QKV_BIAS, true, "attention_bias"}, {OUTPUT_BIAS, true, "attention_bias"},
              {EMBEDDING_DROPOUT, false, "hidden_dropout"})}},
    {"bloom",
     TC_HF_TEXT,
     &bloom_names,
     {gpt, ENTRIES({WIDTH, 64, "n_embed hidden_size"}, {LAYERS, 2, "num_hidden_layers n_layer"},
                   {HEADS, 8, "num_attention_heads n_head"}, {VOCABULARY, 250880}, {ACTIVATION, GELU_BLOOM},
                   {ALIBI, true}, {EAGER_ONLY, true})}},
    {"falcon",
     TC_HF_TEXT,
     &falcon_names,
     {gpt, ENTRIES({WIDTH, 4544, "n_embed hidden_size"}, {LAYERS, 32, "num_hidden_layers n_layer"},
                   {HEADS, 71, "num_attention_heads n_head"}, {KV_HEADS, 0, "num_kv_heads"},
                   {FFN_WIDTH, 0, "ffn_hidden_size"}, {VOCABULARY, 65024},
                   {POSITIONS, 2048, "max_position_embeddings"}, {ACTIVATION, GELU, "activation"},
                   BIASES(false, "bias"), {MULTI_QUERY, true, "multi_query"},
                   {GROUPED_QUERY, false, "new_decoder_architecture"}, {PARALLEL, true, "parallel_attn"},
                   {PARALLEL_NORMS, 0, "num_ln_in_parallel_attn"}, {ROTARY, true}, {ALIBI, false, "alibi"},
                   {FP32_SOFTMAX, false})}},
    {"mpt",
     TC_HF_TEXT,
     &mpt_names,
     {gpt, ENTRIES({WIDTH, 2048, "hidden_size d_model"}, {LAYERS, 24, "num_hidden_layers n_layers"},
                   {HEADS, 16, "num_attention_heads n_heads"}, {FFN_RATIO, 4, "expansion_ratio"},
                   {VOCABULARY, 50368}, {POSITIONS, 2048, "max_seq_len"}, BIASES(false, FIXED),
                   {NORM_SHIFT, false}, {RESIDUAL_DROPOUT, false, "resid_pdrop"},
                   {ATTENTION_DROPOUT, false, "attn_config.attn_pdrop"}, {ALIBI, true})}},
    {"opt",
     TC_HF_TEXT,
     &opt_names,
     {gpt,
      ENTRIES({FFN_WIDTH, 3072, "ffn_dim"}, {EMBEDDING_WIDTH, 0, "word_embed_proj_dim"}, {VOCABULARY, 50272},
              {POSITIONS, 2048, "max_position_embeddings"}, {SPARE_POSITIONS, 2}, {LEARNED_POSITIONS, true},
              {ACTIVATION, RELU, "activation_function"}, BIASES(true, "enable_bias"),
              {PRE_NORM, true, "do_layer_norm_before"}, {NO_FINAL_NORM, false, "_remove_final_layer_norm"},
              {NORM_SCALE, true, "layer_norm_elementwise_affine"}, {RESIDUAL_DROPOUT, true, "dropout"},
              {LAYER_DROP, false, "layerdrop"})}},
    {0}};
