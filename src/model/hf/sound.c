/* Encoders of sound: wav2vec 2.0 over samples, and Gemma's conformer over a spectrogram. */
#include "model/hf/towers.h"

#include "base/notes.h"

#include <math.h>
#include <string.h>

static int transposed(tc_builder *builder, int x) {
    tc_shape shape = tc_builder_shape(builder, x);
    return tc_add_simple(builder, TC_OP_VIEW, "transposed", x, TC_SHAPE(shape.dim[1], shape.dim[0]));
}

static int64_t count_samples(tc_hf_model *model) {
    enum { SAMPLES_A_SECOND = 16000, USUAL_SECONDS = 10 };
    const tc_model_args *args = model->args;
    int64_t samples = llround(args->audio_seconds * SAMPLES_A_SECOND);
    if (args->input.rank > 1 || (args->input.rank == 1 && samples && samples != args->input.dim[0])) {
        tc_builder_fail(
            model->builder,
            "input must be the number of a sound's samples, at %d a second; or give only audio_seconds",
            SAMPLES_A_SECOND);
    }
    if (args->seq_len) {
        tc_note(model->builder->graph->notes, "seq_len does not apply: audio_seconds sets a sound's frames.");
    }
    if (args->input.rank == 0 && args->audio_seconds == 0) {
        tc_note_default(model->builder->graph->notes, "audio_seconds",
                        "audio_seconds is not given, so a sample is %d s of sound.", USUAL_SECONDS);
        return (int64_t)USUAL_SECONDS * SAMPLES_A_SECOND;
    }
    return args->input.rank ? args->input.dim[0] : samples;
}

static int add_feature_extractor(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    const char *norm = tc_json_get_string(spec->config, "feat_extract_norm");
    bool layer_norms = norm && strcmp(norm, "layer") == 0;
    if (of[CONV_KERNELS] != of[CONV_WIDTHS] || of[CONV_STRIDES] != of[CONV_WIDTHS]) {
        return tc_builder_fail(builder,
                               "conv_dim, conv_kernel and conv_stride differ in length; make them agree");
    }
    for (int i = 0; i < of[CONV_WIDTHS] && builder->status == TC_OK; i++) {
        tc_hf_conv conv = {tc_hf_list(spec, CONV_WIDTHS)[i], tc_hf_list(spec, CONV_KERNELS)[i],
                           tc_hf_list(spec, CONV_STRIDES)[i], .bias = of[CONV_BIAS]};
        if (tc_builder_shape(builder, x).dim[1] < conv.kernel) {
            return tc_builder_fail(builder, "the sound is too short for one frame; raise audio_seconds");
        }
        x = tc_hf_add_conv(builder, "feature_extractor.conv", x, conv);
        if (layer_norms) {
            x = transposed(builder, tc_hf_add_norm(builder, spec, "feature_extractor.layer_norm",
                                                   transposed(builder, x)));
        } else if (i == 0) {
            x = tc_add_norm(builder, "feature_extractor.layer_norm", x, TC_NORM_GROUP, 2);
        }
        x = tc_hf_add_activation(builder, "feature_extractor.activation", x, GELU);
    }
    return transposed(builder, x);
}

/* Baevski et al. 2020, section 2. */
int tc_hf_add_waveform(tc_hf_model *model) {
    tc_builder *builder = model->builder;
    const tc_hf_spec *spec = &model->spec;
    const int64_t *of = spec->of;
    int64_t samples = count_samples(model), taps = of[CONV_TAPS];
    builder->graph->input = TC_SHAPE(samples);
    int x = add_feature_extractor(builder, spec,
                                  tc_add_input(builder, "input_values", TC_SHAPE(1, samples), false));
    x = tc_hf_add_norm(builder, spec, "feature_projection.layer_norm", x);
    x = tc_add_linear(builder, "feature_projection.projection", x, of[WIDTH], true, TC_SPLIT_NONE);
    if (of[TIME_MASKING] || of[FEATURE_MASKING]) {
        x = tc_add_elementwise(builder, "masking", x,
                               tc_hf_add_parameter(builder, "masked_spec_embed", TC_SHAPE(of[WIDTH])), false);
    }
    tc_builder_weight(builder, TC_SHAPE(taps)); /* the lengths of its weight norm */
    int positions = tc_hf_add_conv(builder, "encoder.pos_conv_embed.conv", transposed(builder, x),
                                   (tc_hf_conv){of[WIDTH], taps, 1, taps / 2 * 2, of[CONV_GROUPS], true});
    positions = tc_add_simple(builder, TC_OP_SLICE, "encoder.pos_conv_embed.padding", positions,
                              tc_builder_shape(builder, x));
    x = tc_add_elementwise(
        builder, "embedding_sum", x,
        tc_hf_add_activation(builder, "encoder.pos_conv_embed.activation", positions, GELU), false);
    x = of[PRE_NORM] ? x : tc_hf_add_norm(builder, spec, spec->names->final_norm, x);
    x = tc_hf_add_dropout(builder, "encoder.dropout", x, of[RESIDUAL_DROPOUT]);
    return tc_hf_add_stack(builder, spec, spec->names->layers, x, TC_NO_OP);
}

/* ---- The conformer of Gemma 3n and Gemma 4 ---- */

static int add_layer_linear(tc_builder *builder, const tc_hf_spec *spec, const char *module, const char *name,
                            int x, int64_t widths) {
    return tc_hf_add_linear(builder, spec, tc_hf_join(module, name).text, x, widths * spec->of[WIDTH], false,
                            TC_SPLIT_NONE);
}

static int add_clamped_norm(tc_builder *builder, const tc_hf_spec *spec, const char *module, const char *name,
                            int x) {
    return tc_hf_add_norm(builder, spec, tc_hf_join(module, name).text,
                          tc_add_activation(builder, "clamp", x, "clamp"));
}

static int add_half_step(tc_builder *builder, const tc_hf_spec *spec, const char *module, int x) {
    enum { EXPANDED = 4 };
    int y = add_layer_linear(builder, spec, module, "ffw_layer_1",
                             add_clamped_norm(builder, spec, module, "pre_layer_norm", x), EXPANDED);
    y = add_layer_linear(builder, spec, module, "ffw_layer_2",
                         tc_hf_add_activation(builder, "act_fn", y, SILU), 1);
    y = tc_hf_add_scale(builder, "half", add_clamped_norm(builder, spec, module, "post_layer_norm", y), 0);
    return tc_add_elementwise(builder, "residual", x, y, false);
}

/* Each chunk of frames attends to itself and to a few frames around it, by content and by distance. */
static int add_chunked_attention(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    const char *module = spec->names->attention.module;
    int64_t frames = tc_hf_rows(builder, x), chunk = of[AUDIO_CHUNK], chunks = tc_hf_divide_up(frames, chunk);
    int64_t context = chunk + of[PAST_CONTEXT] - 1 + of[FUTURE_CONTEXT],
            distances = of[PAST_CONTEXT] + of[FUTURE_CONTEXT];
    int normed = add_clamped_norm(builder, spec, module, "pre_norm", x);
    int queries =
        tc_hf_add_scale(builder, "per_dim_scale",
                        add_layer_linear(builder, spec, module, "q_proj", normed, 1), of[HEAD_WIDTH]);
    tc_shape unfolded = TC_SHAPE(chunks, context, of[WIDTH]);
    int keys = tc_add_simple(builder, TC_OP_COPY, "key_context",
                             add_layer_linear(builder, spec, module, "k_proj", normed, 1), unfolded);
    int values = tc_add_simple(builder, TC_OP_COPY, "value_context",
                               add_layer_linear(builder, spec, module, "v_proj", normed, 1), unfolded);
    int bias = tc_builder_add(
        builder,
        &(tc_op){.kind = TC_OP_CONSTANT, .name = "distances", .shape = TC_SHAPE(distances, of[WIDTH])});
    bias = tc_add_linear(builder, tc_hf_join(module, spec->names->positions).text, bias, of[WIDTH], false,
                         TC_SPLIT_NONE);
    bias = tc_hf_add_matmul(builder, "distance_scores", queries, bias,
                            TC_SHAPE(of[HEADS], chunks * chunk, distances), of[HEAD_WIDTH]);
    int y = tc_builder_add(builder, &(tc_op){.kind = TC_OP_ATTENTION,
                                             .name = module,
                                             .shape = TC_SHAPE(frames, of[WIDTH]),
                                             .inputs = (int[]){queries, keys, values, bias},
                                             .input_count = 4,
                                             .attention = {.groups = chunks,
                                                           .heads = of[HEADS],
                                                           .kv_heads = of[HEADS],
                                                           .key_width = of[HEAD_WIDTH],
                                                           .value_width = of[HEAD_WIDTH],
                                                           .queries = chunk,
                                                           .keys = context,
                                                           .fp32_softmax = true,
                                                           .eager_only = true,
                                                           .masked = true}});
    y = add_clamped_norm(builder, spec, module, "post_norm",
                         add_layer_linear(builder, spec, module, "post", y, 1));
    return tc_add_elementwise(builder, "residual", x, y, false);
}

static int add_light_conv(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const char *module = "lconv1d";
    int both = add_layer_linear(builder, spec, module, "linear_start",
                                tc_hf_add_norm(builder, spec, "lconv1d.pre_layer_norm", x), 2);
    int y = tc_add_activation(builder, "glu",
                              tc_hf_add_features(builder, TC_OP_VIEW, "gate_half", both, spec->of[WIDTH]),
                              "sigmoid");
    y = tc_add_elementwise(builder, "gating",
                           tc_hf_add_features(builder, TC_OP_VIEW, "signal_half", both, spec->of[WIDTH]), y,
                           true);
    y = tc_hf_add_short_conv(builder, "lconv1d.depthwise_conv1d", y, spec->of[CONV_TAPS], false, NULL);
    y = tc_hf_add_activation(builder, "act_fn", add_clamped_norm(builder, spec, module, "conv_norm", y),
                             SILU);
    return tc_add_elementwise(builder, "residual", x,
                              add_layer_linear(builder, spec, module, "linear_end", y, 1), false);
}

/* Two convolutions, each of which halves the frames and the bins. */
static int add_subsampling(tc_builder *builder, const tc_hf_spec *spec, int64_t frames) {
    enum { CONVOLUTIONS = 2, KERNEL = 3, STRIDE = 2 };
    const int64_t *widths = tc_hf_list(spec, CONV_WIDTHS);
    if (spec->of[CONV_WIDTHS] != CONVOLUTIONS) {
        return tc_builder_fail(builder, "%s%s must list two sizes", spec->place,
                               tc_hf_spec_key(spec, CONV_WIDTHS).text);
    }
    /* Gemma 4 has as many mel bins as its first convolution has channels. */
    int x = tc_add_input(builder, "input_features",
                         TC_SHAPE(1, frames, spec->of[CHANNELS] ? spec->of[CHANNELS] : widths[0]), false);
    for (int i = 0; i < CONVOLUTIONS; i++) {
        x = tc_hf_add_conv(builder, "subsample_conv_projection.conv", x,
                           (tc_hf_conv){widths[i], KERNEL, STRIDE, KERNEL - 1});
        x = tc_hf_add_activation(builder, "act",
                                 tc_add_norm(builder, "subsample_conv_projection.norm", x, TC_NORM_GROUP, 1),
                                 RELU);
    }
    tc_shape shape = tc_builder_shape(builder, x);
    x = tc_add_simple(builder, TC_OP_COPY, "frames", x, TC_SHAPE(shape.dim[1], shape.dim[0] * shape.dim[2]));
    return tc_add_linear(builder, "subsample_conv_projection.input_proj_linear", x, spec->of[WIDTH], false,
                         TC_SPLIT_NONE);
}

int tc_hf_add_gemma_audio(tc_hf_model *model, const tc_hf_spec *audio) {
    enum { FRAMES_A_SECOND = 100, LONGEST_CLIP_SECONDS = 30 };
    tc_builder *builder = model->builder;
    const int64_t *of = audio->of;
    int x = add_subsampling(builder, audio, (int64_t)ceil(model->audio_seconds * FRAMES_A_SECOND));
    tc_builder_begin_block(builder,
                           (tc_block){.name = audio->names->layers, .repeat = of[LAYERS], .layer = true});
    x = add_light_conv(
        builder, audio,
        add_chunked_attention(builder, audio, add_half_step(builder, audio, audio->names->ffn.up, x)));
    x = add_clamped_norm(builder, audio, "out", "norm",
                         add_half_step(builder, audio, audio->names->ffn.down, x));
    tc_builder_end_block(builder);
    if (of[OUTPUT_WIDTH]) {
        return tc_hf_add_gemma_embedder(
            model, &model->outer.family->audio,
            tc_add_linear(builder, "output_proj", x, of[OUTPUT_WIDTH], true, TC_SPLIT_NONE));
    }
    /* Gemma 3n keeps every few frames, and pads each clip to a fixed number of tokens. */
    x = tc_add_simple(builder, TC_OP_SLICE, "reduction", x,
                      TC_SHAPE(tc_hf_divide_up(tc_hf_rows(builder, x), of[AUDIO_STRIDE]), of[WIDTH]));
    model->markers[1].rows = of[VOCABULARY];
    x = tc_hf_add_gemma_embedder(model, &model->outer.family->audio, x);
    int64_t clips = (int64_t)ceil(model->audio_seconds / LONGEST_CLIP_SECONDS);
    return tc_add_simple(builder, TC_OP_COPY, "padding", x,
                         TC_SHAPE(clips * model->outer.of[AUDIO_TOKENS], model->spec.of[WIDTH]));
}
