/* A family of transformers is a row: its traits, and the config keys and defaults of its sizes. The rows
 * follow the configuration and modeling classes of Hugging Face transformers 5. */
#ifndef TC_MODEL_HF_FAMILY_H
#define TC_MODEL_HF_FAMILY_H

#include "base/json.h"

/* Everything in which two transformers may differ. Each is a whole number, 0 unless a row says otherwise. */
typedef enum {
    /* Sizes that must be positive. */
    WIDTH = 1,
    LAYERS,
    HEADS,
    VOCABULARY,
    IMAGE_SIZE,
    PATCH_SIZE,
    CHANNELS, /* of an image, or mel bins */
    POSITIONS,
    DECODER_POSITIONS,
    RELATIVE_BUCKETS,
    LAYER_GROUPS, /* sets of weights that the layers share */
    GROUP_LAYERS, /* layers in one such set */
    LATENT_KV,
    LATENT_PLAIN_WIDTH,
    LATENT_ROTARY_WIDTH,
    EXPERTS_A_TOKEN,
    SPARSE_STEP, /* every n-th layer has experts */
    FFN_RATIO,
    IMAGE_TOKENS,
    AUDIO_PROJECTION,
    PIXEL_STRIDE,
    LABELS,

    /* Sizes where 0 or null means none, or that they follow from the others. */
    KV_HEADS,
    FIRST_OPTIONAL_SIZE = KV_HEADS,
    HEAD_WIDTH,
    VALUE_WIDTH,
    FFN_WIDTH,
    EMBEDDING_WIDTH,
    POOLER_WIDTH,
    TOKEN_TYPES,
    DECODER_LAYERS,
    DECODER_HEADS,
    DECODER_FFN_WIDTH,
    LATENT_QUERIES,
    EXPERTS,
    EXPERT_WIDTH,
    SHARED_EXPERTS,
    SHARED_EXPERT_WIDTH,
    DENSE_LAYERS, /* before the first with experts */
    WINDOW,
    FULL_EVERY,     /* every n-th layer has no window */
    WINDOW_FROM,    /* the first layer that has one */
    WINDOW_UNTIL,   /* the first that has none again, with WINDOW_ENDS */
    PARALLEL_NORMS, /* 1 if attention and feed-forward share theirs */

    /* Switches. */
    TIED,
    FIRST_SWITCH = TIED,
    CAUSAL,
    BIDIRECTIONAL, /* overrides CAUSAL */
    QKV_BIAS,
    OUTPUT_BIAS,
    FFN_BIAS,
    HEAD_BIAS,
    IDLE_HEAD_BIAS, /* an untied head leaves a second bias unused */
    PROJECTOR_BIAS,
    NO_KEY_BIAS,
    MULTI_QUERY,
    GROUPED_QUERY, /* overrides MULTI_QUERY, and gives a parallel layer two norms */
    USE_WINDOW,
    WINDOW_ENDS,
    PRE_NORM,    /* otherwise norms follow the residual sums */
    BRANCH_NORM, /* on what attention and feed-forward add to the residual; alone unless PRE_NORM */
    PARALLEL,    /* attention and feed-forward read the same input */
    RMS_NORM,
    NORM_SCALE,
    NORM_SHIFT,
    NO_FINAL_NORM,
    HEAD_NORM,  /* on each head's queries and keys */
    WHOLE_NORM, /* on all heads' queries and keys together */
    ROTARY,
    ALIBI, /* overrides ROTARY */
    LEARNED_POSITIONS,
    FIXED_POSITIONS, /* the first stack's table is a frozen parameter */
    SINKS,
    FP32_SOFTMAX,
    EAGER_ONLY,
    CLASS_TOKEN,
    PATCH_BIAS,
    POOLING_HEAD,
    WEIGHTED_LAYERS,
    TOKEN_HEAD_BIAS,
    ALWAYS_PROJECTS, /* the embedding, even to the same width */
    ALWAYS_TIED,     /* transformers ties the head whatever the config says, until it loads a checkpoint */

    /* Rates and limits, of which only matters whether they are above 0. */
    EMBEDDING_DROPOUT,
    FIRST_RATE = EMBEDDING_DROPOUT,
    ATTENTION_DROPOUT,
    RESIDUAL_DROPOUT,
    FFN_DROPOUT,
    CLASSIFIER_DROPOUT,
    LAYER_DROP,
    LOGIT_CAP,

    /* Named in the config. */
    ACTIVATION,
    FIRST_NAMED = ACTIVATION,
    GATED,

    /* Never in the config. */
    SPARE_POSITIONS,    /* rows of the table beyond POSITIONS */
    RESERVED_POSITIONS, /* rows within POSITIONS that no token takes */
    USUAL_TOKENS,
    SETTING_COUNT
} tc_hf_setting;

/* The first rows of tc_hf_activations. */
enum { GELU, GELU_NEW, GELU_TANH, GELU_QUICK, GELU_BLOOM, RELU, SILU, CLAMPED_SILU };

typedef struct tc_hf_activation {
    const char *name;
    int kernels; /* in transformers' eager code */
} tc_hf_activation;

extern const tc_hf_activation tc_hf_activations[]; /* ends with a NULL name */

#define FIXED "" /* in place of keys: the config cannot change the setting */

typedef struct tc_hf_entry {
    tc_hf_setting setting;
    int64_t value;    /* the default */
    const char *keys; /* between spaces, the strongest first; NULL keeps those of the row that this is like */
} tc_hf_entry;

/* Modules' names as transformers has them. NULL means that the family has no such module. */
typedef struct tc_hf_attention_names {
    const char *module, *norm, *branch_norm;
    const char *query, *key, *value, *packed, *output;
} tc_hf_attention_names;

typedef struct tc_hf_ffn_names {
    const char *norm, *branch_norm;
    const char *gate, *up, *packed, *down;
    const char *plain_up; /* where it differs from a gated one's */
} tc_hf_ffn_names;

typedef struct tc_hf_names {
    const char *tokens, *token_types, *positions, *embedding_norm, *project_in, *project_out;
    const char *layers, *decoder_layers, *final_norm;
    tc_hf_attention_names attention, cross;
    tc_hf_ffn_names ffn, shared_expert;
    const char *router, *shared_expert_gate;
    const char *pooler; /* in the bare model, and under a classifier that has no other */
    const char *head, *head_dense, *head_norm; /* the language-model head */
    const char *classifier, *classifier_dense, *token_classifier;
} tc_hf_names;

typedef enum {
    TC_HF_TEXT,        /* one stack over tokens */
    TC_HF_TEXT_PAIR,   /* an encoder and a decoder */
    TC_HF_SPEECH,      /* likewise, from a spectrogram */
    TC_HF_IMAGE,       /* one stack over patches */
    TC_HF_IMAGE_TOWER, /* likewise, but only inside the next */
    TC_HF_IMAGE_TEXT
} tc_hf_form;

typedef struct tc_hf_family {
    const char *name; /* the config's model_type */
    tc_hf_form form;
    const tc_hf_names *names;
    const tc_hf_entry *entries[4]; /* lists that end with a zeroed entry; the later override the earlier */
    const char *text, *vision;     /* of an image-text family: its parts' families unless the config says */
    const char *usual_vision;      /* and the vision_config, as JSON, of a config that has none */
} tc_hf_family;

#define ENTRIES(...) ((const tc_hf_entry[]){__VA_ARGS__, {0}})

/* Each ends with a NULL name. */
extern const tc_hf_family tc_hf_llama_families[], tc_hf_gpt_families[], tc_hf_encoder_families[];

const tc_hf_family *tc_hf_family_at(size_t index); /* NULL past the last */
const tc_hf_family *tc_hf_family_find(const char *name);

/* The family's entry for each setting, with its lists merged. */
void tc_hf_family_entries(tc_hf_entry out[SETTING_COUNT], const tc_hf_family *family);

/* The value of the first of `keys` that the config has, else NULL. Sets *key to that one, or to the first. */
typedef struct tc_hf_key {
    char text[48];
} tc_hf_key;

json_t *tc_hf_lookup(tc_hf_key *key, const json_t *config, const char *keys);

/* The family whose name is close to `name`, or else whose keys best match the config's. */
const tc_hf_family *tc_hf_family_nearest(const char *name, const json_t *config);

#endif
