/* What a resolved job means in practice: number formats, fused kernels, ranks, and each operator's part in
 * the backward pass. Time and memory both start from this. */
#ifndef TC_COST_RECIPE_H
#define TC_COST_RECIPE_H

#include "cost/forecast.h"

/* An operator under this job. */
typedef struct tc_role {
    float bytes;      /* an element of its output */
    float summed;     /* elements of its inputs' gradients that are added to another reader's */
    int storage;      /* the operator whose memory holds its output: itself, unless a view or in place */
    int last_reader;  /* so far; TC_NO_OP if none */
    bool skipped;     /* not run at all */
    bool takes_grad;  /* its output has a gradient */
    bool passes_grad; /* it computes one for an input */
    bool trains;      /* and for its own weights */
    bool adapted;     /* it has a LoRA adapter */
    bool quantized;
    bool channels_last;
    bool sibling;  /* a linear layer on the same input as the one before it, like keys after queries */
    bool absorbed; /* a fused kernel does it inside its reader */
    bool kept;     /* saved.c's mark: its storage is already saved for the backward pass */
} tc_role;

/* Everything before the first layer, the layers, and what follows the last. */
typedef enum { TC_FRONT, TC_BODY, TC_BACK, TC_SECTION_COUNT } tc_section;

enum { TC_FEW_OPS = 192 };

typedef struct tc_recipe {
    const tc_job *job;
    const tc_graph *graph;
    const tc_device *device;
    const tc_calibration *c;
    tc_harness harness;

    int version; /* of the framework: 100 x major + minor */
    bool pytorch, tensorflow, megatron;
    bool legacy; /* Megatron-LM before Megatron-Core, and its look-alikes */
    bool cpu;
    bool language;  /* it takes tokens */
    bool mixed;     /* 16-bit products over fp32 master weights */
    bool autocast;  /* and those masters are the only weights, cast at each use */
    bool fp32_base; /* a quantized base whose other weights, and so its activations, were raised to fp32 */
    bool fused;     /* norms, activations and rotary positions */
    bool fused_optimizer;
    int flash; /* the FlashAttention version that fused attention amounts to; 0 for eager */

    double product_bytes;                                           /* an operand of a product */
    double weight_bytes, master_bytes, gradient_bytes, state_bytes; /* a trained weight; one state of it */
    double frozen_bytes;
    double reduced_bytes; /* a gradient on its way between replicas */

    double tensor, pipeline, context, expert; /* degrees */
    double copies; /* ranks that hold the same weights: replicas times context ranks */
    double shards; /* how many of them share one set under ZeRO */

    int first_layer, last_layer; /* blocks; all of them if the graph marks no layers */
    double layers;               /* if it marks none, the segments that recomputation would cut it into */
    bool marks_layers;

    tc_role *roles; /* one for each operator */
    tc_role few[TC_FEW_OPS];
} tc_recipe;

/* `graph` is one of the scenario's two. */
tc_status tc_recipe_make(tc_recipe *out, const tc_scenario *scenario, const tc_graph *graph, tc_error *err);
void tc_recipe_free(tc_recipe *recipe);

/* -1 if the text is no version. */
int tc_parse_version(const char *text);

tc_section tc_section_of(const tc_recipe *recipe, int block);

/* How the operator's attention is computed: a FlashAttention version, or 0 for eager. */
int tc_flash_version(const tc_recipe *recipe, const tc_op *op);

/* Whether the backward pass runs the whole block again. */
bool tc_is_recomputed(const tc_recipe *recipe, int block);

/* What selective recomputation means: attention alone (Korthikanti and others, 2022), or else PyTorch's
 * policy of keeping fused attention and some products. */
static inline bool tc_recomputes_attention_only(const tc_recipe *recipe) {
    return recipe->megatron || recipe->flash == 0;
}

/* The share of one sample's output that one rank holds. */
static inline double tc_rank_share(const tc_recipe *recipe, const tc_op *op) {
    bool shared = op->divided || (recipe->job->sequence_parallel && !op->unbatched);
    return 1 / ((shared ? recipe->tensor : 1) * (op->unbatched ? 1 : recipe->context));
}

/* The layers of a pipeline's stages. Where they do not divide, the ends are the ones that go short. */
typedef struct tc_stages {
    double first, fullest, last;
} tc_stages;

tc_stages tc_stage_layers(const tc_recipe *recipe);

#endif
