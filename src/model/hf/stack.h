/* The parts that every transformer is put together from. `x` is an input of [tokens, width]. */
#ifndef TC_MODEL_HF_STACK_H
#define TC_MODEL_HF_STACK_H

#include "model/hf/spec.h"

/* In place of an encoder's output: the decoder has cross-attention weights, but nothing to attend to. */
enum { TC_HF_NO_ENCODER = -2 };

/* What attention reads besides the layer's input. */
typedef struct tc_hf_context {
    int encoded;       /* for cross-attention; TC_NO_OP without it */
    int position_bias; /* or TC_NO_OP */
    int64_t window;
} tc_hf_context;

int tc_hf_add_norm(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x);
int tc_hf_add_activation(tc_builder *builder, const char *name, int x, int64_t activation);
int tc_hf_add_dropout(tc_builder *builder, const char *name, int x, bool wanted);

/* Another view, or a part, of each token's features. */
int tc_hf_add_features(tc_builder *builder, tc_op_kind kind, const char *name, int x, int64_t features);

/* A weight that is read as a tensor. */
int tc_hf_add_parameter(tc_builder *builder, const char *name, tc_shape shape);
int tc_hf_add_concatenation(tc_builder *builder, const char *name, int x, int y, tc_shape shape);

int tc_hf_add_self_attention(tc_builder *builder, const tc_hf_spec *spec, int x,
                             const tc_hf_context *context);
int tc_hf_add_cross_attention(tc_builder *builder, const tc_hf_spec *spec, int x, int encoded);
int tc_hf_add_feed_forward(tc_builder *builder, const tc_hf_spec *spec, int x, bool experts);

/* All the layers, as one block for each kind, and the norm after them. */
int tc_hf_add_stack(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x, int encoded);

/* Looks tokens up in the weight *table; if that is -1, declares it first. */
int tc_hf_add_tokens(tc_builder *builder, const tc_hf_spec *spec, int ids, int *table);

/* Everything between the tokens' vectors and the first layer. */
int tc_hf_add_positions(tc_builder *builder, const tc_hf_spec *spec, int x);

/* The output layer over the vocabulary, which takes `table` as its weight if the spec is TIED. */
int tc_hf_add_vocabulary_head(tc_builder *builder, const tc_hf_spec *spec, int x, int table);

#endif
