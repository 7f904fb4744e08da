/* One optimizer step on one rank, spelt out: phases of kernels and collectives, and of allocations and frees.
 * src/cost sees this and a device, and nothing of the model, the trainer or the framework. */
#ifndef TC_STEP_STEP_H
#define TC_STEP_STEP_H

#include "step/kernel.h"
#include "step/scenario.h"

/* Everything before the first layer, the layers, and what follows the last. A pipeline's stage has a share of
 * each, and the whole of the fourth. */
typedef enum { TC_FRONT, TC_BODY, TC_BACK, TC_EVERY_STAGE, TC_SECTION_COUNT } tc_section;

typedef enum {
    /* These last until they are freed. */
    TC_HOLDS_WEIGHTS,
    TC_HOLDS_GRADIENTS,
    TC_HOLDS_OPTIMIZER,
    TC_HOLDS_BUFFERS, /* buckets, gathered weights, caches */
    TC_HOLDS_HOST,    /* not on the device */
    /* What is left of these goes when their phase ends. */
    TC_HOLDS_ACTIVATIONS,
    TC_HOLDS_LOGITS,
    TC_HOLDS_WORKSPACE,
    TC_HOLDS_LIBRARY, /* cuDNN's workspace, as the size of the operand that it follows */
    TC_HOLDS_CACHED,  /* freed, but another stream keeps the allocator from reusing it */
    TC_HOLDS_KIND_COUNT
} tc_holds;

/* Bytes at any batch_size: fixed + each x batch_size. */
typedef struct tc_size {
    double each, fixed;
} tc_size;

static inline tc_size tc_size_times(tc_size size, double factor) {
    return (tc_size){size.each * factor, size.fixed * factor};
}

static inline tc_size tc_size_plus(tc_size a, tc_size b) {
    return (tc_size){a.each + b.each, a.fixed + b.fixed};
}

static inline double tc_size_at(tc_size size, double batch) {
    return size.fixed + size.each * batch;
}

/* A free has the names of its allocation, and a negative size. */
typedef struct tc_allocation {
    const char *module, *name;
    tc_size size;
    tc_holds holds;
    bool brief;        /* freed at once */
    double most_bytes; /* of a brief one that stops growing with the batch; else 0 */
} tc_allocation;

static inline double tc_allocation_bytes(const tc_allocation *allocation, double batch) {
    double bytes = tc_size_at(allocation->size, batch);
    return allocation->most_bytes > 0 && bytes > allocation->most_bytes ? allocation->most_bytes : bytes;
}

/* A run of kernels, or of allocations, that is stored once and happens `repeat` times. A run of kernels holds
 * both passes of its block; runs of allocations are in the order of time. */
typedef struct tc_run_of {
    const char *name;
    size_t first, count;
    double repeat;
    tc_section section;
    tc_pass pass; /* of allocations */
    int phase;
} tc_run_of;

typedef struct tc_phase {
    const char *name;
    double times;    /* in a step */
    bool closing;    /* the update: it follows the pipeline's last micro-batch */
    bool uncompiled; /* it runs the model as written, whatever the runtime compiles or replays */
    bool resident;   /* it holds no work, only what stays in memory */
    double spread;   /* added to that of its log time, where no measurement backs it */
} tc_phase;

typedef struct tc_stage {
    double share[TC_SECTION_COUNT];
    double in_flight; /* micro-batches whose activations it holds */
} tc_stage;

/* What runs the kernels. */
typedef struct tc_runtime {
    tc_launcher launcher;
    double launching_for; /* the devices that one host thread serves */
    enum { TC_UNFUSED, TC_GRAPH_FUSED, TC_INDUCTOR_FUSED, TC_XLA_FUSED } fusion;
    tc_exchange exchange;
    bool old_kernels, loads_all_kernels, untuned_convolutions;
    bool uniform;       /* its kernels are alike in size, as a language model's are */
    bool hand_written;  /* its habits are unknown */
    bool stock_kernels; /* PyTorch's own, and not a compiler's or a maker's tuned library's */
    bool compiles;
    int communicators;
    double element_bytes; /* of most tensors */
} tc_runtime;

#define TC_LIST_OF(type)                                                                                     \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

enum { TC_WANTS_KERNELS = 1, TC_WANTS_MEMORY = 2 };

enum { TC_MOST_STAGES = 3 };

typedef struct tc_step {
    unsigned wants;
    TC_LIST_OF(tc_phase) phases;
    TC_LIST_OF(tc_kernel) kernels;
    TC_LIST_OF(tc_run_of) kernel_runs;
    TC_LIST_OF(tc_allocation) allocations;
    TC_LIST_OF(tc_run_of) memory_runs;
    bool failed; /* memory ran out: appends do nothing, so check once at the end */
    tc_kernel spare;

    tc_runtime runtime;
    tc_stage stages[TC_MOST_STAGES]; /* a pipeline's first, last and fullest */
    int stage_count;
    double model_flops;  /* of a step on all ranks, without recomputation */
    double loaded_bytes; /* the weights that one rank reads at the start */
    tc_size saved;       /* by one forward pass, for the backward pass */
} tc_step;

/* Kernels are for the mean length and memory for the longest, so ask for one or the other. The step borrows
 * from the scenario's graphs, and not from its calibration. */
tc_status tc_step_lower(tc_step *out, const tc_scenario *scenario, unsigned wants, tc_error *err);
void tc_step_free(tc_step *step);

/* Building one. Each run belongs to the latest phase, and each kernel or allocation to the latest run. */
void tc_step_phase(tc_step *step, tc_phase phase);
void tc_step_kernel_run(tc_step *step, const char *name, tc_section section, double repeat);
void tc_step_memory_run(tc_step *step, const char *name, tc_section section, double repeat, tc_pass pass);

/* A zeroed kernel to fill in; never NULL. It is valid until the next. */
tc_kernel *tc_step_kernel(tc_step *step);

/* False if no run takes allocations, or memory has run out. */
bool tc_step_grow_allocations(tc_step *step);

/* These are inline because most of what a lowering offers is empty. */
static inline void tc_step_append(tc_step *step, tc_allocation allocation) {
    if ((allocation.size.each != 0 || allocation.size.fixed != 0) &&
        (step->allocations.count < step->allocations.capacity || tc_step_grow_allocations(step))) {
        step->memory_runs.items[step->memory_runs.count - 1].count++;
        step->allocations.items[step->allocations.count++] = allocation;
    }
}

static inline void tc_step_allocate(tc_step *step, tc_holds holds, const char *module, const char *name,
                                    tc_size size) {
    tc_step_append(step, (tc_allocation){module, name, size, holds});
}

static inline void tc_step_release(tc_step *step, tc_holds holds, const char *module, const char *name,
                                   tc_size size) {
    tc_step_append(step, (tc_allocation){module, name, tc_size_times(size, -1), holds});
}

static inline void tc_step_borrow(tc_step *step, tc_holds holds, const char *module, const char *name,
                                  tc_size size) {
    tc_step_append(step, (tc_allocation){module, name, size, holds, true});
}

/* What one replica sends when it shares its work. */
typedef struct tc_payload {
    double weight_bytes, gradient_bytes, optimizer_bytes; /* of the trainable weights */
    double tensors;
} tc_payload;

tc_status tc_forecast_payload(tc_payload *out, const tc_scenario *scenario, tc_error *err);

#endif
