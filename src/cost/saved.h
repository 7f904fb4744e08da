/* What a forward pass leaves in one rank's memory for the backward pass, by PyTorch's rules. */
#ifndef TC_COST_SAVED_H
#define TC_COST_SAVED_H

#include "cost/recipe.h"

/* Bytes for one sample. */
typedef struct tc_saved {
    double kept[TC_SECTION_COUNT]; /* from the forward pass until the backward pass */
    double backward;             /* the most that the backward pass needs for one block: gradients, workspace,
                                    recomputation */
    double overshoot;            /* how far that ever passes what the pass has freed by then */
    double gathered;             /* the layers' inputs, whole */
    double logits;               /* the output itself */
    double loss_kept, loss_peak; /* beside it */
} tc_saved;

tc_saved tc_count_saved(tc_recipe *recipe);

#endif
