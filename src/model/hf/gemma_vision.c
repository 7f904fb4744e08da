/* The vision towers of Gemma 4, a transformer, and of Gemma 3n, which is timm's MobileNetV5. */
#include "model/hf/towers.h"

#include <stdio.h>

int tc_hf_add_gemma_embedder(tc_hf_model *model, const tc_hf_tower *tower, int x) {
    tc_builder *builder = model->builder;
    tc_hf_markers *markers = &model->markers[tower == &model->outer.family->audio];
    int64_t outputs = model->spec.of[WIDTH];
    tc_hf_enter(model, tower->projector);
    if (!markers->rows) {
        x = tc_add_norm(builder, "embedding_pre_projection_norm", x, TC_NORM_RMS, 0);
        return tc_add_linear(builder, "embedding_projection", x, outputs, false, TC_SPLIT_NONE);
    }
    markers->width = tc_builder_shape(builder, x).dim[1];
    markers->table = tc_builder_weight(builder, TC_SHAPE(markers->rows, markers->width));
    markers->projection = tc_builder_weight(builder, TC_SHAPE(outputs, markers->width));
    x = tc_add_norm(builder, "soft_embedding_norm", x, TC_NORM_RMS, 1);
    x = tc_hf_add_product(builder, "embedding_projection", x, markers->projection, outputs);
    return tc_add_norm(builder, "embedding_post_projection_norm", x, TC_NORM_RMS, 0);
}

/* The processor scales every image to a budget of tokens, and pads it to that. */
int tc_hf_add_gemma4_images(tc_hf_model *model, const tc_hf_spec *vision) {
    tc_builder *builder = model->builder;
    tc_hf_spec tower = *vision;
    int64_t *of = tower.of, budget = model->outer.of[IMAGE_TOKENS], tokens = model->images * budget;
    int64_t patches = tc_size_product(budget, of[MERGE_SIZE] * of[MERGE_SIZE]);
    int x = tc_add_input(
        builder, "pixel_values",
        TC_SHAPE(tc_size_product(model->images, patches), 3 * of[PATCH_SIZE] * of[PATCH_SIZE]), false);
    x = tc_add_linear(builder, "patch_embedder.input_proj", x, of[WIDTH], false, TC_SPLIT_NONE);
    x = tc_hf_add_table(builder, "patch_embedder.position_embedding_table", x, 2 * of[POSITIONS], false);
    of[SEQUENCES] = model->images;
    x = tc_hf_add_stack(builder, &tower, "encoder.layers", x, TC_NO_OP);
    int squares = tc_add_input(builder, "pooler.squares", TC_SHAPE(tokens, patches), false);
    x = tc_hf_add_matmul(builder, "pooler", squares, x, TC_SHAPE(tokens, of[WIDTH]), patches);
    return tc_hf_add_gemma_embedder(model, &model->outer.family->vision, x);
}

/* ---- mobilenetv5_300m_enc. Tensors are [channels, height, width]. ---- */

typedef struct {
    int stage, repeat;
    int64_t channels, expansion, stride;
    int64_t first_kernel, middle_kernel;   /* depthwise; 0 for none */
    bool fused;                            /* the expansion is a 3x3 convolution */
    int64_t heads, head_width, key_stride; /* of multi-query attention before it; 0 for none */
} mobile_block;

/* The two blocks in turn of stage 1 are counted together, which changes no size. */
static const mobile_block mobile_blocks[] = {
    {0, 1, 128, 4, 2, .fused = true},
    {0, 2, 128, 4, 1, .fused = true},
    {1, 1, 256, 6, 2, .first_kernel = 3, .middle_kernel = 5},
    {1, 2, 256, 4, 1, .first_kernel = 5},
    {1, 2, 256, 4, 1, .first_kernel = 3},
    {2, 1, 640, 6, 2, .first_kernel = 5, .middle_kernel = 5},
    {2, 7, 640, 4, 1, .first_kernel = 5},
    {2, 1, 640, 1, 1},
    {2, 14, 640, 2, 1, .heads = 12, .head_width = 64, .key_stride = 2},
    {3, 1, 1280, 6, 2, .first_kernel = 5, .middle_kernel = 5},
    {3, 19, 1280, 2, 1, .heads = 16, .head_width = 96, .key_stride = 1},
};

static int add_channel_norm(tc_builder *builder, const char *name, int x) {
    tc_shape shape = tc_builder_shape(builder, x);
    x = tc_add_simple(builder, TC_OP_VIEW, "pixels", x, TC_SHAPE(shape.dim[1], shape.dim[2], shape.dim[0]));
    return tc_add_simple(builder, TC_OP_VIEW, "channels", tc_add_norm(builder, name, x, TC_NORM_RMS, 1),
                         shape);
}

static int add_unit(tc_builder *builder, const char *name, int x, tc_hf_conv conv, bool activated) {
    conv.padding = conv.kernel - 1;
    x = add_channel_norm(builder, tc_hf_join(name, "bn").text,
                         tc_hf_add_conv(builder, tc_hf_join(name, "conv").text, x, conv));
    return activated ? tc_hf_add_activation(builder, tc_hf_join(name, "act").text, x, GELU_TANH) : x;
}

static int add_depthwise(tc_builder *builder, const char *name, int x, int64_t kernel, int64_t stride,
                         bool activated) {
    int64_t channels = tc_hf_rows(builder, x);
    return kernel ? add_unit(builder, name, x, (tc_hf_conv){channels, kernel, stride, .groups = channels},
                             activated)
                  : x;
}

static int add_pointwise(tc_builder *builder, const char *name, int x, int64_t outputs) {
    return tc_hf_add_conv(builder, name, x, (tc_hf_conv){outputs, 1, 1});
}

static int add_mobile_keys(tc_builder *builder, const char *name, int x, const mobile_block *block) {
    x = add_depthwise(builder, name, x, block->key_stride > 1 ? 3 : 0, block->key_stride, false);
    return add_pointwise(builder, tc_hf_join(name, "proj").text, x, block->head_width);
}

static int add_mobile_attention(tc_builder *builder, int x, const mobile_block *block, int64_t images) {
    int normed = add_channel_norm(builder, "norm", x);
    int queries = add_pointwise(builder, "attn.query.proj", normed, block->heads * block->head_width);
    int keys = add_mobile_keys(builder, "attn.key", normed, block),
        values = add_mobile_keys(builder, "attn.value", normed, block);
    tc_shape shape = tc_builder_shape(builder, queries);
    int64_t pixels = shape.dim[1] * shape.dim[2] / images;
    int y = tc_builder_add(builder,
                           &(tc_op){.kind = TC_OP_ATTENTION,
                                    .name = "attn",
                                    .shape = shape,
                                    .inputs = (int[]){queries, keys, values},
                                    .input_count = 3,
                                    .attention = {.groups = images,
                                                  .heads = block->heads,
                                                  .kv_heads = 1,
                                                  .key_width = block->head_width,
                                                  .value_width = block->head_width,
                                                  .queries = pixels,
                                                  .keys = pixels / block->key_stride / block->key_stride}});
    y = tc_hf_add_scale(builder, "layer_scale",
                        add_pointwise(builder, "attn.output.proj", y, block->channels), block->channels);
    return tc_add_elementwise(builder, "residual", x, y, false);
}

static int add_mobile_block(tc_builder *builder, int x, const mobile_block *block) {
    int64_t wide = tc_hf_rows(builder, x) * block->expansion;
    int y = add_depthwise(builder, "dw_start", x, block->first_kernel, 1, false);
    y = add_unit(builder, "pw_exp", y,
                 block->fused ? (tc_hf_conv){wide, 3, block->stride} : (tc_hf_conv){wide, 1, 1}, true);
    y = add_depthwise(builder, "dw_mid", y, block->middle_kernel, block->stride, true);
    y = add_unit(builder, "pw_proj", y, (tc_hf_conv){block->channels, 1, 1}, false);
    y = block->fused ? y : tc_hf_add_scale(builder, "layer_scale", y, block->channels);
    return block->stride == 1 ? tc_add_elementwise(builder, "residual", x, y, false) : y;
}

int tc_hf_add_gemma3n_images(tc_hf_model *model, const tc_hf_spec *vision) {
    enum { SIDE = 768, STEM = 64, FUSED_STAGE = 2, FUSION_EXPANSION = 2, OUTPUTS = 2048 };
    tc_builder *builder = model->builder;
    int x = tc_add_input(builder, "pixel_values", TC_SHAPE(3, model->images * SIDE, SIDE), false),
        finer = TC_NO_OP;
    x = add_unit(builder, "conv_stem", x, (tc_hf_conv){STEM, 3, 2, .bias = true}, true);
    for (const mobile_block *block = mobile_blocks; block < mobile_blocks + TC_COUNT_OF(mobile_blocks);
         block++) {
        char name[32];
        snprintf(name, sizeof name, "timm_model.blocks.%d", block->stage);
        tc_builder_begin_block(builder, (tc_block){.name = name, .repeat = block->repeat});
        x = add_mobile_block(
            builder, block->heads ? add_mobile_attention(builder, x, block, model->images) : x, block);
        tc_builder_end_block(builder);
        finer = block->stage == FUSED_STAGE ? x : finer;
    }
    tc_shape both = tc_builder_shape(builder, finer);
    both.dim[0] += tc_hf_rows(builder, x);
    x = tc_hf_add_concatenation(builder, "msfa.scales", finer, x, both);
    x = add_unit(builder, "msfa.ffn.pw_exp", x, (tc_hf_conv){FUSION_EXPANSION * both.dim[0], 1, 1}, true);
    x = add_unit(builder, "msfa.ffn.pw_proj", x, (tc_hf_conv){OUTPUTS, 1, 1}, false);
    x = tc_add_simple(builder, TC_OP_REDUCE, "msfa.pool", x,
                      TC_SHAPE(model->images * model->outer.of[IMAGE_TOKENS], OUTPUTS));
    x = tc_add_norm(builder, "msfa.norm", x, TC_NORM_RMS, 1);
    model->markers[0].rows = vision->of[VOCABULARY];
    return tc_hf_add_gemma_embedder(
        model, &model->outer.family->vision,
        tc_hf_add_features(builder, TC_OP_VIEW, "features", x, vision->of[WIDTH]));
}
