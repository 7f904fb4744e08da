/* The bodies of models of images, alone or before a language model. */
#include "model/hf/model.h"

#include <string.h>

static int add_patches(tc_builder *builder, const tc_hf_spec *spec, tc_shape image) {
    const int64_t *of = spec->of;
    int64_t patch = of[PATCH_SIZE], rows = image.dim[1] / patch, columns = image.dim[2] / patch;
    int x = tc_add_input(builder, "pixel_values", image, false);
    tc_op op = {.kind = TC_OP_CONV,
                .name = spec->names->tokens,
                .shape = TC_SHAPE(of[WIDTH], rows, columns),
                .inputs = &x,
                .input_count = 1,
                .window = {.axes = 2, .kernel = {patch, patch}, .stride = {patch, patch}, .groups = 1}};
    op.weights[op.weight_count++] =
        tc_builder_weight(builder, TC_SHAPE(of[WIDTH], image.dim[0], patch, patch));
    if (of[PATCH_BIAS]) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(of[WIDTH]));
    }
    x = tc_builder_add(builder, &op);
    return x == TC_NO_OP
               ? x
               : tc_add_simple(builder, TC_OP_VIEW, "patches", x, TC_SHAPE(rows * columns, of[WIDTH]));
}

static int add_image_stack(tc_builder *builder, const tc_hf_spec *spec, int x) {
    tc_hf_spec tower = *spec;
    int64_t side = spec->of[IMAGE_SIZE] / spec->of[PATCH_SIZE], width = spec->of[WIDTH];
    if (spec->of[CLASS_TOKEN]) {
        int token = tc_hf_add_parameter(builder, "cls_token", TC_SHAPE(1, width));
        x = tc_hf_add_concatenation(builder, "tokens", x, token,
                                    TC_SHAPE(tc_builder_shape(builder, x).dim[0] + 1, width));
    }
    tower.of[LEARNED_POSITIONS] = true;
    tower.of[POSITIONS] = side * side + spec->of[CLASS_TOKEN];
    return tc_hf_add_stack(builder, &tower, spec->names->layers, tc_hf_add_positions(builder, &tower, x),
                           TC_NO_OP);
}

static tc_shape own_image(const tc_hf_spec *spec) {
    return TC_SHAPE(spec->of[CHANNELS], spec->of[IMAGE_SIZE], spec->of[IMAGE_SIZE]);
}

int tc_hf_add_image(tc_hf_model *model) {
    tc_builder *builder = model->builder;
    const tc_hf_spec *spec = &model->spec;
    tc_shape image = model->args->input.rank ? model->args->input : own_image(spec);
    int64_t patch = spec->of[PATCH_SIZE], size = spec->of[IMAGE_SIZE];
    if (image.rank != 3 || image.dim[1] < patch || image.dim[2] < patch) {
        return tc_builder_fail(
            builder,
            "input must be channels,height,width with sides of at least %lld, such as %lld,%lld,%lld",
            (long long)patch, (long long)spec->of[CHANNELS], (long long)size, (long long)size);
    }
    if (image.dim[1] != size || image.dim[2] != size) {
        tc_note(builder->graph->notes, "The positions for images of %lld pixels a side are interpolated.",
                (long long)size);
    }
    if (model->args->seq_len || model->args->vocab_size) {
        tc_note(builder->graph->notes, "seq_len and vocab_size do not apply: input sets an image's patches.");
    }
    builder->graph->input = image;
    int x = add_patches(builder, spec, image);
    if (model->task == TC_HF_RESTORE_IMAGE) {
        int mask = tc_hf_add_parameter(builder, "mask_token", TC_SHAPE(1, spec->of[WIDTH]));
        x = tc_add_elementwise(builder, "masking", x, mask, false);
    }
    return add_image_stack(builder, spec, x);
}

/* SigLIP's attention pool: a probe, four projections, a norm and a feed-forward. The projector reads the
 * patches instead. */
static void declare_idle_pooling_head(tc_builder *builder, const tc_hf_spec *vision) {
    enum { PROJECTIONS = 4, VECTORS = 1 + PROJECTIONS + 2 + 1 };
    int64_t width = vision->of[WIDTH], inner = vision->of[FFN_WIDTH];
    tc_builder_weight(builder, TC_SHAPE(PROJECTIONS * width + 2 * inner + VECTORS, width));
    tc_builder_weight(builder, TC_SHAPE(inner));
}

/* Gemma 3 averages the patches down to a fixed number of tokens. */
static int add_pooling_projector(tc_hf_model *model, const tc_hf_spec *outer, int x, int64_t width) {
    tc_builder *builder = model->builder;
    x = tc_add_simple(builder, TC_OP_REDUCE, "multi_modal_projector.avg_pool", x,
                      TC_SHAPE(outer->of[IMAGE_TOKENS], width));
    x = tc_add_norm(builder, "multi_modal_projector.mm_soft_emb_norm", x, TC_NORM_RMS, 1);
    int weight = tc_hf_add_parameter(builder, "multi_modal_projector.mm_input_projection_weight",
                                     TC_SHAPE(width, model->spec.of[WIDTH]));
    return tc_builder_add(builder, &(tc_op){.kind = TC_OP_MATMUL,
                                            .name = "multi_modal_projector.projection",
                                            .shape = TC_SHAPE(outer->of[IMAGE_TOKENS], model->spec.of[WIDTH]),
                                            .inputs = (int[]){x, weight},
                                            .input_count = 2,
                                            .matmul_depth = width});
}

/* LLaVA joins the features of one or more layers, and usually drops the first token. */
static int add_mlp_projector(tc_hf_model *model, const tc_hf_spec *outer, int x, int64_t width) {
    tc_builder *builder = model->builder;
    size_t layers = json_array_size(json_object_get(outer->config, "vision_feature_layer"));
    const char *strategy = tc_json_get_string(outer->config, "vision_feature_select_strategy");
    int64_t tokens = tc_builder_shape(builder, x).dim[0] - !(strategy && strcmp(strategy, "full") == 0);
    bool bias = outer->of[PROJECTOR_BIAS];
    x = tc_add_simple(builder, TC_OP_COPY, "image_features", x,
                      TC_SHAPE(tokens, width * (layers ? (int64_t)layers : 1)));
    x = tc_add_linear(builder, "multi_modal_projector.linear_1", x, model->spec.of[WIDTH], bias,
                      TC_SPLIT_NONE);
    x = tc_hf_add_activation(builder, "multi_modal_projector.act", x, outer->of[ACTIVATION]);
    return tc_add_linear(builder, "multi_modal_projector.linear_2", x, model->spec.of[WIDTH], bias,
                         TC_SPLIT_NONE);
}

/* Returns the config that the spec borrows, which is the caller's to release, or NULL after a failure. */
static json_t *read_vision(tc_hf_spec *vision, tc_builder *builder, const tc_hf_spec *outer) {
    json_t *config = json_object_get(outer->config, "vision_config");
    if (json_is_object(config)) {
        json_incref(config);
    } else {
        tc_json_parse(&config, outer->family->usual_vision, "usual_vision", 1, NULL);
        tc_note(builder->graph->notes,
                "The config has no vision_config, so the tower is the %s family's usual one.",
                outer->family->name);
    }
    const tc_hf_family *family = tc_hf_family_of(builder, config, "vision_config.", outer->family->vision);
    if (family && family->form != TC_HF_IMAGE_TOWER) {
        tc_builder_fail(builder,
                        "vision_config.model_type is %s; it must be clip_vision_model or siglip_vision_model",
                        family->name);
    }
    if (!family || builder->status != TC_OK ||
        !tc_hf_spec_read(vision, builder, family, config, "vision_config.")) {
        json_decref(config);
        return NULL;
    }
    return config;
}

static void note_image(tc_hf_model *model, int64_t image_tokens) {
    tc_graph *graph = model->builder->graph;
    tc_note(
        graph->notes,
        "Each sample has one image, whose %lld tokens are part of seq_len, and the vision tower is trained "
        "like the text model. For text alone, give --treat-as %s.",
        (long long)image_tokens, model->spec.family->name);
    if (graph->tokens <= image_tokens) {
        tc_note(graph->notes, "seq_len is too short for that image and any text: a real sample is longer.");
    }
}

/* From the pixels to the tokens that stand for them. */
static int add_tower(tc_hf_model *model, const tc_hf_spec *outer, const tc_hf_spec *vision) {
    tc_builder *builder = model->builder;
    tc_shape image = own_image(vision), asked = model->args->input;
    if (asked.rank > 1 &&
        (asked.rank != image.rank || memcmp(asked.dim, image.dim, 3 * sizeof *image.dim) != 0)) {
        return tc_builder_fail(builder,
                               "input must be %lld,%lld,%lld: this model resizes every image to that",
                               (long long)image.dim[0], (long long)image.dim[1], (long long)image.dim[2]);
    }
    int x = add_image_stack(builder, vision, add_patches(builder, vision, image));
    if (vision->of[POOLING_HEAD]) {
        declare_idle_pooling_head(builder, vision);
    }
    return (outer->of[IMAGE_TOKENS] ? add_pooling_projector : add_mlp_projector)(model, outer, x,
                                                                                 vision->of[WIDTH]);
}

int tc_hf_add_image_text(tc_hf_model *model, const tc_hf_spec *outer) {
    tc_builder *builder = model->builder;
    const tc_hf_spec *text = &model->spec;
    tc_hf_spec vision;
    json_t *vision_config = read_vision(&vision, builder, outer);
    int seen = vision_config ? add_tower(model, outer, &vision) : TC_NO_OP;
    json_decref(vision_config);
    tc_json_set_number(builder->graph->facts, "vision_params", tc_graph_counts(builder->graph).params);
    int x = tc_hf_add_tokens(builder, text, tc_hf_add_ids(model, text, "input_ids"), &model->table);
    x = tc_hf_add_concatenation(builder, "merged_tokens", x, seen, tc_builder_shape(builder, x));
    note_image(model, tc_builder_shape(builder, seen).dim[0]);
    return tc_hf_add_stack(builder, text, text->names->layers, tc_hf_add_positions(builder, text, x),
                           TC_NO_OP);
}
