/* A kernel or a collective, by its sizes. */
#ifndef TC_STEP_KERNEL_H
#define TC_STEP_KERNEL_H

#include "model/graph.h"

/* Where one optimizer step goes. Communication counts only where compute does not hide it. */
typedef enum {
    TC_TIME_COMPUTE,
    TC_TIME_RECOMPUTE,
    TC_TIME_HOST, /* the device waits for launches or for the batch's copy */
    TC_TIME_LOADER,
    TC_TIME_OPTIMIZER,
    TC_TIME_OFFLOAD,
    TC_TIME_DATA_PARALLEL,
    TC_TIME_TENSOR_PARALLEL,
    TC_TIME_CONTEXT_PARALLEL,
    TC_TIME_EXPERT_PARALLEL,
    TC_TIME_PIPELINE_PARALLEL,
    TC_TIME_BUBBLE,
    TC_TIME_PART_COUNT
} tc_time_part;

typedef enum { TC_FORWARD, TC_BACKWARD } tc_pass;

/* What a matmul computes in. */
typedef enum {
    TC_IN_FP64,
    TC_IN_FP32,
    TC_IN_TF32,
    TC_IN_FP16,
    TC_IN_BF16,
    TC_IN_FP8,
    TC_IN_FP4,
    TC_DTYPE_COUNT
} tc_dtype;

static inline double tc_dtype_bytes(tc_dtype dtype) {
    static const double bytes[TC_DTYPE_COUNT] = {8, 4, 4, 2, 2, 1, 0.5};
    return bytes[dtype];
}

/* `count` products of [rows x depth] by [depth x columns], in one kernel. */
typedef struct tc_matmul {
    double count, rows, columns, depth;
    tc_dtype dtype;
    bool unaligned;   /* its rows are not whole 16-byte words */
    bool grouped;     /* the products' sizes differ, as experts' do */
    bool accumulates; /* it reads its output too */
    bool in_sequence; /* one time step of a recurrent layer, which waits for the last */
} tc_matmul;

typedef enum { TC_CONV_OUTPUT, TC_CONV_INPUT_GRADIENT, TC_CONV_WEIGHT_GRADIENT } tc_conv_result;

typedef struct tc_convolution {
    double groups, inputs, outputs; /* the last two are channels of one group */
    double taps, stride;            /* of the kernel, over all axes */
    double input_pixels, pixels;    /* of the batch's input and output */
    tc_dtype dtype;
    tc_conv_result result;
    bool channels_last;
    bool any_layout; /* the framework leaves a layout that has no good kernel */
} tc_convolution;

/* FlashAttention and its like. */
typedef struct tc_fused_attention {
    double heads; /* of the whole batch */
    double queries, keys;
    double visible_keys; /* those that the kernel does not skip, for an average query */
    double key_width, value_width;
    double moved_elements; /* queries, keys, values and output */
    tc_dtype dtype;
    unsigned char version; /* 1 is also SDPA's memory-efficient kernel, and 3 cuDNN's */
    bool gradient;
} tc_fused_attention;

/* How a kernel that only moves bytes goes through them. */
typedef enum {
    TC_CONTIGUOUSLY, /* activations, sums, casts and dropout */
    TC_STRIDED,      /* copies, broadcasts and reductions, which are not vectorised */
    TC_BY_ROWS,      /* layer, group and fused RMS norms */
    TC_SPELT_OUT,    /* RMS norms and rotary positions written as many small operators */
    TC_AS_SCORES,    /* scaling, masking and softmax of eager attention */
    TC_AS_LOGITS,
    TC_AS_FUSED_LOGITS,
    TC_GATHERED, /* tokens to and from experts */
    TC_DEQUANTIZING,
    TC_QUANTIZING, /* to fp8 or int8, with a pass for the scale */
    TC_AS_GRADIENTS,
    TC_AS_STATE, /* an optimizer's update */
    TC_ACCESS_COUNT
} tc_access;

typedef struct tc_streaming {
    double bytes;
    double launches;
    double rows; /* where one block of threads takes each row, however short; else 0 */
    tc_access access;
    bool fusible; /* a compiler joins it with its neighbours */
} tc_streaming;

typedef struct tc_batch_norm {
    double elements, bytes, passes;
    double channels; /* in NCHW, where one block of threads takes each; else 0 */
} tc_batch_norm;

typedef struct tc_pooling {
    double bytes, written, taps; /* taps are the elements read for each that is written */
} tc_pooling;

typedef enum {
    TC_ALL_REDUCE,
    TC_ALL_GATHER,
    TC_REDUCE_SCATTER,
    TC_ALL_TO_ALL,
    TC_SEND,
    TC_PINNED_COPY,   /* to or from the host */
    TC_PAGEABLE_COPY, /* likewise */
    TC_HOST_UPDATE,   /* the host's CPUs stream these bytes */
} tc_transfer;

/* What can hide a collective. */
typedef enum {
    TC_BESIDE_NOTHING,
    TC_BESIDE_WEIGHT_GRADIENT, /* its layer's other matmul */
    TC_BESIDE_BOTH_GRADIENTS,  /* as one of the two that sequence parallelism starts there */
    TC_BESIDE_PIECES,          /* matmuls that are cut up to run beside it */
    TC_BESIDE_KERNEL,          /* the kernel before it in the list */
    TC_BESIDE_LAYERS,          /* the neighbouring layer, for each of its pieces but one */
    TC_BESIDE_BACKWARD,        /* the last micro-batch's backward pass */
} tc_overlap;

/* Ranks nest: tensor, then context or expert, then data, then pipeline. */
typedef struct tc_collective {
    double bytes;         /* of the whole tensor */
    double ranks, stride; /* each rank is `stride` from the last */
    double pieces;        /* calls that it is cut into */
    tc_transfer transfer;
    tc_overlap overlap;
} tc_collective;

/* A processor is costed an operator at a time, both passes together. */
typedef struct tc_operator {
    const tc_graph *graph;
    const tc_op *op; /* NULL for the loss */
    double batch;
    double passes_gradient, trains, takes_gradient; /* each from 0 to 1 */
    double flops;
} tc_operator;

typedef struct tc_cpu_update {
    double weights, tensors;
} tc_cpu_update;

typedef enum {
    TC_KERNEL_STREAM,
    TC_KERNEL_MATMUL,
    TC_KERNEL_CONVOLUTION,
    TC_KERNEL_ATTENTION,
    TC_KERNEL_BATCH_NORM,
    TC_KERNEL_POOL,
    TC_KERNEL_COLLECTIVE,
    TC_KERNEL_OPERATOR,
    TC_KERNEL_CPU_UPDATE,
    TC_KERNEL_NONE, /* the host's work alone */
} tc_kernel_kind;

/* What the host does to launch it. */
typedef enum {
    TC_CALL_OPERATOR,
    TC_CALL_MATMUL,
    TC_CALL_CONVOLUTION,
    TC_CALL_BATCH_NORM,
    TC_CALL_GROUP,  /* one of a convolution's groups */
    TC_CALL_PYTHON, /* a custom autograd function: Triton, bitsandbytes */
    TC_CALL_TENSOR, /* an optimizer's look at one tensor */
    TC_CALL_COLLECTIVE,
    TC_CALL_HOOK,    /* gathering and releasing one module's or layer's shards */
    TC_CALL_LOOP,    /* the trainer's own work between passes, while the device is idle */
    TC_CALL_SESSION, /* or a graph runtime's */
    TC_CALL_COUNT
} tc_call_kind;

typedef struct tc_kernel {
    const char *module, *name;
    double runs;                          /* in one repeat of its block */
    float again;                          /* the share of those that recomputation repeats */
    float calls;                          /* of the host, in each run */
    unsigned char kind, pass, part, call; /* tc_kernel_kind, tc_pass, tc_time_part and tc_call_kind */
    union {
        tc_streaming stream;
        tc_matmul matmul;
        tc_convolution convolution;
        tc_fused_attention attention;
        tc_batch_norm batch_norm;
        tc_pooling pool;
        tc_collective collective;
        tc_operator whole;
        tc_cpu_update update;
    };
} tc_kernel;

/* Of one run's matmuls and convolutions, at 2 a multiply-add. As in PyTorch's counter, attention counts its
 * masked scores too. */
double tc_kernel_flops(const tc_kernel *kernel);

/* FlashAttention's backward pass has five matmuls, the scores again among them, for the forward pass's two.
 */
#define TC_FLASH_BACKWARD (5.0 / 2)

#endif
