/* What a class's name says the model is for, and the layers that this puts on top. */
#include "model/hf/model.h"

#include "base/notes.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *ending;
    tc_hf_task task;
} classes[] = {{"ForCausalLM", TC_HF_LANGUAGE},
               {"ForMaskedLM", TC_HF_LANGUAGE},
               {"ForConditionalGeneration", TC_HF_LANGUAGE},
               {"LMHeadModel", TC_HF_LANGUAGE},
               {"LMHeadCustomModel", TC_HF_LANGUAGE},
               {"ForSequenceClassification", TC_HF_CLASSIFY},
               {"ForImageClassification", TC_HF_CLASSIFY},
               {"ForAudioClassification", TC_HF_CLASSIFY},
               {"ForTokenClassification", TC_HF_CLASSIFY_TOKENS},
               {"ForQuestionAnswering", TC_HF_ANSWER},
               {"ForMultipleChoice", TC_HF_CHOOSE},
               {"ForNextSentencePrediction", TC_HF_NEXT_SENTENCE},
               {"ForPreTraining", TC_HF_LANGUAGE_AND_SENTENCE},
               {"DoubleHeadsModel", TC_HF_LANGUAGE_AND_CHOICE},
               {"ForMaskedImageModeling", TC_HF_RESTORE_IMAGE},
               {"ForCTC", TC_HF_TRANSCRIBE},
               {"TextModelWithProjection", TC_HF_PROJECT},
               {"EncoderModel", TC_HF_ENCODER_ALONE},
               {"Model", TC_HF_BARE}};

const char *tc_hf_task_name(tc_hf_task task) {
    static const char *const names[TC_HF_TASK_COUNT] = {"language modelling",
                                                        "language modelling",
                                                        "none",
                                                        "none",
                                                        "classification",
                                                        "token classification",
                                                        "question answering",
                                                        "multiple choice",
                                                        "next-sentence prediction",
                                                        "language modelling and sentence prediction",
                                                        "language modelling and multiple choice",
                                                        "masked image modelling",
                                                        "transcription",
                                                        "projection"};
    return names[task];
}

/* "Qwen2ForRewardModel" is no bare model. */
static bool names_a_task(const char *class_name) {
    const char *at = strstr(class_name, "For");
    return at && isupper((unsigned char)at[3]);
}

static bool form_has_task(const tc_hf_spec *spec, tc_hf_task task) {
    tc_hf_form form = spec->family->form;
    switch (task) {
    case TC_HF_BARE:
        return true;
    case TC_HF_CLASSIFY:
        return spec->names->classifier;
    case TC_HF_LANGUAGE:
        return spec->names->head && form != TC_HF_WAVEFORM;
    case TC_HF_TRANSCRIBE:
        return form == TC_HF_WAVEFORM;
    case TC_HF_PROJECT:
        return spec->of[OUTPUT_WIDTH];
    case TC_HF_ENCODER_ALONE:
        return form == TC_HF_TEXT_PAIR || form == TC_HF_SPEECH;
    case TC_HF_RESTORE_IMAGE:
        return spec->of[PIXEL_STRIDE];
    case TC_HF_CLASSIFY_TOKENS:
        return spec->names->token_classifier;
    case TC_HF_ANSWER:
        return form == TC_HF_TEXT || form == TC_HF_TEXT_PAIR;
    case TC_HF_LANGUAGE_AND_CHOICE:
        return form == TC_HF_TEXT;
    default:
        return form == TC_HF_TEXT && spec->names->head_dense;
    }
}

static tc_hf_task task_of_class(tc_hf_model *model, const char *class_name) {
    size_t row = 0;
    while (row < TC_COUNT_OF(classes) && !tc_ends_with(class_name, classes[row].ending)) {
        row++;
    }
    if (row == TC_COUNT_OF(classes) || (classes[row].task == TC_HF_BARE && names_a_task(class_name)) ||
        !form_has_task(&model->spec, classes[row].task)) {
        tc_hf_beyond_rows(model->builder,
                          "architectures names %.80s, whose head is not built in for the %s family (without "
                          "the key it has the usual head)",
                          class_name, model->spec.family->name);
        return TC_HF_BARE;
    }
    bool alone = form_has_task(&model->spec, TC_HF_ENCODER_ALONE) && tc_ends_with(class_name, "ForCausalLM");
    return alone ? TC_HF_DECODER_ALONE : classes[row].task;
}

static void count_labels(tc_hf_model *model, const json_t *config) {
    size_t named = json_object_size(json_object_get(config, "id2label"));
    int64_t *labels = &model->spec.of[LABELS];
    if (model->args->classes) {
        *labels = model->args->classes;
    } else if (!json_object_get(config, "num_labels") && named > 0) {
        *labels = (int64_t)named;
    } else if (!json_object_get(config, "num_labels")) {
        tc_note_default(model->builder->graph->notes, "classes",
                        "The config names no labels, so there are %lld; classes changes that.",
                        (long long)*labels);
    }
}

void tc_hf_choose_task(tc_hf_model *model, const json_t *config) {
    const json_t *listed = json_object_get(config, "architectures");
    const char *class_name = json_string_value(json_is_array(listed) ? json_array_get(listed, 0) : listed);
    json_t *notes = model->builder->graph->notes;
    if (model->args->classes) {
        bool tokens = class_name && tc_ends_with(class_name, "ForTokenClassification");
        model->task = task_of_class(model, tokens ? class_name : "ForSequenceClassification");
        if (!class_name || !tc_ends_with(class_name, "Classification")) {
            tc_note(notes, "classes is given, so the head is a classifier of whole samples.");
        }
    } else if (class_name) {
        model->task = task_of_class(model, class_name);
    } else {
        tc_hf_form form = model->spec.family->form;
        model->task = form == TC_HF_IMAGE       ? TC_HF_CLASSIFY
                      : form == TC_HF_WAVEFORM  ? TC_HF_TRANSCRIBE
                      : model->spec.names->head ? TC_HF_LANGUAGE
                                                : TC_HF_BARE;
        tc_note(notes, "The config has no architectures, so the head is the usual one, for %s.",
                tc_hf_task_name(model->task));
    }
    if (model->task == TC_HF_CLASSIFY || model->task == TC_HF_CLASSIFY_TOKENS) {
        count_labels(model, config);
    }
}

static int add_output(tc_builder *builder, const char *name, int x, int64_t outputs, bool bias) {
    x = tc_add_linear(builder, name, x, outputs, bias, TC_SPLIT_NONE);
    if (x != TC_NO_OP) {
        builder->graph->ops[x].linear.head = true;
    }
    return x;
}

static int pick_token(tc_builder *builder, int x) {
    tc_shape shape = tc_builder_shape(builder, x);
    return tc_add_simple(builder, TC_OP_SLICE, "pooled_token", x, TC_SHAPE(tc_shape_last(&shape)));
}

static int add_pooler(tc_hf_model *model, const char *name, int x) {
    tc_builder *builder = model->builder;
    x = tc_add_linear(builder, name, pick_token(builder, x), model->spec.of[POOLER_WIDTH], true,
                      TC_SPLIT_NONE);
    return tc_add_activation(builder, "pooler_activation", x, "tanh");
}

static int add_classifier_dropout(tc_hf_model *model, int x) {
    return tc_hf_add_dropout(model->builder, "classifier_dropout", x, model->spec.of[CLASSIFIER_DROPOUT]);
}

static void add_sound_classifier(tc_hf_model *model, int x) {
    tc_builder *builder = model->builder;
    const int64_t *of = model->spec.of;
    if (of[WEIGHTED_LAYERS]) {
        int shares = tc_hf_add_parameter(builder, "layer_weights", TC_SHAPE(of[LAYERS] + 1, 1, 1));
        int weighted = tc_add_elementwise(builder, "weighted_layers", x, shares, true);
        x = tc_add_simple(builder, TC_OP_REDUCE, "layer_sum", weighted, tc_builder_shape(builder, x));
    }
    x = tc_add_linear(builder, "projector", x, of[AUDIO_PROJECTION], true, TC_SPLIT_NONE);
    x = tc_add_simple(builder, TC_OP_REDUCE, "mean", x, TC_SHAPE(of[AUDIO_PROJECTION]));
    add_output(builder, model->spec.names->classifier, x, of[LABELS], true);
}

static int add_head_transform(tc_hf_model *model, int x) {
    tc_builder *builder = model->builder;
    const tc_hf_spec *spec = &model->spec;
    x = tc_add_linear(builder, spec->names->head_dense, x, spec->of[EMBEDDING_WIDTH],
                      spec->of[HEAD_DENSE_BIAS], TC_SPLIT_NONE);
    x = tc_hf_add_activation(builder, "head_activation", x, spec->of[ACTIVATION]);
    return tc_hf_add_norm(builder, spec, spec->names->head_norm, x);
}

/* What the heads that classify or answer read. */
static int add_features(tc_hf_model *model, int x) {
    return add_classifier_dropout(model, model->spec.of[HEAD_UNDER_ALL] ? add_head_transform(model, x) : x);
}

static int pool_image(tc_hf_model *model, int x) {
    tc_builder *builder = model->builder;
    int64_t width = model->spec.of[WIDTH];
    int token = pick_token(builder, x);
    if (!model->spec.of[POOLS_PATCHES]) {
        return token;
    }
    int mean = tc_add_simple(builder, TC_OP_REDUCE, "patch_mean", x, TC_SHAPE(width));
    return tc_hf_add_concatenation(builder, "pooled", token, mean, TC_SHAPE(2 * width));
}

static void add_classifier(tc_hf_model *model, int x, int64_t labels) {
    tc_builder *builder = model->builder;
    const tc_hf_names *names = model->spec.names;
    const char *dense = names->classifier_dense ? names->classifier_dense : names->pooler;
    if (model->spec.of[AUDIO_PROJECTION]) {
        add_sound_classifier(model, x);
    } else if (model->spec.family->form == TC_HF_IMAGE) {
        add_output(builder, names->classifier, pool_image(model, x), labels, true);
    } else if (model->spec.of[HEAD_UNDER_ALL]) {
        add_output(builder, names->classifier, add_features(model, pick_token(builder, x)), labels, true);
    } else if (dense) {
        x = add_classifier_dropout(model, add_pooler(model, dense, x));
        add_output(builder, names->classifier, x, labels, true);
    } else {
        /* A decoder scores every token, and keeps the last. */
        pick_token(builder, add_output(builder, names->classifier, x, labels, false));
    }
}

static void add_language_head(tc_hf_model *model, int x) {
    tc_builder *builder = model->builder;
    tc_hf_spec *spec = &model->spec;
    x = spec->names->head_dense ? add_head_transform(model, x) : x;
    if (spec->of[IDLE_HEAD_BIAS] && !spec->of[TIED]) {
        tc_builder_weight(builder, TC_SHAPE(spec->of[VOCABULARY]));
    }
    tc_hf_add_vocabulary_head(builder, spec, x, model->table);
}

static void add_pixel_head(tc_hf_model *model, int x) {
    tc_builder *builder = model->builder;
    const int64_t *of = model->spec.of;
    tc_shape shape = tc_builder_shape(builder, x);
    int64_t pixels = of[PIXEL_STRIDE] * of[PIXEL_STRIDE], outputs;
    x = tc_add_simple(builder, TC_OP_SLICE, "patches", x, TC_SHAPE(shape.dim[0] - 1, shape.dim[1]));
    add_output(builder, "decoder", x, tc_multiply(&outputs, pixels, of[CHANNELS]) ? outputs : INT64_MAX,
               true);
}

void tc_hf_add_head(tc_hf_model *model, int x) {
    enum { SPAN_ENDS = 2, SENTENCE_ORDERS = 2 };
    tc_builder *builder = model->builder;
    const tc_hf_names *names = model->spec.names;
    const int64_t *of = model->spec.of;
    switch (model->task) {
    case TC_HF_LANGUAGE_AND_SENTENCE:
        add_classifier(model, x, SENTENCE_ORDERS);
        add_language_head(model, x);
        break;
    case TC_HF_LANGUAGE_AND_CHOICE:
        add_output(builder, "multiple_choice_head.summary", pick_token(builder, x), 1, true);
        add_language_head(model, x);
        break;
    case TC_HF_LANGUAGE:
    case TC_HF_DECODER_ALONE:
        add_language_head(model, x);
        break;
    case TC_HF_CLASSIFY:
        add_classifier(model, x, of[LABELS]);
        break;
    case TC_HF_CHOOSE:
        tc_note(builder->graph->notes,
                "A sample is one choice: multiply batch_size by a question's choices.");
        add_classifier(model, x, 1);
        break;
    case TC_HF_NEXT_SENTENCE:
        add_classifier(model, x, SENTENCE_ORDERS);
        break;
    case TC_HF_CLASSIFY_TOKENS:
        add_output(builder, names->token_classifier, add_features(model, x), of[LABELS], of[TOKEN_HEAD_BIAS]);
        break;
    case TC_HF_ANSWER:
        add_output(builder, "qa_outputs", of[HEAD_UNDER_ALL] ? add_features(model, x) : x, SPAN_ENDS, true);
        break;
    case TC_HF_TRANSCRIBE:
        add_output(builder, names->head, add_classifier_dropout(model, x), of[VOCABULARY], true);
        break;
    case TC_HF_PROJECT:
        add_output(builder, "text_projection", pick_token(builder, x), of[OUTPUT_WIDTH], false);
        break;
    case TC_HF_RESTORE_IMAGE:
        add_pixel_head(model, x);
        break;
    default:
        if (names->pooler) {
            add_pooler(model, names->pooler, x);
        }
    }
}
