/* The towers that take images of any size: Qwen's and Pixtral by patches, Llama's by tiles. */
#include "model/hf/towers.h"

#include <math.h>

/* LlamaFactory's default limit on an image's pixels is this squared. */
enum { USUAL_SIDE = 768 };

static int add_plain(tc_builder *builder, const char *name, int x, int64_t outputs) {
    return tc_add_linear(builder, name, x, outputs, false, TC_SPLIT_NONE);
}

/* Each square of `side` patches a side as one token. */
static int add_merged(tc_builder *builder, tc_op_kind kind, int x, int64_t side) {
    tc_shape shape = tc_builder_shape(builder, x);
    int64_t patches = tc_size_product(side, side);
    return tc_add_simple(builder, kind, "merged_patches", x,
                         TC_SHAPE(shape.dim[0] / patches, tc_size_product(shape.dim[1], patches)));
}

static int add_qwen_merger(tc_hf_model *model, const tc_hf_spec *vision, const char *module, int x,
                           bool norm_after) {
    tc_builder *builder = model->builder;
    const tc_hf_ffn_names *names = &vision->names->pooling_ffn;
    tc_hf_path norm = tc_hf_join(module, names->norm);
    x = norm_after ? x : tc_hf_add_norm(builder, vision, norm.text, x);
    x = add_merged(builder, TC_OP_VIEW, x, vision->of[MERGE_SIZE]);
    x = norm_after ? tc_hf_add_norm(builder, vision, norm.text, x) : x;
    x = tc_add_linear(builder, tc_hf_join(module, names->up).text, x, tc_builder_shape(builder, x).dim[1],
                      true, TC_SPLIT_COLUMNS);
    x = tc_hf_add_activation(builder, tc_hf_join(module, "act_fn").text, x, GELU);
    return tc_add_linear(builder, tc_hf_join(module, names->down).text, x, vision->of[OUTPUT_WIDTH], true,
                         TC_SPLIT_ROWS);
}

int tc_hf_add_qwen_images(tc_hf_model *model, const tc_hf_spec *vision) {
    tc_builder *builder = model->builder;
    tc_hf_spec tower = *vision;
    int64_t *of = tower.of, merge = of[MERGE_SIZE], unit = of[PATCH_SIZE] * merge;
    tc_shape size = tc_hf_image_size(model, USUAL_SIDE);
    /* The processor rounds each side to whole tokens. */
    int64_t rows = (int64_t)fmax(1, rint((double)size.dim[1] / (double)unit)),
            columns = (int64_t)fmax(1, rint((double)size.dim[2] / (double)unit));
    int x = tc_hf_add_patches(builder, &tower, (tc_hf_grid){model->images, rows * merge, columns * merge});
    of[SEQUENCES] = model->images;
    if (of[WINDOW_PIXELS]) {
        int64_t side = of[WINDOW] = of[WINDOW_PIXELS] > unit ? of[WINDOW_PIXELS] / unit : 1;
        of[WINDOWS] = tc_size_product(
            model->images, tc_size_product(tc_hf_divide_up(rows, side), tc_hf_divide_up(columns, side)));
    }
    if (of[LEARNED_POSITIONS] && (x = tc_hf_add_positions(builder, &tower, x)) != TC_NO_OP) {
        builder->graph->ops[x].in_place = true; /* they are cast to the patches' format, which stays */
    }
    int patches = tc_hf_add_stack(builder, &tower, tower.names->layers, x, TC_NO_OP);
    x = add_qwen_merger(model, &tower, "merger", patches, false);
    /* DeepStack: the features of a few earlier layers are added to the language model's first layers. */
    for (int64_t i = 0; i < of[TAPPED_LAYERS] && builder->status == TC_OK; i++) {
        x = tc_add_elementwise(builder, "deepstack_sum", x,
                               add_qwen_merger(model, &tower, "deepstack_merger_list", patches, true), false);
    }
    return x;
}

int tc_hf_add_pixtral_images(tc_hf_model *model, const tc_hf_spec *vision) {
    tc_builder *builder = model->builder;
    tc_hf_spec tower = *vision;
    int64_t *of = tower.of, merge = model->outer.of[MERGE_SIZE], unit = of[PATCH_SIZE] * merge;
    tc_shape size = tc_hf_image_size(model, USUAL_SIDE);
    /* The processor shrinks the longer side to IMAGE_SIZE, and rounds up to whole tokens. */
    double shrink = fmax(1, fmax((double)size.dim[1], (double)size.dim[2]) / (double)of[IMAGE_SIZE]);
    int64_t rows = tc_hf_divide_up((int64_t)fmax(1, (double)size.dim[1] / shrink), unit);
    int64_t columns = tc_hf_divide_up((int64_t)fmax(1, (double)size.dim[2] / shrink), unit);
    int x = tc_hf_add_patches(builder, &tower, (tc_hf_grid){model->images, rows * merge, columns * merge});
    of[SEQUENCES] = model->images;
    x = tc_hf_add_stack(builder, &tower, tower.names->layers, tc_hf_add_positions(builder, &tower, x),
                        TC_NO_OP);
    tc_hf_enter(model, model->outer.family->vision.projector);
    x = add_merged(builder, TC_OP_COPY, tc_hf_add_norm(builder, &tower, "norm", x), merge);
    x = add_plain(builder, "patch_merger.merging_layer", x, of[WIDTH]);
    return tc_hf_add_mlp_projector(model, x, tc_hf_rows(builder, x));
}

int tc_hf_add_llama4_images(tc_hf_model *model, const tc_hf_spec *vision) {
    enum { MOST_TILES = 16, SHUFFLE = 2 };
    tc_builder *builder = model->builder;
    const int64_t *of = vision->of;
    int64_t tile = of[IMAGE_SIZE], patch = of[PATCH_SIZE], side = tile / patch;
    tc_shape size = tc_hf_image_size(model, USUAL_SIDE);
    int64_t tiles = tc_size_product(tc_hf_divide_up(size.dim[1], tile), tc_hf_divide_up(size.dim[2], tile));
    /* An image of several tiles is also shrunk into one more. */
    tiles = model->images * ((tiles < MOST_TILES ? tiles : MOST_TILES) + (tiles > 1));
    int64_t patches = tc_size_product(tiles, side * side);
    int x = tc_add_input(builder, "pixel_values",
                         TC_SHAPE(patches, tc_size_product(of[CHANNELS], patch * patch)), false);
    x = tc_hf_add_image_stack(builder, vision, add_plain(builder, vision->names->tokens, x, of[WIDTH]),
                              tiles);
    x = tc_add_simple(builder, TC_OP_COPY, "pixel_shuffle", x,
                      TC_SHAPE(patches / SHUFFLE / SHUFFLE, of[FFN_WIDTH]));
    x = tc_hf_add_activation(builder, "vision_adapter.act",
                             add_plain(builder, "vision_adapter.mlp.fc1", x, of[ADAPTER_WIDTH]), GELU);
    x = tc_hf_add_features(builder, TC_OP_VIEW, "adapted", x, of[ADAPTER_OUTPUTS]);
    x = tc_hf_add_activation(builder, "vision_adapter.act",
                             add_plain(builder, "vision_adapter.mlp.fc2", x, of[ADAPTER_OUTPUTS]), GELU);
    tc_hf_enter(model, model->outer.family->vision.projector);
    return add_plain(builder, "linear_1",
                     tc_hf_add_features(builder, TC_OP_VIEW, "features", x, of[OUTPUT_WIDTH]),
                     model->spec.of[WIDTH]);
}

/* A gated table with a row for each tile of each arrangement of tiles, and for none. */
static int add_tile_table(tc_builder *builder, const tc_hf_spec *vision, const char *name, int x,
                          int64_t rows_a_tile) {
    enum { USUAL_ARRANGEMENTS = 8 };
    const json_t *listed = json_object_get(vision->config, "supported_aspect_ratios");
    int64_t arrangements = json_is_array(listed) ? (int64_t)json_array_size(listed) : USUAL_ARRANGEMENTS;
    tc_builder_weight(builder, TC_SHAPE(1));
    return tc_hf_add_table(builder, name, x,
                           tc_size_product((arrangements + 1) * vision->of[TILES], rows_a_tile), false);
}

/* Llama 3.2 Vision pads every image to the most tiles, and each tile to a multiple of 8 patches. */
int tc_hf_add_mllama_images(tc_hf_model *model, const tc_hf_spec *vision) {
    enum { PATCH_MULTIPLE = 8 };
    tc_builder *builder = model->builder;
    tc_hf_spec tower = *vision;
    int64_t *of = tower.of;
    tc_hf_grid grid = {model->images * of[TILES], of[IMAGE_SIZE] / of[PATCH_SIZE],
                       of[IMAGE_SIZE] / of[PATCH_SIZE]};
    int64_t patches = grid.rows * grid.columns + 1,
            padded = tc_hf_divide_up(patches, PATCH_MULTIPLE) * PATCH_MULTIPLE;
    int x = add_tile_table(builder, vision, "pre_tile_positional_embedding",
                           tc_hf_add_patches(builder, vision, grid), 1);
    x = tc_hf_add_class_tokens(builder, vision, x, grid.images);
    x = tc_hf_add_table(builder, "gated_positional_embedding.embedding", x, patches, false);
    x = add_tile_table(builder, vision, "gated_positional_embedding.tile_embedding", x, patches);
    x = tc_hf_add_norm(builder, vision, "layernorm_pre", x);
    x = tc_add_simple(builder, TC_OP_COPY, "padding", x,
                      TC_SHAPE(tc_size_product(grid.images, padded), of[WIDTH]));
    of[SEQUENCES] = model->images;
    int local = tc_hf_add_stack(builder, &tower, "transformer.layers", x, TC_NO_OP);
    of[LAYERS] = of[GLOBAL_LAYERS];
    of[BRANCH_GATE] = of[NO_FINAL_NORM] = true;
    x = add_tile_table(builder, vision, "post_tile_positional_embedding", local, 1);
    x = tc_hf_add_stack(builder, &tower, "global_transformer.layers", x, TC_NO_OP);
    x = tc_hf_add_concatenation(builder, "features", x, local,
                                TC_SHAPE(tc_size_product(grid.images, patches), of[OUTPUT_WIDTH]));
    tc_builder_enter(builder, model->task == TC_HF_BARE ? "" : "model", NULL);
    return tc_add_linear(builder, model->outer.family->vision.projector, x, model->spec.of[WIDTH], true,
                         TC_SPLIT_NONE);
}
