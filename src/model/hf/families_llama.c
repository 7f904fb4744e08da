/* Llama and the decoders that descend from it. */
#include "model/hf/family.h"

#define STACK                                                                                                \
    .tokens = "embed_tokens", .layers = "layers", .head = "lm_head", .classifier = "score",                  \
    .token_classifier = "score"
#define QKV                                                                                                  \
    .module = "self_attn", .query = "self_attn.q_proj", .key = "self_attn.k_proj", .value = "self_attn.v_proj"
#define ATTENTION QKV, .output = "self_attn.o_proj"
#define MLP(path) .gate = path ".gate_proj", .up = path ".up_proj", .down = path ".down_proj"
#define LLAMA_LAYER                                                                                          \
    .final_norm = "norm", .attention = {ATTENTION, .norm = "input_layernorm"},                               \
    .ffn = {MLP("mlp"), .norm = "post_attention_layernorm"}

static const tc_hf_names llama_names = {STACK, LLAMA_LAYER, .router = "mlp.gate",
                                        .shared_expert = {MLP("mlp.shared_experts")}};
static const tc_hf_names qwen_moe_names = {STACK, LLAMA_LAYER, .router = "mlp.gate",
                                           .shared_expert = {MLP("mlp.shared_expert")},
                                           .shared_expert_gate = "mlp.shared_expert_gate"};
static const tc_hf_names gpt_oss_names = {STACK, LLAMA_LAYER, .router = "mlp.router"};
static const tc_hf_names branch_norm_names = {
    STACK, .final_norm = "norm",
    .attention = {ATTENTION, .norm = "input_layernorm", .branch_norm = "post_attention_layernorm"},
    .ffn = {MLP("mlp"), .norm = "pre_feedforward_layernorm", .branch_norm = "post_feedforward_layernorm"}};
static const tc_hf_names phi3_names = {
    STACK, .final_norm = "norm",
    .attention = {"self_attn", "input_layernorm", .packed = "self_attn.qkv_proj",
                  .output = "self_attn.o_proj"},
    .ffn = {"post_attention_layernorm", .packed = "mlp.gate_up_proj", .down = "mlp.down_proj"}};
static const tc_hf_names phi_names = {
    STACK, .final_norm = "final_layernorm",
    .attention = {QKV, .norm = "input_layernorm", .output = "self_attn.dense"},
    .ffn = {.up = "mlp.fc1", .down = "mlp.fc2"}};
static const tc_hf_names starcoder2_names = {
    STACK, .final_norm = "norm", .attention = {ATTENTION, .norm = "input_layernorm"},
    .ffn = {"post_attention_layernorm", .up = "mlp.c_fc", .down = "mlp.c_proj"}};

static const tc_hf_entry llama[] = {{WIDTH, 4096, "hidden_size"},
                                    {LAYERS, 32, "num_hidden_layers"},
                                    {HEADS, 32, "num_attention_heads"},
                                    {KV_HEADS, 0, "num_key_value_heads"},
                                    {HEAD_WIDTH, 0, "head_dim"},
                                    {FFN_WIDTH, 11008, "intermediate_size"},
                                    {VOCABULARY, 32000, "vocab_size"},
                                    {POSITIONS, 2048, "max_position_embeddings"},
                                    {TIED, false, "tie_word_embeddings"},
                                    {ACTIVATION, SILU, "hidden_act"},
                                    {ATTENTION_DROPOUT, false, "attention_dropout"},
                                    {TOKEN_HEAD_BIAS, true, "token_classification_bias"},
                                    {CLASSIFIER_DROPOUT, true, "classifier_dropout hidden_dropout"},
                                    {CAUSAL, true},
                                    {GATED, true},
                                    {PRE_NORM, true},
                                    {RMS_NORM, true},
                                    {ROTARY, true},
                                    {FP32_SOFTMAX, true},
                                    {0}};

#define ATTENTION_BIAS(value)                                                                                \
    {QKV_BIAS, value, "attention_bias"}, {                                                                   \
        OUTPUT_BIAS, value, "attention_bias"                                                                 \
    }

static const tc_hf_entry mistral[] = {
    {KV_HEADS, 8}, {FFN_WIDTH, 14336}, {POSITIONS, 131072}, {WINDOW, 4096, "sliding_window"}, {0}};

static const tc_hf_entry qwen[] = {{KV_HEADS, 32},
                                   {FFN_WIDTH, 22016},
                                   {VOCABULARY, 151936},
                                   {POSITIONS, 32768},
                                   {WINDOW, 4096, "sliding_window"},
                                   {USE_WINDOW, false, "use_sliding_window"},
                                   {WINDOW_FROM, 28, "max_window_layers"},
                                   {0}};

#define QWEN_MOE                                                                                             \
    {WIDTH, 2048}, {LAYERS, 24}, {SPARSE_STEP, 1, "decoder_sparse_step"}, {                                  \
        WINDOW_FROM, 0, FIXED                                                                                \
    }

static const tc_hf_entry gemma[] = {{HEAD_WIDTH, 256},
                                    {VOCABULARY, 256000},
                                    {POSITIONS, 8192},
                                    {TIED, true},
                                    ATTENTION_BIAS(false),
                                    {BIDIRECTIONAL, false, "use_bidirectional_attention"},
                                    {0}};

static const tc_hf_entry gemma2[] = {{WIDTH, 2304},
                                     {LAYERS, 26},
                                     {HEADS, 8},
                                     {KV_HEADS, 4},
                                     {FFN_WIDTH, 9216},
                                     {ACTIVATION, GELU_TANH, "hidden_activation"},
                                     {WINDOW, 4096, "sliding_window"},
                                     {FULL_EVERY, 2},
                                     {LOGIT_CAP, true, "final_logit_softcapping"},
                                     {BRANCH_NORM, true},
                                     {0}};

static const tc_hf_entry olmo[] = {{VOCABULARY, 50304}, ATTENTION_BIAS(false), {0}};
static const tc_hf_entry olmo2[] = {{PRE_NORM, false}, {BRANCH_NORM, true}, {WHOLE_NORM, true}, {0}};

static const tc_hf_entry deepseek[] = {ATTENTION_BIAS(false),
                                       {EXPERTS_A_TOKEN, 8, "num_experts_per_tok"},
                                       {EXPERTS, 256, "num_local_experts n_routed_experts"},
                                       {EXPERT_WIDTH, 2048, "moe_intermediate_size"},
                                       {SHARED_EXPERTS, 1, "n_shared_experts"},
                                       {DENSE_LAYERS, 3, "first_k_dense_replace"},
                                       {0}};

const tc_hf_family tc_hf_llama_families[] = {
    {"llama",
     TC_HF_TEXT,
     &llama_names,
     {llama, ENTRIES(ATTENTION_BIAS(false), {FFN_BIAS, false, "mlp_bias"})}},
    {"mistral", TC_HF_TEXT, &llama_names, {llama, mistral}},
    {"ministral", TC_HF_TEXT, &llama_names, {llama, mistral}},
    {"mixtral",
     TC_HF_TEXT,
     &llama_names,
     {llama, mistral,
      ENTRIES({WINDOW, 0}, {EXPERTS, 8, "num_experts num_local_experts"},
              {EXPERTS_A_TOKEN, 2, "num_experts_per_tok"})}},
    {"qwen2", TC_HF_TEXT, &llama_names, {llama, qwen, ENTRIES({QKV_BIAS, true})}},
    {"qwen3",
     TC_HF_TEXT,
     &llama_names,
     {llama, qwen, ENTRIES({HEAD_WIDTH, 128}, {HEAD_NORM, true}, ATTENTION_BIAS(false))}},
    {"qwen2_moe",
     TC_HF_TEXT,
     &qwen_moe_names,
     {llama, qwen,
      ENTRIES(QWEN_MOE, {HEADS, 16}, {KV_HEADS, 16}, {FFN_WIDTH, 5632}, {QKV_BIAS, true, "qkv_bias"},
              {EXPERTS, 60, "num_experts"}, {EXPERTS_A_TOKEN, 4, "num_experts_per_tok"},
              {EXPERT_WIDTH, 1408, "moe_intermediate_size"},
              {SHARED_EXPERT_WIDTH, 5632, "shared_expert_intermediate_size"}, {FULL_EVERY, 2},
              {WINDOW_ENDS, true}, {WINDOW_UNTIL, 28, "max_window_layers"})}},
    {"qwen3_moe",
     TC_HF_TEXT,
     &llama_names,
     {llama, qwen,
      ENTRIES(QWEN_MOE, {KV_HEADS, 4}, {FFN_WIDTH, 6144}, {HEAD_NORM, true}, ATTENTION_BIAS(false),
              {EXPERTS, 128, "num_local_experts num_experts"}, {EXPERTS_A_TOKEN, 8, "num_experts_per_tok"},
              {EXPERT_WIDTH, 768, "moe_intermediate_size"})}},
    {"gemma",
     TC_HF_TEXT,
     &llama_names,
     {llama, gemma,
      ENTRIES({WIDTH, 3072}, {LAYERS, 28}, {HEADS, 16}, {KV_HEADS, 16}, {FFN_WIDTH, 24576},
              {ACTIVATION, GELU_TANH})}},
    {"gemma2", TC_HF_TEXT, &branch_norm_names, {llama, gemma, gemma2}},
    {"gemma3_text",
     TC_HF_TEXT,
     &branch_norm_names,
     {llama, gemma, gemma2,
      ENTRIES({VOCABULARY, 262208}, {POSITIONS, 131072}, {HEAD_NORM, true}, {LOGIT_CAP, false},
              {FULL_EVERY, 6, "sliding_window_pattern _sliding_window_pattern"})}},
    {"phi3",
     TC_HF_TEXT,
     &phi3_names,
     {llama, ENTRIES({WIDTH, 3072}, {FFN_WIDTH, 8192}, {VOCABULARY, 32064}, {POSITIONS, 4096},
                     {WINDOW, 0, "sliding_window"}, {RESIDUAL_DROPOUT, false, "resid_pdrop"})}},
    {"deepseek_v3",
     TC_HF_TEXT,
     &llama_names,
     {llama, deepseek,
      ENTRIES({WIDTH, 7168}, {LAYERS, 61}, {HEADS, 128}, {KV_HEADS, 0, FIXED}, {HEAD_WIDTH, 0, FIXED},
              {FFN_WIDTH, 18432}, {VOCABULARY, 129280}, {POSITIONS, 4096},
              {LATENT_QUERIES, 1536, "q_lora_rank"}, {LATENT_KV, 512, "kv_lora_rank"},
              {LATENT_PLAIN_WIDTH, 128, "qk_nope_head_dim"}, {LATENT_ROTARY_WIDTH, 64, "qk_rope_head_dim"},
              {VALUE_WIDTH, 128, "v_head_dim"})}},
    {"glm4_moe",
     TC_HF_TEXT,
     &llama_names,
     {llama, deepseek,
      ENTRIES({LAYERS, 46}, {HEADS, 96}, {KV_HEADS, 8}, {FFN_WIDTH, 10944}, {VOCABULARY, 151552},
              {POSITIONS, 131072}, {EXPERTS, 128}, {EXPERT_WIDTH, 1408}, {DENSE_LAYERS, 1},
              {OUTPUT_BIAS, false, FIXED}, {HEAD_NORM, false, "use_qk_norm"})}},
    {"gpt_oss",
     TC_HF_TEXT,
     &gpt_oss_names,
     {llama,
      ENTRIES({WIDTH, 2880}, {LAYERS, 36}, {HEADS, 64}, {KV_HEADS, 8}, {HEAD_WIDTH, 64}, {FFN_WIDTH, 2880},
              {VOCABULARY, 201088}, {POSITIONS, 131072}, ATTENTION_BIAS(true), {FFN_BIAS, true},
              {WINDOW, 128, "sliding_window"}, {FULL_EVERY, 2},
              {EXPERTS, 128, "num_experts num_local_experts"}, {EXPERTS_A_TOKEN, 4, "num_experts_per_tok"},
              {ACTIVATION, CLAMPED_SILU, FIXED}, {SINKS, true}, {FP32_SOFTMAX, false}, {EAGER_ONLY, true})}},
    {"granite",
     TC_HF_TEXT,
     &llama_names,
     {llama, ENTRIES(ATTENTION_BIAS(false), {FFN_BIAS, false, "mlp_bias"})}},
    {"smollm3",
     TC_HF_TEXT,
     &llama_names,
     {llama,
      ENTRIES({WIDTH, 2048}, {LAYERS, 36}, {HEADS, 16}, {KV_HEADS, 4}, {VOCABULARY, 128256},
              {POSITIONS, 32768}, {TIED, true}, ATTENTION_BIAS(false), {FFN_BIAS, false, "mlp_bias"})}},
    {"olmo", TC_HF_TEXT, &llama_names, {llama, olmo, ENTRIES({RMS_NORM, false}, {NORM_SCALE, false})}},
    {"olmo2", TC_HF_TEXT, &branch_norm_names, {llama, olmo, olmo2}},
    {"olmo3",
     TC_HF_TEXT,
     &branch_norm_names,
     {llama, olmo, olmo2, ENTRIES({WINDOW, 4096, "sliding_window"}, {FULL_EVERY, 4})}},
    {"olmoe",
     TC_HF_TEXT,
     &llama_names,
     {llama, olmo,
      ENTRIES({WIDTH, 2048}, {LAYERS, 16}, {HEADS, 16}, {HEAD_WIDTH, 0, FIXED}, {FFN_WIDTH, 2048},
              {POSITIONS, 4096}, {WHOLE_NORM, true}, {EXPERTS, 64, "num_local_experts num_experts"},
              {EXPERTS_A_TOKEN, 8, "num_experts_per_tok"})}},
    {"cohere",
     TC_HF_TEXT,
     &llama_names,
     {llama, ENTRIES({WIDTH, 8192}, {LAYERS, 40}, {HEADS, 64}, {FFN_WIDTH, 22528}, {VOCABULARY, 256000},
                     {POSITIONS, 8192}, {TIED, true}, ATTENTION_BIAS(false), {RMS_NORM, false},
                     {PARALLEL, true}, {WHOLE_NORM, false, "use_qk_norm"})}},
    {"stablelm",
     TC_HF_TEXT,
     &llama_names,
     {llama,
      ENTRIES({WIDTH, 2560}, {KV_HEADS, 32}, {HEAD_WIDTH, 0, FIXED}, {FFN_WIDTH, 6912}, {VOCABULARY, 50304},
              {POSITIONS, 4096}, {QKV_BIAS, false, "use_qkv_bias"}, {RMS_NORM, false}, {NORM_SHIFT, true},
              {PARALLEL, false, "use_parallel_residual"}, {RESIDUAL_DROPOUT, false, "hidden_dropout"})}},
    {"starcoder2",
     TC_HF_TEXT,
     &starcoder2_names,
     {llama, ENTRIES({WIDTH, 3072}, {LAYERS, 30}, {HEADS, 24}, {KV_HEADS, 2}, {FFN_WIDTH, 12288},
                     {VOCABULARY, 49152}, {POSITIONS, 4096}, {TIED, true}, {ACTIVATION, GELU_TANH},
                     {GATED, false}, {RMS_NORM, false}, {NORM_SHIFT, true}, {QKV_BIAS, true, "use_bias"},
                     {OUTPUT_BIAS, true, "use_bias"}, {FFN_BIAS, true, "use_bias"},
                     {WINDOW, 0, "sliding_window"}, {RESIDUAL_DROPOUT, false, "residual_dropout"},
                     {EMBEDDING_DROPOUT, false, "embedding_dropout"})}},
    {"phi",
     TC_HF_TEXT,
     &phi_names,
     {llama,
      ENTRIES({WIDTH, 2048}, {LAYERS, 24}, {FFN_WIDTH, 8192}, {VOCABULARY, 51200}, {ACTIVATION, GELU_NEW},
              {GATED, false}, {RMS_NORM, false}, {NORM_SHIFT, true}, {PARALLEL, true}, {QKV_BIAS, true},
              {OUTPUT_BIAS, true}, {FFN_BIAS, true}, {HEAD_BIAS, true}, {HEAD_NORM, false, "qk_layernorm"},
              {RESIDUAL_DROPOUT, false, "resid_pdrop"}, {EMBEDDING_DROPOUT, false, "embd_pdrop"})}},
    {0}};
