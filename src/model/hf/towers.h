/* The towers of multimodal models, and the parts that they share. */
#ifndef TC_MODEL_HF_TOWERS_H
#define TC_MODEL_HF_TOWERS_H

#include "model/hf/model.h"

/* The patches of a sample's images. In the graph the images lie one under the other. */
typedef struct tc_hf_grid {
    int64_t images, rows, columns;
} tc_hf_grid;

/* The size that the job gives its images; else `usual` a side. */
tc_shape tc_hf_image_size(tc_hf_model *model, int64_t usual);

/* For a tower whose processor resizes every image to IMAGE_SIZE. */
tc_hf_grid tc_hf_fixed_grid(tc_hf_model *model, const tc_hf_spec *vision);

/* Moves into one of the multimodal model's own modules, such as "vision_tower". */
void tc_hf_enter(tc_hf_model *model, const char *module);

int tc_hf_add_patches(tc_builder *builder, const tc_hf_spec *spec, tc_hf_grid grid);
int tc_hf_add_class_tokens(tc_builder *builder, const tc_hf_spec *spec, int x, int64_t images);

/* Class tokens, learned positions and the layers. */
int tc_hf_add_image_stack(tc_builder *builder, const tc_hf_spec *spec, int x, int64_t images);

/* The same from one image of the job's `input`. */
int tc_hf_add_sized_image(tc_hf_model *model, const tc_hf_spec *spec);

/* SigLIP's attention from a learned probe; and its weights alone, if the tower has one. */
int tc_hf_add_pooling_head(tc_builder *builder, const tc_hf_spec *spec, int x);
void tc_hf_leave_pooling_head(tc_builder *builder, const tc_hf_spec *spec, int x);

/* LLaVA's two layers, on `tokens` of the features of one or more of the tower's layers. */
int tc_hf_add_mlp_projector(tc_hf_model *model, int x, int64_t tokens);

/* Gemma's norm and projection from a tower to the text's width. */
int tc_hf_add_gemma_embedder(tc_hf_model *model, const tc_hf_tower *tower, int x);

/* Each is the `add` of a tc_hf_tower. */
int tc_hf_add_llava_images(tc_hf_model *model, const tc_hf_spec *vision);
int tc_hf_add_gemma3_images(tc_hf_model *model, const tc_hf_spec *vision);
int tc_hf_add_gemma3n_images(tc_hf_model *model, const tc_hf_spec *vision);
int tc_hf_add_gemma4_images(tc_hf_model *model, const tc_hf_spec *vision);
int tc_hf_add_qwen_images(tc_hf_model *model, const tc_hf_spec *vision);
int tc_hf_add_pixtral_images(tc_hf_model *model, const tc_hf_spec *vision);
int tc_hf_add_llama4_images(tc_hf_model *model, const tc_hf_spec *vision);
int tc_hf_add_mllama_images(tc_hf_model *model, const tc_hf_spec *vision);
int tc_hf_add_gemma_audio(tc_hf_model *model, const tc_hf_spec *audio);

#endif
