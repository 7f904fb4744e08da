/* The step that a script ran on the stand-in GPU of python/traincast/recording.
 *
 * The file is JSON: {"traincast_recording": 1, "name": …, "runs": […]}, with a run for each batch size. A run
 * has the facts of tc_recorded_run, and four tables whose rows name each other by number:
 *
 *   sites      [the user's line, a library's line below it, the code on the last of these]
 *   tensors    [type, size…]
 *   operators  [name, [inputs], [outputs], {settings}]
 *   events     ["run", operator, site, phase, compiled], ["allocate", bytes, site, role], or
 *              ["free", an allocate event, its place among those that are live; -1 is the newest]
 *
 * Each of its `steps` has a `weight` in the mean, the allocations `held` at its start, and its `events`. In
 * those two lists, [count, item…] repeats the items. */
#ifndef TC_MODEL_RECORDING_RECORDING_H
#define TC_MODEL_RECORDING_RECORDING_H

#include "base/json.h"
#include "base/memory.h"

#define TC_RECORDING_KEY "traincast_recording"
enum { TC_RECORDING_VERSION = 1 };

typedef struct tc_site {
    const char *line, *library, *code; /* each may be empty */
} tc_site;

typedef enum { TC_OF_INTEGERS, TC_OF_FP64, TC_OF_FP32, TC_OF_FP16, TC_OF_BF16, TC_OF_8_BITS } tc_element;

typedef struct tc_recorded_tensor {
    tc_element element;
    int rank;
    const double *dim;
    double elements, bytes;
} tc_recorded_tensor;

/* The kinds of kernel that PyTorch's operators run. */
typedef enum {
    TC_RUNS_POINTWISE,
    TC_RUNS_BROADCAST, /* element-wise, on operands that are laid out unlike each other */
    TC_RUNS_COPY,      /* of strided data, or a reduction */
    TC_RUNS_GATHER,    /* it touches only the rows that it picks */
    TC_RUNS_ROW_NORM,
    TC_RUNS_SOFTMAX,
    TC_RUNS_LOG_SOFTMAX, /* a compiler joins those up to here */
    TC_RUNS_DEQUANTIZE,
    TC_RUNS_BATCH_NORM,
    TC_RUNS_POOL,
    TC_RUNS_MATMUL,
    TC_RUNS_RECURRENT,
    TC_RUNS_CONVOLUTION,
    TC_RUNS_ATTENTION,
    TC_RUNS_ALL_REDUCE,
    TC_RUNS_ALL_GATHER,
    TC_RUNS_REDUCE_SCATTER,
    TC_RUNS_ALL_TO_ALL,
    TC_RUNS_HOST_COPY,
    TC_RUNS_WAIT,
} tc_runs;

/* An operator's call, reduced to the sizes that its cost follows. */
typedef struct tc_recorded_operator {
    const char *name;
    tc_runs runs;
    tc_element element;    /* of its first operand that matters */
    double bytes;          /* that it reads and writes; of a collective, the whole tensor */
    double elements;       /* of its largest tensor */
    double written;        /* elements */
    double width;          /* the last size of its first input */
    double tensors;        /* of an operator over lists: the length of one */
    double scratch_bytes;  /* that its CUDA kernel allocates and frees */
    double unpacked_bytes; /* moved to dequantize its weight first */
    double flops;          /* of matmuls and convolutions, at 2 a multiply-add */
    bool gradient;         /* it is another's backward pass */
    bool unknown;          /* it is charged as the traffic of its tensors, for want of a rule */
    bool in_python;        /* a library's own, which costs the host more */
    union {
        struct {
            double count, rows, columns, depth, steps;
            bool accumulates, grouped, transposed;
        } matmul;
        struct {
            double groups, inputs, outputs, taps, stride, input_pixels, pixels;
            bool transposed, channels_last, bias, input_gradient, weight_gradient;
        } conv;
        struct {
            double heads, queries, keys, key_width, value_width, moved_elements;
            bool causal, flash;
        } attention;
        struct {
            double ranks, stride;
        } group;
        double channels;   /* of a batch norm in NCHW; else 0 */
        double taps;       /* of a pool: the elements read for each that is written */
        bool non_blocking; /* a copy to or from the host */
    };
} tc_recorded_operator;

typedef enum { TC_IN_FORWARD, TC_IN_RECOMPUTE, TC_IN_BACKWARD, TC_IN_OPTIMIZER } tc_recorded_phase;

typedef enum {
    TC_FOR_WEIGHTS,
    TC_FOR_GRADIENTS,
    TC_FOR_OPTIMIZER,
    TC_FOR_UPDATE, /* the optimizer's temporaries */
    TC_FOR_ACTIVATIONS,
    TC_FOR_WORKSPACE,
    TC_FOR_COUNT
} tc_recorded_role;

typedef struct tc_recorded_event {
    enum { TC_EVENT_RUN, TC_EVENT_ALLOCATE, TC_EVENT_FREE } kind;
    int site;
    const tc_recorded_operator *op;
    tc_recorded_phase phase;
    bool compiled;
    tc_recorded_role role;
    int64_t bytes;
    int allocation, place; /* of a free */
    double times;          /* in a mean step */
    double live_at_peak;   /* of an allocation: how many such blocks */
} tc_recorded_event;

/* One event, or the `span` items after it, `count` times. */
typedef struct tc_recorded_item {
    int event, span;
    int64_t count;
    bool has_kernels, has_waits; /* among those items */
} tc_recorded_item;

typedef struct tc_recorded_list {
    tc_recorded_item *items;
    int count;
} tc_recorded_list;

typedef struct tc_recorded_step {
    double weight; /* in the mean */
    tc_recorded_list events;
} tc_recorded_step;

enum { TC_MOMENT_COUNT = TC_IN_OPTIMIZER + 1 };

/* The fullest step's allocations, replayed through a model of PyTorch's caching allocator. */
typedef struct tc_recorded_memory {
    double moments[TC_MOMENT_COUNT][TC_FOR_COUNT]; /* bytes by role at each phase's peak */
    double most[TC_FOR_COUNT];                     /* of each role at any time */
    double allocated_bytes;                        /* the highest peak */
    double reserved_bytes;                         /* where memory is plenty */
    double least_reserved_bytes;                   /* where the allocator must keep giving its cache back */
} tc_recorded_memory;

typedef struct tc_recorded_guess {
    int site;
    const char *chose; /* "branch", "shape", "branch or a shape"; or "gpu", where the script asked which */
} tc_recorded_guess;

typedef struct tc_recorded_run {
    double batch_size, grad_accum, devices, devices_per_node, seq_len, mean_seq_len;
    double params, trainable_params, trainable_tensors, gradient_bytes;
    double kept_bytes;         /* that every step adds to what is held */
    double earlier_peak_bytes; /* before the steady step */
    double sampled_steps;
    double steps, samples, epochs; /* the whole run; 0 where unknown */
    double loader_batch_s, loader_workers, loader_searched;
    const char *length_source, *optimizer, *pytorch;
    bool tf32_matmul, tf32_conv, cuda_graphs, expandable_segments;
    bool has_trainer; /* a library's loop runs it */
    bool has_cudnn_attention;

    tc_site *sites;
    tc_recorded_event *events;
    tc_recorded_guess *guesses;
    tc_recorded_step *sampled;
    int site_count, event_count, guess_count, sampled_count;

    /* What follows from those. */
    tc_recorded_memory memory;
    double forward_flops, model_flops; /* of a mean step; the second without recomputation */
    tc_element element;                /* in which most of those are done */
    bool compiled, recomputes, convolves, reads_device;
    bool reduces; /* it exchanges gradients itself */
    bool sharded; /* as FSDP does */
    bool divided; /* some collectives are among a part of the ranks, so their number is fixed */
} tc_recorded_run;

typedef struct tc_recording {
    const char *name;
    const char *text;      /* the file */
    tc_recorded_run *runs; /* by rising batch size */
    int run_count;
} tc_recording;

/* As opposed to tensor ranks, which are neighbours and a part of all. */
static inline bool tc_is_among_replicas(const tc_recorded_run *run, const tc_recorded_operator *op) {
    return op->group.ranks == run->devices || op->group.stride > 1 || op->runs != TC_RUNS_ALL_REDUCE;
}

/* Whether the host waits there until the GPU is idle. */
static inline bool tc_event_waits(const tc_recorded_event *event) {
    return event->op->runs == TC_RUNS_WAIT ||
           (event->op->runs == TC_RUNS_HOST_COPY && !event->op->non_blocking);
}

/* The file again, as a new value. */
json_t *tc_recording_document(const tc_recording *recording);

#endif
