/* The weights that one rank works with, before any ZeRO sharding, and what optimizers do to them. */
#ifndef TC_COST_WEIGHTS_H
#define TC_COST_WEIGHTS_H

#include "cost/recipe.h"

typedef struct tc_weights {
    double trained;      /* weights */
    double frozen_bytes; /* as stored */
    double cast;         /* weights that products read, which autocast and fp8 copy */
    double tensors;      /* trained ones */
} tc_weights;

/* Routed experts are apart, because fewer ranks hold each copy of them. */
typedef struct tc_holding {
    tc_weights dense, routed;
} tc_holding;

typedef struct tc_inventory {
    tc_holding section[TC_SECTION_COUNT];
    double largest_tensor; /* weights */
    double largest_quantized;
} tc_inventory;

tc_inventory tc_take_inventory(const tc_recipe *recipe);

/* What a pipeline stage with this many layers holds. */
tc_holding tc_stage_holding(const tc_recipe *recipe, const tc_inventory *inventory, double layers, bool first,
                            bool last);

/* The ranks that share one set of routed experts under ZeRO. */
double tc_routed_shards(const tc_recipe *recipe);

/* The trained weights whose optimizer state one rank keeps. */
double tc_owned_weights(const tc_recipe *recipe, const tc_holding *holding);

/* All the weights as a forward pass reads them. */
double tc_stored_bytes(const tc_recipe *recipe, const tc_weights *weights);

/* An optimizer's update, in tensors of a weight's size that it keeps, and that it reads or writes. */
typedef struct tc_update_rule {
    double states;
    double fused_passes;
    double eager_passes, eager_kernels; /* as PyTorch spells it out */
    double temporaries;                 /* of that spelling, with all tensors updated at once */
    double tensorflow_passes;           /* one expression for each state, and one for the weight */
} tc_update_rule;

const tc_update_rule *tc_update_rule_of(tc_optimizer optimizer);

/* Of one weight, without its master copy. */
double tc_state_bytes(const tc_recipe *recipe);

#endif
