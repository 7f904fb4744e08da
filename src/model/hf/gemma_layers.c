/* What Gemma 3n and Gemma 4 add to a decoder: an embedding for each layer, AltUp and LAuReL. */
#include "model/hf/stack.h"

static int add_plain(tc_builder *builder, const char *name, int x, int64_t outputs) {
    return tc_add_linear(builder, name, x, outputs, false, TC_SPLIT_NONE);
}

static int add_sum(tc_builder *builder, const char *name, int x, int y) {
    return tc_add_elementwise(builder, name, x, y, false);
}

int tc_hf_add_layer_inputs(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    int64_t tokens = tc_hf_rows(builder, x), width = of[LAYERS] * of[LAYER_INPUT_WIDTH];
    tc_shape by_layer = TC_SHAPE(tokens, of[LAYERS], of[LAYER_INPUT_WIDTH]);
    int ids = tc_add_input(builder, "per_layer_ids", TC_SHAPE(tokens), true);
    int found = tc_add_embedding(builder, "embed_tokens_per_layer", ids, of[LAYER_INPUT_VOCABULARY], width,
                                 TC_SPLIT_ROWS);
    found = tc_add_simple(builder, TC_OP_VIEW, "by_layer", tc_hf_add_scale(builder, "embed_scale", found, 0),
                          by_layer);
    x = tc_hf_add_scale(builder, "projection_scale",
                        add_plain(builder, "per_layer_model_projection", x, width), 0);
    x = tc_hf_add_norm(builder, spec, "per_layer_projection_norm",
                       tc_add_simple(builder, TC_OP_VIEW, "by_layer", x, by_layer));
    return tc_hf_add_scale(builder, "per_layer_input_scale", add_sum(builder, "per_layer_inputs", x, found),
                           0);
}

int tc_hf_add_layer_input(tc_builder *builder, const tc_hf_spec *spec, int x, const tc_hf_context *context) {
    const int64_t *of = spec->of;
    int own = tc_add_simple(builder, TC_OP_SLICE, "per_layer_input", context->layer_inputs,
                            TC_SHAPE(tc_hf_rows(builder, x), of[LAYER_INPUT_WIDTH]));
    x = tc_hf_add_activation(builder, "act_fn",
                             add_plain(builder, "per_layer_input_gate", x, of[LAYER_INPUT_WIDTH]),
                             of[ACTIVATION]);
    x = add_plain(builder, "per_layer_projection",
                  tc_add_elementwise(builder, "per_layer_gating", x, own, true), of[WIDTH]);
    return tc_hf_add_norm(builder, spec, "post_per_layer_input_norm", x);
}

/* Brings a projection back to the size of what it came from. */
static int add_rescaled(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x) {
    return tc_add_norm(builder, "altup_rescale", add_plain(builder, name, x, spec->of[WIDTH]), TC_NORM_RMS,
                       0);
}

static tc_shape streams_shape(const tc_builder *builder, const tc_hf_spec *spec, int x, int64_t streams) {
    return TC_SHAPE(tc_hf_rows(builder, x), streams, spec->of[WIDTH]);
}

static int pick_stream(tc_builder *builder, const tc_hf_spec *spec, int streams) {
    return tc_add_simple(builder, TC_OP_SLICE, "stream", streams,
                         TC_SHAPE(tc_hf_rows(builder, streams), spec->of[WIDTH]));
}

static int as_stream(tc_builder *builder, const tc_hf_spec *spec, int x) {
    return tc_add_simple(builder, TC_OP_VIEW, "stream", x, streams_shape(builder, spec, x, 1));
}

int tc_hf_open_streams(tc_builder *builder, const tc_hf_spec *spec, int x) {
    int streams = as_stream(builder, spec, x);
    for (int64_t i = 1; i < spec->of[STREAMS] && builder->status == TC_OK; i++) {
        streams = tc_hf_add_concatenation(builder, "streams", streams,
                                          add_rescaled(builder, spec, "altup_projections", x),
                                          streams_shape(builder, spec, x, i + 1));
    }
    return streams;
}

int tc_hf_close_streams(tc_builder *builder, const tc_hf_spec *spec, int x) {
    int mean = pick_stream(builder, spec, x);
    for (int64_t i = 1; i < spec->of[STREAMS] && builder->status == TC_OK; i++) {
        mean =
            add_sum(builder, "streams_mean", mean,
                    add_rescaled(builder, spec, "altup_unembed_projections", pick_stream(builder, spec, x)));
    }
    return mean;
}

/* Baykal et al. 2023, algorithm 1: all streams are predicted, one is computed, and it corrects the others. */
int tc_hf_add_streams_layer(tc_builder *builder, const tc_hf_spec *spec, int x, tc_hf_context *context) {
    const int64_t *of = spec->of;
    const tc_hf_names *names = spec->names;
    int64_t streams = of[STREAMS];
    int router =
        add_plain(builder, "altup.modality_router",
                  tc_hf_add_norm(builder, spec, "altup.router_norm", pick_stream(builder, spec, x)), streams);
    int shares = add_plain(builder, "altup.prediction_coefs",
                           tc_add_activation(builder, "altup.modalities", router, "tanh"), streams * streams);
    int predicted =
        tc_hf_add_matmul(builder, "altup.predict", x, shares, tc_builder_shape(builder, x), streams);
    predicted = tc_hf_add_features(builder, TC_OP_COPY, "altup.predictions",
                                   add_sum(builder, "altup.residual", predicted, x), of[WIDTH]);

    int active = pick_stream(builder, spec, predicted),
        normed = tc_hf_add_norm(builder, spec, names->attention.norm, active);
    int laurel = add_plain(builder, "laurel.linear_right",
                           add_plain(builder, "laurel.linear_left", normed, of[LAUREL_RANK]), of[WIDTH]);
    laurel = add_sum(builder, "laurel.residual", normed,
                     tc_hf_add_norm(builder, spec, "laurel.post_laurel_norm", laurel));
    x = tc_hf_add_norm(builder, spec, names->attention.branch_norm,
                       tc_hf_add_self_attention(builder, spec, normed, context));
    x = tc_hf_add_scale(builder, "laurel_mean",
                        add_sum(builder, "laurel_sum", add_sum(builder, "residual", active, x), laurel), 0);
    int fed = tc_hf_add_feed_forward(builder, spec, tc_hf_add_norm(builder, spec, names->ffn.norm, x), false);
    x = add_sum(builder, "residual", x, tc_hf_add_norm(builder, spec, names->ffn.branch_norm, fed));
    if (builder->status != TC_OK) {
        return TC_NO_OP;
    }

    shares = tc_hf_add_product(builder, "altup.modality_router",
                               tc_add_norm(builder, "altup.router_norm", x, TC_NORM_RMS, 0),
                               builder->graph->ops[router].weights[0], streams);
    shares = add_plain(builder, "altup.correction_coefs",
                       tc_add_activation(builder, "altup.modalities", shares, "tanh"), streams);
    shares =
        tc_add_simple(builder, TC_OP_VIEW, "shares", shares, TC_SHAPE(tc_hf_rows(builder, x), streams, 1));
    x = tc_add_simple(builder, TC_OP_COPY, "altup.innovations",
                      add_sum(builder, "altup.innovation", x, active), tc_builder_shape(builder, predicted));
    int corrected = add_sum(builder, "altup.corrected",
                            tc_add_elementwise(builder, "altup.correct", x, shares, true), predicted);
    x = tc_hf_add_scale(builder, "altup.correct_output_scale", pick_stream(builder, spec, corrected),
                        of[WIDTH]);
    return add_sum(builder, "residual", corrected,
                   as_stream(builder, spec, tc_hf_add_layer_input(builder, spec, x, context)));
}
