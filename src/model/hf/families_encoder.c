/* Families that have an encoder: of text, speech or images, alone or before a decoder. */
#include "model/hf/family.h"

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
#define ATTENTION(path, norm_name)                                                                           \
    {                                                                                                        \
        path, norm_name, .query = path ".q_proj", .key = path ".k_proj", .value = path ".v_proj",            \
                         .output = path ".out_proj"                                                          \
    }
#define T5_ATTENTION(path)                                                                                   \
    { path, "layer_norm", .query = path ".q", .key = path ".k", .value = path ".v", .output = path ".o" }
#define BART_LAYERS                                                                                          \
    .positions = "embed_positions", .layers = "encoder.layers", .decoder_layers = "decoder.layers",          \
    .final_norm = "layer_norm", .attention = ATTENTION("self_attn", "self_attn_layer_norm"),                 \
    .cross = ATTENTION("encoder_attn", "encoder_attn_layer_norm"),                                           \
    .ffn = {"final_layer_norm", .up = "fc1", .down = "fc2"}
#define PAIR_HEADS                                                                                           \
    .head = "lm_head", .classifier_dense = "classification_head.dense",                                      \
    .classifier = "classification_head.out_proj"
#define TOWER                                                                                                \
    .tokens = "vision_tower.patch_embedding", .positions = "vision_tower.position_embedding",                \
    .layers = "vision_tower.layers", .final_norm = "vision_tower.post_layernorm",                            \
    .attention = ATTENTION("self_attn", "layer_norm1"),                                                      \
    .ffn = {"layer_norm2", .up = "mlp.fc1", .down = "mlp.fc2"}

static const tc_hf_names bert_names = {BERT_EMBEDDINGS,
                                       BERT_LAYER,
                                       .pooler = "pooler.dense",
                                       .head = "cls.predictions.decoder",
                                       .head_dense = "cls.predictions.transform.dense",
                                       .head_norm = "cls.predictions.transform.LayerNorm",
                                       .classifier = "classifier"};
static const tc_hf_names roberta_names = {BERT_EMBEDDINGS,
                                          BERT_LAYER,
                                          .pooler = "pooler.dense",
                                          .head = "lm_head.decoder",
                                          .head_dense = "lm_head.dense",
                                          .head_norm = "lm_head.layer_norm",
                                          .classifier_dense = "classifier.dense",
                                          .classifier = "classifier.out_proj"};
static const tc_hf_names albert_names = {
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
static const tc_hf_names t5_names = {PAIR_HEADS,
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
    .tokens = "embeddings.patch_embeddings.projection",
    .positions = "embeddings.position_embeddings",
    .layers = "layers",
    .final_norm = "layernorm",
    .attention = {"attention", "layernorm_before", .query = "attention.q_proj", .key = "attention.k_proj",
                  .value = "attention.v_proj", .output = "attention.o_proj"},
    .ffn = {"layernorm_after", .up = "mlp.fc1", .down = "mlp.fc2"},
    .pooler = "pooler.dense",
    .classifier = "classifier"};
static const tc_hf_names clip_names = {TOWER, .embedding_norm = "vision_tower.pre_layrnorm"};
static const tc_hf_names siglip_names = {TOWER};

static const tc_hf_entry encoder[] = {{WIDTH, 768, "hidden_size"},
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
                                 {EAGER_ONLY, true},
                                 {FP32_SOFTMAX, true},
                                 {USUAL_TOKENS, 512},
                                 {0}};

static const tc_hf_entry image[] = {{IMAGE_SIZE, 224, "image_size"},
                                    {PATCH_SIZE, 16, "patch_size"},
                                    {CHANNELS, 3, "num_channels"},
                                    {ATTENTION_DROPOUT, false, "attention_dropout"},
                                    {PRE_NORM, true},
                                    {PATCH_BIAS, true},
                                    {FP32_SOFTMAX, true},
                                    {0}};

const tc_hf_family tc_hf_encoder_families[] = {
    {"bert", TC_HF_TEXT, &bert_names, {encoder, bert}},
    {"roberta",
     TC_HF_TEXT,
     &roberta_names,
     {encoder, bert, ENTRIES({VOCABULARY, 50265}, {RESERVED_POSITIONS, 2})}},
    {"xlm-roberta", TC_HF_TEXT, &roberta_names, {encoder, bert, ENTRIES({RESERVED_POSITIONS, 2})}},
    {"camembert", TC_HF_TEXT, &roberta_names, {encoder, bert, ENTRIES({RESERVED_POSITIONS, 2})}},
    {"albert",
     TC_HF_TEXT,
     &albert_names,
     {encoder, bert,
      ENTRIES({WIDTH, 4096}, {HEADS, 64}, {FFN_WIDTH, 16384}, {EMBEDDING_WIDTH, 128, "embedding_size"},
              {VOCABULARY, 30000}, {LAYER_GROUPS, 1, "num_hidden_groups"},
              {GROUP_LAYERS, 1, "inner_group_num"}, {ACTIVATION, GELU_NEW}, BERT_DROPOUT(false),
              {CLASSIFIER_DROPOUT, true, "classifier_dropout_prob"}, {ALWAYS_PROJECTS, true})}},
    {"distilbert",
     TC_HF_TEXT,
     &distilbert_names,
     {encoder, bert,
      ENTRIES({WIDTH, 768, "hidden_size dim"}, {LAYERS, 6, "num_hidden_layers n_layers"},
              {HEADS, 12, "num_attention_heads n_heads"}, {FFN_WIDTH, 3072, "hidden_dim"},
              {TOKEN_TYPES, 0, FIXED}, {IDLE_HEAD_BIAS, false}, {ACTIVATION, GELU, "activation"},
              {EMBEDDING_DROPOUT, true, "dropout"}, {RESIDUAL_DROPOUT, true, "dropout"},
              {ATTENTION_DROPOUT, true, "attention_dropout"},
              {CLASSIFIER_DROPOUT, true, "seq_classif_dropout"})}},
    {"bart", TC_HF_TEXT_PAIR, &bart_names, {encoder, bart, ENTRIES({LABELS, 3})}},
    {"mbart", TC_HF_TEXT_PAIR, &bart_names, {encoder, bart, ENTRIES({PRE_NORM, true})}},
    {"t5", TC_HF_TEXT_PAIR, &t5_names, {t5}},
    {"mt5",
     TC_HF_TEXT_PAIR,
     &t5_names,
     {t5, ENTRIES({LAYERS, 8}, {HEADS, 6}, {FFN_WIDTH, 1024}, {VOCABULARY, 250112}, {ACTIVATION, GELU_NEW},
                  {GATED, true})}},
    {"whisper",
     TC_HF_SPEECH,
     &whisper_names,
     {encoder, bart,
      ENTRIES({WIDTH, 384}, {LAYERS, 4}, {HEADS, 6}, {FFN_WIDTH, 1536}, {DECODER_LAYERS, 4},
              {DECODER_HEADS, 6}, {DECODER_FFN_WIDTH, 1536}, {VOCABULARY, 51865},
              {CHANNELS, 80, "num_mel_bins"}, {POSITIONS, 1500, "max_source_positions"},
              {DECODER_POSITIONS, 448, "max_target_positions"}, {SPARE_POSITIONS, 0},
              {AUDIO_PROJECTION, 256, "classifier_proj_size"},
              {WEIGHTED_LAYERS, false, "use_weighted_layer_sum"}, {EMBEDDING_DROPOUT, false},
              {RESIDUAL_DROPOUT, false}, {PRE_NORM, true}, {NO_KEY_BIAS, true}, {FIXED_POSITIONS, true})}},
    {"vit",
     TC_HF_IMAGE,
     &vit_names,
     {encoder, image,
      ENTRIES(BERT_DROPOUT(false), {QKV_BIAS, true, "qkv_bias"}, {POOLER_WIDTH, 0, "pooler_output_size"},
              {PIXEL_STRIDE, 16, "encoder_stride"}, {CLASS_TOKEN, true})}},
    {"clip_vision_model",
     TC_HF_IMAGE_TOWER,
     &clip_names,
     {encoder, image,
      ENTRIES({PATCH_SIZE, 32}, {ACTIVATION, GELU_QUICK}, {CLASS_TOKEN, true}, {PATCH_BIAS, false})}},
    {"siglip_vision_model",
     TC_HF_IMAGE_TOWER,
     &siglip_names,
     {encoder, image, ENTRIES({ACTIVATION, GELU_TANH}, {POOLING_HEAD, true, "vision_use_head"})}},
    {"llava",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES({TIED, false, "tie_word_embeddings"}, {ACTIVATION, GELU, "projector_hidden_act"},
              {PROJECTOR_BIAS, true, "multimodal_projector_bias"})},
     "llama",
     "clip_vision_model",
     "{\"hidden_size\": 1024, \"intermediate_size\": 4096, \"num_hidden_layers\": 24, "
     "\"num_attention_heads\": 16, \"image_size\": 336, \"patch_size\": 14}"},
    {"gemma3",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES({TIED, true, "tie_word_embeddings"}, {IMAGE_TOKENS, 256, "mm_tokens_per_image"})},
     "gemma3_text",
     "siglip_vision_model",
     "{}"},
    {0}};
