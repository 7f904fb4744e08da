/* The parts that every transformer is put together from. `x` is an input of [tokens, width]. */
#ifndef TC_MODEL_HF_STACK_H
#define TC_MODEL_HF_STACK_H

#include "model/hf/spec.h"

/* In place of an encoder's output: the decoder has cross-attention weights, but nothing to attend to. */
enum { TC_HF_NO_ENCODER = -2 };

/* What the layers of a stack read besides their input. Each is TC_NO_OP where there is none. */
typedef struct tc_hf_context {
    int encoded;       /* for cross-attention */
    int position_bias; /* T5's; or DeBERTa's embeddings of distances */
    int layer_inputs;  /* Gemma's embeddings for each layer */
    struct {
        int keys, values;
    } shared[2];   /* the latest of the layers without a window, and with one */
    bool windowed; /* of the present layer, as is the next */
    bool shares_keys;
} tc_hf_context;

tc_hf_context tc_hf_context_of(int encoded);

/* "module.name" */
typedef struct tc_hf_path {
    char text[96];
} tc_hf_path;

tc_hf_path tc_hf_join(const char *module, const char *name);

static inline int64_t tc_hf_rows(const tc_builder *builder, int x) {
    return tc_builder_shape(builder, x).dim[0];
}

static inline int64_t tc_hf_divide_up(int64_t size, int64_t part) {
    return (size + part - 1) / part;
}

/* Channels first. `padding` is that of both ends together. */
typedef struct tc_hf_conv {
    int64_t outputs, kernel, stride, padding, groups;
    bool bias;
} tc_hf_conv;

int tc_hf_add_conv(tc_builder *builder, const char *name, int x, tc_hf_conv conv);

/* A causal depthwise convolution of [steps, channels]; `activation` may be NULL. */
int tc_hf_add_short_conv(tc_builder *builder, const char *name, int x, int64_t taps, bool bias,
                         const char *activation);

/* A linear layer, between clamps if the spec has CLIPPED_LINEAR. */
int tc_hf_add_linear(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x, int64_t outputs,
                     bool bias, tc_split split);

/* x times a matrix of [outputs, inputs] that is no layer of its own, or is another's. */
int tc_hf_add_product(tc_builder *builder, const char *name, int x, int weight, int64_t outputs);
int tc_hf_add_matmul(tc_builder *builder, const char *name, int x, int y, tc_shape shape, int64_t depth);

/* x times a learned vector of `size`, or times a constant if that is 0. */
int tc_hf_add_scale(tc_builder *builder, const char *name, int x, int64_t size);

/* Adds a learned table of `rows` positions or types to x. */
int tc_hf_add_table(tc_builder *builder, const char *name, int x, int64_t rows, bool frozen);

int tc_hf_add_norm(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x);
int tc_hf_add_activation(tc_builder *builder, const char *name, int x, int64_t activation);
int tc_hf_add_dropout(tc_builder *builder, const char *name, int x, bool wanted);

/* Another view, or a part, of each token's features. */
int tc_hf_add_features(tc_builder *builder, tc_op_kind kind, const char *name, int x, int64_t features);

/* A weight that is read as a tensor. */
int tc_hf_add_parameter(tc_builder *builder, const char *name, tc_shape shape);
int tc_hf_add_concatenation(tc_builder *builder, const char *name, int x, int y, tc_shape shape);

int tc_hf_add_self_attention(tc_builder *builder, const tc_hf_spec *spec, int x, tc_hf_context *context);
int tc_hf_add_mixer(tc_builder *builder, const tc_hf_spec *spec, int x);
int tc_hf_add_cross_attention(tc_builder *builder, const tc_hf_spec *spec, int x, int encoded);
int tc_hf_add_feed_forward(tc_builder *builder, const tc_hf_spec *spec, int x, bool experts);
int tc_hf_add_dense(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_ffn_names *names, int x,
                    int64_t width);

/* T5's bias for each pair of positions, or DeBERTa's embeddings of distances; else TC_NO_OP. */
int tc_hf_add_relative_positions(tc_builder *builder, const tc_hf_spec *spec, int64_t tokens);
int tc_hf_add_disentangled_bias(tc_builder *builder, const tc_hf_spec *spec, int queries, int keys,
                                int distances);

/* Gemma 3n and 4: an embedding for each layer, its use in one, and AltUp's streams of [tokens, STREAMS,
 * width]. */
int tc_hf_add_layer_inputs(tc_builder *builder, const tc_hf_spec *spec, int x);
int tc_hf_add_layer_input(tc_builder *builder, const tc_hf_spec *spec, int x, const tc_hf_context *context);
int tc_hf_open_streams(tc_builder *builder, const tc_hf_spec *spec, int x);
int tc_hf_add_streams_layer(tc_builder *builder, const tc_hf_spec *spec, int x, tc_hf_context *context);
int tc_hf_close_streams(tc_builder *builder, const tc_hf_spec *spec, int x);

/* Gemma 4: experts on `residual`, beside the dense feed-forward's output. */
int tc_hf_add_experts_beside(tc_builder *builder, const tc_hf_spec *spec, int dense, int residual);

/* All the layers, as one block for each kind, and the norm after them. */
int tc_hf_add_stack(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x, int encoded);

/* Looks tokens up in the weight *table; if that is -1, declares it first. */
int tc_hf_add_tokens(tc_builder *builder, const tc_hf_spec *spec, int ids, int *table);

/* Everything between the tokens' vectors and the first layer. */
int tc_hf_add_positions(tc_builder *builder, const tc_hf_spec *spec, int x);

/* The output layer over the vocabulary, which takes `table` as its weight if the spec is TIED. */
int tc_hf_add_vocabulary_head(tc_builder *builder, const tc_hf_spec *spec, int x, int table);

#endif
