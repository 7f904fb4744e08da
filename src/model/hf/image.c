/* Stacks over patches: alone, or as the towers of LLaVA and Gemma 3. */
#include "model/hf/towers.h"

#include "base/notes.h"

#include <string.h>

int tc_hf_add_patches(tc_builder *builder, const tc_hf_spec *spec, tc_hf_grid grid) {
    const int64_t *of = spec->of;
    int64_t patch = of[PATCH_SIZE], rows = tc_size_product(grid.images, grid.rows);
    int64_t channels = of[CHANNELS] * (of[PATCH_FRAMES] ? of[PATCH_FRAMES] : 1);
    int x = tc_add_input(builder, "pixel_values",
                         TC_SHAPE(channels, tc_size_product(rows, patch), grid.columns * patch), false);
    x = tc_hf_add_conv(builder, spec->names->tokens, x,
                       (tc_hf_conv){of[WIDTH], patch, patch, .bias = of[PATCH_BIAS]});
    return tc_add_simple(builder, TC_OP_VIEW, "patches", x,
                         TC_SHAPE(tc_size_product(rows, grid.columns), of[WIDTH]));
}

int tc_hf_add_class_tokens(tc_builder *builder, const tc_hf_spec *spec, int x, int64_t images) {
    int token = tc_hf_add_parameter(builder, "cls_token", TC_SHAPE(1, spec->of[WIDTH]));
    return tc_hf_add_concatenation(builder, "tokens", x, token,
                                   TC_SHAPE(tc_hf_rows(builder, x) + images, spec->of[WIDTH]));
}

int tc_hf_add_image_stack(tc_builder *builder, const tc_hf_spec *spec, int x, int64_t images) {
    tc_hf_spec tower = *spec;
    int64_t side = spec->of[IMAGE_SIZE] / spec->of[PATCH_SIZE];
    x = spec->of[CLASS_TOKEN] ? tc_hf_add_class_tokens(builder, spec, x, images) : x;
    tower.of[LEARNED_POSITIONS] = true;
    tower.of[POSITIONS] = side * side + spec->of[CLASS_TOKEN];
    tower.of[SEQUENCES] = images;
    return tc_hf_add_stack(builder, &tower, spec->names->layers, tc_hf_add_positions(builder, &tower, x),
                           TC_NO_OP);
}

int tc_hf_add_sized_image(tc_hf_model *model, const tc_hf_spec *spec) {
    tc_builder *builder = model->builder;
    int64_t patch = spec->of[PATCH_SIZE], size = spec->of[IMAGE_SIZE];
    tc_shape image = model->args->input.rank ? model->args->input : TC_SHAPE(spec->of[CHANNELS], size, size);
    if (image.rank != 3 || image.dim[1] < patch || image.dim[2] < patch) {
        return tc_builder_fail(
            builder,
            "input must be channels,height,width with sides of at least %lld, such as %lld,%lld,%lld",
            (long long)patch, (long long)spec->of[CHANNELS], (long long)size, (long long)size);
    }
    if (image.dim[1] != size || image.dim[2] != size) {
        tc_note_detail(builder->graph->notes,
                       "The positions for images of %lld pixels a side are interpolated.", (long long)size);
    }
    builder->graph->input = image;
    tc_hf_spec own = *spec;
    own.of[CHANNELS] = image.dim[0];
    int x = tc_hf_add_patches(builder, &own, (tc_hf_grid){1, image.dim[1] / patch, image.dim[2] / patch});
    if (model->task == TC_HF_RESTORE_IMAGE) {
        int mask = tc_hf_add_parameter(builder, "mask_token", TC_SHAPE(1, spec->of[WIDTH]));
        x = tc_add_elementwise(builder, "masking", x, mask, false);
    } else if (spec->of[MASK_TOKEN]) {
        tc_builder_weight(builder, TC_SHAPE(spec->of[WIDTH]));
    }
    return tc_hf_add_image_stack(builder, spec, x, 1);
}

int tc_hf_add_image(tc_hf_model *model) {
    if (model->args->seq_len || model->args->vocab_size) {
        tc_note(model->builder->graph->notes,
                "seq_len and vocab_size do not apply: input sets an image's patches.");
    }
    return tc_hf_add_sized_image(model, &model->spec);
}

int tc_hf_add_pooling_head(tc_builder *builder, const tc_hf_spec *spec, int x) {
    int probe = tc_hf_add_parameter(builder, "head.probe", TC_SHAPE(1, spec->of[WIDTH]));
    x = tc_hf_add_cross_attention(builder, spec, probe, x);
    int fed = tc_hf_add_dense(builder, spec, &spec->names->pooling_ffn,
                              tc_hf_add_norm(builder, spec, "head.layernorm", x), spec->of[FFN_WIDTH]);
    return tc_add_elementwise(builder, "head.residual", x, fed, false);
}

void tc_hf_leave_pooling_head(tc_builder *builder, const tc_hf_spec *spec, int x) {
    if (spec->of[POOLING_HEAD]) {
        tc_builder_mark start = tc_builder_here(builder);
        tc_hf_add_pooling_head(builder, spec, x);
        tc_builder_leave_idle(builder, start);
    }
}

/* The projector reads the patches, and not what SigLIP pools them to. */
static int add_fixed_tower(tc_hf_model *model, const tc_hf_spec *vision) {
    tc_builder *builder = model->builder;
    tc_hf_grid grid = tc_hf_fixed_grid(model, vision);
    int x = tc_hf_add_image_stack(builder, vision, tc_hf_add_patches(builder, vision, grid), grid.images);
    tc_hf_leave_pooling_head(builder, vision, x);
    tc_hf_enter(model, model->outer.family->vision.projector);
    return x;
}

/* Gemma 3 averages the patches down to a fixed number of tokens. */
int tc_hf_add_gemma3_images(tc_hf_model *model, const tc_hf_spec *vision) {
    tc_builder *builder = model->builder;
    int64_t width = vision->of[WIDTH], outputs = model->spec.of[WIDTH];
    int x = add_fixed_tower(model, vision);
    x = tc_add_simple(builder, TC_OP_REDUCE, "avg_pool", x,
                      TC_SHAPE(model->images * model->outer.of[IMAGE_TOKENS], width));
    x = tc_add_norm(builder, "mm_soft_emb_norm", x, TC_NORM_RMS, 1);
    return tc_hf_add_product(builder, "mm_input_projection_weight", x,
                             tc_builder_weight(builder, TC_SHAPE(width, outputs)), outputs);
}

int tc_hf_add_mlp_projector(tc_hf_model *model, int x, int64_t tokens) {
    tc_builder *builder = model->builder;
    const tc_hf_spec *outer = &model->outer;
    size_t layers = json_array_size(json_object_get(outer->config, "vision_feature_layer"));
    tc_shape shape = tc_builder_shape(builder, x);
    bool bias = outer->of[PROJECTOR_BIAS];
    x = tc_add_simple(builder, TC_OP_COPY, "image_features", x,
                      TC_SHAPE(tokens, shape.dim[1] * (layers ? (int64_t)layers : 1)));
    x = tc_add_linear(builder, "linear_1", x, model->spec.of[WIDTH], bias, TC_SPLIT_NONE);
    x = tc_hf_add_activation(builder, "act", x, outer->of[ACTIVATION]);
    return tc_add_linear(builder, "linear_2", x, model->spec.of[WIDTH], bias, TC_SPLIT_NONE);
}

/* LLaVA usually drops each image's first token. */
int tc_hf_add_llava_images(tc_hf_model *model, const tc_hf_spec *vision) {
    const char *strategy = tc_json_get_string(model->outer.config, "vision_feature_select_strategy");
    int x = add_fixed_tower(model, vision);
    bool keeps_first = strategy && strcmp(strategy, "full") == 0;
    return tc_hf_add_mlp_projector(model, x,
                                   tc_hf_rows(model->builder, x) - (keeps_first ? 0 : model->images));
}
