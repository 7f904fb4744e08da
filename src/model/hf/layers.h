/* Layers that differ along a stack, sorted into kinds so that each kind is built once. */
#ifndef TC_MODEL_HF_LAYERS_H
#define TC_MODEL_HF_LAYERS_H

#include "model/hf/stack.h"

/* How a layer mixes tokens. */
typedef enum { TC_HF_ATTENTION, TC_HF_MIXER, TC_HF_CROSS, TC_HF_NO_MIXING } tc_hf_mixing;

typedef struct tc_hf_layer {
    tc_hf_mixing mixing;
    bool windowed, rotary, shares_keys, experts, sparse_gate;
    bool bare; /* no norm before attention */
    int64_t head_width, kv_heads, ffn_width;
} tc_hf_layer;

enum { TC_HF_MOST_KINDS = 64 };

/* In the order in which each first appears. */
typedef struct tc_hf_layer_kinds {
    int count;
    tc_hf_layer layers[TC_HF_MOST_KINDS];
    int64_t repeats[TC_HF_MOST_KINDS];
    int *indexes[TC_HF_MOST_KINDS]; /* of each kind's layers, in the graph's arena */
} tc_hf_layer_kinds;

void tc_hf_sort_layers(tc_hf_layer_kinds *out, tc_builder *builder, const tc_hf_spec *spec);

/* "layers (sliding window, experts)" */
tc_hf_path tc_hf_layer_label(const tc_hf_spec *spec, const tc_hf_layer *layer, const char *stack);

/* A config's own list of its layers' types: an array of names, or Nemotron's string of letters. Or NULL. */
const json_t *tc_hf_layer_types(tc_hf_key *key, const json_t *config);

#endif
