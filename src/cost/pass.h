/* One micro-batch through a section of the model, on one rank. */
#ifndef TC_COST_PASS_H
#define TC_COST_PASS_H

#include "cost/recipe.h"

typedef struct tc_pass {
    double forward_s, backward_s, recompute_s; /* kernels */
    double convolution_s;                      /* the part of them in convolutions */
    double tensor_s, context_s, expert_s;      /* traffic that nothing hides */
    double host_s;
    double boundary_bytes; /* what one layer hands the next */
    double model_flops;    /* of one sample, on all ranks */
} tc_pass;

/* The scales multiply the device's and the host's times. Returns when the last kernel ends, which can be
 * later than either alone would: some blocks wait for the host while others keep the device busy. */
double tc_walk_passes(tc_pass passes[TC_SECTION_COUNT], const tc_recipe *recipe, double kernel_scale,
                      double host_scale);

#endif
