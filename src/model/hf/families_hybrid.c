/* Decoders in which a scan or a convolution stands in for attention, in some layers or all. */
#include "model/hf/rows.h"

#include "model/hf/layers.h"

static const tc_hf_names qwen_names = {STACK,
                                       LLAMA_LAYER,
                                       .mixer = "linear_attn",
                                       .router = "mlp.gate",
                                       .shared_expert = {MLP("mlp.shared_expert")},
                                       .shared_expert_gate = "mlp.shared_expert_gate"};
static const tc_hf_names lfm2_names = {
    STACK,
    .final_norm = "embedding_norm",
    .mixer = "conv",
    .attention = {QKV, .norm = "operator_norm", .output = "self_attn.out_proj",
                  .query_norm = "self_attn.q_layernorm", .key_norm = "self_attn.k_layernorm"},
    .ffn = {"ffn_norm", .gate = "feed_forward.w1", .up = "feed_forward.w3", .down = "feed_forward.w2"},
    .sparse = "feed_forward",
    .router = "feed_forward.gate"};
static const tc_hf_names falcon_names = {STACK, .final_norm = "final_layernorm", .mixer = "mamba",
                                         .attention = {ATTENTION, .norm = "input_layernorm"},
                                         .ffn = {MLP("feed_forward"), .norm = "pre_ff_layernorm"}};
#define SHARED_MLP .packed = "shared_mlp.input_linear", .down = "shared_mlp.output_linear"
static const tc_hf_names granite_names = {STACK,
                                          .final_norm = "norm",
                                          .mixer = "mamba",
                                          .attention = {ATTENTION, .norm = "input_layernorm"},
                                          .ffn = {"post_attention_layernorm", SHARED_MLP},
                                          .shared_expert = {SHARED_MLP},
                                          .sparse = "block_sparse_moe",
                                          .router = "block_sparse_moe.router"};
#define MIXER_STACK                                                                                          \
    .tokens = "embeddings", .layers = "layers", .final_norm = "norm_f", .head = "lm_head",                   \
    .classifier = "score", .mixer = "mixer"
static const tc_hf_names nemotron_names = {
    MIXER_STACK,
    .attention = {PROJECTIONS("mixer"), .norm = "norm", .output = "mixer.o_proj"},
    .ffn = {MLP("mixer"), .norm = "norm"},
    .shared_expert = {MLP("mixer.shared_experts")},
    .sparse = "mixer",
    .router = "mixer.gate"};
static const tc_hf_names mamba_names = {.base = "backbone", MIXER_STACK, .attention = {.norm = "norm"}};

/* The chunk is that of flash-linear-attention's kernel. */
static const tc_hf_entry qwen[] = {{HEADS, 16},
                                   {KV_HEADS, 2},
                                   {HEAD_WIDTH, 256},
                                   {VOCABULARY, 248320},
                                   {POSITIONS, 32768},
                                   ATTENTION_BIAS(false),
                                   {HEAD_NORM, true},
                                   {QUERY_GATE, true},
                                   {MIXER, DELTA_NET},
                                   {FULL_EVERY, 4, "full_attention_interval"},
                                   {CONV_TAPS, 4, "linear_conv_kernel_dim"},
                                   {STATE_WIDTH, 128, "linear_key_head_dim"},
                                   {SCAN_HEAD_WIDTH, 128, "linear_value_head_dim"},
                                   {SCAN_KEY_HEADS, 16, "linear_num_key_heads"},
                                   {SCAN_HEADS, 32, "linear_num_value_heads"},
                                   {SCAN_CHUNK, 64},
                                   {SPLIT_PROJECTIONS, true},
                                   {0}};

static const tc_hf_entry qwen_moe[] = {{WIDTH, 2048},
                                       {LAYERS, 40},
                                       {EXPERTS, 256, "num_experts"},
                                       {EXPERTS_A_TOKEN, 8, "num_experts_per_tok"},
                                       {EXPERT_WIDTH, 512, "moe_intermediate_size"},
                                       {SHARED_EXPERT_WIDTH, 512, "shared_expert_intermediate_size"},
                                       {0}};

static const tc_hf_entry lfm2[] = {{KV_HEADS, 8},
                                   {VOCABULARY, 65536},
                                   {POSITIONS, 128000},
                                   {TIED, true, "tie_embedding tie_word_embeddings"},
                                   {ACTIVATION, SILU, FIXED},
                                   {HEAD_NORM, true},
                                   {MIXER, GATED_CONV},
                                   {FULL_EVERY, 1},
                                   {CONV_TAPS, 3, "conv_L_cache"},
                                   {CONV_BIAS, false, "conv_bias"},
                                   {MIXER_BIAS, false, "conv_bias"},
                                   {MIXER_OUTPUT_BIAS, false, "conv_bias"},
                                   {0}};

static const tc_hf_entry mamba2_layers[] = {{MIXER, MAMBA2},
                                            {SCAN_HEADS, 128, "mamba_n_heads"},
                                            {SCAN_KEY_HEADS, 1, "mamba_n_groups"},
                                            {STATE_WIDTH, 256, "mamba_d_state"},
                                            {CONV_TAPS, 4, "mamba_d_conv"},
                                            {EXPANSION, 2, "mamba_expand"},
                                            {SCAN_CHUNK, 256, "mamba_chunk_size"},
                                            {CONV_BIAS, true, "mamba_conv_bias"},
                                            {MIXER_BIAS, false, "mamba_proj_bias"},
                                            {MIXER_OUTPUT_BIAS, false, "mamba_proj_bias"},
                                            {MIXER_NORM, true},
                                            ATTENTION_BIAS(false),
                                            {0}};

/* It has no attention: one head stands in. */
static const tc_hf_entry mamba[] = {{WIDTH, 768, "hidden_size"},
                                    {LAYERS, 32, "num_hidden_layers"},
                                    {HEADS, 1},
                                    {VOCABULARY, 50280, "vocab_size"},
                                    {TIED, true, "tie_word_embeddings"},
                                    {STATE_WIDTH, 16, "state_size"},
                                    {EXPANSION, 2, "expand"},
                                    {CONV_TAPS, 4, "conv_kernel"},
                                    {CONV_BIAS, true, "use_conv_bias"},
                                    {MIXER_BIAS, false, "use_bias"},
                                    {MIXER_OUTPUT_BIAS, false, "use_bias"},
                                    {MIXER, MAMBA},
                                    {ONE_BRANCH, true},
                                    {CAUSAL, true},
                                    {PRE_NORM, true},
                                    {RMS_NORM, true},
                                    {0}};

/* As in Llama's first code: two thirds, times a multiplier, rounded up to a multiple. */
static void derive_lfm2(tc_builder *builder, tc_hf_spec *spec) {
    enum { MOST_MULTIPLIER = 1000 };
    int64_t *of = spec->of;
    const json_t *given = json_object_get(spec->config, "block_ffn_dim_multiplier");
    double multiplier = given ? json_number_value(given) : 1;
    if (!of[ADJUST_FFN]) {
        return;
    }
    of[FFN_WIDTH] = 2 * of[FFN_WIDTH] / 3;
    if (multiplier > 0 && multiplier <= MOST_MULTIPLIER) {
        of[FFN_WIDTH] = tc_hf_divide_up((int64_t)(multiplier * (double)of[FFN_WIDTH]), of[FFN_MULTIPLE]) *
                        of[FFN_MULTIPLE];
    } else if (!json_is_null(given)) {
        tc_builder_fail(builder, "%sblock_ffn_dim_multiplier must be null or a number up to %d", spec->place,
                        MOST_MULTIPLIER);
    }
}

static void derive_granite(tc_builder *builder, tc_hf_spec *spec) {
    (void)builder;
    const char *positions = tc_json_get_string(spec->config, "position_embedding_type");
    spec->of[ROTARY] = positions && tc_same_name(positions, "rope");
}

/* Its list of layers outranks their number. */
static void derive_nemotron(tc_builder *builder, tc_hf_spec *spec) {
    tc_hf_key key;
    const json_t *types = tc_hf_layer_types(&key, spec->config);
    size_t layers = json_is_string(types) ? json_string_length(types) : json_array_size(types);
    if (layers < 1 || layers > TC_HF_MOST_LAYERS) {
        tc_hf_beyond_rows(builder,
                          "%shybrid_override_pattern or layers_block_type must list from 1 to %d layers",
                          spec->place, TC_HF_MOST_LAYERS);
    }
    spec->of[LAYERS] = (int64_t)layers;
}

const tc_hf_family tc_hf_hybrid_families[] = {
    {"qwen3_5_text",
     TC_HF_TEXT,
     &qwen_names,
     {tc_hf_llama, qwen, ENTRIES({KV_HEADS, 4}, {FFN_WIDTH, 12288})}},
    {"qwen3_5_moe_text",
     TC_HF_TEXT,
     &qwen_names,
     {tc_hf_llama, qwen, qwen_moe, ENTRIES({FFN_WIDTH, 0, FIXED})}},
    {"qwen3_next",
     TC_HF_TEXT,
     &qwen_names,
     {tc_hf_llama, qwen, qwen_moe,
      ENTRIES({LAYERS, 48}, {FFN_WIDTH, 5632}, {VOCABULARY, 151936}, {EXPERTS, 512}, {EXPERTS_A_TOKEN, 10},
              {SPARSE_STEP, 1, "decoder_sparse_step"}, {DENSE_ONLY_LAYERS, 0, "mlp_only_layers"},
              {SPLIT_PROJECTIONS, false})}},
    {"lfm2",
     TC_HF_TEXT,
     &lfm2_names,
     {tc_hf_llama, lfm2,
      ENTRIES({WIDTH, 2560}, {FFN_WIDTH, 12288, "block_ff_dim intermediate_size"},
              {ADJUST_FFN, true, "block_auto_adjust_ff_dim"}, {FFN_MULTIPLE, 256, "block_multiple_of"},
              {FULL_LAYERS, 0, "full_attn_idxs"})},
     derive_lfm2},
    {"lfm2_moe",
     TC_HF_TEXT,
     &lfm2_names,
     {tc_hf_llama, lfm2,
      ENTRIES({WIDTH, 2048}, {FFN_WIDTH, 7168}, {EXPERTS, 32, "num_experts"},
              {EXPERTS_A_TOKEN, 4, "num_experts_per_tok"}, {EXPERT_WIDTH, 1792, "moe_intermediate_size"},
              {DENSE_LAYERS, 2, "num_dense_layers"})}},
    {"falcon_h1",
     TC_HF_TEXT,
     &falcon_names,
     {tc_hf_llama, mamba2_layers,
      ENTRIES({KV_HEADS, 8}, {FFN_WIDTH, 14336}, {VOCABULARY, 128000}, {POSITIONS, 8192},
              {FFN_BIAS, false, "mlp_bias"}, {SCAN_WIDTH, 1024, "mamba_d_ssm"},
              {MIXER_NORM, false, "mamba_rms_norm"}, {MIXER_OUTPUT_BIAS, false, "projectors_bias"},
              {MIXER_BESIDE, true})}},
    {"granitemoehybrid",
     TC_HF_TEXT,
     &granite_names,
     {tc_hf_llama, mamba2_layers,
      ENTRIES({FFN_WIDTH, 1024, "shared_intermediate_size"}, {EXPERTS, 8, "num_local_experts"},
              {EXPERTS_A_TOKEN, 2, "num_experts_per_tok"}, {EXPERT_WIDTH, 11008, "intermediate_size"},
              {SHARED_EXPERT_WIDTH, 1024, "shared_intermediate_size"}, {BRANCH_SCALE, true})},
     derive_granite},
    {"nemotron_h",
     TC_HF_TEXT,
     &nemotron_names,
     {tc_hf_llama,
      ENTRIES({LAYERS, 1, FIXED}, {TIED, false, FIXED}, {KV_HEADS, 8}, {HEAD_WIDTH, 128}, {FFN_WIDTH, 21504},
              {VOCABULARY, 131072}, {POSITIONS, 4096}, {ACTIVATION, RELU_SQUARED, "mlp_hidden_act"},
              {GATED, false}, {ROTARY, false}, {FFN_BIAS, false, "mlp_bias"}, {MIXER, MAMBA2},
              {ONE_BRANCH, true}, {MIXER_NORM, true}, {STATE_WIDTH, 128, "ssm_state_size"},
              {SCAN_HEADS, 128, "mamba_num_heads"}, {SCAN_HEAD_WIDTH, 64, "mamba_head_dim"},
              {SCAN_KEY_HEADS, 8, "mamba_n_groups n_groups"}, {CONV_TAPS, 4, "mamba_d_conv conv_kernel"},
              {SCAN_CHUNK, 128, "mamba_chunk_size chunk_size"},
              {CONV_BIAS, true, "mamba_conv_bias use_conv_bias"}, {MIXER_BIAS, false, "use_bias"},
              {MIXER_OUTPUT_BIAS, false, "use_bias"}, {EXPERTS, 8, "num_local_experts n_routed_experts"},
              {EXPERTS_A_TOKEN, 2, "num_experts_per_tok"}, {EXPERT_WIDTH, 7688, "moe_intermediate_size"},
              {SHARED_EXPERT_WIDTH, 7688, "moe_shared_expert_intermediate_size"},
              {EXPERT_INPUTS, 0, "moe_latent_size"})},
     derive_nemotron},
    {"mamba",
     TC_HF_TEXT,
     &mamba_names,
     {mamba, ENTRIES({SCAN_WIDTH, 0, "intermediate_size"}, {STEP_RANK, 0, "time_step_rank"})}},
    {"mamba2",
     TC_HF_TEXT,
     &mamba_names,
     {mamba, ENTRIES({WIDTH, 4096}, {LAYERS, 64}, {VOCABULARY, 32768}, {TIED, false}, {STATE_WIDTH, 128},
                     {MIXER, MAMBA2}, {MIXER_NORM, true}, {SCAN_HEADS, 128, "num_heads"},
                     {SCAN_KEY_HEADS, 8, "n_groups"}, {SCAN_CHUNK, 256, "chunk_size"})}},
    {0}};
