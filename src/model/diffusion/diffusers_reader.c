/* A pipeline becomes one graph: the frozen VAE and text encoders, unless cached, and then the denoiser. */
#include "base/notes.h"
#include "model/diffusion/part.h"
#include "model/diffusion/pipeline.h"
#include "model/diffusion/splice.h"

#include <string.h>

enum { MOST_TEXT_ENCODERS = 8, USUAL_VAE_SCALE = 8, CLIP_TOKENS = 77 };

typedef struct {
    tc_builder *builder;
    const tc_model_file *file;
    const tc_model_args *args;
    json_t *configs, *parts; /* by folder name: what is read, and what `describe` shows */
    const char *denoiser;
    const tc_part_class *row; /* the denoiser's, or NULL */
    int64_t prompt;
} pipeline;

static bool is_denoiser(const char *name) {
    return tc_starts_with(name, "unet") || tc_starts_with(name, "transformer");
}

static bool is_vae(const char *name) {
    return strcmp(name, "vae") == 0 || strcmp(name, "vqvae") == 0 || strcmp(name, "movq") == 0;
}

static bool is_text_encoder(const char *name) {
    return tc_starts_with(name, "text_encoder");
}

static bool is_present(const json_t *entry) {
    return json_is_string(json_array_get(entry, 1));
}

bool tc_pipeline_needs(const char *name, const json_t *entry) {
    return is_present(entry) && !strpbrk(name, "/.") &&
           (is_denoiser(name) || is_vae(name) || is_text_encoder(name));
}

/* A network such as a ControlNet or an image encoder would be missing from the forecast. */
static void refuse_other_network(tc_builder *builder, const char *name, const json_t *entry) {
    static const char *const harmless[] = {"scheduler",      "tokenizer", "processor",  "feature_extractor",
                                           "safety_checker", "guider",    "watermarker"};
    for (size_t i = 0; i < TC_COUNT_OF(harmless); i++) {
        if (strstr(name, harmless[i])) {
            return;
        }
    }
    if (is_present(entry)) {
        tc_builder_fail(builder,
                        "how training uses the part \"%.60s\" is unknown; forecast the script itself with "
                        "`traincast estimate -- python SCRIPT`",
                        name);
    }
}

static json_t *read_beside(const pipeline *at, const char *name) {
    const char *path = at->file->path, *slash = path ? strrchr(path, '/') : NULL;
    tc_text beside = {0};
    json_t *config = NULL;
    tc_error err = {"give the pipeline's folder"};
    tc_text_printf(&beside, "%.*s%s/config.json", slash ? (int)(slash - path) + 1 : 0, path ? path : "",
                   name);
    if (!path || tc_json_read(&config, tc_text_string(&beside), &err) != TC_OK) {
        tc_builder_fail(at->builder, "the config of its %.60s is needed: %s", name, err.message);
    }
    tc_text_free(&beside);
    return config;
}

static void gather_configs(pipeline *at) {
    const char *name;
    json_t *entry, *inline_parts = json_object_get(at->file->json, "parts");
    json_object_foreach(at->file->json, name, entry) {
        if (!tc_pipeline_needs(name, entry)) {
            refuse_other_network(at->builder, name, entry);
        } else if (!(is_text_encoder(name) && at->args->cached_latents)) {
            json_t *config = json_object_get(inline_parts, name);
            config = config ? json_copy(config) : read_beside(at, name);
            /* The index names the class that is loaded, whatever class saved the config. */
            json_object_set_new(config, is_text_encoder(name) ? "architectures" : "_class_name",
                                json_pack(is_text_encoder(name) ? "[O]" : "O", json_array_get(entry, 1)));
            if (!json_is_object(config)) {
                tc_builder_fail(at->builder, "the config of its %.60s must be a JSON object", name);
            }
            json_object_set_new(at->configs, name, config);
            at->denoiser = !at->denoiser && is_denoiser(name) ? name : at->denoiser;
        }
    }
    if (!at->denoiser) {
        tc_builder_fail(at->builder, "the pipeline has no unet or transformer to train; forecast the script "
                                     "itself with `traincast estimate -- python SCRIPT`");
    }
}

/* The caller frees the graph. NULL after a failure. */
static tc_graph *read_part(const pipeline *at, const char *name, const char *role, tc_model_args args) {
    tc_builder *builder = at->builder;
    json_t *config = json_object_get(at->configs, name);
    tc_graph *graph = NULL;
    if (role) {
        tc_json_set_string(config, TC_PART_ROLE, role);
        json_object_set(config, "_pipeline",
                        json_object_get(at->file->json, "_class_name")); /* for its defaults */
    }
    if (builder->status == TC_OK) {
        tc_model_file file = {.name = name, .json = config, .session = at->file->session};
        builder->status = tc_model_read(&graph, &file, &args, builder->err);
    }
    if (graph) {
        json_object_set_new(at->parts, name,
                            json_pack("{s:o}", "params", tc_json_number(tc_graph_counts(graph).params)));
    }
    return graph;
}

static const char *find_vae(const pipeline *at) {
    const char *name;
    json_t *config;
    json_object_foreach(at->configs, name, config) {
        if (is_vae(name)) {
            return name;
        }
    }
    return NULL;
}

static bool denoises_pixels(const pipeline *at) {
    return !find_vae(at) && !at->row &&
           !(tc_json_get_number(json_object_get(at->configs, at->denoiser), "in_channels") > 3);
}

static tc_shape usual_pixels(const pipeline *at) {
    const json_t *denoiser = json_object_get(at->configs, at->denoiser);
    const json_t *vae = find_vae(at) ? json_object_get(at->configs, find_vae(at)) : NULL;
    size_t levels = json_array_size(json_object_get(vae, "block_out_channels"));
    levels = levels ? levels : json_array_size(json_object_get(vae, "encoder_block_out_channels"));
    int64_t scale = denoises_pixels(at)                      ? 1
                    : levels > 0 && levels <= TC_MOST_LEVELS ? 1LL << (levels - 1)
                    : at->row                                ? USUAL_VAE_SCALE
                                                             : 0;
    int64_t side = tc_size_product(scale, json_integer_value(json_object_get(denoiser, "sample_size")));
    int64_t channels =
        json_integer_value(json_object_get(denoises_pixels(at) ? denoiser : vae, "in_channels"));
    return side > 0  ? TC_SHAPE(channels ? channels : 3, side, side)
           : at->row ? at->row->usual_pixels
                     : (tc_shape){0};
}

static void settle_sizes(pipeline *at) {
    const tc_model_args *args = at->args;
    tc_graph *graph = at->builder->graph;
    graph->input = args->input.rank ? args->input : usual_pixels(at);
    if (graph->input.rank != 3 && graph->input.rank != 4) {
        tc_builder_fail(at->builder,
                        "give input in pixels: 3,HEIGHT,WIDTH, or 3,FRAMES,HEIGHT,WIDTH for video");
    } else if (args->classes || args->vocab_size || args->decoder_seq_len || args->audio_seconds > 0 ||
               args->treat_as) {
        tc_builder_fail(at->builder, "a diffusion model is sized by input, seq_len and images alone");
    } else if (!args->input.rank) {
        tc_text size = {0};
        tc_shape_write(&size, &graph->input);
        tc_note_default(graph->notes, "input", "input is %s, the model's usual size.", tc_text_string(&size));
        tc_text_free(&size);
    }
    at->prompt = args->seq_len || !at->row ? args->seq_len : at->row->usual_prompt;
    if (at->prompt && !args->seq_len) {
        tc_note_default(graph->notes, "seq_len", "seq_len is %lld, the pipeline's usual prompt.",
                        (long long)at->prompt);
    }
}

/* Gives the VAE's output for each image that it encodes, and the shape of one. */
static void encode_pixels(int *outputs, int *count, tc_shape *latents, const pipeline *at) {
    tc_builder *builder = at->builder;
    const char *name = find_vae(at);
    *latents = builder->graph->input;
    if (!name && at->row) {
        for (int i = latents->rank - 2; i < latents->rank; i++) {
            latents->dim[i] /= USUAL_VAE_SCALE;
        }
        latents->dim[1] = latents->rank == 4 ? (latents->dim[1] + 3) / 4 : latents->dim[1];
        tc_note(builder->graph->notes, "Only the denoiser is counted, on cached latents of its usual VAE.");
    } else if (!name && !denoises_pixels(at)) {
        tc_builder_fail(builder, "the size of its latents depends on its VAE; give the pipeline's folder");
    }
    tc_graph *vae = name ? read_part(at, name, "encoder", (tc_model_args){.input = *latents}) : NULL;
    int weights = builder->graph->weight_count;
    while (vae && !at->args->cached_latents && (*count == 0 || *count < at->args->images)) {
        outputs[(*count)++] = tc_splice_frozen(builder, vae, name, weights);
    }
    if (vae) {
        *latents = vae->ops[vae->op_count - 1].shape;
    }
    tc_graph_free(vae);
}

static bool is_clip(const json_t *config) {
    const char *name = tc_json_get_string(config, "architectures.0");
    return name && tc_starts_with(name, "CLIPTextModel");
}

/* Beside a longer encoder CLIP always reads 77 tokens, which in SD3 are part of the prompt. */
static int64_t tokens_for(const pipeline *at, const json_t *config) {
    if (is_clip(config)) {
        return at->row == &tc_part_unet ? at->prompt : CLIP_TOKENS;
    }
    return at->row == &tc_part_sd3 && at->prompt > CLIP_TOKENS ? at->prompt - CLIP_TOKENS : at->prompt;
}

static int encode_prompt(int outputs[MOST_TEXT_ENCODERS], const pipeline *at) {
    const char *name;
    json_t *config;
    int count = 0;
    json_object_foreach(at->configs, name, config) {
        if (is_text_encoder(name) && count == MOST_TEXT_ENCODERS) {
            tc_builder_fail(at->builder, "the pipeline is over the limit of %d text encoders", count);
        } else if (is_text_encoder(name)) {
            tc_graph *encoder = read_part(at, name, is_clip(config) ? "clip" : NULL,
                                          (tc_model_args){.seq_len = tokens_for(at, config)});
            outputs[count++] =
                encoder ? tc_splice_frozen(at->builder, encoder, name, at->builder->graph->weight_count)
                        : TC_NO_OP;
            tc_graph_free(encoder);
        }
    }
    return count;
}

/* Wan 2.2 has a denoiser for each half of the noise levels, and a run trains one of them. */
static void count_other_denoisers(const pipeline *at, tc_model_args args) {
    const char *name;
    json_t *config;
    json_object_foreach(at->configs, name, config) {
        if (is_denoiser(name) && strcmp(name, at->denoiser) != 0) {
            tc_graph_free(read_part(at, name, "denoiser", args));
            tc_note(at->builder->graph->notes, "%s is trained, and %s is not loaded.", at->denoiser, name);
        }
    }
}

static void state_facts(const pipeline *at, const tc_graph *denoiser) {
    static const char *const targets[] = {"to_q", "to_k", "to_v", "to_out.0"}; /* as in diffusers' examples */
    tc_graph *graph = at->builder->graph;
    json_t *found = json_array();
    for (size_t t = 0; t < TC_COUNT_OF(targets); t++) {
        for (const tc_op *op = denoiser->ops; op < denoiser->ops + denoiser->op_count; op++) {
            if (op->kind == TC_OP_LINEAR && tc_ends_with(op->name, targets[t])) {
                tc_note(found, "%s", targets[t]);
            }
        }
    }
    graph->job_defaults = json_pack("{s:s}", "loss", "mse");
    graph->facts = json_pack("{s:O, s:O, s:O*}", "pipeline", json_object_get(at->file->json, "_class_name"),
                             "parts", at->parts, "lora_targets", json_array_size(found) ? found : NULL);
    tc_notes_merge(graph->notes, denoiser->notes);
    json_decref(found);
}

/* An editing model reads its reference images as more tokens beside the target's. */
static void add_references(const pipeline *at, tc_shape *latents) {
    if (at->args->images > 1 && at->row != &tc_part_flux && at->row != &tc_part_qwen_image) {
        tc_builder_fail(at->builder, "only FLUX and Qwen-Image take reference images; leave images out");
    } else if (at->args->images > 1) {
        latents->dim[latents->rank - 2] = tc_size_product(latents->dim[latents->rank - 2], at->args->images);
    } else if (strstr(tc_json_get_string(at->file->json, "_class_name"), "Edit") ||
               strstr(tc_json_get_string(at->file->json, "_class_name"), "Kontext")) {
        tc_note(at->builder->graph->notes,
                "A sample is one image; with a reference image to edit, give images 2.");
    }
}

static void add_pipeline(pipeline *at) {
    enum { MOST_IMAGES = 16 };
    tc_builder *builder = at->builder;
    at->row = tc_part_class_of(json_object_get(at->configs, at->denoiser));
    settle_sizes(at);
    if (at->args->images > MOST_IMAGES) {
        tc_builder_fail(builder, "images is over the limit of %d", MOST_IMAGES);
    }
    if (builder->status != TC_OK) {
        return;
    }
    tc_model_args args = {.seq_len = at->prompt};
    int pixels[MOST_IMAGES], prompts[MOST_TEXT_ENCODERS];
    tc_feed feeds[2] = {{pixels}, {prompts}};
    encode_pixels(pixels, &feeds[0].count, &args.input, at);
    add_references(at, &args.input);
    tc_graph *denoiser = read_part(at, at->denoiser, "denoiser", args);
    if (denoiser) {
        at->prompt = at->prompt ? at->prompt : denoiser->tokens;
        feeds[1].count = encode_prompt(prompts, at);
        count_other_denoisers(at, args);
        tc_splice_trained(builder, denoiser, feeds);
        state_facts(at, denoiser);
    }
    tc_graph_free(denoiser);
}

static bool sniff(const tc_model_file *file) {
    return json_object_get(file->json, TC_PART_ROLE) ||
           (tc_json_get_string(file->json, "_class_name") && !json_object_get(file->json, "model_type"));
}

static void read_diffusers(tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    const char *role = tc_json_get_string(file->json, TC_PART_ROLE);
    const char *class_name = tc_json_get_string(file->json, "_class_name");
    if (role && strcmp(role, "clip") == 0) {
        tc_clip_text_read(builder, file->json, args->seq_len);
    } else if (!class_name || (role && args->input.rank != 3 && args->input.rank != 4)) {
        tc_builder_fail(builder, "a pipeline's part needs its _class_name, and an input of 3 or 4 axes");
    } else if (role) {
        tc_part_read(builder, file->json, args);
    } else if (strstr(class_name, "Autoencoder") || strcmp(class_name, "VQModel") == 0) {
        builder->needs_trace = true;
        tc_builder_fail(builder, "training a VAE is not built in");
    } else {
        pipeline at = {builder, file, args, json_object(), json_object()};
        if (strstr(class_name, "Pipeline")) {
            gather_configs(&at);
        } else {
            at.denoiser = "denoiser";
            json_object_set_new(at.configs, at.denoiser, json_copy(file->json));
        }
        if (builder->status == TC_OK) {
            add_pipeline(&at);
        }
        json_decref(at.configs);
        json_decref(at.parts);
    }
}

const tc_reader tc_reader_diffusers = {"a diffusers pipeline", sniff, read_diffusers};
