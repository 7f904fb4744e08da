/* What the tables of families share. */
#ifndef TC_MODEL_HF_ROWS_H
#define TC_MODEL_HF_ROWS_H

#include "model/hf/spec.h"

#define STACK                                                                                                \
    .tokens = "embed_tokens", .layers = "layers", .head = "lm_head", .classifier = "score",                  \
    .token_classifier = "score"
#define QKV                                                                                                  \
    .module = "self_attn", .query = "self_attn.q_proj", .key = "self_attn.k_proj", .value = "self_attn.v_proj"
#define PROJECTIONS(path) path, .query = path ".q_proj", .key = path ".k_proj", .value = path ".v_proj"
#define ATTENTION QKV, .output = "self_attn.o_proj"
#define MLP(path) .gate = path ".gate_proj", .up = path ".up_proj", .down = path ".down_proj"
#define LLAMA_LAYER                                                                                          \
    .final_norm = "norm", .attention = {ATTENTION, .norm = "input_layernorm"},                               \
    .ffn = {MLP("mlp"), .norm = "post_attention_layernorm"}
#define BRANCH_NORM_LAYER                                                                                    \
    .final_norm = "norm",                                                                                    \
    .attention = {ATTENTION, .norm = "input_layernorm", .branch_norm = "post_attention_layernorm"},          \
    .ffn = {MLP("mlp"), .norm = "pre_feedforward_layernorm", .branch_norm = "post_feedforward_layernorm"}
#define ATTENTION_BIAS(value)                                                                                \
    {QKV_BIAS, value, "attention_bias"}, {                                                                   \
        OUTPUT_BIAS, value, "attention_bias"                                                                 \
    }

/* The entries that most decoders, encoders and stacks over patches start from. */
extern const tc_hf_entry tc_hf_llama[], tc_hf_encoder[], tc_hf_image[];

#endif
