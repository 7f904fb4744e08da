/* The bodies of models of text and speech. */
#include "model/hf/model.h"

#include "base/notes.h"

int64_t tc_hf_asked_tokens(tc_hf_model *model) {
    const tc_model_args *args = model->args;
    if (args->input.rank != 1) {
        return args->seq_len;
    }
    if (args->seq_len && args->seq_len != args->input.dim[0]) {
        tc_builder_fail(model->builder, "input is %lld tokens, but seq_len is %lld; give only one of them",
                        (long long)args->input.dim[0], (long long)args->seq_len);
    }
    return args->input.dim[0];
}

static int64_t choose_tokens(tc_hf_model *model, const tc_hf_spec *spec, int64_t tokens, const char *key) {
    enum { LONGEST_USUAL = 2048 };
    const int64_t *of = spec->of;
    json_t *notes = model->builder->graph->notes;
    int64_t most = of[POSITIONS] - of[RESERVED_POSITIONS];
    if (!tokens) {
        tokens = of[USUAL_TOKENS] ? of[USUAL_TOKENS] : LONGEST_USUAL;
        tokens = most > 0 && most < tokens ? most : tokens;
        tokens += model->tokens_taken < tokens ? 0 : model->tokens_taken;
        tc_note_default(notes, key, "seq_len is not given, so a sample is %lld tokens.", (long long)tokens);
    }
    if (of[POSITIONS] && tokens > most && of[LEARNED_POSITIONS]) {
        tc_builder_fail(model->builder,
                        "%s is %lld, but the model has learned positions for %lld tokens; lower %s, or "
                        "raise %s%s in its config",
                        key, (long long)tokens, (long long)most, key, spec->place,
                        tc_hf_spec_key(spec, of[DECODER_POSITIONS] ? DECODER_POSITIONS : POSITIONS).text);
    } else if (of[POSITIONS] && tokens > most) {
        tc_note(notes,
                "%s is beyond the config's %lld positions, which this model's kind of positions allows.", key,
                (long long)most);
    }
    return tokens;
}

int tc_hf_add_ids(tc_hf_model *model, const tc_hf_spec *spec, const char *name) {
    tc_graph *graph = model->builder->graph;
    int64_t target = model->args->decoder_seq_len;
    target = target && spec->of[CAUSAL] ? choose_tokens(model, spec, target, "decoder_seq_len") : 0;
    if (!graph->tokens) {
        graph->tokens = target ? target : choose_tokens(model, spec, tc_hf_asked_tokens(model), "seq_len");
    }
    if (graph->input.rank == 0) {
        graph->input = TC_SHAPE(graph->tokens);
    }
    return tc_add_input(model->builder, name, TC_SHAPE(target ? target : graph->tokens), true);
}

static int add_token_stack(tc_hf_model *model, const tc_hf_spec *spec, bool decoder, int encoded) {
    tc_builder *builder = model->builder;
    int x = tc_hf_add_ids(model, spec, decoder ? "decoder_input_ids" : "input_ids");
    /* Untied, BART's stacks each have their own table, while T5's still share one. */
    model->table = spec->of[TIED] || spec->of[ALWAYS_TIED] ? model->table : -1;
    x = tc_hf_add_positions(builder, spec, tc_hf_add_tokens(builder, spec, x, &model->table));
    return tc_hf_add_stack(builder, spec, decoder ? spec->names->decoder_layers : spec->names->layers, x,
                           encoded);
}

static void require_ids(tc_hf_model *model) {
    if (model->args->input.rank > 1) {
        tc_builder_fail(model->builder,
                        "input has %d axes, but this model takes token ids; give seq_len instead",
                        model->args->input.rank);
    }
}

int tc_hf_add_text(tc_hf_model *model) {
    require_ids(model);
    return add_token_stack(model, &model->spec, false, TC_NO_OP);
}

static int add_decoder(tc_hf_model *model, int encoded) {
    tc_hf_spec decoder = tc_hf_spec_decoder(&model->spec);
    return add_token_stack(model, &decoder, true, encoded);
}

static void settle_t5_head(tc_hf_model *model) {
    int64_t *of = model->spec.of;
    if (of[ALWAYS_TIED] && !of[TIED] && model->task == TC_HF_LANGUAGE) {
        tc_note(model->builder->graph->notes,
                "The head is tied, as transformers 5 builds it from a config. Loading a checkpoint that was "
                "saved "
                "untied adds %lld parameters; \"untied_head\": true in the config counts them.",
                (long long)of[VOCABULARY] * of[WIDTH]);
    }
}

int tc_hf_add_text_pair(tc_hf_model *model) {
    int64_t *of = model->spec.of;
    require_ids(model);
    if (model->task == TC_HF_DECODER_ALONE) {
        return add_decoder(model, TC_HF_NO_ENCODER);
    }
    if (of[ALWAYS_TIED]) {
        bool untied = json_is_true(json_object_get(model->spec.config, "untied_head"));
        if (!untied) {
            settle_t5_head(model);
        }
        of[TIED] = !untied;
    } else if (!of[TIED]) {
        /* BART keeps the shared table, though nothing reads it. */
        tc_builder_weight(model->builder, TC_SHAPE(of[VOCABULARY], of[WIDTH]));
    }
    int encoded = add_token_stack(model, &model->spec, false, TC_NO_OP);
    if (model->task == TC_HF_ENCODER_ALONE || model->task == TC_HF_CLASSIFY_TOKENS) {
        return encoded;
    }
    if (!model->args->decoder_seq_len) {
        tc_note_default(
            model->builder->graph->notes, "decoder_seq_len",
            "The encoder and the decoder each take seq_len tokens; decoder_seq_len sets the target's.");
    }
    return add_decoder(model, encoded);
}

static int add_time_convolution(tc_builder *builder, const char *name, int x, int64_t width, int64_t stride) {
    enum { KERNEL = 3 };
    x = tc_hf_add_conv(builder, name, x, (tc_hf_conv){width, KERNEL, stride, KERNEL - 1, .bias = true});
    return tc_hf_add_activation(builder, "conv_activation", x, GELU);
}

static int add_speech_encoder(tc_hf_model *model) {
    enum { STRIDE = 2, FRAMES_A_SECOND = 100 };
    tc_builder *builder = model->builder;
    const tc_hf_spec *spec = &model->spec;
    const tc_shape *asked = &model->args->input;
    int64_t bins = spec->of[CHANNELS], frames = STRIDE * spec->of[POSITIONS], width = spec->of[WIDTH];
    bool matches = asked->rank == 2 && ((asked->dim[0] == bins && asked->dim[1] == frames) ||
                                        (asked->dim[0] == frames && asked->dim[1] == bins));
    if (asked->rank > 1 && !matches) {
        tc_builder_fail(builder,
                        "input must be %lld,%lld: this model pads every sound to that many frames and bins",
                        (long long)frames, (long long)bins);
    }
    if (model->args->audio_seconds * FRAMES_A_SECOND > (double)frames) {
        tc_builder_fail(
            builder,
            "audio_seconds is %g, but this model takes %g at a time; count each such piece as a sample",
            model->args->audio_seconds, (double)frames / FRAMES_A_SECOND);
    }
    builder->graph->input = TC_SHAPE(frames, bins);
    tc_note_detail(builder->graph->notes,
                   "Every sound is padded to %lld frames; seq_len counts only the decoder's tokens.",
                   (long long)frames);
    int x = tc_add_input(builder, "input_features", TC_SHAPE(bins, frames), false);
    x = add_time_convolution(builder, "encoder.conv1", x, width, 1);
    x = add_time_convolution(builder, "encoder.conv2", x, width, STRIDE);
    x = tc_add_simple(builder, TC_OP_VIEW, "frames", x, TC_SHAPE(frames / STRIDE, width));
    return tc_hf_add_stack(builder, spec, spec->names->layers, tc_hf_add_positions(builder, spec, x),
                           TC_NO_OP);
}

int tc_hf_add_speech(tc_hf_model *model) {
    if (model->task == TC_HF_DECODER_ALONE) {
        return add_decoder(model, TC_HF_NO_ENCODER);
    }
    int encoded = add_speech_encoder(model);
    bool alone = model->task == TC_HF_ENCODER_ALONE || model->task == TC_HF_CLASSIFY;
    return alone ? encoded : add_decoder(model, encoded);
}
