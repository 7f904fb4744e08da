/* Models of images or sounds together with text, and their towers. */
#include "model/hf/rows.h"

#include "model/hf/towers.h"

#define CLIP_LAYER                                                                                           \
    .layers = "encoder.layers", .positions = "embeddings.position_embedding",                                \
    .attention = {QKV, .norm = "layer_norm1", .output = "self_attn.out_proj"},                               \
    .ffn = {"layer_norm2", .up = "mlp.fc1", .down = "mlp.fc2"}
#define CLIP_TOWER CLIP_LAYER, .tokens = "embeddings.patch_embedding", .final_norm = "post_layernorm"
#define CLIP_TEXT                                                                                            \
    CLIP_LAYER, .base = "text_model", .tokens = "embeddings.token_embedding",                                \
                .final_norm = "final_layer_norm", .classifier = "classifier"
#define QWEN_TOWER                                                                                           \
    .tokens = "patch_embed.proj", .positions = "pos_embed", .layers = "blocks",                              \
    .attention = {"attn", "norm1", .packed = "attn.qkv", .output = "attn.proj"}
#define LLAMA_TOWER                                                                                          \
    .final_norm = "layernorm_post", .attention = {ATTENTION, .norm = "input_layernorm"},                     \
    .ffn = {"post_attention_layernorm", .up = "mlp.fc1", .down = "mlp.fc2"}

static const tc_hf_names clip_names = {CLIP_TOWER, .embedding_norm = "pre_layrnorm"};
static const tc_hf_names siglip_names = {
    CLIP_TOWER,
    .cross = {"head.attention", .query = "head.attention.in_proj", .key = "head.attention.in_proj",
              .value = "head.attention.in_proj", .output = "head.attention.out_proj"},
    .pooling_ffn = {.up = "head.mlp.fc1", .down = "head.mlp.fc2"}};
static const tc_hf_names clip_text_names = {CLIP_TEXT};
static const tc_hf_names siglip_text_names = {CLIP_TEXT, .pooler = "head"};
static const tc_hf_names qwen2_names = {QWEN_TOWER, .ffn = {"norm2", MLP("mlp")},
                                        .pooling_ffn = {"ln_q", .up = "mlp.0", .down = "mlp.2"}};
static const tc_hf_names qwen2_plain_names = {QWEN_TOWER,
                                              .ffn = {"norm2", .up = "mlp.fc1", .down = "mlp.fc2"},
                                              .pooling_ffn = {"ln_q", .up = "mlp.0", .down = "mlp.2"}};
static const tc_hf_names qwen3_names = {QWEN_TOWER,
                                        .ffn = {"norm2", .up = "mlp.linear_fc1", .down = "mlp.linear_fc2"},
                                        .pooling_ffn = {"norm", .up = "linear_fc1", .down = "linear_fc2"}};
static const tc_hf_names pixtral_names = {
    .tokens = "patch_conv",
    .embedding_norm = "ln_pre",
    .layers = "transformer.layers",
    .attention = {PROJECTIONS("attention"), .norm = "attention_norm", .output = "attention.o_proj"},
    .ffn = {"ffn_norm", MLP("feed_forward")}};
static const tc_hf_names llama4_names = {LLAMA_TOWER, .tokens = "patch_embedding.linear",
                                         .positions = "positional_embedding_vlm",
                                         .embedding_norm = "layernorm_pre", .layers = "model.layers"};
static const tc_hf_names mllama_names = {LLAMA_TOWER, .tokens = "patch_embedding"};
static const tc_hf_names gemma4_names = {BRANCH_NORM_LAYER};
/* A conformer's `up` and `down` are its first and last feed-forwards. */
static const tc_hf_names gemma4_audio_names = {.layers = "layers",
                                               .positions = "relative_k_proj",
                                               .attention = {"self_attn"},
                                               .ffn = {.up = "feed_forward1", .down = "feed_forward2"}};
static const tc_hf_names gemma3n_audio_names = {.layers = "conformer",
                                                .positions = "relative_position_embedding.pos_proj",
                                                .attention = {"attention.attn"},
                                                .ffn = {.up = "ffw_layer_start", .down = "ffw_layer_end"}};

static const tc_hf_entry clip_text[] = {{ATTENTION_DROPOUT, false, "attention_dropout"},
                                        {PRE_NORM, true},
                                        {LEARNED_POSITIONS, true},
                                        {FP32_SOFTMAX, true},
                                        {0}};

static const tc_hf_entry qwen_tower[] = {{WIDTH, 1280},
                                         {LAYERS, 32, "depth num_hidden_layers"},
                                         {HEADS, 16, "num_heads num_attention_heads"},
                                         {PATCH_SIZE, 14, "patch_size"},
                                         {CHANNELS, 3, "in_channels"},
                                         {PATCH_FRAMES, 2, "temporal_patch_size"},
                                         {MERGE_SIZE, 2, "spatial_merge_size"},
                                         {OUTPUT_WIDTH, 3584, "out_hidden_size"},
                                         {PRE_NORM, true},
                                         {NO_FINAL_NORM, true},
                                         {ROTARY, true},
                                         {FP32_SOFTMAX, true},
                                         {0}};

static const tc_hf_entry qwen3_tower[] = {{WIDTH, 1152},
                                          {LAYERS, 27},
                                          {FFN_WIDTH, 4304},
                                          {ACTIVATION, GELU_TANH},
                                          {PATCH_SIZE, 16},
                                          {PATCH_BIAS, true},
                                          {POSITIONS, 2304, "num_position_embeddings"},
                                          {LEARNED_POSITIONS, true},
                                          {0}};

static const tc_hf_entry llama_tower[] = {{IMAGE_SIZE, 448, "image_size"},
                                          {PATCH_SIZE, 14, "patch_size"},
                                          {CHANNELS, 3, "num_channels"},
                                          {HEADS, 16},
                                          {OUTPUT_WIDTH, 7680, "vision_output_dim"},
                                          {PRE_NORM, true},
                                          {CLASS_TOKEN, true},
                                          {0}};

static const tc_hf_entry rms_tower[] = {{NORM_SHIFT, false},
                                        {QKV_BIAS, false},
                                        {OUTPUT_BIAS, false},
                                        {FFN_BIAS, false},
                                        {RMS_NORM, true},
                                        {GATED, true},
                                        {PRE_NORM, true},
                                        {NO_FINAL_NORM, true},
                                        {ROTARY, true},
                                        {FP32_SOFTMAX, true},
                                        {MASKED, true},
                                        {PATCH_SIZE, 16, "patch_size"},
                                        {ATTENTION_DROPOUT, false, "attention_dropout"},
                                        {0}};

#define TIES(value)                                                                                          \
    { TIED, value, "tie_word_embeddings" }
#define PROJECTOR(bias)                                                                                      \
    {ACTIVATION, GELU, "projector_hidden_act"}, {                                                            \
        PROJECTOR_BIAS, bias, "multimodal_projector_bias"                                                    \
    }
#define QWEN_VISION(family) .vision = {family, tc_hf_add_qwen_images, "visual", "visual.merger", "{}"}

static const tc_hf_entry qwen2_vl[] = {
    TIES(false), {TEXT_MAY_TIE, true}, {FLAT_TEXT, true}, {USUAL_IMAGES, 1}, {0}};
static const tc_hf_entry qwen3_vl[] = {TIES(false), {USUAL_IMAGES, 1}, {0}};

const tc_hf_family tc_hf_multimodal_families[] = {
    {"clip_vision_model",
     TC_HF_TOWER,
     &clip_names,
     {tc_hf_encoder, tc_hf_image,
      ENTRIES({PATCH_SIZE, 32}, {ACTIVATION, GELU_QUICK}, {CLASS_TOKEN, true}, {PATCH_BIAS, false})}},
    {"siglip_vision_model",
     TC_HF_TOWER,
     &siglip_names,
     {tc_hf_encoder, tc_hf_image, ENTRIES({ACTIVATION, GELU_TANH}, {POOLING_HEAD, true, "vision_use_head"})}},
    {"clip_text_model",
     TC_HF_TEXT,
     &clip_text_names,
     {tc_hf_encoder, clip_text,
      ENTRIES({WIDTH, 512}, {HEADS, 8}, {FFN_WIDTH, 2048}, {VOCABULARY, 49408, "vocab_size"},
              {POSITIONS, 77, "max_position_embeddings"}, {OUTPUT_WIDTH, 512, "projection_dim"},
              {ACTIVATION, GELU_QUICK}, {CAUSAL, true})}},
    {"siglip_text_model",
     TC_HF_TEXT,
     &siglip_text_names,
     {tc_hf_encoder, clip_text,
      ENTRIES({VOCABULARY, 32000, "vocab_size"}, {POSITIONS, 64, "max_position_embeddings"},
              {POOLER_WIDTH, 0, "projection_size"}, {ACTIVATION, GELU_TANH})}},
    {"clip",
     TC_HF_CONTRASTIVE,
     NULL,
     {ENTRIES({OUTPUT_WIDTH, 512, "projection_dim"})},
     .text = "clip_text_model",
     .vision = {"clip_vision_model", .module = "vision_model", .usual = "{}"}},
    {"siglip", TC_HF_CONTRASTIVE, .text = "siglip_text_model",
     .vision = {"siglip_vision_model", .module = "vision_model", .usual = "{}"}},

    {"llava",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES(TIES(false), PROJECTOR(true), {TEXT_MAY_TIE, true}, {FREE_PARTS, true}, {USUAL_IMAGES, 1})},
     .text = "llama",
     .vision = {"clip_vision_model", tc_hf_add_llava_images, "vision_tower", "multi_modal_projector",
                "{\"hidden_size\": 1024, \"intermediate_size\": 4096, \"num_hidden_layers\": 24, "
                "\"num_attention_heads\": 16, \"image_size\": 336, \"patch_size\": 14}"}},
    {"gemma3",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES(TIES(true), {FREE_PARTS, true}, {IMAGE_TOKENS, 256, "mm_tokens_per_image"})},
     .text = "gemma3_text",
     .vision = {"siglip_vision_model", tc_hf_add_gemma3_images, "vision_tower", "multi_modal_projector",
                "{}"}},

    {"gemma4_vision",
     TC_HF_TOWER,
     &gemma4_names,
     {tc_hf_encoder, rms_tower,
      ENTRIES({LAYERS, 16}, {KV_HEADS, 12, "num_key_value_heads"}, {HEAD_WIDTH, 64, "head_dim"},
              {ACTIVATION, GELU_TANH, "hidden_activation"}, {MERGE_SIZE, 3, "pooling_kernel_size"},
              {POSITIONS, 10240, "position_embedding_size"}, {CLIPPED_LINEAR, false, "use_clipped_linears"},
              {BRANCH_NORM, true}, {HEAD_NORM, true}, {VALUE_NORM, true})}},
    {"gemma4_audio",
     TC_HF_TOWER,
     &gemma4_audio_names,
     {ENTRIES({WIDTH, 1024, "hidden_size"}, {LAYERS, 12, "num_hidden_layers"},
              {HEADS, 8, "num_attention_heads"}, {CONV_WIDTHS, 0, "subsampling_conv_channels", "[128, 32]"},
              {CONV_TAPS, 5, "conv_kernel_size"}, {AUDIO_CHUNK, 12, "attention_chunk_size"},
              {PAST_CONTEXT, 13, "attention_context_left"}, {FUTURE_CONTEXT, 0, "attention_context_right"},
              {OUTPUT_WIDTH, 1536, "output_proj_dims"}, {CLIPPED_LINEAR, true, "use_clipped_linears"},
              {RMS_NORM, true})}},
    {"gemma4",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES(TIES(true), {IMAGE_TOKENS, 280, "vision_soft_tokens_per_image"}, {LOGIT_CAP, true})},
     .text = "gemma4_text",
     .vision = {"gemma4_vision", tc_hf_add_gemma4_images, "vision_tower", "embed_vision"},
     .audio = {"gemma4_audio", tc_hf_add_gemma_audio, "audio_tower", "embed_audio"}},
    {"gemma3n_vision",
     TC_HF_TOWER,
     NULL,
     {ENTRIES({WIDTH, 2048, "hidden_size"}, {HEADS, 1}, {VOCABULARY, 128, "vocab_size"})}},
    {"gemma3n_audio",
     TC_HF_TOWER,
     &gemma3n_audio_names,
     {ENTRIES({WIDTH, 1536, "hidden_size"}, {LAYERS, 12, "conf_num_hidden_layers"},
              {HEADS, 8, "conf_num_attention_heads"}, {VOCABULARY, 128, "vocab_size"},
              {CHANNELS, 128, "input_feat_size"}, {CONV_WIDTHS, 0, "sscp_conv_channel_size", "[128, 32]"},
              {CONV_TAPS, 5, "conf_conv_kernel_size"}, {AUDIO_CHUNK, 12, "conf_attention_chunk_size"},
              {PAST_CONTEXT, 13, "conf_attention_context_left"},
              {FUTURE_CONTEXT, 0, "conf_attention_context_right"}, {AUDIO_STRIDE, 4, "conf_reduction_factor"},
              {RMS_NORM, true})}},
    {"gemma3n",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES(TIES(true), {IMAGE_TOKENS, 256, "vision_soft_tokens_per_image"},
              {AUDIO_TOKENS, 188, "audio_soft_tokens_per_image"}, {LOGIT_CAP, true})},
     .text = "gemma3n_text",
     .vision = {"gemma3n_vision", tc_hf_add_gemma3n_images, "vision_tower", "embed_vision", "{}"},
     .audio = {"gemma3n_audio", tc_hf_add_gemma_audio, "audio_tower", "embed_audio", "{}"}},

    {"qwen2_vl_vision",
     TC_HF_TOWER,
     &qwen2_plain_names,
     {tc_hf_encoder, qwen_tower,
      ENTRIES({WIDTH, 1280, "embed_dim"}, {FFN_WIDTH, 0, FIXED}, {FFN_RATIO, 4, "mlp_ratio"},
              {OUTPUT_WIDTH, 3584, "hidden_size"}, {ACTIVATION, GELU_QUICK})}},
    {"qwen2_5_vl_vision",
     TC_HF_TOWER,
     &qwen2_names,
     {tc_hf_encoder, qwen_tower,
      ENTRIES({WIDTH, 3584}, {FFN_WIDTH, 3420}, {ACTIVATION, SILU}, {GATED, true}, {RMS_NORM, true},
              {NORM_SHIFT, false}, {WINDOW_PIXELS, 112, "window_size"},
              {FULL_LAYERS, 0, "fullatt_block_indexes", "[7, 15, 23, 31]"})}},
    {"qwen3_vl_vision",
     TC_HF_TOWER,
     &qwen3_names,
     {tc_hf_encoder, qwen_tower, qwen3_tower,
      ENTRIES({TAPPED_LAYERS, 0, "deepstack_visual_indexes", "[8, 16, 24]"})}},
    {"qwen3_5_vision", TC_HF_TOWER, &qwen3_names, {tc_hf_encoder, qwen_tower, qwen3_tower}},
    {"qwen2_vl", TC_HF_IMAGE_TEXT, NULL, {qwen2_vl}, .text = "qwen2_vl_text", QWEN_VISION("qwen2_vl_vision")},
    {"qwen2_5_vl",
     TC_HF_IMAGE_TEXT,
     NULL,
     {qwen2_vl},
     .text = "qwen2_5_vl_text",
     QWEN_VISION("qwen2_5_vl_vision")},
    {"qwen3_vl", TC_HF_IMAGE_TEXT, NULL, {qwen3_vl}, .text = "qwen3_vl_text", QWEN_VISION("qwen3_vl_vision")},
    {"qwen3_vl_moe",
     TC_HF_IMAGE_TEXT,
     NULL,
     {qwen3_vl},
     .text = "qwen3_vl_moe_text",
     QWEN_VISION("qwen3_vl_vision")},
    {"qwen3_5",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES(TIES(false))},
     .text = "qwen3_5_text",
     QWEN_VISION("qwen3_5_vision")},
    {"qwen3_5_moe",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES(TIES(false))},
     .text = "qwen3_5_moe_text",
     QWEN_VISION("qwen3_5_vision")},

    {"pixtral",
     TC_HF_TOWER,
     &pixtral_names,
     {tc_hf_encoder, rms_tower,
      ENTRIES({WIDTH, 1024}, {LAYERS, 24}, {HEADS, 16}, {FFN_WIDTH, 4096}, {IMAGE_SIZE, 1024, "image_size"},
              {CHANNELS, 3, "num_channels"})}},
    {"mistral3",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES(TIES(true), PROJECTOR(false), {MERGE_SIZE, 2, "spatial_merge_size"}, {FREE_PARTS, true})},
     .text = "mistral",
     .usual_text = "{\"hidden_size\": 5120, \"intermediate_size\": 32768, \"num_hidden_layers\": 40, "
                   "\"head_dim\": 128, "
                   "\"sliding_window\": null, \"vocab_size\": 131072}",
     .vision = {"pixtral", tc_hf_add_pixtral_images, "vision_tower", "multi_modal_projector",
                "{\"patch_size\": 14, \"image_size\": 1540}"}},

    {"llama4_vision_model",
     TC_HF_TOWER,
     &llama4_names,
     {tc_hf_encoder, llama_tower,
      ENTRIES({LAYERS, 34}, {FFN_WIDTH, 5632}, {ADAPTER_WIDTH, 4096, "projector_input_dim"},
              {ADAPTER_OUTPUTS, 4096, "projector_output_dim"}, {ROTARY, true})}},
    {"llama4",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES({TEXT_MAY_TIE, true}, {PARTS_AT_TOP, true})},
     .text = "llama4_text",
     .vision = {"llama4_vision_model", tc_hf_add_llama4_images, "vision_model", "multi_modal_projector",
                "{}"}},
    {"mllama_vision_model",
     TC_HF_TOWER,
     &mllama_names,
     {tc_hf_encoder, llama_tower,
      ENTRIES({WIDTH, 1280}, {LAYERS, 32}, {HEADS, 16, "attention_heads num_attention_heads"},
              {FFN_WIDTH, 5120}, {GLOBAL_LAYERS, 8, "num_global_layers"}, {TILES, 4, "max_num_tiles"},
              {QKV_BIAS, false}, {OUTPUT_BIAS, false}, {MASKED, true}, {FP32_SOFTMAX, true})}},
    {"mllama",
     TC_HF_IMAGE_TEXT,
     NULL,
     {ENTRIES({USUAL_IMAGES, 1})},
     .text = "mllama_text_model",
     .vision = {"mllama_vision_model", tc_hf_add_mllama_images, "vision_model", "multi_modal_projector",
                "{}"}},
    {0}};
