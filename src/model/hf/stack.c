#include "model/hf/stack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int enter_branch(tc_builder *builder, const tc_hf_spec *spec, const char *norm, int x) {
    return spec->of[PRE_NORM] ? tc_hf_add_norm(builder, spec, norm, x) : x;
}

static int leave_branch(tc_builder *builder, const tc_hf_spec *spec, const char *norm,
                        const char *branch_norm, int x, int branch) {
    const int64_t *of = spec->of;
    branch = of[BRANCH_NORM] ? tc_hf_add_norm(builder, spec, branch_norm, branch) : branch;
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

static int add_layer(tc_builder *builder, const tc_hf_spec *spec, int x, const tc_hf_context *context,
                     bool experts) {
    const tc_hf_names *names = spec->names;
    int input = x, normed = enter_branch(builder, spec, names->attention.norm, x);
    int branch = tc_hf_add_self_attention(builder, spec, normed, context);
    x = leave_branch(builder, spec, names->attention.norm, names->attention.branch_norm, x, branch);
    if (context->encoded == TC_HF_NO_ENCODER) {
        declare_idle_cross_attention(builder, spec);
    } else if (context->encoded != TC_NO_OP) {
        branch = enter_branch(builder, spec, names->cross.norm, x);
        branch = tc_hf_add_cross_attention(builder, spec, branch, context->encoded);
        x = leave_branch(builder, spec, names->cross.norm, NULL, x, branch);
    }
    if (!spec->of[PARALLEL] || spec->of[PARALLEL_NORMS] == 2) {
        normed = enter_branch(builder, spec, names->ffn.norm, spec->of[PARALLEL] ? input : x);
    }
    branch = tc_hf_add_feed_forward(builder, spec, normed, experts);
    return leave_branch(builder, spec, names->ffn.norm, names->ffn.branch_norm, x, branch);
}

static const json_t *layer_types(tc_builder *builder, const tc_hf_spec *spec) {
    const json_t *types = json_object_get(spec->config, "layer_types");
    if (!types || json_is_null(types)) {
        return NULL;
    }
    if (json_array_size(types) != (size_t)spec->of[LAYERS]) {
        tc_builder_fail(builder,
                        "%slayer_types lists %zu layers, but %s is %lld; make them agree or remove it",
                        spec->place, json_array_size(types), tc_hf_spec_key(spec, LAYERS).text,
                        (long long)spec->of[LAYERS]);
    }
    return types;
}

static bool has_window(tc_builder *builder, const tc_hf_spec *spec, const json_t *types, int64_t layer) {
    const int64_t *of = spec->of;
    if (!types) {
        return of[WINDOW] && layer >= of[WINDOW_FROM] && (!of[WINDOW_ENDS] || layer < of[WINDOW_UNTIL]) &&
               (!of[FULL_EVERY] || (layer + 1) % of[FULL_EVERY] != 0);
    }
    const char *type = json_string_value(json_array_get(types, (size_t)layer));
    bool sliding = type && strcmp(type, "sliding_attention") == 0;
    if (!sliding && !(type && strcmp(type, "full_attention") == 0)) {
        tc_builder_fail(builder,
                        "%slayer_types has \"%.40s\", and only full_attention and sliding_attention are "
                        "modelled; trace the model as FILE.py:FUNCTION",
                        spec->place, type ? type : "?");
    }
    return sliding && of[WINDOW];
}

/* For each layer, whether mlp_only_layers lists it. The caller frees it. */
static bool *listed_as_dense(tc_builder *builder, const tc_hf_spec *spec) {
    const json_t *listed = json_object_get(spec->config, "mlp_only_layers");
    bool *dense = calloc((size_t)spec->of[LAYERS], sizeof *dense);
    tc_builder_allocated(builder, dense != NULL);
    for (size_t i = 0; dense && i < json_array_size(listed); i++) {
        const json_t *item = json_array_get(listed, i);
        double layer = json_is_number(item) ? json_number_value(item) : -1;
        if (layer >= 0 && layer < (double)spec->of[LAYERS]) {
            dense[(size_t)layer] = true;
        }
    }
    return dense;
}

static bool has_experts(const tc_hf_spec *spec, int64_t layer) {
    const int64_t *of = spec->of;
    return of[EXPERTS] && layer >= of[DENSE_LAYERS] && (layer + 1) % of[SPARSE_STEP] == 0;
}

enum { WITH_WINDOW = 1, WITH_EXPERTS = 2, LAYER_KINDS = 4 };

static int add_layers(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x,
                      tc_hf_context context) {
    static const char *const labels[LAYER_KINDS] = {"", " (sliding window)", " (experts)",
                                                    " (sliding window, experts)"};
    const json_t *types = layer_types(builder, spec);
    bool *dense = listed_as_dense(builder, spec);
    int64_t counts[LAYER_KINDS] = {0};
    for (int64_t layer = 0; dense && layer < spec->of[LAYERS]; layer++) {
        counts[(has_window(builder, spec, types, layer) ? WITH_WINDOW : 0) |
               (has_experts(spec, layer) && !dense[layer] ? WITH_EXPERTS : 0)]++;
    }
    free(dense);
    for (int kind = 0; kind < LAYER_KINDS; kind++) {
        if (counts[kind] > 0) {
            char label[96];
            snprintf(label, sizeof label, "%s%s", name, labels[kind]);
            context.window = kind & WITH_WINDOW ? spec->of[WINDOW] : 0;
            tc_builder_begin_block(builder, (tc_block){.name = label, .repeat = counts[kind], .layer = true});
            x = add_layer(builder, spec, x, &context, kind & WITH_EXPERTS);
            tc_builder_end_block(builder);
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
            x = add_layer(builder, spec, x, &context, false);
        }
        tc_builder_end_block(builder);
        done = end;
    }
    return x;
}

/* T5 looks a bias up for each pair of positions, once for all layers. */
static int add_position_bias(tc_builder *builder, const tc_hf_spec *spec, int64_t tokens) {
    int buckets = tc_builder_add(builder, &(tc_op){.kind = TC_OP_CONSTANT,
                                                   .name = "buckets",
                                                   .shape = TC_SHAPE(tokens, tokens),
                                                   .integer = true});
    return tc_add_embedding(builder, "relative_attention_bias", buckets, spec->of[RELATIVE_BUCKETS],
                            spec->of[HEADS], TC_SPLIT_COLUMNS);
}

int tc_hf_add_stack(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x, int encoded) {
    const int64_t *of = spec->of;
    tc_hf_context context = {encoded, TC_NO_OP};
    if (of[RELATIVE_BUCKETS]) {
        context.position_bias = add_position_bias(builder, spec, tc_builder_shape(builder, x).dim[0]);
    }
    x = (of[LAYER_GROUPS] ? add_shared_layers : add_layers)(builder, spec, name, x, context);
    if ((of[PRE_NORM] || of[BRANCH_NORM]) && !of[NO_FINAL_NORM]) {
        x = tc_hf_add_norm(builder, spec, spec->names->final_norm, x);
    }
    if (spec->names->project_out && of[EMBEDDING_WIDTH] != of[WIDTH]) {
        x = tc_add_linear(builder, spec->names->project_out, x, of[EMBEDDING_WIDTH], false, TC_SPLIT_NONE);
    }
    return x;
}
