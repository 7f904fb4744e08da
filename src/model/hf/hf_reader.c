/* Hugging Face's config.json. */
#include "model/hf/model.h"

#include <stdio.h>
#include <string.h>

static bool sniff(const tc_model_file *file) {
    tc_hf_key key;
    return tc_hf_lookup(&key, file->json, "model_type architectures num_attention_heads n_head") != NULL;
}

/* Old configs have no model_type, but "BertForMaskedLM" begins with one. */
static const tc_hf_family *family_of_class(const char *class_name) {
    static const char *const marks[] = {"For", "LMHead", "WithLMHead", "Encoder", "Model"};
    const tc_hf_family *family = NULL;
    for (size_t i = 0; class_name && !family && i < TC_COUNT_OF(marks); i++) {
        const char *end = strstr(class_name, marks[i]);
        tc_hf_key stem;
        snprintf(stem.text, sizeof stem.text, "%.*s", end ? (int)(end - class_name) : 0, class_name);
        family = tc_hf_family_find(stem.text);
    }
    return family;
}

const tc_hf_family *tc_hf_family_of(tc_builder *builder, const json_t *config, const char *place,
                                    const char *fallback) {
    const char *name = json_string_value(json_object_get(config, "model_type"));
    name = name ? name : fallback;
    const tc_hf_family *family =
        name ? tc_hf_family_find(name) : family_of_class(tc_json_get_string(config, "architectures.0"));
    if (family) {
        return family;
    }
    builder->needs_trace = name && builder->status == TC_OK;
    const char *nearest = tc_hf_family_nearest(name ? name : "", config)->name;
    if (name) {
        tc_builder_fail(
            builder,
            "%smodel_type \"%.60s\" is not a family that traincast knows; the nearest is \"%s\". Give "
            "--treat-as %s to read it as that, or trace the model as FILE.py:FUNCTION",
            place, name, nearest, nearest);
    } else {
        tc_builder_fail(builder,
                        "the config has no model_type; its keys are nearest to those of \"%s\", so add "
                        "that or give --treat-as %s",
                        nearest, nearest);
    }
    return NULL;
}

static const tc_hf_family *choose_family(tc_builder *builder, const json_t *config, const char *treat_as) {
    if (!treat_as) {
        return tc_hf_family_of(builder, config, "", NULL);
    }
    const tc_hf_family *family = tc_hf_family_find(treat_as);
    const char *own = json_string_value(json_object_get(config, "model_type"));
    if (!family) {
        tc_builder_fail(builder, "treat_as is \"%.60s\", which is not a known family; the nearest is \"%s\"",
                        treat_as, tc_hf_family_nearest(treat_as, config)->name);
    } else if (own && !tc_same_name(own, treat_as)) {
        tc_note(builder->graph->notes,
                "The %.60s config is read as %s; whatever differs between the two is not counted.", own,
                family->name);
    }
    return family;
}

static bool read_text_part(tc_hf_model *model, const tc_hf_spec *outer) {
    tc_builder *builder = model->builder;
    const json_t *config = json_object_get(outer->config, "text_config");
    const tc_hf_family *family = tc_hf_family_of(builder, config, "text_config.", outer->family->text);
    if (family && family->form != TC_HF_TEXT) {
        tc_builder_fail(builder, "text_config.model_type is %s; it must be a decoder of text, such as %s",
                        family->name, outer->family->text);
    }
    if (!family || builder->status != TC_OK ||
        !tc_hf_spec_read(&model->spec, builder, family, config, "text_config.")) {
        return false;
    }
    int64_t *of = model->spec.of;
    /* Gemma 3's own key decides; LLaVA ties if either config says so. */
    of[TIED] = outer->of[TIED] || (!outer->of[IMAGE_TOKENS] && of[TIED]);
    of[LABELS] = outer->of[LABELS];
    of[LOGIT_CAP] = false;
    return true;
}

static bool read_specs(tc_hf_model *model, tc_hf_spec *outer, const tc_hf_family *family,
                       const json_t *config) {
    tc_builder *builder = model->builder;
    const json_t *text = json_object_get(config, "text_config");
    if (family->form == TC_HF_IMAGE_TOWER) {
        tc_builder_fail(builder,
                        "%s is read only as the vision_config of an image-text model; give --treat-as vit "
                        "for a model of about its size",
                        family->name);
        return false;
    }
    if (family->form == TC_HF_IMAGE_TEXT) {
        return tc_hf_spec_read(outer, builder, family, config, "") && read_text_part(model, outer);
    }
    if (json_is_object(text) || json_is_object(json_object_get(config, "vision_config"))) {
        tc_note(builder->graph->notes, "Only the text model is counted.");
    }
    return json_is_object(text) ? tc_hf_spec_read(&model->spec, builder, family, text, "text_config.")
                                : tc_hf_spec_read(&model->spec, builder, family, config, "");
}

static int add_body(tc_hf_model *model, tc_hf_form form, const tc_hf_spec *outer) {
    switch (form) {
    case TC_HF_TEXT_PAIR:
        return tc_hf_add_text_pair(model);
    case TC_HF_SPEECH:
        return tc_hf_add_speech(model);
    case TC_HF_IMAGE:
        return tc_hf_add_image(model);
    case TC_HF_IMAGE_TEXT:
        return tc_hf_add_image_text(model, outer);
    default:
        return tc_hf_add_text(model);
    }
}

static void state_facts(const tc_hf_model *model, const tc_hf_family *family) {
    tc_graph *graph = model->builder->graph;
    tc_json_set_string(graph->facts, "family", family->name);
    tc_json_set_string(graph->facts, "head", tc_hf_task_name(model->task));
    if (family->form == TC_HF_IMAGE_TEXT) {
        tc_json_set_number(graph->facts, "language_params",
                           tc_graph_counts(graph).params - tc_json_get_number(graph->facts, "vision_params"));
    }
}

static void read_config(tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    tc_hf_model model = {builder, args, .table = -1};
    tc_hf_spec outer = {0};
    const tc_hf_family *family = choose_family(builder, file->json, args->treat_as);
    if (!family || !read_specs(&model, &outer, family, file->json)) {
        return;
    }
    if (args->vocab_size) {
        model.spec.of[VOCABULARY] = args->vocab_size;
    }
    builder->graph->facts = json_object();
    tc_hf_choose_task(&model, file->json);
    if (builder->status == TC_OK) {
        tc_hf_add_head(&model, add_body(&model, family->form, &outer));
        state_facts(&model, family);
    }
}

const tc_reader tc_reader_hf = {"a Hugging Face config", sniff, read_config};
