/* What each optimizer keeps and does. */
#ifndef TC_STEP_OPTIMIZERS_H
#define TC_STEP_OPTIMIZERS_H

#include "job/job.h"

/* A pass reads or writes one tensor of a weight's size. */
typedef struct tc_update_rule {
    double states;
    double state_bytes;  /* of all its states for one weight, where they are not in its format */
    double fused_passes; /* weight, gradient and states in; weight and states out */
    double eager_passes, eager_kernels; /* as torch.optim spells it out */
    double temporaries;                 /* of that spelling, with all tensors updated at once */
    double expression_passes;           /* one expression for each state, and one for the weight */
    bool always_fused, never_fused;
    double orthogonalizations; /* Newton-Schulz iterations on each matrix */
} tc_update_rule;

const tc_update_rule *tc_update_rule_of(tc_optimizer optimizer);

#endif
