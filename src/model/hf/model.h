/* A whole Hugging Face model: its body, by the family's form, and its head, by the class. */
#ifndef TC_MODEL_HF_MODEL_H
#define TC_MODEL_HF_MODEL_H

#include "model/hf/stack.h"
#include "model/reader.h"

typedef enum {
    TC_HF_LANGUAGE, /* logits over the vocabulary, causal, masked or conditional */
    TC_HF_DECODER_ALONE,
    TC_HF_ENCODER_ALONE,
    TC_HF_BARE,
    TC_HF_CLASSIFY, /* a whole text, image or sound */
    TC_HF_CLASSIFY_TOKENS,
    TC_HF_ANSWER,
    TC_HF_CHOOSE,
    TC_HF_NEXT_SENTENCE,
    TC_HF_LANGUAGE_AND_SENTENCE,
    TC_HF_LANGUAGE_AND_CHOICE,
    TC_HF_RESTORE_IMAGE,
    TC_HF_TRANSCRIBE, /* a letter for each frame of sound */
    TC_HF_PROJECT,    /* one token, into the space that images share */
    TC_HF_TASK_COUNT
} tc_hf_task;

/* Gemma 3n: a tower's own tokens, such as the one that ends an image. */
typedef struct tc_hf_markers {
    int64_t rows, width;   /* 0 where there are none */
    int table, projection; /* weights */
} tc_hf_markers;

typedef struct tc_hf_model {
    tc_builder *builder;
    const tc_model_args *args;
    tc_hf_spec spec; /* of the part that ends in the head */
    tc_hf_task task;
    int table; /* the token embedding's weight, or -1 */

    /* Of a multimodal model. */
    tc_hf_spec outer;         /* its own config */
    int64_t images;           /* that the vision tower takes, whether or not it runs */
    double audio_seconds;     /* likewise */
    int64_t tokens_taken;     /* of the sample's, by what the towers make */
    tc_hf_markers markers[2]; /* of the vision and audio towers */
} tc_hf_model;

/* Sets the task from the config's class and the job's `classes`, and the number of labels. */
void tc_hf_choose_task(tc_hf_model *model, const json_t *config);
const char *tc_hf_task_name(tc_hf_task task);
void tc_hf_add_head(tc_hf_model *model, int x);

/* Settles the sample's length, and adds the input of token ids. */
int tc_hf_add_ids(tc_hf_model *model, const tc_hf_spec *spec, const char *name);

/* The tokens in a sample that the job asks for, or 0. */
int64_t tc_hf_asked_tokens(tc_hf_model *model);

/* The bodies. Each returns what the head reads. */
int tc_hf_add_text(tc_hf_model *model);
int tc_hf_add_text_pair(tc_hf_model *model);
int tc_hf_add_speech(tc_hf_model *model);
int tc_hf_add_image(tc_hf_model *model);
int tc_hf_add_waveform(tc_hf_model *model);
int tc_hf_add_image_text(tc_hf_model *model);
void tc_hf_add_contrastive(tc_hf_model *model); /* with its head */

/* Reads the part of model->outer under `key`, such as "text_config". Returns the config that `out` borrows,
 * which the caller releases; NULL if the part is left out or the builder has failed. */
json_t *tc_hf_read_part(tc_hf_spec *out, tc_hf_model *model, const char *key, const char *family,
                        const char *usual);

/* The family that `config` names, else `fallback`. Refuses an unknown one, and returns NULL. */
const tc_hf_family *tc_hf_family_of(tc_builder *builder, const json_t *config, const char *place,
                                    const char *fallback);

#endif
