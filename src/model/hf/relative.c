/* Attention that is told the distance between two positions. */
#include "model/hf/stack.h"

#include <string.h>

/* DeBERTa's options are words in a list, or in a string between bars. */
static bool names_option(const tc_hf_spec *spec, const char *key, const char *word) {
    tc_text text = {0};
    const json_t *value = json_object_get(spec->config, key);
    if (value) {
        tc_json_write(&text, value, 0);
    }
    bool named = strcasestr(tc_text_string(&text), word) != NULL;
    tc_text_free(&text);
    return named;
}

static int add_distances(tc_builder *builder, const tc_hf_spec *spec) {
    const int64_t *of = spec->of;
    int64_t span = of[DISTANCE_BUCKETS]   ? of[DISTANCE_BUCKETS]
                   : of[LONGEST_DISTANCE] ? of[LONGEST_DISTANCE]
                                          : of[POSITIONS];
    int x = tc_hf_add_parameter(builder, "encoder.rel_embeddings", TC_SHAPE(2 * span, of[WIDTH]));
    return names_option(spec, "norm_rel_ebd", "layer_norm")
               ? tc_hf_add_norm(builder, spec, "encoder.LayerNorm", x)
               : x;
}

int tc_hf_add_relative_positions(tc_builder *builder, const tc_hf_spec *spec, int64_t tokens) {
    if (!spec->of[DISENTANGLED] && names_option(spec, "norm_rel_ebd", "layer_norm")) {
        tc_builder_weight(builder, TC_SHAPE(2, spec->of[WIDTH])); /* built, though it has nothing to norm */
    }
    if (!spec->of[RELATIVE_BUCKETS]) {
        return spec->of[DISENTANGLED] ? add_distances(builder, spec) : TC_NO_OP;
    }
    int buckets = tc_builder_add(builder, &(tc_op){.kind = TC_OP_CONSTANT,
                                                   .name = "buckets",
                                                   .shape = TC_SHAPE(tokens, tokens),
                                                   .integer = true});
    return tc_add_embedding(builder, "relative_attention_bias", buckets, spec->of[RELATIVE_BUCKETS],
                            spec->of[HEADS], TC_SPLIT_COLUMNS);
}

/* Scores `content` against every distance, and gathers one score for each pair. `other` is the projection
 * that the distances may share. */
static int add_term(tc_builder *builder, const tc_hf_spec *spec, const char *name, int content, int other,
                    int distances) {
    const int64_t *of = spec->of;
    if (builder->status != TC_OK) {
        return TC_NO_OP;
    }
    int64_t tokens = tc_hf_rows(builder, content);
    int x = tc_hf_add_dropout(builder, "pos_dropout", distances, of[RESIDUAL_DROPOUT]);
    if (of[SHARED_DISTANCE_KEYS]) {
        tc_op again = builder->graph->ops[other];
        again.shape = tc_builder_shape(builder, x);
        again.inputs = &x;
        x = tc_builder_add(builder, &again);
    } else {
        x = tc_add_linear(builder, name, x, of[WIDTH], true, TC_SPLIT_COLUMNS);
    }
    x = tc_hf_add_features(builder, TC_OP_COPY, "distance_heads", x, of[WIDTH]);
    x = tc_hf_add_matmul(builder, "distance_scores", content, x,
                         TC_SHAPE(of[HEADS], tokens, tc_hf_rows(builder, distances)), of[HEAD_WIDTH]);
    x = tc_add_simple(builder, TC_OP_COPY, "distance_gather", x, TC_SHAPE(of[HEADS], tokens, tokens));
    return tc_hf_add_scale(builder, "distance_scale", x, 0);
}

/* He et al. 2021, equation 4: content to position, and position to content. */
int tc_hf_add_disentangled_bias(tc_builder *builder, const tc_hf_spec *spec, int queries, int keys,
                                int distances) {
    int bias = TC_NO_OP;
    if (names_option(spec, "pos_att_type", "c2p")) {
        bias = add_term(builder, spec, "attention.self.pos_key_proj", queries, keys, distances);
    }
    if (names_option(spec, "pos_att_type", "p2c")) {
        int term = add_term(builder, spec, "attention.self.pos_query_proj", keys, queries, distances);
        bias = bias == TC_NO_OP ? term : tc_add_elementwise(builder, "distance_sum", bias, term, false);
    }
    return bias;
}
