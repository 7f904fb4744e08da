/* A family of transformers is a row: its traits, and the config keys and defaults of its sizes. The rows
 * follow the configuration and modeling classes of Hugging Face transformers 5. */
#ifndef TC_MODEL_HF_FAMILY_H
#define TC_MODEL_HF_FAMILY_H

#include "base/json.h"

struct tc_builder;
struct tc_hf_model;
struct tc_hf_spec;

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
    SPARSE_STEP, /* every n-th layer has experts */
    FFN_RATIO,
    IMAGE_TOKENS,
    AUDIO_PROJECTION,
    PIXEL_STRIDE,
    LABELS,
    STATE_WIDTH, /* of a scan's keys: Mamba's d_state */
    SCAN_HEADS,
    SCAN_KEY_HEADS,
    SCAN_CHUNK,
    EXPANSION, /* of Mamba's channels over the width */
    CONV_TAPS,
    CONV_GROUPS,
    INDEX_HEADS,
    INDEX_WIDTH,
    INDEX_KEYS, /* that sparse attention keeps for each query */
    FFN_MULTIPLE,
    LAYER_INPUT_VOCABULARY,
    STREAMS, /* copies of the residual stream, in AltUp */
    LAUREL_RANK,
    MERGE_SIZE, /* a square of this many patches a side becomes one token */
    PATCH_FRAMES,
    WINDOW_PIXELS,
    TILES,
    GLOBAL_LAYERS,
    OUTPUT_WIDTH,
    ADAPTER_WIDTH,
    ADAPTER_OUTPUTS,
    AUDIO_TOKENS,
    AUDIO_CHUNK,
    AUDIO_STRIDE,
    PAST_CONTEXT,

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
    FULL_HEAD_WIDTH, /* in layers without a window */
    FULL_KV_HEADS,
    SCAN_WIDTH,
    SCAN_HEAD_WIDTH,
    STEP_RANK,
    EXPERT_INPUTS, /* where the experts work on a narrower projection */
    LATENT_QUERIES,
    EXPERTS,
    EXPERTS_A_TOKEN,
    EXPERT_WIDTH,
    SHARED_EXPERTS,
    SHARED_EXPERT_WIDTH,
    DENSE_LAYERS, /* before the first with experts */
    WINDOW,
    FULL_EVERY,     /* every n-th layer has no window */
    WINDOW_FROM,    /* the first layer that has one */
    WINDOW_UNTIL,   /* the first that has none again, with WINDOW_ENDS */
    PARALLEL_NORMS, /* 1 if attention and feed-forward share theirs */
    NO_ROTARY_EVERY,
    SHARED_KV_LAYERS,  /* the last layers, which reuse earlier keys and values */
    LAYER_INPUT_WIDTH, /* of the embedding that each layer gets for itself */
    FUTURE_CONTEXT,
    DISTANCE_BUCKETS,
    LONGEST_DISTANCE,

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
    UNEVEN_HEADS,    /* the heads need not divide the width */
    ROUTER_BIAS,     /* and the experts' */
    MIXER_BIAS,
    MIXER_OUTPUT_BIAS,
    CONV_BIAS,
    MIXER_NORM,
    KEYS_ARE_VALUES,   /* in layers without a window */
    DOUBLE_SHARED_FFN, /* layers that share keys have twice the feed-forward */
    WITH_EXPERTS,      /* beside the dense feed-forward */
    CLIPPED_LINEAR,
    WEIGHTLESS_HEAD_NORM,
    ADJUST_FFN,
    HEAD_DENSE_BIAS,
    DISENTANGLED,
    SHARED_DISTANCE_KEYS,
    MASK_TOKEN,

    /* Rates and limits, of which only matters whether they are above 0. */
    EMBEDDING_DROPOUT,
    FIRST_RATE = EMBEDDING_DROPOUT,
    ATTENTION_DROPOUT,
    RESIDUAL_DROPOUT,
    FFN_DROPOUT,
    CLASSIFIER_DROPOUT,
    LAYER_DROP,
    LOGIT_CAP,
    TIME_MASKING,
    FEATURE_MASKING,

    /* Named in the config. */
    ACTIVATION,
    FIRST_NAMED = ACTIVATION,
    GATED,

    /* Lists of whole numbers. The setting is the list's length. */
    FULL_LAYERS, /* with full attention */
    FIRST_LIST = FULL_LAYERS,
    DENSE_ONLY_LAYERS,
    EXPERT_LAYERS,
    CROSS_LAYERS,
    ROTARY_FLAGS, /* one for each layer */
    FFN_WIDTHS,   /* likewise */
    TAPPED_LAYERS,
    CONV_WIDTHS,
    CONV_KERNELS,
    CONV_STRIDES,

    /* Never in the config. */
    MIXER, /* what stands in attention's place in the other layers */
    FIRST_TRAIT = MIXER,
    MIXER_BESIDE, /* or runs beside it, in all */
    ONE_BRANCH,   /* a layer is attention, a mixer or a feed-forward alone */
    FULL_FIRST,   /* FULL_EVERY counts from the first layer */
    FULL_LAST,    /* the last layer has no window */
    WINDOW_IF_ROTARY,
    BARE_FIRST_LAYER, /* it has no norm before attention */
    COPIES_HEADS,     /* queries are scaled, and all three made contiguous, before attention */
    QUERY_GATE,
    VALUE_NORM,
    SPLIT_PROJECTIONS,  /* a delta net's four inputs each have their own */
    EVERY_EXPERT_RUNS,  /* on every token, in transformers' code */
    BRANCH_SCALE,       /* each branch is multiplied by a constant */
    LAYER_SCALE,        /* or by a learned vector */
    BRANCH_GATE,        /* or by a learned number */
    BIAS_IN_EACH_LAYER, /* its own table of RELATIVE_BUCKETS */
    SPARSE_GATE,        /* the feed-forward keeps only its largest gates */
    MASKED,             /* attention is given an explicit mask */
    SEQUENCES,          /* that attend apart in one sample, such as its images; 0 means 1 */
    WINDOWS,            /* likewise in the layers with a window */
    HEAD_UNDER_ALL,     /* every task's head begins as the language model's does */
    POOLS_PATCHES,      /* the classifier reads their mean beside the class token */
    SPARE_TOKENS,       /* rows of the embedding beyond VOCABULARY */
    USUAL_IMAGES,
    IMAGES_SEE_AHEAD,   /* an image's tokens attend to each other both ways, which takes a mask */
    PARTS_AT_TOP,       /* the towers and the language model lie in no common module */
    FREE_PARTS,         /* the parts' configs name their own families */
    FLAT_TEXT,          /* without a text_config, the text model's keys stand at the top */
    TEXT_MAY_TIE,       /* the text_config can tie the head too */
    SPARE_POSITIONS,    /* rows of the table beyond POSITIONS */
    RESERVED_POSITIONS, /* rows within POSITIONS that no token takes */
    USUAL_TOKENS,
    SETTING_COUNT
} tc_hf_setting;

enum { NO_MIXER, MAMBA, MAMBA2, DELTA_NET, GATED_CONV };

/* The first rows of tc_hf_activations. */
enum { GELU, GELU_NEW, GELU_TANH, GELU_QUICK, GELU_BLOOM, RELU, SILU, CLAMPED_SILU, RELU_SQUARED };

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
    const char *usual; /* a list's default, as JSON */
} tc_hf_entry;

/* Modules' names as transformers has them. NULL means that the family has no such module. */
typedef struct tc_hf_attention_names {
    const char *module, *norm, *branch_norm;
    const char *query, *key, *value, *packed, *output;
    const char *query_norm, *key_norm; /* where they are not q_norm and k_norm */
} tc_hf_attention_names;

typedef struct tc_hf_ffn_names {
    const char *norm, *branch_norm;
    const char *gate, *up, *packed, *down;
    const char *plain_up; /* where it differs from a gated one's */
} tc_hf_ffn_names;

typedef struct tc_hf_names {
    const char *base; /* what a class with a head calls the model under it; NULL for "model" */
    const char *tokens, *token_types, *positions, *embedding_norm, *project_in, *project_out;
    const char *layers, *decoder_layers, *final_norm;
    tc_hf_attention_names attention, cross;
    tc_hf_ffn_names ffn, shared_expert, pooling_ffn;
    const char *mixer;
    const char *sparse; /* the module that holds the experts, where it is not mlp */
    const char *router, *shared_expert_gate;
    const char *pooler; /* in the bare model, and under a classifier that has no other */
    const char *head, *head_dense, *head_norm; /* the language-model head */
    const char *classifier, *classifier_dense, *token_classifier;
} tc_hf_names;

typedef enum {
    TC_HF_TEXT,       /* one stack over tokens */
    TC_HF_TEXT_PAIR,  /* an encoder and a decoder */
    TC_HF_SPEECH,     /* likewise, from a spectrogram */
    TC_HF_IMAGE,      /* one stack over patches */
    TC_HF_WAVEFORM,   /* one stack over a sound's samples */
    TC_HF_TOWER,      /* an encoder of images or sounds, only inside the next two */
    TC_HF_IMAGE_TEXT, /* towers before a language model */
    TC_HF_CONTRASTIVE /* a tower beside a text encoder */
} tc_hf_form;

/* A tower of a multimodal family, and where its config and modules are. */
typedef struct tc_hf_tower {
    const char *family;
    /* Adds it and its projector, and returns the tokens that the language model reads. */
    int (*add)(struct tc_hf_model *model, const struct tc_hf_spec *tower);
    const char *module, *projector;
    const char *usual; /* its config, as JSON, where there is none; NULL if the tower is then left out */
} tc_hf_tower;

typedef struct tc_hf_family {
    const char *name; /* the config's model_type */
    tc_hf_form form;
    const tc_hf_names *names;
    const tc_hf_entry *entries[5]; /* lists that end with a zeroed entry; the later override the earlier */
    /* Works out what transformers' code derives in a way of its own; or NULL. */
    void (*derive)(struct tc_builder *builder, struct tc_hf_spec *spec);
    const char *text, *usual_text; /* a multimodal family's language model, and its config if it has none */
    tc_hf_tower vision, audio;
} tc_hf_family;

#define ENTRIES(...) ((const tc_hf_entry[]){__VA_ARGS__, {0}})

/* Each ends with a NULL name. */
extern const tc_hf_family tc_hf_llama_families[], tc_hf_gpt_families[], tc_hf_encoder_families[],
    tc_hf_hybrid_families[], tc_hf_multimodal_families[];

const tc_hf_family *tc_hf_family_at(size_t index); /* NULL past the last */
const tc_hf_family *tc_hf_family_find(const char *name);

/* The family's entry for each setting, with its lists merged. */
void tc_hf_family_entries(tc_hf_entry out[SETTING_COUNT], const tc_hf_family *family);

/* The value of the first of `keys` that the config has, else NULL. Sets *key to that one, or to the first. */
typedef struct tc_hf_key {
    char text[48];
} tc_hf_key;

json_t *tc_hf_lookup(tc_hf_key *key, const json_t *config, const char *keys);

#endif
