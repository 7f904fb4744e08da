/* One rank's share of an attention operator, for one sample. */
#ifndef TC_COST_ATTENTION_H
#define TC_COST_ATTENTION_H

#include "cost/recipe.h"

typedef struct tc_attention_share {
    double heads, queries;
    double scores; /* masked ones too */
    double query_elements, output_elements;
    double key_value_elements; /* with their own heads */
    double expanded_elements;  /* repeated for every query head */
    bool fp32_softmax;         /* eager code holds 16-bit scores in fp32 too */
    bool fused_softmax;
} tc_attention_share;

tc_attention_share tc_attention_share_of(const tc_recipe *recipe, const tc_op *op);

/* The keys that an average query sees. */
double tc_visible_keys(const tc_attention *a);

#endif
