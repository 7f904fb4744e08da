/* CLIP and SigLIP: an image's vector against a text's; or a classifier on the tower alone. */
#include "model/hf/towers.h"

static int add_token(tc_builder *builder, int x) {
    tc_shape shape = tc_builder_shape(builder, x);
    return tc_add_simple(builder, TC_OP_SLICE, "pooled_token", x, TC_SHAPE(1, shape.dim[1]));
}

static int add_unit_vector(tc_builder *builder, int x) {
    return tc_add_norm(builder, "unit_length", x, TC_NORM_RMS, 0);
}

static int add_projection(tc_hf_model *model, const char *name, int x) {
    tc_builder_enter(model->builder, "", NULL);
    int64_t width = model->outer.of[OUTPUT_WIDTH];
    return add_unit_vector(model->builder,
                           width ? tc_add_linear(model->builder, name, x, width, false, TC_SPLIT_NONE) : x);
}

static void add_classifier(tc_hf_model *model, const tc_hf_spec *vision, int x) {
    tc_builder *builder = model->builder;
    tc_hf_leave_pooling_head(builder, vision, x);
    tc_builder_enter(builder, "", NULL);
    x = tc_add_simple(builder, TC_OP_REDUCE, "patch_mean", x, TC_SHAPE(vision->of[WIDTH]));
    if ((x = tc_add_linear(builder, "classifier", x, model->spec.of[LABELS], true, TC_SPLIT_NONE)) !=
        TC_NO_OP) {
        builder->graph->ops[x].linear.head = true;
    }
}

static void add_similarity(tc_hf_model *model, const tc_hf_spec *vision, int x) {
    tc_builder *builder = model->builder;
    const tc_hf_spec *text = &model->spec;
    bool sigmoid = !model->outer.of[OUTPUT_WIDTH];
    int image = add_projection(model, "visual_projection",
                               vision->of[POOLING_HEAD] ? tc_hf_add_pooling_head(builder, vision, x)
                                                        : add_token(builder, x));
    tc_builder_enter(builder, "text_model", "text_model");
    x = tc_hf_add_tokens(builder, text, tc_hf_add_ids(model, text, "input_ids"), &model->table);
    x = add_token(builder, tc_hf_add_stack(builder, text, text->names->layers,
                                           tc_hf_add_positions(builder, text, x), TC_NO_OP));
    x = sigmoid ? tc_add_linear(builder, text->names->pooler, x, text->of[POOLER_WIDTH], true, TC_SPLIT_NONE)
                : x;
    x = add_projection(model, "text_projection", x);
    x = tc_hf_add_matmul(builder, "similarity", x, image, TC_SHAPE(1), tc_builder_shape(builder, x).dim[1]);
    x = tc_hf_add_scale(builder, "logit_scale", x, 1);
    if (sigmoid) {
        tc_add_elementwise(builder, "logits", x, tc_hf_add_parameter(builder, "logit_bias", TC_SHAPE(1)),
                           false);
    }
}

void tc_hf_add_contrastive(tc_hf_model *model) {
    tc_builder *builder = model->builder;
    const tc_hf_tower *tower = &model->outer.family->vision;
    tc_hf_spec vision;
    json_t *config = tc_hf_read_part(&vision, model, "vision_config", tower->family, tower->usual);
    if (!config) {
        return;
    }
    tc_hf_choose_task(model, model->outer.config);
    tc_builder_enter(builder, tower->module, tower->module);
    int x = tc_hf_add_sized_image(model, &vision);
    json_t *facts = builder->graph->facts;
    bool classifies = model->task == TC_HF_CLASSIFY;
    json_object_set_new(facts, "towers", json_pack("{s[s]}", "vision", tower->module));
    tc_json_set_string(facts, "head", classifies ? tc_hf_task_name(model->task) : "contrastive");
    (classifies ? add_classifier : add_similarity)(model, &vision, x);
    json_decref(config);
}
