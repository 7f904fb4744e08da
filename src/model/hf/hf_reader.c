/* Hugging Face's config.json. */
#include "model/hf/model.h"

#include "base/notes.h"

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
    if (!family && name) {
        tc_hf_beyond_rows(builder, "%smodel_type \"%.60s\" is not a built-in family", place, name);
    } else if (!family) {
        tc_builder_fail(
            builder,
            "the config has no model_type; add the one that transformers has for it, such as \"llama\"");
    }
    return family;
}

static const tc_hf_family *choose_family(tc_builder *builder, const json_t *config, const char *treat_as) {
    if (!treat_as) {
        return tc_hf_family_of(builder, config, "", NULL);
    }
    const tc_hf_family *family = tc_hf_family_find(treat_as);
    const char *own = json_string_value(json_object_get(config, "model_type"));
    if (!family) {
        tc_nearest nearest = {.wanted = treat_as};
        for (size_t i = 0; tc_hf_family_at(i); i++) {
            tc_nearest_offer(&nearest, tc_hf_family_at(i)->name);
        }
        tc_builder_fail(builder, "treat_as is \"%.60s\", which is not a built-in family%s", treat_as,
                        tc_nearest_hint(&nearest).text);
    } else if (own && !tc_same_name(own, treat_as)) {
        tc_note(builder->graph->notes,
                "The %.60s config is read as %s; whatever differs between the two is not counted.", own,
                family->name);
    }
    return family;
}

static const tc_hf_family *part_family(tc_hf_model *model, const json_t *config, const char *place,
                                       const char *usual) {
    const tc_hf_family *own = tc_hf_family_find(usual);
    const tc_hf_family *family =
        model->outer.of[FREE_PARTS] ? tc_hf_family_of(model->builder, config, place, usual) : own;
    /* The towers that one function adds can stand in for each other. */
    if (family &&
        (family->form != own->form || (own->form == TC_HF_TOWER && family->entries[1] != own->entries[1]))) {
        tc_hf_beyond_rows(model->builder, "%smodel_type is %s; the %s family is built in with one such as %s",
                          place, family->name, model->outer.family->name, usual);
    }
    return model->builder->status == TC_OK ? family : NULL;
}

json_t *tc_hf_read_part(tc_hf_spec *out, tc_hf_model *model, const char *key, const char *family,
                        const char *usual) {
    tc_builder *builder = model->builder;
    const tc_hf_spec *outer = &model->outer;
    char name[64];
    snprintf(name, sizeof name, "%s_dict", key); /* CLIP's first configs */
    json_t *config = json_object_get(outer->config, name);
    config = json_is_object(config) ? config : json_object_get(outer->config, key);
    bool flat = !json_is_object(config) && outer->of[FLAT_TEXT] && strcmp(key, "text_config") == 0;
    if (flat || json_is_object(config)) {
        config = flat ? json_copy((json_t *)outer->config) : json_incref(config);
    } else if (config && !json_is_null(config)) {
        tc_builder_fail(builder, "%s must be an object of that part's keys", key);
        return NULL;
    } else if (usual) {
        tc_builder_allocated(builder, tc_json_parse(&config, usual, key, 1, NULL) == TC_OK);
        tc_note(builder->graph->notes, "The config has no %s, so that part is the %s family's usual one.",
                key, outer->family->name);
    } else {
        return NULL;
    }
    snprintf(name, sizeof name, "%s.", key);
    const char *place = flat ? "" : tc_arena_copy(&builder->graph->arena, name);
    const tc_hf_family *found =
        tc_builder_allocated(builder, config && place) ? part_family(model, config, place, family) : NULL;
    if (!found || !tc_hf_spec_read(out, builder, found, config, place)) {
        json_decref(config);
        return NULL;
    }
    return config;
}

/* Returns the config that model->spec borrows, which the caller releases, or NULL after a failure. */
static json_t *read_specs(tc_hf_model *model, const tc_hf_family *family, json_t *config) {
    tc_builder *builder = model->builder;
    if (family->form == TC_HF_TOWER) {
        tc_hf_beyond_rows(builder, "%s is built in only as a part of a multimodal model", family->name);
        return NULL;
    }
    if (family->form < TC_HF_IMAGE_TEXT) {
        json_t *text = json_object_get(config, "text_config");
        if (json_is_object(text) || json_is_object(json_object_get(config, "vision_config"))) {
            tc_note(builder->graph->notes, "Only the text model is counted.");
        }
        config = json_is_object(text) ? text : config;
        return tc_hf_spec_read(&model->spec, builder, family, config, config == text ? "text_config." : "")
                   ? json_incref(config)
                   : NULL;
    }
    if (!tc_hf_spec_read(&model->outer, builder, family, config, "")) {
        return NULL;
    }
    json_t *text = tc_hf_read_part(&model->spec, model, "text_config", family->text,
                                   family->usual_text ? family->usual_text : "{}");
    const int64_t *outer = model->outer.of;
    int64_t *of = model->spec.of;
    of[TIED] = outer[TIED] || (outer[TEXT_MAY_TIE] && of[TIED]);
    of[LABELS] = outer[LABELS];
    of[LOGIT_CAP] = of[LOGIT_CAP] && outer[LOGIT_CAP];
    return text;
}

static void refuse_unused(tc_builder *builder, bool unused, const char *key, const tc_hf_family *family,
                          const char *lack) {
    if (unused) {
        tc_builder_fail(builder, "%s is given, but the %s family %s; leave it out", key, family->name, lack);
    }
}

static void apply_args(tc_hf_model *model, const tc_hf_family *family) {
    tc_builder *builder = model->builder;
    const tc_model_args *args = model->args;
    tc_hf_form form = family->form;
    int64_t *of = model->spec.of;
    refuse_unused(builder, args->decoder_seq_len && form != TC_HF_TEXT_PAIR && form != TC_HF_SPEECH,
                  "decoder_seq_len", family, "is no encoder-decoder");
    refuse_unused(builder,
                  args->images > (form == TC_HF_IMAGE || form == TC_HF_CONTRASTIVE) &&
                      form != TC_HF_IMAGE_TEXT,
                  "images", family, "is no vision-language model");
    refuse_unused(builder,
                  args->audio_seconds > 0 && form != TC_HF_SPEECH && form != TC_HF_WAVEFORM &&
                      !family->audio.add,
                  "audio_seconds", family, "takes no sound");
    of[VOCABULARY] = args->vocab_size ? args->vocab_size : of[VOCABULARY];
    of[EVERY_EXPERT_RUNS] = of[EVERY_EXPERT_RUNS] && of[EXPERTS] && !args->routed_experts;
    if (of[EVERY_EXPERT_RUNS]) {
        tc_note_default(builder->graph->notes, "routed_experts",
                        "All %lld experts run on every token, as in transformers' code for this family; "
                        "routed_experts runs only the chosen.",
                        (long long)of[EXPERTS]);
    }
}

static void add_model(tc_hf_model *model, tc_hf_form form) {
    static int (*const bodies[])(tc_hf_model *) = {
        [TC_HF_TEXT] = tc_hf_add_text,         [TC_HF_TEXT_PAIR] = tc_hf_add_text_pair,
        [TC_HF_SPEECH] = tc_hf_add_speech,     [TC_HF_IMAGE] = tc_hf_add_image,
        [TC_HF_WAVEFORM] = tc_hf_add_waveform, [TC_HF_IMAGE_TEXT] = tc_hf_add_image_text};
    const char *base = model->spec.names->base;
    bool headless = model->task == TC_HF_BARE || model->task == TC_HF_ENCODER_ALONE;
    tc_builder_enter(model->builder, headless ? "" : base ? base : "model", NULL);
    int x = bodies[form](model);
    tc_builder_enter(model->builder, model->outer.of[PARTS_AT_TOP] ? "language_model" : "", NULL);
    tc_hf_add_head(model, x);
    tc_json_set_string(model->builder->graph->facts, "head", tc_hf_task_name(model->task));
}

static void read_config(tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    tc_hf_model model = {builder, args, .table = -1};
    const tc_hf_family *family = choose_family(builder, file->json, args->treat_as);
    json_t *borrowed = family ? read_specs(&model, family, file->json) : NULL;
    if (!borrowed) {
        return;
    }
    json_t *facts = builder->graph->facts = json_object();
    tc_json_set_string(facts, "family", family->name);
    apply_args(&model, family);
    if (family->form == TC_HF_CONTRASTIVE) {
        tc_hf_add_contrastive(&model);
    } else {
        tc_hf_choose_task(&model, file->json);
        if (builder->status == TC_OK) {
            add_model(&model, family->form);
        }
    }
    if (family->form == TC_HF_IMAGE_TEXT) {
        double towers = json_number_value(json_object_get(facts, "vision_params")) +
                        json_number_value(json_object_get(facts, "audio_params"));
        tc_json_set_number(facts, "language_params", tc_graph_counts(builder->graph).params - towers);
    }
    json_decref(borrowed);
}

const tc_reader tc_reader_hf = {"a Hugging Face config", sniff, read_config};
