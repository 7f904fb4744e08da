#include "model/hf/layers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    char letter; /* in a hybrid_override_pattern */
    tc_hf_mixing mixing;
    bool windowed, experts;
    tc_hf_setting needs; /* a family without it has no such layer */
} layer_type;

static const layer_type layer_types[] = {
    {"full_attention", '*'},
    {"attention"},
    {"sliding_attention", .windowed = true},
    {"chunked_attention", .windowed = true, .needs = WINDOW_IF_ROTARY},
    {"indexed_attention", .needs = INDEX_KEYS},
    {"deepseek_sparse_attention", .needs = INDEX_KEYS},
    {"hybrid", .needs = MIXER_BESIDE},
    {"linear_attention", 'M', TC_HF_MIXER, .needs = MIXER},
    {"mamba", 0, TC_HF_MIXER, .needs = MIXER},
    {"conv", 0, TC_HF_MIXER, .needs = MIXER},
    {"mlp", '-', TC_HF_NO_MIXING, .needs = ONE_BRANCH},
    {"moe", 'E', TC_HF_NO_MIXING, .experts = true, .needs = ONE_BRANCH},
};

const json_t *tc_hf_layer_types(tc_hf_key *key, const json_t *config) {
    const json_t *types = tc_hf_lookup(key, config, "layer_types layers_block_type hybrid_override_pattern");
    return json_is_null(types) ? NULL : types;
}

static bool covers_layers(tc_builder *builder, const tc_hf_spec *spec, const char *key, size_t count) {
    if (count != (size_t)spec->of[LAYERS]) {
        tc_builder_fail(builder, "%s%s lists %zu layers, but %s is %lld; make them agree or remove it",
                        spec->place, key, count, tc_hf_spec_key(spec, LAYERS).text,
                        (long long)spec->of[LAYERS]);
    }
    return builder->status == TC_OK;
}

/* A list with an item for each layer, or NULL. */
static const json_t *layer_list(tc_builder *builder, const tc_hf_spec *spec, const char *key) {
    const json_t *list = json_object_get(spec->config, key);
    return list && !json_is_null(list) && covers_layers(builder, spec, key, json_array_size(list)) ? list
                                                                                                   : NULL;
}

static const int64_t *layer_numbers(tc_builder *builder, const tc_hf_spec *spec, tc_hf_setting setting) {
    bool listed = spec->of[setting] &&
                  covers_layers(builder, spec, tc_hf_spec_key(spec, setting).text, (size_t)spec->of[setting]);
    return listed ? tc_hf_list(spec, setting) : NULL;
}

static bool item_is(const json_t *list, int64_t index, const char *word) {
    const char *item = json_string_value(json_array_get(list, (size_t)index));
    return item && strcmp(item, word) == 0;
}

static void apply_type(tc_hf_layer *layer, tc_builder *builder, const tc_hf_spec *spec, const json_t *types,
                       int64_t index) {
    const char *letters = json_string_value(types);
    for (const layer_type *type = layer_types; type < layer_types + TC_COUNT_OF(layer_types); type++) {
        bool named =
            letters ? type->letter && type->letter == letters[index] : item_is(types, index, type->name);
        if (named && (!type->needs || spec->of[type->needs])) {
            layer->mixing = type->mixing;
            layer->windowed = type->windowed && spec->of[WINDOW];
            layer->experts = spec->of[ONE_BRANCH] ? type->experts : layer->experts;
            return;
        }
    }
    const char *name = letters ? letters + index : json_string_value(json_array_get(types, (size_t)index));
    tc_hf_key key;
    tc_hf_layer_types(&key, spec->config);
    tc_hf_beyond_rows(builder, "%s%s has \"%.*s\", a type of layer that is not built in for the %s family",
                      spec->place, key.text, letters ? 1 : 40, name ? name : "?", spec->family->name);
}

/* Which of the config's lists of indexes name each layer, as bits. The caller frees it. */
static unsigned *mark_listed(tc_builder *builder, const tc_hf_spec *spec) {
    unsigned *marks = calloc((size_t)spec->of[LAYERS], sizeof *marks);
    for (tc_hf_setting list = FULL_LAYERS; marks && list <= CROSS_LAYERS; list++) {
        for (int64_t i = 0; i < spec->of[list]; i++) {
            int64_t layer = tc_hf_list(spec, list)[i];
            if (layer < spec->of[LAYERS]) {
                marks[layer] |= 1u << (list - FIRST_LIST);
            }
        }
    }
    tc_builder_allocated(builder, marks != NULL);
    return marks;
}

static bool is_listed(unsigned marks, tc_hf_setting list) {
    return marks >> (list - FIRST_LIST) & 1;
}

static bool is_every(int64_t position, int64_t step) {
    return step && position % step == 0;
}

/* A layer as the family's rules place it. */
static tc_hf_layer usual_layer(const tc_hf_spec *spec, int64_t index, unsigned marks,
                               const int64_t *rotary_flags) {
    const int64_t *of = spec->of;
    bool full = tc_hf_list(spec, FULL_LAYERS) ? is_listed(marks, FULL_LAYERS)
                                              : is_every(index + !of[FULL_FIRST], of[FULL_EVERY]);
    bool sparse = tc_hf_list(spec, EXPERT_LAYERS)
                      ? is_listed(marks, EXPERT_LAYERS)
                      : index >= of[DENSE_LAYERS] && is_every(index + 1, of[SPARSE_STEP]);
    tc_hf_layer layer = {
        .mixing = of[MIXER] && !of[MIXER_BESIDE] && !full ? TC_HF_MIXER : TC_HF_ATTENTION,
        .rotary =
            of[ROTARY] && (rotary_flags ? rotary_flags[index] : !is_every(index + 1, of[NO_ROTARY_EVERY])),
        .shares_keys = index >= of[LAYERS] - of[SHARED_KV_LAYERS],
        .experts = of[EXPERTS] && sparse && !is_listed(marks, DENSE_ONLY_LAYERS) && !of[ONE_BRANCH],
        .bare = of[BARE_FIRST_LAYER] && index == 0,
        .head_width = of[HEAD_WIDTH],
        .kv_heads = of[KV_HEADS]};
    layer.windowed = of[WINDOW] && !full && index >= of[WINDOW_FROM] &&
                     (!of[WINDOW_ENDS] || index < of[WINDOW_UNTIL]) &&
                     (layer.rotary || !of[WINDOW_IF_ROTARY]);
    layer.ffn_width = of[FFN_WIDTH] * (layer.shares_keys && of[DOUBLE_SHARED_FFN] ? 2 : 1);
    return layer;
}

static void override_size(int64_t *size, tc_builder *builder, const tc_hf_spec *spec, const char *key,
                          const json_t *value) {
    json_int_t number = json_integer_value(value);
    if (!size || number < 1 || number > TC_HF_MOST_SIZE) {
        tc_hf_beyond_rows(
            builder,
            "%sper_layer_config sets %.40s; only a whole head_dim and num_key_value_heads are built in",
            spec->place, key);
    } else {
        *size = number;
    }
}

/* Gemma 4's full layers have wider heads. A config that transformers saved lists them one by one. */
static void size_heads(tc_hf_layer *layer, tc_builder *builder, const tc_hf_spec *spec, int64_t index) {
    const int64_t *of = spec->of;
    const json_t *listed = json_object_get(spec->config, "per_layer_config");
    if (!json_is_object(listed)) {
        layer->head_width = layer->windowed ? layer->head_width : of[FULL_HEAD_WIDTH];
        layer->kv_heads = layer->windowed || !of[KEYS_ARE_VALUES] || !of[FULL_KV_HEADS] ? layer->kv_heads
                                                                                        : of[FULL_KV_HEADS];
        return;
    }
    enum { MOST_DIGITS = 6 };
    json_t *overrides = NULL, *value;
    for (int digits = 1; !overrides && digits <= MOST_DIGITS; digits++) {
        char padded[32];
        snprintf(padded, sizeof padded, "%0*lld", digits, (long long)index);
        overrides = json_object_get(listed, padded);
    }
    const char *key;
    json_object_foreach(overrides, key, value) {
        int64_t *size = strcmp(key, "head_dim") == 0              ? &layer->head_width
                        : strcmp(key, "num_key_value_heads") == 0 ? &layer->kv_heads
                                                                  : NULL;
        override_size(size, builder, spec, key, value);
    }
}

static bool same_kind(const tc_hf_layer *a, const tc_hf_layer *b) {
    return a->mixing == b->mixing && a->windowed == b->windowed && a->rotary == b->rotary &&
           a->shares_keys == b->shares_keys && a->experts == b->experts && a->sparse_gate == b->sparse_gate &&
           a->bare == b->bare && a->head_width == b->head_width && a->kv_heads == b->kv_heads &&
           a->ffn_width == b->ffn_width;
}

/* Returns the layer's kind. */
static unsigned count_layer(tc_hf_layer_kinds *kinds, tc_builder *builder, const tc_hf_layer *layer) {
    int kind = 0;
    while (kind < kinds->count && !same_kind(&kinds->layers[kind], layer)) {
        kind++;
    }
    if (kind == TC_HF_MOST_KINDS) {
        tc_hf_beyond_rows(builder, "the stack is over the limit of %d kinds of layer", TC_HF_MOST_KINDS);
    } else if (kind == kinds->count) {
        kinds->layers[kinds->count++] = *layer;
        kinds->repeats[kind] = 1;
    } else {
        kinds->repeats[kind]++;
    }
    return (unsigned)kind;
}

static void list_indexes(tc_hf_layer_kinds *kinds, tc_builder *builder, const unsigned *kind_of,
                         int64_t layers) {
    for (int kind = 0; kind < kinds->count && builder->status == TC_OK; kind++) {
        int *next = kinds->indexes[kind] =
            tc_arena_alloc(&builder->graph->arena, (size_t)kinds->repeats[kind], sizeof *next);
        tc_builder_allocated(builder, next != NULL);
        for (int i = 0; next && i < layers; i++) {
            if (kind_of[i] == (unsigned)kind) {
                *next++ = i;
            }
        }
    }
}

/* Gemma 3n's first layers zero most of their gates. */
static bool has_sparse_gate(const tc_hf_spec *spec, const json_t *sparsities, int64_t index) {
    enum { USUAL_LAYERS = 10 };
    return sparsities ? json_number_value(json_array_get(sparsities, (size_t)index)) > 0
                      : spec->of[SPARSE_GATE] && spec->of[LAYERS] > USUAL_LAYERS && index < USUAL_LAYERS;
}

void tc_hf_sort_layers(tc_hf_layer_kinds *out, tc_builder *builder, const tc_hf_spec *spec) {
    const int64_t *of = spec->of;
    tc_hf_key key;
    const json_t *types = tc_hf_layer_types(&key, spec->config);
    if (types) {
        covers_layers(builder, spec, key.text,
                      json_is_string(types) ? json_string_length(types) : json_array_size(types));
    }
    const json_t *ffn_types = of[EXPERTS] ? layer_list(builder, spec, "mlp_layer_types") : NULL;
    const json_t *indexers = of[INDEX_KEYS] ? layer_list(builder, spec, "indexer_types") : NULL;
    const json_t *sparsities =
        of[SPARSE_GATE] ? layer_list(builder, spec, "activation_sparsity_pattern") : NULL;
    const int64_t *rotary_flags = layer_numbers(builder, spec, ROTARY_FLAGS);
    const int64_t *ffn_widths = layer_numbers(builder, spec, FFN_WIDTHS);
    unsigned *marks = mark_listed(builder, spec);
    out->count = 0;
    for (int64_t i = 0; marks && i < of[LAYERS] && builder->status == TC_OK; i++) {
        tc_hf_layer layer = usual_layer(spec, i, marks[i], rotary_flags);
        if (types) {
            apply_type(&layer, builder, spec, types, i);
        }
        if (indexers && !item_is(indexers, i, "full")) {
            tc_hf_beyond_rows(
                builder, "%sindexer_types has layers that share their choice of keys, which is not built in",
                spec->place);
        }
        layer.mixing = is_listed(marks[i], CROSS_LAYERS) ? TC_HF_CROSS : layer.mixing;
        layer.windowed = layer.windowed && !(of[FULL_LAST] && i == of[LAYERS] - 1);
        layer.experts = ffn_types ? item_is(ffn_types, i, "sparse") : layer.experts;
        layer.ffn_width = ffn_widths ? ffn_widths[i] : layer.ffn_width;
        layer.sparse_gate = has_sparse_gate(spec, sparsities, i);
        if (of[FULL_HEAD_WIDTH]) {
            size_heads(&layer, builder, spec, i);
        }
        marks[i] = count_layer(out, builder, &layer);
    }
    list_indexes(out, builder, marks, marks ? of[LAYERS] : 0);
    free(marks);
}

tc_hf_path tc_hf_layer_label(const tc_hf_spec *spec, const tc_hf_layer *layer, const char *stack) {
    static const char *const mixers[] = {NULL, "Mamba", "Mamba 2", "gated delta net", "convolution"};
    const char *traits[] = {layer->mixing == TC_HF_MIXER ? mixers[spec->of[MIXER]] : NULL,
                            layer->mixing == TC_HF_CROSS ? "cross-attention" : NULL,
                            layer->mixing == TC_HF_NO_MIXING && !layer->experts ? "feed-forward" : NULL,
                            layer->windowed ? (spec->of[WINDOWS] ? "windows" : "sliding window") : NULL,
                            spec->of[ROTARY] && !layer->rotary ? "no rotary" : NULL,
                            layer->shares_keys ? "shared keys" : NULL,
                            layer->experts ? "experts" : NULL,
                            layer->sparse_gate ? "sparse gate" : NULL,
                            layer->bare ? "first" : NULL};
    tc_text list = {0};
    for (size_t i = 0; i < TC_COUNT_OF(traits); i++) {
        if (traits[i]) {
            tc_text_printf(&list, "%s%s", list.length ? ", " : " (", traits[i]);
        }
    }
    tc_hf_path label;
    snprintf(label.text, sizeof label.text, "%s%s%s", stack, tc_text_string(&list), list.length ? ")" : "");
    tc_text_free(&list);
    return label;
}
