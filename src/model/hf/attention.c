#include "model/hf/stack.h"

typedef struct {
    int queries, keys, values;
} projections;

static int add_scores(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_attention_names *names,
                      projections in, const tc_hf_context *context) {
    const int64_t *of = spec->of;
    int64_t queries = tc_builder_shape(builder, in.queries).dim[0];
    tc_op op = {.kind = TC_OP_ATTENTION,
                .name = names->module,
                .shape = TC_SHAPE(queries, of[HEADS] * of[VALUE_WIDTH]),
                .inputs = (int[]){in.queries, in.keys, in.values, context->position_bias},
                .input_count = 3 + (context->position_bias != TC_NO_OP),
                .attention = {.groups = 1,
                              .heads = of[HEADS],
                              .kv_heads = of[KV_HEADS],
                              .key_width = of[HEAD_WIDTH],
                              .value_width = of[VALUE_WIDTH],
                              .queries = queries,
                              .keys = tc_builder_shape(builder, in.keys).dim[0],
                              .window = context->window,
                              .causal = of[CAUSAL] && names != &spec->names->cross,
                              .dropout = of[ATTENTION_DROPOUT],
                              .fp32_softmax = of[FP32_SOFTMAX],
                              .eager_only = of[EAGER_ONLY]}};
    if (of[SINKS]) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(of[HEADS]));
    }
    int x = tc_builder_add(builder, &op);
    return tc_add_linear(builder, names->output, x, of[WIDTH], of[OUTPUT_BIAS], TC_SPLIT_ROWS);
}

static projections project(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_attention_names *names,
                           int x, int source) {
    const int64_t *of = spec->of;
    int64_t queries = of[HEADS] * of[HEAD_WIDTH], keys = of[KV_HEADS] * of[HEAD_WIDTH],
            values = of[KV_HEADS] * of[VALUE_WIDTH];
    bool bias = of[QKV_BIAS];
    projections out;
    if (names->packed) {
        x = tc_add_linear(builder, names->packed, x, queries + keys + values, bias, TC_SPLIT_COLUMNS);
        out.queries = tc_hf_add_features(builder, TC_OP_VIEW, "queries", x, queries);
        out.keys = tc_hf_add_features(builder, TC_OP_VIEW, "keys", x, keys);
        out.values = tc_hf_add_features(builder, TC_OP_VIEW, "values", x, values);
    } else {
        out.queries = tc_add_linear(builder, names->query, x, queries, bias, TC_SPLIT_COLUMNS);
        out.keys =
            tc_add_linear(builder, names->key, source, keys, bias && !of[NO_KEY_BIAS], TC_SPLIT_COLUMNS);
        out.values = tc_add_linear(builder, names->value, source, values, bias, TC_SPLIT_COLUMNS);
    }
    return out;
}

static int add_rotary(tc_builder *builder, const char *name, int x) {
    return tc_add_simple(builder, TC_OP_ROTARY, name, x, tc_builder_shape(builder, x));
}

static int add_head_norm(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x,
                         int64_t heads) {
    if (spec->of[HEAD_NORM]) {
        int64_t tokens = tc_builder_shape(builder, x).dim[0];
        x = tc_add_simple(builder, TC_OP_VIEW, "heads", x, TC_SHAPE(tokens, heads, spec->of[HEAD_WIDTH]));
    }
    return spec->of[HEAD_NORM] || spec->of[WHOLE_NORM] ? tc_hf_add_norm(builder, spec, name, x) : x;
}

static int project_latent_queries(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    const char *name = spec->names->attention.query;
    if (of[LATENT_QUERIES]) {
        x = tc_add_linear(builder, "self_attn.q_a_proj", x, of[LATENT_QUERIES], of[QKV_BIAS], TC_SPLIT_NONE);
        x = tc_hf_add_norm(builder, spec, "self_attn.q_a_layernorm", x);
        name = "self_attn.q_b_proj";
    }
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
    projections out = {.queries = project_latent_queries(builder, spec, x)};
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

int tc_hf_add_self_attention(tc_builder *builder, const tc_hf_spec *spec, int x,
                             const tc_hf_context *context) {
    const tc_hf_attention_names *names = &spec->names->attention;
    if (spec->of[LATENT_KV]) {
        return add_scores(builder, spec, names, project_latent(builder, spec, x), context);
    }
    projections in = project(builder, spec, names, x, x);
    in.queries = add_head_norm(builder, spec, "self_attn.q_norm", in.queries, spec->of[HEADS]);
    in.keys = add_head_norm(builder, spec, "self_attn.k_norm", in.keys, spec->of[KV_HEADS]);
    if (spec->of[ROTARY]) {
        in.queries = add_rotary(builder, "rotary_q", in.queries);
        in.keys = add_rotary(builder, "rotary_k", in.keys);
    }
    return add_scores(builder, spec, names, in, context);
}

int tc_hf_add_cross_attention(tc_builder *builder, const tc_hf_spec *spec, int x, int encoded) {
    const tc_hf_attention_names *names = &spec->names->cross;
    return add_scores(builder, spec, names, project(builder, spec, names, x, encoded),
                      &(tc_hf_context){encoded, TC_NO_OP});
}
