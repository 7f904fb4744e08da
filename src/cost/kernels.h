/* What each operator costs on one accelerator, for one micro-batch. */
#ifndef TC_COST_KERNELS_H
#define TC_COST_KERNELS_H

#include "cost/recipe.h"

#include <math.h>

typedef struct tc_cost {
    double forward_s, backward_s; /* on the device */
    double host_s;                /* to launch both passes */
} tc_cost;

/* How one kind of product runs. */
typedef struct tc_engine {
    double flop_s; /* seconds a FLOP */
    double bytes;  /* an operand */
    bool tensor_cores;
} tc_engine;

/* The device under this recipe. */
typedef struct tc_machine {
    const tc_recipe *recipe;
    const tc_calibration *c;
    double batch;
    tc_engine product, convolution;
    tc_engine plain;    /* for sizes that tensor cores refuse */
    double byte_s;      /* seconds a byte of memory traffic */
    double pointwise_s; /* the same after the framework's fusion, or lack of it */
    double lane_s;      /* seconds a cycle of one of the 64 lanes that each multiprocessor has */
    double kernel_s;
} tc_machine;

tc_machine tc_machine_for(const tc_recipe *recipe);

/* Tensor cores want rows of whole 16-byte words. Otherwise they are slower or, before Ampere, not used. */
tc_engine tc_engine_for(const tc_machine *machine, int64_t inputs, int64_t outputs);

/* `count` products of [rows x depth] by [depth x columns], in one kernel. */
typedef struct tc_product {
    double count, rows, columns, depth;
} tc_product;

/* The arithmetic alone, with padding and idle multiprocessors. */
double tc_product_compute_s(const tc_machine *machine, const tc_engine *engine, tc_product product);

/* With its memory traffic and the kernel's own time. */
double tc_product_s(const tc_machine *machine, const tc_engine *engine, tc_product product);

/* The elements of an operator's output that this rank holds. */
static inline double tc_local_elements(const tc_machine *machine, const tc_op *op) {
    return op->elements * (op->unbatched ? 1 : machine->batch) * tc_rank_share(machine->recipe, op);
}

/* TensorFlow turns images to whichever layout its kernels prefer. */
static inline bool tc_runs_channels_last(const tc_machine *machine, const tc_role *role) {
    return machine->recipe->tensorflow ? machine->convolution.tensor_cores : role->channels_last;
}

/* Two limits that bind together: neither is quite hidden behind the other. */
static inline double tc_blend(double a, double b) {
    return sqrt(a * a + b * b);
}

static inline double tc_round_up(double value, double step) {
    return ceil(value / step) * step;
}

/* Adds kernels that only move bytes. Backward is skipped where nothing takes a gradient. */
void tc_add_traffic(tc_cost *cost, const tc_machine *machine, const tc_role *role, double kernels,
                    double forward_s, double backward_s);

typedef tc_cost tc_kernel_cost(const tc_machine *machine, const tc_op *op, const tc_role *role);

tc_kernel_cost tc_linear_cost, tc_matmul_cost, tc_recurrent_cost, tc_conv_cost, tc_attention_cost;

/* Any operator, with the casts of its inputs and the sums of their gradients. */
tc_kernel_cost tc_op_cost;

/* The loss on the graph's main output. */
tc_cost tc_loss_cost(const tc_machine *machine);

#endif
