/* The operator graph: one forward pass of one sample, with every shape known.
 *
 * A reader turns its format into this, and nothing after it knows the format. Backward, loss and optimizer
 * work are not in the graph: the forecast derives them. Operators are as coarse as the kernels that a GPU
 * could run them in, so attention is one operator whichever way a job computes it. */
#ifndef TC_MODEL_GRAPH_H
#define TC_MODEL_GRAPH_H

#include "base/json.h"
#include "base/memory.h"

enum { TC_MAX_RANK = 8, TC_MAX_OPS = 500000, TC_NO_OP = -1 };

/* One sample's tensor, without the batch axis. Convolutions, pooling and batch norms take channels first;
 * everything else takes features last. */
typedef struct tc_shape {
    int rank;
    int64_t dim[TC_MAX_RANK];
} tc_shape;

#define TC_SHAPE(...) ((tc_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

double tc_shape_elements(const tc_shape *shape);
int64_t tc_shape_last(const tc_shape *shape); /* 1 for a scalar */
json_t *tc_shape_to_json(const tc_shape *shape);
void tc_shape_write(tc_text *out, const tc_shape *shape); /* "3x?x?", where sizes below 1 are open */
bool tc_shape_equal(const tc_shape *a, const tc_shape *b);
bool tc_shape_insert(tc_shape *shape, int axis, int64_t size); /* false if it has no room */
void tc_shape_remove(tc_shape *shape, int axis);

/* As NumPy does. False if they do not join. */
bool tc_shape_broadcast(tc_shape *out, const tc_shape *a, const tc_shape *b);

/* A product that sticks just above TC_MAX_COUNT, where the builder refuses it. */
static inline int64_t tc_size_product(int64_t a, int64_t b) {
    int64_t product;
    return tc_multiply(&product, a, b) ? product : TC_MAX_COUNT + 1;
}

/* The length of Python's [start:stop:step] of an axis. Turns `start` into the first position. `step` is not
 * 0. */
int64_t tc_slice_size(int64_t *start, int64_t stop, int64_t step, int64_t size);

/* The divisor of `number` that is nearest to `wanted`, for messages. */
int64_t tc_nearest_divisor(int64_t number, int64_t wanted);

typedef enum {
#define TC_OP(KIND, ...) TC_OP_##KIND,
#include "model/ops.def"
#undef TC_OP
    TC_OP_KIND_COUNT
} tc_op_kind;

typedef enum { TC_NORM_BATCH, TC_NORM_LAYER, TC_NORM_RMS, TC_NORM_GROUP } tc_norm_kind;
typedef enum { TC_CELL_SIMPLE, TC_CELL_GRU, TC_CELL_LSTM } tc_cell_kind;

/* How tensor parallelism divides a linear layer or an embedding. What lies between a column and a row layer
 * is divided too. */
typedef enum {
    TC_SPLIT_NONE,
    TC_SPLIT_COLUMNS, /* by outputs: queries, keys, values, the feed-forward's first layers, the head */
    TC_SPLIT_ROWS     /* by inputs, so the outputs are summed: the layers after those, token embeddings */
} tc_split;

typedef struct tc_linear {
    int64_t inputs, outputs; /* features */
    int64_t experts;         /* copies of the weight that share the rows; 0 for an ordinary layer */
    bool head;               /* the model's output layer, which LoRA and quantization leave alone */
} tc_linear;

/* Of a convolution or a pool. Padding and dilation show in the output's shape. */
typedef struct tc_window {
    int axes;
    int64_t kernel[3], stride[3];
    int64_t groups;  /* convolutions */
    bool transposed; /* convolutions */
    bool maximum;    /* pools: a maximum, which keeps its indexes, and not a mean */
} tc_window;

typedef struct tc_attention {
    int64_t groups; /* separate attentions in one sample, such as Swin's windows; at least 1 */
    int64_t heads, kv_heads;
    int64_t key_width, value_width; /* of one head */
    int64_t queries, keys;          /* lengths */
    int64_t window;                 /* a sliding window's length; 0 for none */
    bool causal, dropout;
    bool fp32_softmax; /* the family's eager code casts scores to fp32 */
    bool eager_only;   /* the model's code has no fused path, as with T5's position bias */
    bool masked;       /* the model's code passes a mask that is neither causal nor `window`'s alone */
} tc_attention;

/* A recurrence in which each head keeps a state of key_width x value_width. In Mamba's words the keys and
 * queries are B and C, key_width is d_state and key_heads is n_groups; each of Mamba 1's channels is a head
 * whose value_width is 1. */
typedef struct tc_scan {
    int64_t steps;
    int64_t heads, key_heads;
    int64_t key_width, value_width;
    int64_t chunk; /* steps that the kernel takes together as matmuls; 0 in Mamba 1 */
} tc_scan;

typedef struct tc_op {
    tc_op_kind kind;
    const char *name;   /* the module's path, whose last part LoRA's targets match: "self_attn.q_proj" */
    const char *detail; /* for people, or NULL: "gelu", "add", an unknown operator's own name */
    tc_shape shape;     /* of the one output, which the operator's index stands for */
    const int *inputs;  /* earlier operators */
    int input_count;
    int weights[4]; /* indexes into the graph's weights, the largest first; operators may share them */
    int weight_count;
    tc_split split;
    bool integer;       /* the output holds ids or a mask, and takes no gradient */
    bool unbatched;     /* one result serves the whole batch; set by the builder if no input is batched */
    bool in_place;      /* overwrites its first input */
    bool detached;      /* no gradient flows back through it */
    bool training_only; /* an auxiliary head: run in training, but left out of forward_flops */
    union {
        tc_linear linear;
        tc_window window;
        tc_attention attention; /* also an indexer's heads, key_width, queries and keys */
        tc_scan scan;
        int64_t taps;         /* a short convolution's kernel size */
        bool sparse;          /* an embedding whose gradient holds only the rows that were looked up */
        int64_t matmul_depth; /* the length that is summed over */
        struct {
            tc_cell_kind cell;
            int64_t steps, inputs, units;
        } recurrent;
        tc_norm_kind norm;
        struct {
            bool saves_output; /* as relu, sigmoid and tanh do; the others save their input */
            int kernels;       /* when eager code spells it out in several; 0 means 1 */
        } activation;
        bool multiplies; /* elementwise: a product or quotient, whose backward pass reads its inputs */
        int64_t experts; /* dispatch and combine */
    };

    /* Filled in by the builder. */
    int block;
    double elements; /* of the output */
    int readers;     /* operators that take the output */
    bool divided;    /* tensor parallelism leaves each rank a share of the output */
} tc_op;

typedef struct tc_weight {
    int64_t elements;    /* of one copy */
    int64_t copies;      /* its block's repeats, unless they share weights */
    int block;           /* where it was declared */
    double active_share; /* of routed experts: those a token visits over all; otherwise 1 */
    bool frozen;
    int op; /* the first operator that uses it, or TC_NO_OP */

    /* Of a weight in a module that this job does not run, such as a vision tower without images. */
    const char *module; /* its full name, with a layer's first index; or NULL */
    tc_linear linear;   /* zero unless it is a linear layer's matrix */
} tc_weight;

/* A run of operators that is stored once and runs `repeat` times, each feeding the next. */
typedef struct tc_block {
    const char *name;
    int first_op, op_count;
    int64_t repeat;
    bool layer;          /* a unit of recomputation, sharding and pipelining, such as a transformer layer */
    bool shares_weights; /* among its repeats, as in ALBERT */
    bool checkpointed;   /* the model's own code recomputes it */

    /* An operator's module is PATH.INDEX.name in a layer, and PATH.name elsewhere. */
    const char *path; /* as named_modules() spells it, or ""; NULL stands for `name` up to its first space */
    const int *indexes; /* of each repeat, in the graph's arena; NULL counts up from first_index */
    int first_index;
} tc_block;

typedef struct tc_graph {
    const char *name;
    tc_op *ops; /* each after its inputs. One that nothing reads is an output; the last is the main one */
    tc_weight *weights;
    tc_block *blocks; /* in order, covering every operator */
    int op_count, weight_count, block_count;
    tc_shape input;       /* as the job would give it */
    int64_t tokens;       /* in a sample; 0 if the model takes no sequence */
    json_t *notes;        /* sentences: what the reader assumed */
    json_t *job_defaults; /* job keys that the model's file states, such as an adapter's rank; or NULL */
    json_t *facts;        /* more keys for `describe`, such as the family; or NULL */
    const struct tc_recording *recording; /* the step that a script ran, in the arena; or NULL */
    tc_arena arena;
} tc_graph;

void tc_graph_free(tc_graph *graph);

const char *tc_op_kind_name(tc_op_kind kind);

/* Products and convolutions of one sample, at 2 a multiply-add, with no causal saving. One repeat. */
double tc_op_flops(const tc_graph *graph, const tc_op *op);

/* What the forecast divides by, or looks up with, must be sound whatever a file said. */
bool tc_op_is_sound(const tc_graph *graph, const tc_op *op);

typedef struct tc_counts {
    double params, active_params, trainable_params, forward_flops;
    int64_t layers; /* the repeats of all blocks that are layers */
} tc_counts;

tc_counts tc_graph_counts(const tc_graph *graph);

/* Whether the operators treat the first axis of `input` as steps, for formats that do not say. */
bool tc_graph_takes_sequence(const tc_graph *graph);

#endif
