/* A language model behind towers for images and sounds. A tower that the job gives nothing is still loaded.
 */
#include "model/hf/towers.h"

#include "base/notes.h"

#include <string.h>

void tc_hf_enter(tc_hf_model *model, const char *module) {
    bool nested = model->task != TC_HF_BARE && !model->outer.of[PARTS_AT_TOP];
    tc_builder_enter(model->builder, nested ? tc_hf_join("model", module).text : module, module);
}

static bool runs_images(const tc_hf_model *model) {
    const tc_model_args *args = model->args;
    return args->images || (!args->text_only && (args->input.rank > 1 || model->outer.of[USUAL_IMAGES]));
}

tc_shape tc_hf_image_size(tc_hf_model *model, int64_t usual) {
    if (model->args->input.rank == 3) {
        return model->args->input;
    }
    if (runs_images(model)) {
        tc_note_default(model->builder->graph->notes, "input",
                        "input is not given, so an image is %lld pixels a side.", (long long)usual);
    }
    return TC_SHAPE(3, usual, usual);
}

tc_hf_grid tc_hf_fixed_grid(tc_hf_model *model, const tc_hf_spec *vision) {
    int64_t size = vision->of[IMAGE_SIZE], side = size / vision->of[PATCH_SIZE];
    if (model->args->input.rank == 3) {
        tc_note_detail(model->builder->graph->notes, "This model resizes every image to %lld pixels a side.",
                       (long long)size);
    }
    return (tc_hf_grid){model->images, side, side};
}

static void name_module(json_t *facts, const char *role, const char *module) {
    json_t *towers = json_object_get(facts, "towers");
    if (!towers) {
        json_object_set_new(facts, "towers", towers = json_object());
    }
    if (!json_object_get(towers, role)) {
        json_object_set_new(towers, role, json_array());
    }
    json_array_append_new(json_object_get(towers, role), json_string(module));
}

/* `role` is "vision" or "audio". Returns TC_NO_OP if the config has no such tower. */
static int add_tower(tc_hf_model *model, const tc_hf_tower *tower, const char *role) {
    tc_builder *builder = model->builder;
    bool vision = tower == &model->outer.family->vision;
    tc_hf_spec spec;
    json_t *config = tower->add ? tc_hf_read_part(&spec, model, vision ? "vision_config" : "audio_config",
                                                  tower->family, tower->usual)
                                : NULL;
    if (!config) {
        return TC_NO_OP;
    }
    double before = tc_graph_counts(builder->graph).params;
    tc_hf_enter(model, tower->module);
    int x = tower->add(model, &spec);
    json_t *facts = builder->graph->facts;
    tc_json_set_number(facts, vision ? "vision_params" : "audio_params",
                       tc_graph_counts(builder->graph).params - before);
    name_module(facts, role, tower->module);
    name_module(facts, "projector", tower->projector);
    json_decref(config);
    return x;
}

static void take_tokens(tc_hf_model *model, const char *fact, int64_t tokens) {
    int64_t asked = tc_hf_asked_tokens(model);
    model->tokens_taken += tokens;
    tc_json_set_number(model->builder->graph->facts, fact, (double)tokens);
    if (asked && asked < model->tokens_taken) {
        tc_builder_fail(model->builder,
                        "a sample's images and sound become %lld tokens, which are part of seq_len, but that "
                        "is %lld; raise it, or give fewer or smaller ones",
                        (long long)model->tokens_taken, (long long)asked);
    }
}

static int add_images(tc_hf_model *model) {
    tc_builder *builder = model->builder;
    const tc_model_args *args = model->args;
    json_t *notes = builder->graph->notes;
    bool given = args->images || (args->input.rank > 1 && !args->text_only);
    model->images = args->images ? args->images : 1;
    tc_builder_mark start = tc_builder_here(builder);
    int x = add_tower(model, &model->outer.family->vision, "vision");
    if (x == TC_NO_OP) {
        return given ? tc_builder_fail(
                           builder, "images are given, but the config has no vision_config; leave them out")
                     : x;
    }
    int64_t tokens = tc_hf_list(&model->spec, CROSS_LAYERS) ? 0 : tc_hf_rows(builder, x),
            asked = tc_hf_asked_tokens(model);
    if (!given && !(runs_images(model) && (!asked || asked >= tokens))) {
        tc_builder_leave_idle(builder, start);
        if (runs_images(model)) {
            tc_note(notes,
                    "A sample is taken to be text alone, since seq_len is below an image's %lld tokens.",
                    (long long)tokens);
        } else if (!args->text_only) {
            tc_note_default(
                notes, "images",
                "A sample is text alone, so the vision tower is loaded but does not run; images adds them.");
        }
        return TC_NO_OP;
    }
    if (!args->images) {
        tc_note_default(notes, "images",
                        "Each sample has one image; images changes that, and 0 is text alone.");
    }
    if (tokens) {
        tc_note_detail(notes, "A sample's images become %lld tokens, which are part of seq_len.",
                       (long long)tokens);
    }
    take_tokens(model, "image_tokens", tokens);
    model->spec.of[MASKED] = model->spec.of[IMAGES_SEE_AHEAD];
    return x;
}

static int add_sound(tc_hf_model *model) {
    tc_builder *builder = model->builder;
    bool given = model->args->audio_seconds > 0;
    model->audio_seconds = given ? model->args->audio_seconds : 1;
    tc_builder_mark start = tc_builder_here(builder);
    int x = add_tower(model, &model->outer.family->audio, "audio");
    if (!given) {
        tc_builder_leave_idle(builder, start);
        return TC_NO_OP;
    }
    if (x == TC_NO_OP) {
        return tc_builder_fail(builder,
                               "audio_seconds is given, but the config has no audio_config; leave it out");
    }
    tc_note_detail(builder->graph->notes, "A sample's sound becomes %lld tokens, which are part of seq_len.",
                   (long long)tc_hf_rows(builder, x));
    take_tokens(model, "audio_tokens", tc_hf_rows(builder, x));
    return x;
}

static int merge(tc_builder *builder, int x, int other) {
    return other == TC_NO_OP
               ? x
               : tc_hf_add_concatenation(builder, "merged_tokens", x, other, tc_builder_shape(builder, x));
}

/* Gemma 3n's towers each have a few tokens of their own, and look one up for every position. */
static int add_marker_tokens(tc_hf_model *model, const tc_hf_tower *tower, int ids, int x) {
    tc_builder *builder = model->builder;
    const tc_hf_markers *markers = &model->markers[tower == &model->outer.family->audio];
    if (!markers->rows) {
        return x;
    }
    int64_t tokens = tc_hf_rows(builder, ids);
    tc_hf_enter(model, tower->projector);
    int found = tc_builder_add(builder, &(tc_op){.kind = TC_OP_EMBEDDING,
                                                 .name = "embedding",
                                                 .shape = TC_SHAPE(tokens, markers->width),
                                                 .inputs = &ids,
                                                 .input_count = 1,
                                                 .weights = {markers->table},
                                                 .weight_count = 1});
    found = tc_add_norm(builder, "hard_embedding_norm", found, TC_NORM_RMS, 1);
    found =
        tc_hf_add_product(builder, "embedding_projection", found, markers->projection, model->spec.of[WIDTH]);
    return merge(builder, x, tc_add_norm(builder, "embedding_post_projection_norm", found, TC_NORM_RMS, 0));
}

static void enter_text(tc_hf_model *model) {
    if (model->outer.of[PARTS_AT_TOP]) {
        tc_builder_enter(model->builder, "language_model.model", "language_model");
    } else {
        tc_hf_enter(model, "language_model");
    }
}

int tc_hf_add_image_text(tc_hf_model *model) {
    tc_builder *builder = model->builder;
    const tc_hf_family *family = model->outer.family;
    const tc_hf_spec *text = &model->spec;
    const char *class_name = tc_json_get_string(model->outer.config, "architectures.0");
    if (class_name && tc_ends_with(class_name, "ForCausalLM")) {
        tc_note_detail(builder->graph->notes, "%.80s loads only the text model.", class_name);
        return tc_hf_add_text(model);
    }
    const tc_shape *input = &model->args->input;
    if (input->rank > 1 && (input->rank != 3 || input->dim[0] != 3)) {
        return tc_builder_fail(builder, "input must be an image's 3,height,width; seq_len gives the tokens");
    }
    builder->graph->input = *input;
    int seen = add_images(model), heard = add_sound(model);
    bool attends = tc_hf_list(text, CROSS_LAYERS);
    enter_text(model);
    int ids = tc_hf_add_ids(model, text, "input_ids"),
        x = tc_hf_add_tokens(builder, text, ids, &model->table);
    x = add_marker_tokens(model, &family->audio, ids, add_marker_tokens(model, &family->vision, ids, x));
    if (model->markers[0].rows) {
        enter_text(model);
    }
    x = merge(builder, merge(builder, x, attends ? TC_NO_OP : seen), heard);
    return tc_hf_add_stack(builder, text, text->names->layers, tc_hf_add_positions(builder, text, x),
                           attends ? seen : TC_NO_OP);
}
