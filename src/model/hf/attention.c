#include "model/hf/stack.h"

typedef struct {
    int queries, keys, values;
    int extra; /* a bias for the scores, or the keys that an indexer chose; or TC_NO_OP */
    int gate;  /* on the output; or TC_NO_OP */
} projections;

static int add_copy(tc_builder *builder, int x) {
    return tc_add_simple(builder, TC_OP_COPY, "contiguous", x, tc_builder_shape(builder, x));
}

static int add_scores(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_attention_names *names,
                      projections in, bool windowed) {
    const int64_t *of = spec->of;
    bool cross = names == &spec->names->cross, in_windows = windowed && of[WINDOWS];
    if (of[COPIES_HEADS]) {
        in.queries = add_copy(builder, tc_hf_add_scale(builder, "query_scale", in.queries, 0));
        in.keys = add_copy(builder, in.keys);
        in.values = add_copy(builder, in.values);
    }
    int64_t queries = tc_hf_rows(builder, in.queries);
    int64_t groups = in_windows ? of[WINDOWS] : of[SEQUENCES] ? of[SEQUENCES] : 1;
    tc_op op = {.kind = TC_OP_ATTENTION,
                .name = names->module,
                .shape = TC_SHAPE(queries, of[HEADS] * of[VALUE_WIDTH]),
                .inputs = (int[]){in.queries, in.keys, in.values, in.extra},
                .input_count = 3 + (in.extra != TC_NO_OP),
                .attention = {.groups = groups,
                              .heads = of[HEADS],
                              .kv_heads = of[KV_HEADS],
                              .key_width = of[HEAD_WIDTH],
                              .value_width = of[VALUE_WIDTH],
                              .queries = tc_hf_divide_up(queries, groups),
                              .keys = tc_hf_divide_up(tc_hf_rows(builder, in.keys), groups),
                              .window = windowed && !in_windows ? of[WINDOW] : of[INDEX_KEYS],
                              .causal = of[CAUSAL] && !cross,
                              .dropout = of[ATTENTION_DROPOUT],
                              .fp32_softmax = of[FP32_SOFTMAX],
                              .eager_only = of[EAGER_ONLY],
                              .masked = of[MASKED] || of[INDEX_KEYS] || (cross && of[CROSS_LAYERS])}};
    if (of[SINKS]) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(of[HEADS]));
    }
    int x = tc_builder_add(builder, &op);
    if (in.gate != TC_NO_OP) {
        x = tc_add_elementwise(builder, "output_gating", x,
                               tc_add_activation(builder, "output_gate", in.gate, "sigmoid"), true);
    }
    return tc_hf_add_linear(builder, spec, names->output, x, of[WIDTH], of[OUTPUT_BIAS], TC_SPLIT_ROWS);
}

/* Without a `source`, only the queries. */
static projections project(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_attention_names *names,
                           int x, int source) {
    const int64_t *of = spec->of;
    int64_t queries = of[HEADS] * of[HEAD_WIDTH], keys = of[KV_HEADS] * of[HEAD_WIDTH],
            values = of[KV_HEADS] * of[VALUE_WIDTH];
    bool bias = of[QKV_BIAS];
    projections out = {TC_NO_OP, TC_NO_OP, TC_NO_OP, TC_NO_OP, TC_NO_OP};
    if (names->packed) {
        x = tc_add_linear(builder, names->packed, x, queries + keys + values, bias, TC_SPLIT_COLUMNS);
        out.queries = tc_hf_add_features(builder, TC_OP_VIEW, "queries", x, queries);
        out.keys = tc_hf_add_features(builder, TC_OP_VIEW, "keys", x, keys);
        out.values = tc_hf_add_features(builder, TC_OP_VIEW, "values", x, values);
        return out;
    }
    out.queries = tc_hf_add_linear(builder, spec, names->query, x, queries * (of[QUERY_GATE] ? 2 : 1), bias,
                                   TC_SPLIT_COLUMNS);
    if (of[QUERY_GATE]) {
        out.gate = tc_hf_add_features(builder, TC_OP_COPY, "gate_half", out.queries, queries);
        out.queries = tc_hf_add_features(builder, TC_OP_VIEW, "queries", out.queries, queries);
    }
    if (source != TC_NO_OP) {
        out.keys = tc_hf_add_linear(builder, spec, names->key, source, keys, bias && !of[NO_KEY_BIAS],
                                    TC_SPLIT_COLUMNS);
        out.values = of[KEYS_ARE_VALUES] ? out.keys
                                         : tc_hf_add_linear(builder, spec, names->value, source, values, bias,
                                                            TC_SPLIT_COLUMNS);
    }
    return out;
}

static int add_rotary(tc_builder *builder, const char *name, int x) {
    return tc_add_simple(builder, TC_OP_ROTARY, name, x, tc_builder_shape(builder, x));
}

static int by_heads(tc_builder *builder, const tc_hf_spec *spec, int x, int64_t heads) {
    return tc_add_simple(builder, TC_OP_VIEW, "heads", x,
                         TC_SHAPE(tc_hf_rows(builder, x), heads, spec->of[HEAD_WIDTH]));
}

static int add_head_norm(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x,
                         int64_t heads) {
    const int64_t *of = spec->of;
    if (of[WEIGHTLESS_HEAD_NORM] && of[ROTARY]) {
        return tc_add_norm(builder, name, by_heads(builder, spec, x, heads), TC_NORM_RMS, 0);
    }
    x = of[HEAD_NORM] ? by_heads(builder, spec, x, heads) : x;
    return of[HEAD_NORM] || of[WHOLE_NORM] ? tc_hf_add_norm(builder, spec, name, x) : x;
}

/* DeepSeek-V3.2, section 2.1: a few narrow heads score every pair. No gradient reaches them. */
static int add_indexer(tc_builder *builder, const tc_hf_spec *spec, int x, int latent) {
    const int64_t *of = spec->of;
    int64_t tokens = tc_hf_rows(builder, x);
    int queries = tc_add_linear(builder, "self_attn.indexer.wq_b", latent, of[INDEX_HEADS] * of[INDEX_WIDTH],
                                false, TC_SPLIT_NONE);
    int keys = tc_add_linear(builder, "self_attn.indexer.wk", x, of[INDEX_WIDTH], false, TC_SPLIT_NONE);
    keys = tc_add_norm(builder, "self_attn.indexer.k_norm", keys, TC_NORM_LAYER, 2);
    int shares =
        tc_add_linear(builder, "self_attn.indexer.weights_proj", x, of[INDEX_HEADS], false, TC_SPLIT_NONE);
    int chosen = tc_builder_add(
        builder, &(tc_op){.kind = TC_OP_INDEXER,
                          .name = "self_attn.indexer",
                          .shape = TC_SHAPE(tokens, tokens < of[INDEX_KEYS] ? tokens : of[INDEX_KEYS]),
                          .inputs = (int[]){queries, keys, shares},
                          .input_count = 3,
                          .integer = true,
                          .attention = {.heads = of[INDEX_HEADS],
                                        .key_width = of[INDEX_WIDTH],
                                        .queries = tokens,
                                        .keys = tokens}});
    for (int i = queries; builder->status == TC_OK && i <= chosen; i++) {
        builder->graph->ops[i].detached = true;
    }
    return chosen;
}

static int project_latent_queries(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    const char *name = of[LATENT_QUERIES] ? "self_attn.q_b_proj" : spec->names->attention.query;
    x = tc_add_linear(builder, name, x, of[HEADS] * of[HEAD_WIDTH], false, TC_SPLIT_COLUMNS);
    int plain = tc_hf_add_features(builder, TC_OP_VIEW, "q_pass", x, of[HEADS] * of[LATENT_PLAIN_WIDTH]);
    int rotated = tc_hf_add_features(builder, TC_OP_VIEW, "q_rot", x, of[HEADS] * of[LATENT_ROTARY_WIDTH]);
    rotated = add_rotary(builder, "self_attn.rotary_q", rotated);
    return tc_hf_add_concatenation(builder, "self_attn.queries", plain, rotated,
                                   tc_builder_shape(builder, x));
}

/* DeepSeek-V2, section 2.1: keys and values come from a narrow latent, and all heads share one rotary key. */
static projections project_latent(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    int latent = x;
    if (of[LATENT_QUERIES]) {
        latent =
            tc_add_linear(builder, "self_attn.q_a_proj", x, of[LATENT_QUERIES], of[QKV_BIAS], TC_SPLIT_NONE);
        latent = tc_hf_add_norm(builder, spec, "self_attn.q_a_layernorm", latent);
    }
    projections out = {.queries = project_latent_queries(builder, spec, latent), .gate = TC_NO_OP};
    out.extra = of[INDEX_KEYS] ? add_indexer(builder, spec, x, latent) : TC_NO_OP;
    x = tc_add_linear(builder, "self_attn.kv_a_proj_with_mqa", x, of[LATENT_KV] + of[LATENT_ROTARY_WIDTH],
                      of[QKV_BIAS], TC_SPLIT_NONE);
    int rotated = tc_hf_add_features(builder, TC_OP_VIEW, "k_rot", x, of[LATENT_ROTARY_WIDTH]);
    rotated = add_rotary(builder, "self_attn.rotary_k", rotated);
    x = tc_hf_add_features(builder, TC_OP_VIEW, "latent", x, of[LATENT_KV]);
    x = tc_hf_add_norm(builder, spec, "self_attn.kv_a_layernorm", x);
    x = tc_add_linear(builder, "self_attn.kv_b_proj", x,
                      of[HEADS] * (of[LATENT_PLAIN_WIDTH] + of[VALUE_WIDTH]), false, TC_SPLIT_COLUMNS);
    int plain = tc_hf_add_features(builder, TC_OP_VIEW, "k_pass", x, of[HEADS] * of[LATENT_PLAIN_WIDTH]);
    out.values = tc_hf_add_features(builder, TC_OP_VIEW, "values", x, of[HEADS] * of[VALUE_WIDTH]);
    out.keys = tc_hf_add_concatenation(builder, "self_attn.keys", plain, rotated,
                                       tc_builder_shape(builder, out.queries));
    return out;
}

static void prepare_keys(tc_builder *builder, const tc_hf_spec *spec, projections *in) {
    const int64_t *of = spec->of;
    const char *norm = spec->names->attention.key_norm;
    in->keys = add_head_norm(builder, spec, norm ? norm : "self_attn.k_norm", in->keys, of[KV_HEADS]);
    in->keys = of[ROTARY] ? add_rotary(builder, "rotary_k", in->keys) : in->keys;
    if (of[VALUE_NORM]) {
        in->values = tc_add_norm(builder, "self_attn.v_norm",
                                 by_heads(builder, spec, in->values, of[KV_HEADS]), TC_NORM_RMS, 0);
    }
}

int tc_hf_add_self_attention(tc_builder *builder, const tc_hf_spec *spec, int x, tc_hf_context *context) {
    const tc_hf_attention_names *names = &spec->names->attention;
    const int64_t *of = spec->of;
    bool windowed = context->windowed;
    if (of[LATENT_KV]) {
        return add_scores(builder, spec, names, project_latent(builder, spec, x), windowed);
    }
    projections in = project(builder, spec, names, x, context->shares_keys ? TC_NO_OP : x);
    in.queries = add_head_norm(builder, spec, names->query_norm ? names->query_norm : "self_attn.q_norm",
                               in.queries, of[HEADS]);
    in.queries = of[ROTARY] ? add_rotary(builder, "rotary_q", in.queries) : in.queries;
    if (!context->shares_keys) {
        prepare_keys(builder, spec, &in);
        context->shared[windowed].keys = in.keys;
        context->shared[windowed].values = in.values;
    } else if (context->shared[windowed].keys == TC_NO_OP) {
        return tc_builder_fail(
            builder, "%s%s leaves no earlier layer of each type whose keys could be shared; lower it",
            spec->place, tc_hf_spec_key(spec, SHARED_KV_LAYERS).text);
    }
    in.keys = context->shared[windowed].keys;
    in.values = context->shared[windowed].values;
    in.extra = of[DISENTANGLED]
                   ? tc_hf_add_disentangled_bias(builder, spec, in.queries, in.keys, context->position_bias)
               : of[BIAS_IN_EACH_LAYER] ? tc_hf_add_relative_positions(builder, spec, tc_hf_rows(builder, x))
                                        : context->position_bias;
    return add_scores(builder, spec, names, in, windowed);
}

int tc_hf_add_cross_attention(tc_builder *builder, const tc_hf_spec *spec, int x, int encoded) {
    const tc_hf_attention_names *names = &spec->names->cross;
    projections in = project(builder, spec, names, x, encoded);
    if (names->query_norm) {
        in.queries = tc_hf_add_norm(builder, spec, names->query_norm,
                                    by_heads(builder, spec, in.queries, spec->of[HEADS]));
        in.keys = tc_hf_add_norm(builder, spec, names->key_norm,
                                 by_heads(builder, spec, in.keys, spec->of[KV_HEADS]));
    }
    return add_scores(builder, spec, names, in, false);
}
