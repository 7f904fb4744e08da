/* Lowers one model's part in a step: what its job and trainer mean in practice, and each operator's kernels
 * and tensors, by PyTorch's rules. */
#ifndef TC_STEP_LOWERING_H
#define TC_STEP_LOWERING_H

#include "step/step.h"

#include <math.h>

/* What a step asks of one model. Zero means the usual. */
typedef struct tc_model_use {
    const tc_graph *graph;
    double sequences;    /* for each sample of batch_size: 2 for a pair; 0 means 1 */
    bool no_gradients;   /* a forward pass alone, which saves nothing */
    bool no_adapters;    /* the base model */
    bool frozen;         /* nothing of it is trained, as with a reference or a teacher */
    bool unquantized;    /* whatever weight_bits says */
    double scored_share; /* of the positions, whose logits are computed; 0 means 1 */
    double weight_bytes; /* of a frozen model's weights, in place of the job's format */
} tc_model_use;

/* An operator under this job. Shares are of its block's repeats. */
typedef struct tc_role {
    float bytes;   /* an element of its output */
    float summed;  /* elements of its inputs' gradients that are added to another reader's */
    float takes;   /* the share in which its output has a gradient */
    float passes;  /* in which it computes one for an input */
    float trains;  /* and for its own weights */
    float adapted; /* in which it has a LoRA adapter */
    float reached; /* from the first that has either on */
    float rank;    /* of its adapter */
    double adapter_params;
    float kept;      /* in which its storage is saved for the backward pass */
    int storage;     /* the operator whose memory holds its output: itself, unless a view or in place */
    int last_reader; /* of its output so far; TC_NO_OP if none */
    int last_user, last_gradient,
        keeper;   /* of its storage: the last to read it, to pass it a gradient; the first to save it */
    int visit;    /* lifetimes.c's mark */
    bool skipped; /* not run at all */
    bool quantized;
    bool copied; /* what is trained is a copy, beside the frozen original */
    bool channels_last;
    bool sibling;       /* a linear layer on the same input as the one before it, like keys after queries */
    bool absorbed;      /* a fused kernel does it inside its reader */
    bool rebuilt;       /* its reader's backward pass computes it again, and does not save it */
    bool chunked;       /* its output exists only a piece at a time */
    tc_size own;        /* tensors that it saves, other than its inputs and its output */
    tc_size scratch[2]; /* in each pass */
    tc_size cached;     /* freed, and yet not reusable until the pass ends */
    double cast_bytes;  /* its weights' copy under autocast */
} tc_role;

/* Bytes for each trained weight. */
typedef struct tc_formats {
    double weight; /* as the passes read it */
    double master; /* 0 without one */
    double gradient, state;
    double reduced; /* a gradient on its way between replicas */
} tc_formats;

/* Routed experts are apart, because fewer ranks hold each copy of them. */
typedef enum { TC_DENSE, TC_ROUTED, TC_SPREAD_COUNT } tc_spread;
typedef enum { TC_OWN_WEIGHTS, TC_ADAPTERS, TC_TRAINED_KINDS } tc_trained_kind;

/* The weights of a section that one rank works with, before any ZeRO sharding. */
typedef struct tc_weights {
    double trained[TC_TRAINED_KINDS];       /* elements */
    double untouched;                       /* those of them that a sparse gradient leaves alone */
    double frozen_bytes, frozen_read_bytes; /* as stored, and as gathered */
    double unsharded_bytes;                 /* frozen parts that sharding leaves whole */
    double matmul_weights;                  /* that fp8 casts */
    double tensors;                         /* trained ones */
} tc_weights;

enum { TC_FEW_OPS = 96 };

typedef struct tc_lowering {
    tc_step *step;
    const tc_scenario *scenario;
    const tc_job *job;
    const tc_graph *graph;
    tc_model_use use;
    tc_traits traits;
    double batch; /* sequences in a micro-batch */

    bool cpu;
    bool mixed;    /* 16-bit matmuls over fp32 master weights, or under autocast */
    bool autocast; /* the weights are fp32, and cast at each use */
    bool upcast;   /* a quantized base whose other weights, and so its activations, are fp32 */
    bool fused;    /* norms, activations and rotary positions */
    bool triton;   /* by kernels that Python launches */
    bool adapts;   /* it runs adapters */
    bool padded;   /* batches come with a padding mask */
    tc_masters masters;
    tc_dtype dtype, conv_dtype,
        narrow_dtype;     /* of matmuls; of convolutions; of the layers' own, as under fp8 */
    double operand_bytes; /* of a matmul */
    double frozen_bytes;
    tc_formats formats[TC_TRAINED_KINDS];

    double tensor, pipeline, context, expert; /* degrees */
    double expert_tensor;                     /* 1 where expert groups fold over the tensor ranks */
    double copies[TC_SPREAD_COUNT];           /* ranks that hold the same weights */
    double shards[TC_SPREAD_COUNT];           /* how many of them share one set under ZeRO */

    int first_layer, last_layer; /* blocks; all of them if the graph marks no layers */
    double layers;               /* if it marks none, the segments that recomputation would cut it into */
    bool marks_layers;
    const tc_op *head; /* the output layer after the layers; past the last operator if there is none */
    tc_weights weights[TC_EVERY_STAGE][TC_SPREAD_COUNT];
    double largest_tensor, largest_trained; /* elements */

    /* The operator at hand. */
    const tc_op *op;
    tc_role *role;
    double again;      /* the share of its forward pass that the backward pass repeats */
    double weight;     /* multiplies the runs of the kernels that follow */
    tc_time_part part; /* that they count towards */
    double *cpu_flops; /* on a processor, kernels only add their FLOPs here; else NULL */
    double cached_casts;
    int visits;

    tc_role *roles; /* one for each operator */
    tc_role few[TC_FEW_OPS];
} tc_lowering;

/* lowering.c. A failure to allocate is the step's `failed`; close it in any case. */
bool tc_lowering_open(tc_lowering *out, tc_step *step, const tc_scenario *scenario, tc_model_use use);
void tc_lowering_close(tc_lowering *l);
tc_section tc_section_of(const tc_lowering *l, int block);
void tc_describe_runtime(tc_lowering *l); /* the step's runtime and stages, from the trained model */

/* roles.c */
void tc_assign_roles(tc_lowering *l);

/* objectives.c: the job's phases, from the parts below. */
void tc_lower_objective(tc_step *step, const tc_scenario *scenario);

/* weights.c */
void tc_take_inventory(tc_lowering *l);
void tc_lower_resident(tc_lowering *l); /* weights, and a trained model's state */
double tc_read_bytes(const tc_lowering *l, const tc_weights *weights); /* as a forward pass reads them */
bool tc_gradients_stay(const tc_lowering *l);                          /* through the forward pass */
bool tc_holds_whole_gradients(const tc_lowering *l);
bool tc_updates_on_host(const tc_lowering *l);
bool tc_pages_state(const tc_lowering *l); /* a paged optimizer whose state does not fit */

/* pass.c. One micro-batch, in the step's latest phase. It is the forward pass, the loss and the backward
 * pass; an objective with a loss of its own puts that between the two, as loss.c does. */
void tc_lower_pass(tc_lowering *l);
void tc_lower_forward(tc_lowering *l);
void tc_lower_backward(tc_lowering *l);
double tc_recomputed_share(const tc_lowering *l, int block); /* of its repeats, whole */

/* loss.c */
void tc_prepare_loss(tc_lowering *l);
void tc_lower_loss(tc_lowering *l);

/* lifetimes.c. The first returns the bytes that go to the host. */
tc_size tc_forward_lifetimes(tc_lowering *l, int block);
void tc_backward_lifetimes(tc_lowering *l, int block);

/* sharding.c */
void tc_lower_gathers(tc_lowering *l, double sign); /* the buffers of a pass: 1 before it, -1 after */
void tc_lower_hooks(tc_lowering *l);
void tc_lower_pass_collectives(tc_lowering *l);
void tc_lower_op_collectives(tc_lowering *l, double whole_again);
void tc_lower_exchange(tc_lowering *l, tc_section section);

/* update.c: a closing phase of its own. */
void tc_lower_update(tc_lowering *l);
double tc_state_bytes(const tc_lowering *l, tc_trained_kind kind); /* of one weight, without its master */

/* A function for each kind of operator, in ops/. */
#define TC_OP(KIND, name, ...) void tc_lower_##name(tc_lowering *l, const tc_op *op, tc_role *role);
#include "model/ops.def"
#undef TC_OP

/* The share of one sample's output that one rank holds. */
static inline double tc_rank_share(const tc_lowering *l, const tc_op *op) {
    bool shared = op->divided || (l->job->sequence_parallel && !op->unbatched);
    return 1 / ((shared ? l->tensor : 1) * (op->unbatched ? 1 : l->context));
}

/* The elements of an operator's output that this rank holds, in a micro-batch. */
static inline double tc_elements(const tc_lowering *l, const tc_op *op) {
    double scored = op >= l->head ? l->use.scored_share : 1;
    return op->elements * (op->unbatched ? 1 : l->batch) * tc_rank_share(l, op) * scored;
}

static inline const tc_op *tc_input(const tc_lowering *l, const tc_op *op, int which) {
    return &l->graph->ops[op->inputs[which]];
}

static inline double tc_input_bytes(const tc_lowering *l, const tc_op *op, int which) {
    return tc_elements(l, tc_input(l, op, which)) * l->roles[op->inputs[which]].bytes;
}

static inline double tc_output_bytes(const tc_lowering *l, const tc_op *op, const tc_role *role) {
    return tc_elements(l, op) * role->bytes;
}

/* Bytes at this micro-batch, as a size that follows batch_size if the operator does. */
static inline tc_size tc_sized(const tc_lowering *l, const tc_op *op, double bytes) {
    return op->unbatched ? (tc_size){.fixed = bytes} : (tc_size){.each = bytes / (double)l->job->batch_size};
}

/* Whether each repeat of the block reads this operator's output from the repeat before it. A tensor from
 * further back, such as an encoder's output, is one that they all share. */
static inline bool tc_is_fed_back(const tc_lowering *l, int block, int index) {
    const tc_op *op = &l->graph->ops[index], *first = &l->graph->ops[l->graph->blocks[block].first_op];
    bool opens = first->input_count > 0 && l->roles[first->inputs[0]].storage == l->roles[index].storage;
    return !op->unbatched && !op->integer && (op->block == block - 1 || opens);
}

/* emit.c: kernels of the operator at hand. Those of the backward pass run only where it takes a gradient.
 * Each returns the kernel, to be amended. */
tc_kernel *tc_emit_kernel(tc_lowering *l, tc_kernel_kind kind, tc_pass pass, const char *name,
                          tc_call_kind call);
tc_kernel *tc_emit_stream(tc_lowering *l, tc_pass pass, const char *name, tc_access access, double launches,
                          double bytes);
void tc_emit_streams(tc_lowering *l, const char *name, tc_access access, double launches,
                     double forward_bytes, double backward_bytes);
tc_kernel *tc_emit_matmul(tc_lowering *l, tc_pass pass, const char *name, tc_matmul matmul, double share);
tc_kernel *tc_emit_collective(tc_lowering *l, tc_pass pass, tc_time_part part, const char *name,
                              tc_collective collective);

/* The matmul, and in these shares of the repeats the gradients of its left and right operands. */
void tc_emit_matmuls(tc_lowering *l, const char *name, tc_matmul matmul, double left, double right);

/* What the operator at hand saves for the backward pass, in this share of the repeats: another's output,
 * which is counted once however many save it, or bytes of its own. */
void tc_keep(tc_lowering *l, int index, double share);
void tc_keep_bytes(tc_lowering *l, double bytes);

/* A matmul saves its operand as it reads it: each cast is a copy of its own. */
void tc_keep_operand(tc_lowering *l, int index, double share);

/* The most that it holds for a moment, besides its inputs, its output and their gradients. */
void tc_scratch(tc_lowering *l, tc_pass pass, tc_size size);

/* ops/attention.c: the keys that an average query sees, and one rank's keys and values in a micro-batch. */
double tc_visible_keys(const tc_attention *a);
double tc_key_value_elements(const tc_lowering *l, const tc_op *op);
bool tc_selects_attention(const tc_lowering *l); /* selective recomputation means attention alone */

/* ops/linear.c and ops/adapter.c */
void tc_cast_operands(tc_lowering *l, const tc_op *op, tc_role *role);
void tc_cast_weights(tc_lowering *l, tc_role *role, double weights);
void tc_lower_adapter(tc_lowering *l, const tc_op *op, tc_role *role, tc_matmul base);

#endif
