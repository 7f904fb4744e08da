/* One part of a diffusers pipeline, as a graph of its own. Operators follow diffusers 0.44's eager code. */
#ifndef TC_MODEL_DIFFUSION_PART_H
#define TC_MODEL_DIFFUSION_PART_H

#include "model/reader.h"

/* In a part's config, what it is read as: "encoder" (pixels to latents) or "denoiser". */
#define TC_PART_ROLE "_role"

typedef struct tc_part {
    tc_builder *builder;
    const json_t *config;
    tc_shape input;  /* pixels for an encoder, latents for a denoiser */
    int64_t prompt;  /* tokens that a denoiser attends to */
    int next_weight; /* while positive, layers take their weights from here on instead of new ones */
} tc_part;

/* A class that is built without Python. A denoiser's first input is its latents and its second the prompt. */
typedef struct tc_part_class {
    const char *name;
    void (*add)(tc_part *part);
    const char *keys;  /* those that `add` reads, or that change no size; any other must be off */
    const char *fixed; /* "KEY=JSON" for each that may only have its default */
    int64_t usual_prompt;
    tc_shape usual_pixels; /* where the config has no sample_size */
} tc_part_class;

extern const tc_part_class tc_part_unet, tc_part_sd3, tc_part_flux, tc_part_qwen_image, tc_part_wan;
extern const tc_part_class tc_part_vae, tc_part_wan_vae, tc_part_qwen_vae;

const tc_part_class *tc_part_class_of(const json_t *config); /* NULL if it has no row */

/* Builds a config that has a role, or asks for a trace of it. */
void tc_part_read(tc_builder *builder, const json_t *config, const tc_model_args *args);
void tc_clip_text_read(tc_builder *builder, const json_t *config, int64_t tokens);

/* A size that is one number, or a list with one for each level. `usual` is the class's default. */
int64_t tc_part_size(tc_part *part, const char *key, int64_t usual);
int64_t tc_part_size_at(tc_part *part, const char *key, size_t level, int64_t usual);
bool tc_part_switch(const tc_part *part, const char *key, bool usual);

/* How many entries the list has, which must be from 1 to TC_MOST_LEVELS; else 0 after a failure. */
enum { TC_MOST_LEVELS = 16 };
size_t tc_part_levels(tc_part *part, const char *key, size_t usual);

/* ---- Layers. Each name is `prefix` followed by its own. ---- */

typedef struct tc_part_label {
    char text[96];
} tc_part_label;

tc_part_label tc_part_format(const char *format, ...) TC_PRINTF(1, 2);
#define TC_NAMED(...) tc_part_format(__VA_ARGS__).text

tc_shape tc_part_shape(const tc_part *part, int x);
int tc_part_weight(tc_part *part, tc_shape shape);
int tc_part_linear(tc_part *part, const char *name, int x, int64_t outputs); /* with a bias */
int tc_part_norm(tc_part *part, const char *name, int x, tc_norm_kind kind, int64_t width, int weights);
int tc_part_view(tc_part *part, int x, tc_shape shape);
int tc_part_scale(tc_part *part, const char *name, int x); /* by a number */
int tc_part_sum(tc_part *part, int x, int y);
int tc_part_product(tc_part *part, int x, int y);
int tc_part_join(tc_part *part, int x, int y, int axis);

/* With a bias. `shape` is the result's. */
int tc_part_conv(tc_part *part, const char *name, int x, tc_shape shape, tc_window window);

/* A square kernel on the last two axes, padded so that only the stride changes their sizes. */
int tc_part_conv2d(tc_part *part, const char *name, int x, int64_t channels, int64_t kernel, int64_t stride);

/* Of [tokens, heads x width] each. */
int tc_part_attend(tc_part *part, const char *name, const int qkv[3], int64_t heads);

/* Linear, activation, linear: the embedding of a timestep or of a pooled prompt. */
int tc_part_embedder(tc_part *part, const char *prefix, int x, int64_t width, const char *activation);

/* ResnetBlock2D. `time` is TC_NO_OP in a VAE. */
int tc_part_resnet(tc_part *part, int x, int time, int64_t channels);

#endif
