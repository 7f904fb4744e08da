/* Families that have an encoder: of text, speech or images, alone or before a decoder. */
#include "model/hf/rows.h"

#define BERT_EMBEDDINGS                                                                                      \
    .tokens = "embeddings.word_embeddings", .token_types = "embeddings.token_type_embeddings",               \
    .positions = "embeddings.position_embeddings", .embedding_norm = "embeddings.LayerNorm",                 \
    .token_classifier = "classifier"
#define BERT_LAYER                                                                                           \
    .layers = "encoder.layer",                                                                               \
    .attention = {"attention.self",                                                                          \
                  "attention.output.LayerNorm",                                                              \
                  .query = "attention.self.query",                                                           \
                  .key = "attention.self.key",                                                               \
                  .value = "attention.self.value",                                                           \
                  .output = "attention.output.dense"},                                                       \
    .ffn = {"output.LayerNorm", .up = "intermediate.dense", .down = "output.dense"}
#define ENCODER_ATTENTION(path, norm_name)                                                                   \
    {                                                                                                        \
        path, norm_name, .query = path ".q_proj", .key = path ".k_proj", .value = path ".v_proj",            \
                         .output = path ".out_proj"                                                          \
    }
#define T5_ATTENTION(path)                                                                                   \
    { path, "layer_norm", .query = path ".q", .key = path ".k", .value = path ".v", .output = path ".o" }
#define BART_LAYERS                                                                                          \
    .positions = "embed_positions", .layers = "encoder.layers", .decoder_layers = "decoder.layers",          \
    .final_norm = "layer_norm", .attention = ENCODER_ATTENTION("self_attn", "self_attn_layer_norm"),         \
    .cross = ENCODER_ATTENTION("encoder_attn", "encoder_attn_layer_norm"),                                   \
    .ffn = {"final_layer_norm", .up = "fc1", .down = "fc2"}
#define PAIR_HEADS                                                                                           \
    .head = "lm_head", .classifier_dense = "classification_head.dense",                                      \
    .classifier = "classification_head.out_proj"
#define VIT_ENDS                                                                                             \
    .tokens = "embeddings.patch_embeddings.projection", .positions = "embeddings.position_embeddings",       \
    .final_norm = "layernorm", .classifier = "classifier"

static const tc_hf_names bert_names = {.base = "bert",
                                       BERT_EMBEDDINGS,
                                       BERT_LAYER,
                                       .pooler = "pooler.dense",
                                       .head = "cls.predictions.decoder",
                                       .head_dense = "cls.predictions.transform.dense",
                                       .head_norm = "cls.predictions.transform.LayerNorm",
                                       .classifier = "classifier"};
static const tc_hf_names roberta_names = {.base = "roberta",
                                          BERT_EMBEDDINGS,
                                          BERT_LAYER,
                                          .pooler = "pooler.dense",
                                          .head = "lm_head.decoder",
                                          .head_dense = "lm_head.dense",
                                          .head_norm = "lm_head.layer_norm",
                                          .classifier_dense = "classifier.dense",
                                          .classifier = "classifier.out_proj"};
static const tc_hf_names albert_names = {
    .base = "albert",
    BERT_EMBEDDINGS,
    .project_in = "encoder.embedding_hidden_mapping_in",
    .layers = "encoder.albert_layer_groups",
    .attention = {"attention", "attention.LayerNorm", .query = "attention.query", .key = "attention.key",
                  .value = "attention.value", .output = "attention.dense"},
    .ffn = {"full_layer_layer_norm", .up = "ffn", .down = "ffn_output"},
    .pooler = "pooler",
    .head = "predictions.decoder",
    .head_dense = "predictions.dense",
    .head_norm = "predictions.LayerNorm",
    .classifier = "classifier"};
static const tc_hf_names distilbert_names = {
    .base = "distilbert",
    BERT_EMBEDDINGS,
    .layers = "transformer.layer",
    .attention = {"attention", "sa_layer_norm", .query = "attention.q_lin", .key = "attention.k_lin",
                  .value = "attention.v_lin", .output = "attention.out_lin"},
    .ffn = {"output_layer_norm", .up = "ffn.lin1", .down = "ffn.lin2"},
    .head = "vocab_projector",
    .head_dense = "vocab_transform",
    .head_norm = "vocab_layer_norm",
    .classifier_dense = "pre_classifier",
    .classifier = "classifier"};
static const tc_hf_names bart_names = {BART_LAYERS, PAIR_HEADS, .tokens = "shared",
                                       .embedding_norm = "layernorm_embedding"};
static const tc_hf_names whisper_names = {BART_LAYERS, .tokens = "decoder.embed_tokens", .head = "proj_out",
                                          .classifier = "classifier"};
static const tc_hf_names t5_names = {.base = "",
                                     PAIR_HEADS,
                                     .tokens = "shared",
                                     .layers = "encoder.block",
                                     .decoder_layers = "decoder.block",
                                     .final_norm = "final_layer_norm",
                                     .attention = T5_ATTENTION("SelfAttention"),
                                     .cross = T5_ATTENTION("EncDecAttention"),
                                     .ffn = {"layer_norm", .gate = "DenseReluDense.wi_0",
                                             .up = "DenseReluDense.wi_1", .plain_up = "DenseReluDense.wi",
                                             .down = "DenseReluDense.wo"},
                                     .token_classifier = "classifier"};
static const tc_hf_names vit_names = {
    .base = "vit",
    VIT_ENDS,
    .layers = "layers",
    .attention = {PROJECTIONS("attention"), .norm = "layernorm_before", .output = "attention.o_proj"},
    .ffn = {"layernorm_after", .up = "mlp.fc1", .down = "mlp.fc2"},
    .pooler = "pooler.dense"};
static const tc_hf_names dinov2_names = {
    .base = "dinov2",
    VIT_ENDS,
    .layers = "encoder.layer",
    .attention = {PROJECTIONS("attention"), .norm = "norm1", .output = "attention.o_proj"},
    .ffn = {"norm2", .gate = "mlp.gate_proj", .up = "mlp.up_proj", .plain_up = "mlp.fc1", .down = "mlp.fc2"}};
static const tc_hf_names modernbert_names = {
    .tokens = "embeddings.tok_embeddings",
    .embedding_norm = "embeddings.norm",
    .layers = "layers",
    .final_norm = "final_norm",
    .attention = {"attn", "attn_norm", .packed = "attn.Wqkv", .output = "attn.Wo"},
    .ffn = {"mlp_norm", .packed = "mlp.Wi", .down = "mlp.Wo"},
    .head = "decoder",
    .head_dense = "head.dense",
    .head_norm = "head.norm",
    .classifier = "classifier",
    .token_classifier = "classifier"};
static const tc_hf_names mpnet_names = {
    .base = "mpnet",
    BERT_EMBEDDINGS,
    .layers = "encoder.layer",
    .attention = {"attention.attn", "attention.LayerNorm", .query = "attention.attn.q",
                  .key = "attention.attn.k", .value = "attention.attn.v", .output = "attention.attn.o"},
    .ffn = {"output.LayerNorm", .up = "intermediate.dense", .down = "output.dense"},
    .pooler = "pooler.dense",
    .head = "lm_head.decoder",
    .head_dense = "lm_head.dense",
    .head_norm = "lm_head.layer_norm",
    .classifier_dense = "classifier.dense",
    .classifier = "classifier.out_proj"};
static const tc_hf_names deberta_names = {
    .base = "deberta",
    BERT_EMBEDDINGS,
    .layers = "encoder.layer",
    .attention = {"attention.self", "attention.output.LayerNorm", .query = "attention.self.query_proj",
                  .key = "attention.self.key_proj", .value = "attention.self.value_proj",
                  .output = "attention.output.dense"},
    .ffn = {"output.LayerNorm", .up = "intermediate.dense", .down = "output.dense"},
    .head = "cls.predictions.decoder",
    .head_dense = "cls.predictions.transform.dense",
    .head_norm = "cls.predictions.transform.LayerNorm",
    .classifier_dense = "pooler.dense",
    .classifier = "classifier"};
static const tc_hf_names wav2vec2_names = {
    .base = "wav2vec2",
    .layers = "encoder.layers",
    .final_norm = "encoder.layer_norm",
    .attention = ENCODER_ATTENTION("attention", "layer_norm"),
    .ffn = {"final_layer_norm", .up = "feed_forward.intermediate_dense", .down = "feed_forward.output_dense"},
    .head = "lm_head",
    .classifier = "classifier"};

const tc_hf_entry tc_hf_encoder[] = {{WIDTH, 768, "hidden_size"},
                                     {LAYERS, 12, "num_hidden_layers"},
                                     {HEADS, 12, "num_attention_heads"},
                                     {FFN_WIDTH, 3072, "intermediate_size"},
                                     {ACTIVATION, GELU, "hidden_act"},
                                     {NORM_SHIFT, true},
                                     {QKV_BIAS, true},
                                     {OUTPUT_BIAS, true},
                                     {FFN_BIAS, true},
                                     {0}};

#define BERT_DROPOUT(value)                                                                                  \
    {EMBEDDING_DROPOUT, value, "hidden_dropout_prob"}, {RESIDUAL_DROPOUT, value, "hidden_dropout_prob"}, {   \
        ATTENTION_DROPOUT, value, "attention_probs_dropout_prob"                                             \
    }

static const tc_hf_entry bert[] = {{VOCABULARY, 30522, "vocab_size"},
                                   {POSITIONS, 512, "max_position_embeddings"},
                                   {TOKEN_TYPES, 2, "type_vocab_size"},
                                   {TIED, true, "tie_word_embeddings"},
                                   {CAUSAL, false, "is_decoder"},
                                   BERT_DROPOUT(true),
                                   {CLASSIFIER_DROPOUT, true, "classifier_dropout hidden_dropout_prob"},
                                   {LEARNED_POSITIONS, true},
                                   {HEAD_BIAS, true},
                                   {IDLE_HEAD_BIAS, true},
                                   {HEAD_DENSE_BIAS, true},
                                   {TOKEN_HEAD_BIAS, true},
                                   {0}};

static const tc_hf_entry bart[] = {{WIDTH, 1024, "hidden_size d_model"},
                                   {LAYERS, 12, "encoder_layers num_hidden_layers"},
                                   {HEADS, 16, "encoder_attention_heads num_attention_heads"},
                                   {FFN_WIDTH, 4096, "encoder_ffn_dim"},
                                   {DECODER_LAYERS, 12, "decoder_layers"},
                                   {DECODER_HEADS, 16, "decoder_attention_heads"},
                                   {DECODER_FFN_WIDTH, 4096, "decoder_ffn_dim"},
                                   {VOCABULARY, 50265, "vocab_size"},
                                   {POSITIONS, 1024, "max_position_embeddings"},
                                   {TIED, true, "tie_word_embeddings"},
                                   {ACTIVATION, GELU, "activation_function"},
                                   {EMBEDDING_DROPOUT, true, "dropout"},
                                   {RESIDUAL_DROPOUT, true, "dropout"},
                                   {ATTENTION_DROPOUT, false, "attention_dropout"},
                                   {FFN_DROPOUT, false, "activation_dropout"},
                                   {CLASSIFIER_DROPOUT, false, "classifier_dropout"},
                                   {LAYER_DROP, false, "encoder_layerdrop"},
                                   {SPARE_POSITIONS, 2},
                                   {LEARNED_POSITIONS, true},
                                   {0}};

static const tc_hf_entry t5[] = {{WIDTH, 512, "hidden_size d_model"},
                                 {LAYERS, 6, "num_hidden_layers num_layers"},
                                 {HEADS, 8, "num_attention_heads num_heads"},
                                 {HEAD_WIDTH, 64, "head_dim d_kv"},
                                 {FFN_WIDTH, 2048, "d_ff"},
                                 {DECODER_LAYERS, 0, "num_decoder_layers"},
                                 {VOCABULARY, 32128, "vocab_size"},
                                 {RELATIVE_BUCKETS, 32, "relative_attention_num_buckets"},
                                 {ACTIVATION, RELU, "dense_act_fn feed_forward_proj"},
                                 {GATED, false, "is_gated_act feed_forward_proj"},
                                 {TIED, true, "scale_decoder_outputs tie_word_embeddings"},
                                 {ALWAYS_TIED, true},
                                 {EMBEDDING_DROPOUT, true, "dropout_rate"},
                                 {RESIDUAL_DROPOUT, true, "dropout_rate"},
                                 {ATTENTION_DROPOUT, true, "dropout_rate"},
                                 {FFN_DROPOUT, true, "dropout_rate"},
                                 {CLASSIFIER_DROPOUT, false, "classifier_dropout"},
                                 {PRE_NORM, true},
                                 {RMS_NORM, true},
                                 {TOKEN_HEAD_BIAS, true},
                                 {MASKED, true},
                                 {FP32_SOFTMAX, true},
                                 {USUAL_TOKENS, 512},
                                 {0}};

const tc_hf_entry tc_hf_image[] = {{IMAGE_SIZE, 224, "image_size"},
                                   {PATCH_SIZE, 16, "patch_size"},
                                   {CHANNELS, 3, "num_channels"},
                                   {ATTENTION_DROPOUT, false, "attention_dropout"},
                                   {PRE_NORM, true},
                                   {PATCH_BIAS, true},
                                   {FP32_SOFTMAX, true},
                                   {0}};

/* The gated feed-forward keeps the plain one's parameters, in multiples of 8. */
static void derive_dinov2(tc_builder *builder, tc_hf_spec *spec) {
    enum { MULTIPLE = 8 };
    int64_t *of = spec->of;
    (void)builder;
    if (of[GATED]) {
        of[FFN_WIDTH] = (of[FFN_RATIO] * of[WIDTH] * 2 / 3 + MULTIPLE - 1) / MULTIPLE * MULTIPLE;
        of[ACTIVATION] = SILU;
    }
}

const tc_hf_family tc_hf_encoder_families[] = {
    {"bert", TC_HF_TEXT, &bert_names, {tc_hf_encoder, bert}},
    {"roberta",
     TC_HF_TEXT,
     &roberta_names,
     {tc_hf_encoder, bert, ENTRIES({VOCABULARY, 50265}, {RESERVED_POSITIONS, 2})}},
    {"xlm-roberta", TC_HF_TEXT, &roberta_names, {tc_hf_encoder, bert, ENTRIES({RESERVED_POSITIONS, 2})}},
    {"camembert", TC_HF_TEXT, &roberta_names, {tc_hf_encoder, bert, ENTRIES({RESERVED_POSITIONS, 2})}},
    {"albert",
     TC_HF_TEXT,
     &albert_names,
     {tc_hf_encoder, bert,
      ENTRIES({WIDTH, 4096}, {HEADS, 64}, {FFN_WIDTH, 16384}, {EMBEDDING_WIDTH, 128, "embedding_size"},
              {VOCABULARY, 30000}, {LAYER_GROUPS, 1, "num_hidden_groups"},
              {GROUP_LAYERS, 1, "inner_group_num"}, {ACTIVATION, GELU_NEW}, BERT_DROPOUT(false),
              {CLASSIFIER_DROPOUT, true, "classifier_dropout_prob"}, {ALWAYS_PROJECTS, true})}},
    {"distilbert",
     TC_HF_TEXT,
     &distilbert_names,
     {tc_hf_encoder, bert,
      ENTRIES({WIDTH, 768, "hidden_size dim"}, {LAYERS, 6, "num_hidden_layers n_layers"},
              {HEADS, 12, "num_attention_heads n_heads"}, {FFN_WIDTH, 3072, "hidden_dim"},
              {TOKEN_TYPES, 0, FIXED}, {IDLE_HEAD_BIAS, false}, {ACTIVATION, GELU, "activation"},
              {EMBEDDING_DROPOUT, true, "dropout"}, {RESIDUAL_DROPOUT, true, "dropout"},
              {ATTENTION_DROPOUT, true, "attention_dropout"},
              {CLASSIFIER_DROPOUT, true, "seq_classif_dropout"})}},
    {"bart", TC_HF_TEXT_PAIR, &bart_names, {tc_hf_encoder, bart, ENTRIES({LABELS, 3})}},
    {"mbart", TC_HF_TEXT_PAIR, &bart_names, {tc_hf_encoder, bart, ENTRIES({PRE_NORM, true})}},
    {"t5", TC_HF_TEXT_PAIR, &t5_names, {t5}},
    {"mt5",
     TC_HF_TEXT_PAIR,
     &t5_names,
     {t5, ENTRIES({LAYERS, 8}, {HEADS, 6}, {FFN_WIDTH, 1024}, {VOCABULARY, 250112}, {ACTIVATION, GELU_NEW},
                  {GATED, true})}},
    {"whisper",
     TC_HF_SPEECH,
     &whisper_names,
     {tc_hf_encoder, bart,
      ENTRIES({WIDTH, 384}, {LAYERS, 4}, {HEADS, 6}, {FFN_WIDTH, 1536}, {DECODER_LAYERS, 4},
              {DECODER_HEADS, 6}, {DECODER_FFN_WIDTH, 1536}, {VOCABULARY, 51865},
              {CHANNELS, 80, "num_mel_bins"}, {POSITIONS, 1500, "max_source_positions"},
              {DECODER_POSITIONS, 448, "max_target_positions"}, {SPARE_POSITIONS, 0},
              {AUDIO_PROJECTION, 256, "classifier_proj_size"},
              {WEIGHTED_LAYERS, false, "use_weighted_layer_sum"}, {EMBEDDING_DROPOUT, false},
              {RESIDUAL_DROPOUT, false}, {PRE_NORM, true}, {NO_KEY_BIAS, true}, {COPIES_HEADS, true},
              {FIXED_POSITIONS, true})}},
    {"vit",
     TC_HF_IMAGE,
     &vit_names,
     {tc_hf_encoder, tc_hf_image,
      ENTRIES(BERT_DROPOUT(false), {QKV_BIAS, true, "qkv_bias"}, {POOLER_WIDTH, 0, "pooler_output_size"},
              {PIXEL_STRIDE, 16, "encoder_stride"}, {CLASS_TOKEN, true})}},
    {"dinov2",
     TC_HF_IMAGE,
     &dinov2_names,
     {tc_hf_encoder, tc_hf_image,
      ENTRIES(BERT_DROPOUT(false), {PATCH_SIZE, 14}, {FFN_WIDTH, 0, FIXED}, {FFN_RATIO, 4, "mlp_ratio"},
              {GATED, false, "use_swiglu_ffn"}, {QKV_BIAS, true, "qkv_bias"},
              {MASK_TOKEN, true, "use_mask_token"}, {CLASS_TOKEN, true}, {LAYER_SCALE, true},
              {POOLS_PATCHES, true})},
     derive_dinov2},
    {"umt5",
     TC_HF_TEXT_PAIR,
     &t5_names,
     {t5, ENTRIES({LAYERS, 8}, {HEADS, 6}, {FFN_WIDTH, 1024}, {VOCABULARY, 250112}, {ACTIVATION, GELU_NEW},
                  {GATED, true}, {BIAS_IN_EACH_LAYER, true})}},
    {"modernbert",
     TC_HF_TEXT,
     &modernbert_names,
     {ENTRIES({WIDTH, 768, "hidden_size"}, {LAYERS, 22, "num_hidden_layers"},
              {HEADS, 12, "num_attention_heads"}, {FFN_WIDTH, 1152, "intermediate_size"},
              {VOCABULARY, 50368, "vocab_size"}, {POSITIONS, 8192, "max_position_embeddings"},
              {ACTIVATION, GELU, "hidden_activation"}, {TIED, true, "tie_word_embeddings"},
              {WINDOW, 128, "local_attention"}, {FULL_EVERY, 3, "global_attn_every_n_layers"},
              {FULL_FIRST, true}, ATTENTION_BIAS(false), {FFN_BIAS, false, "mlp_bias"},
              {NORM_SHIFT, false, "norm_bias"}, {HEAD_BIAS, true, "decoder_bias"},
              {HEAD_DENSE_BIAS, false, "classifier_bias"}, {ATTENTION_DROPOUT, false, "attention_dropout"},
              {EMBEDDING_DROPOUT, false, "embedding_dropout"}, {FFN_DROPOUT, false, "mlp_dropout"},
              {CLASSIFIER_DROPOUT, false, "classifier_dropout"}, {GATED, true}, {PRE_NORM, true},
              {BARE_FIRST_LAYER, true}, {ROTARY, true}, {FP32_SOFTMAX, true}, {HEAD_UNDER_ALL, true},
              {TOKEN_HEAD_BIAS, true})}},
    {"mpnet",
     TC_HF_TEXT,
     &mpnet_names,
     {tc_hf_encoder, bert,
      ENTRIES({VOCABULARY, 30527}, {TOKEN_TYPES, 0, FIXED}, {RESERVED_POSITIONS, 2},
              {RELATIVE_BUCKETS, 32, "relative_attention_num_buckets"}, {EAGER_ONLY, true})}},
    {"deberta-v2",
     TC_HF_TEXT,
     &deberta_names,
     {tc_hf_encoder, bert,
      ENTRIES({WIDTH, 1536}, {LAYERS, 24}, {HEADS, 24}, {FFN_WIDTH, 6144}, {VOCABULARY, 128100},
              {TOKEN_TYPES, 0}, {LEARNED_POSITIONS, true, "position_biased_input"},
              {DISENTANGLED, false, "relative_attention"}, {DISTANCE_BUCKETS, 0, "position_buckets"},
              {LONGEST_DISTANCE, 0, "max_relative_positions"}, {SHARED_DISTANCE_KEYS, false, "share_att_key"},
              {EAGER_ONLY, true})}},
    {"wav2vec2",
     TC_HF_WAVEFORM,
     &wav2vec2_names,
     {tc_hf_encoder,
      ENTRIES({VOCABULARY, 32, "vocab_size"},
              {CONV_WIDTHS, 0, "conv_dim", "[512, 512, 512, 512, 512, 512, 512]"},
              {CONV_KERNELS, 0, "conv_kernel", "[10, 3, 3, 3, 3, 2, 2]"},
              {CONV_STRIDES, 0, "conv_stride", "[5, 2, 2, 2, 2, 2, 2]"}, {CONV_BIAS, false, "conv_bias"},
              {CONV_TAPS, 128, "num_conv_pos_embeddings"}, {CONV_GROUPS, 16, "num_conv_pos_embedding_groups"},
              {PRE_NORM, false, "do_stable_layer_norm"}, {RESIDUAL_DROPOUT, true, "hidden_dropout"},
              {FFN_DROPOUT, true, "activation_dropout"}, {ATTENTION_DROPOUT, true, "attention_dropout"},
              {CLASSIFIER_DROPOUT, true, "final_dropout"}, {LAYER_DROP, true, "layerdrop"},
              {TIME_MASKING, true, "mask_time_prob"}, {FEATURE_MASKING, false, "mask_feature_prob"},
              {AUDIO_PROJECTION, 256, "classifier_proj_size"},
              {WEIGHTED_LAYERS, false, "use_weighted_layer_sum"})}},
    {0}};
