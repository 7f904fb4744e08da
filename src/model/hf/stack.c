#include "model/hf/stack.h"

#include "model/hf/layers.h"

tc_hf_context tc_hf_context_of(int encoded) {
    return (tc_hf_context){encoded, TC_NO_OP, TC_NO_OP, {{TC_NO_OP, TC_NO_OP}, {TC_NO_OP, TC_NO_OP}}};
}

static int enter_branch(tc_builder *builder, const tc_hf_spec *spec, const char *norm, int x) {
    return spec->of[PRE_NORM] ? tc_hf_add_norm(builder, spec, norm, x) : x;
}

static int leave_branch(tc_builder *builder, const tc_hf_spec *spec, const char *norm,
                        const char *branch_norm, int x, int branch) {
    const int64_t *of = spec->of;
    branch = of[BRANCH_NORM] ? tc_hf_add_norm(builder, spec, branch_norm, branch) : branch;
    if (of[BRANCH_SCALE] || of[LAYER_SCALE] || of[BRANCH_GATE]) {
        branch =
            tc_hf_add_scale(builder, "layer_scale", branch, of[LAYER_SCALE] ? of[WIDTH] : of[BRANCH_GATE]);
    }
    branch = tc_hf_add_dropout(builder, "dropout", branch, of[RESIDUAL_DROPOUT]);
    x = tc_add_elementwise(builder, "residual", x, branch, false);
    return of[PRE_NORM] || of[BRANCH_NORM] ? x : tc_hf_add_norm(builder, spec, norm, x);
}

static void declare_idle_cross_attention(tc_builder *builder, const tc_hf_spec *spec) {
    enum { PROJECTIONS = 4, NORM_VECTORS = 2 };
    int64_t width = spec->of[WIDTH];
    tc_builder_weight(builder, TC_SHAPE(PROJECTIONS, width, width));
    tc_builder_weight(builder, TC_SHAPE(PROJECTIONS - spec->of[NO_KEY_BIAS] + NORM_VECTORS, width));
}

static int add_mixing(tc_builder *builder, const tc_hf_spec *spec, int x, tc_hf_context *context,
                      tc_hf_mixing mixing) {
    if (mixing == TC_HF_CROSS) {
        return tc_hf_add_cross_attention(builder, spec, x,
                                         context->encoded == TC_NO_OP ? x : context->encoded);
    }
    if (mixing == TC_HF_MIXER) {
        return tc_hf_add_mixer(builder, spec, x);
    }
    if (!spec->of[MIXER_BESIDE]) {
        return tc_hf_add_self_attention(builder, spec, x, context);
    }
    int mixed = tc_hf_add_scale(
        builder, "ssm_out_multiplier",
        tc_hf_add_mixer(builder, spec, tc_hf_add_scale(builder, "ssm_in_multiplier", x, 0)), 0);
    x = tc_hf_add_self_attention(builder, spec, tc_hf_add_scale(builder, "attention_in_multiplier", x, 0),
                                 context);
    return tc_add_elementwise(builder, "mixer_sum", mixed,
                              tc_hf_add_scale(builder, "attention_out_multiplier", x, 0), false);
}

static int add_feeding(tc_builder *builder, const tc_hf_spec *spec, int x, int normed, bool experts) {
    const tc_hf_ffn_names *names = &spec->names->ffn;
    bool beside = experts && spec->of[WITH_EXPERTS];
    int branch = tc_hf_add_feed_forward(builder, spec, normed, experts && !beside);
    branch = beside ? tc_hf_add_experts_beside(builder, spec, branch, x) : branch;
    return leave_branch(builder, spec, names->norm, names->branch_norm, x, branch);
}

static int add_layer(tc_builder *builder, const tc_hf_spec *spec, int x, tc_hf_context *context,
                     const tc_hf_layer *layer) {
    const tc_hf_names *names = spec->names;
    int input = x, normed = x;
    if (layer->mixing != TC_HF_NO_MIXING) {
        normed = layer->bare ? x : enter_branch(builder, spec, names->attention.norm, x);
        int branch = add_mixing(builder, spec, normed, context, layer->mixing);
        x = leave_branch(builder, spec, names->attention.norm, names->attention.branch_norm, x, branch);
        if (spec->of[ONE_BRANCH]) {
            return x;
        }
    }
    if (context->encoded == TC_HF_NO_ENCODER) {
        declare_idle_cross_attention(builder, spec);
    } else if (context->encoded != TC_NO_OP && !tc_hf_list(spec, CROSS_LAYERS)) {
        int branch = enter_branch(builder, spec, names->cross.norm, x);
        branch = tc_hf_add_cross_attention(builder, spec, branch, context->encoded);
        x = leave_branch(builder, spec, names->cross.norm, NULL, x, branch);
    }
    if (!spec->of[PARALLEL] || spec->of[PARALLEL_NORMS] == 2) {
        normed = enter_branch(builder, spec, names->ffn.norm, spec->of[PARALLEL] ? input : x);
    }
    x = add_feeding(builder, spec, x, normed, layer->experts);
    if (context->layer_inputs != TC_NO_OP) {
        x = tc_add_elementwise(builder, "residual", x, tc_hf_add_layer_input(builder, spec, x, context),
                               false);
    }
    return x;
}

/* The stack's settings as one kind of layer has them. */
static tc_hf_spec layer_spec(const tc_hf_spec *spec, const tc_hf_layer *layer) {
    tc_hf_spec own = *spec;
    int64_t *of = own.of;
    if (layer->head_width != of[HEAD_WIDTH]) {
        of[HEAD_WIDTH] = of[VALUE_WIDTH] = layer->head_width;
    }
    of[KV_HEADS] = layer->kv_heads;
    of[FFN_WIDTH] = layer->ffn_width;
    of[ROTARY] = layer->rotary;
    of[SPARSE_GATE] = layer->sparse_gate;
    of[KEYS_ARE_VALUES] = of[KEYS_ARE_VALUES] && !layer->windowed;
    of[BRANCH_GATE] = of[BRANCH_GATE] || layer->mixing == TC_HF_CROSS;
    return own;
}

static int add_layers(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x,
                      tc_hf_context context) {
    tc_hf_layer_kinds kinds;
    tc_hf_sort_layers(&kinds, builder, spec);
    for (int i = 0; i < kinds.count && builder->status == TC_OK; i++) {
        const tc_hf_layer *layer = &kinds.layers[i];
        tc_hf_spec own = layer_spec(spec, layer);
        context.windowed = layer->windowed;
        context.shares_keys = layer->shares_keys;
        tc_builder_mark start = tc_builder_here(builder);
        tc_builder_begin_block(builder, (tc_block){.name = tc_hf_layer_label(spec, layer, name).text,
                                                   .repeat = kinds.repeats[i],
                                                   .layer = true,
                                                   .indexes = kinds.indexes[i]});
        int output = spec->of[STREAMS] ? tc_hf_add_streams_layer(builder, &own, x, &context)
                                       : add_layer(builder, &own, x, &context, layer);
        tc_builder_end_block(builder);
        if (layer->mixing == TC_HF_CROSS && context.encoded == TC_NO_OP) {
            tc_builder_leave_idle(builder, start);
        } else {
            x = output;
        }
    }
    return x;
}

/* ALBERT: layer i runs the group floor(i * groups / layers). */
static int add_shared_layers(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x,
                             tc_hf_context context) {
    int64_t layers = spec->of[LAYERS], groups = spec->of[LAYER_GROUPS], done = 0;
    for (int64_t group = 1; group <= groups && builder->status == TC_OK; group++) {
        int64_t end = (group * layers + groups - 1) / groups;
        tc_builder_begin_block(
            builder, (tc_block){.name = name, .repeat = end - done, .layer = true, .shares_weights = true});
        for (int64_t i = 0; i < spec->of[GROUP_LAYERS] && builder->status == TC_OK; i++) {
            x = add_layer(builder, spec, x, &context, &(tc_hf_layer){TC_HF_ATTENTION});
        }
        tc_builder_end_block(builder);
        done = end;
    }
    return x;
}

int tc_hf_add_stack(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x, int encoded) {
    const int64_t *of = spec->of;
    tc_hf_context context = tc_hf_context_of(encoded);
    if (!of[BIAS_IN_EACH_LAYER]) {
        context.position_bias = tc_hf_add_relative_positions(builder, spec, tc_hf_rows(builder, x));
    }
    if (of[LAYER_INPUT_WIDTH]) {
        context.layer_inputs = tc_hf_add_layer_inputs(builder, spec, x);
    }
    x = of[STREAMS] ? tc_hf_open_streams(builder, spec, x) : x;
    x = (of[LAYER_GROUPS] ? add_shared_layers : add_layers)(builder, spec, name, x, context);
    x = of[STREAMS] ? tc_hf_close_streams(builder, spec, x) : x;
    if ((of[PRE_NORM] || of[BRANCH_NORM]) && !of[NO_FINAL_NORM]) {
        x = tc_hf_add_norm(builder, spec, spec->names->final_norm, x);
    }
    if (spec->names->project_out && of[EMBEDDING_WIDTH] != of[WIDTH]) {
        x = tc_add_linear(builder, spec->names->project_out, x, of[EMBEDDING_WIDTH], false, TC_SPLIT_NONE);
    }
    return x;
}
