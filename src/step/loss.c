/* The loss on a model's main output. For a language model this is often the peak of the step. */
#include "step/lowering.h"

enum { FP32_BYTES = 4 };

/* TRL's kernels/chunked_logprob.py and trainer/utils.py. */
static const double TILE_TOKENS = 4096, TILE_WORDS = 32768;

/* Liger's chunk has about as many logits as the hidden states have elements, rounded up to a power of two. */
static const double LIGER_ROUNDING = 1.5;

/* As in torchtune and torchtitan. */
static const double USUAL_CHUNKS = 8;

typedef struct {
    tc_lowering *l;
    const tc_op *output;
    double elements, bytes; /* of the output; of one element */
} logits;

static bool is_chunked(const tc_lowering *l) {
    return l->job->chunked_loss && l->head < l->graph->ops + l->graph->op_count &&
           l->job->loss == TC_CROSSENTROPY;
}

static bool never_whole(const tc_lowering *l) {
    return is_chunked(l) && l->traits.chunks != TC_CHUNKS_EIGHTHS;
}

void tc_prepare_loss(tc_lowering *l) {
    int last = l->graph->op_count - 1;
    tc_role *storage = &l->roles[l->roles[last].storage];
    storage->last_user = TC_NO_OP;
    storage->last_gradient = l->roles[last].takes > 0 ? l->graph->op_count : TC_NO_OP;
    for (int i = (int)(l->head - l->graph->ops); never_whole(l) && i <= last; i++) {
        l->roles[i].chunked = true;
        l->roles[i].absorbed = l->graph->ops[i].kind != TC_OP_LINEAR;
    }
}

static tc_size sized(const logits *x, double bytes_each) {
    return tc_sized(x->l, x->output, x->elements * bytes_each);
}

/* A negative size frees. */
static void hold(const logits *x, const char *name, double bytes_each) {
    tc_step_allocate(x->l->step, TC_HOLDS_LOGITS, "loss", name, sized(x, bytes_each));
}

static void save(const logits *x, const char *name, double bytes_each) {
    hold(x, name, bytes_each);
    x->l->step->saved = tc_size_plus(x->l->step->saved, sized(x, bytes_each));
}

static void borrow(const logits *x, const char *name, double bytes_each) {
    tc_step_borrow(x->l->step, TC_HOLDS_LOGITS, "loss", name, sized(x, bytes_each));
}

static void move(const logits *x, tc_access access, double launches, double forward_bytes,
                 double backward_bytes) {
    tc_emit_streams(x->l, "loss", access, launches, x->elements * forward_bytes,
                    x->l->use.no_gradients ? 0 : x->elements * backward_bytes);
}

/* The forward pass has ended. Nothing else frees the model's output. */
static void turn(const logits *x, double held_bytes) {
    const tc_lowering *l = x->l;
    tc_step_memory_run(l->step, "loss", TC_BACK, 1, TC_BACKWARD);
    if (l->traits.drops_logits && l->roles[x->output - l->graph->ops].kept == 0) {
        hold(x, "logits", -held_bytes);
    }
}

/* The losses of language models that generate raise the logits to fp32; the rest take them as they are. */
static bool is_causal(const tc_graph *graph) {
    for (const tc_op *op = graph->ops + graph->op_count - 1; op >= graph->ops; op--) {
        if (op->kind == TC_OP_ATTENTION ? op->attention.causal : op->kind == TC_OP_SHORT_CONV) {
            return true;
        }
    }
    return false;
}

/* log_softmax and nll_loss. Going backward, nll_loss fills a whole tensor, and log_softmax makes another. */
static void lower_spelt_out(const logits *x) {
    const tc_lowering *l = x->l;
    double e = x->bytes, wide = l->mixed || is_causal(l->graph) ? fmax(e, FP32_BYTES) : e,
           cast = wide > e ? wide : 0;
    bool shifted = l->traits.fp32_logits && l->graph->tokens > 0 && is_causal(l->graph);
    hold(x, "logits", cast);
    if (shifted) {
        hold(x, "logits", cast > 0 ? -e : 0);
        hold(x, "shifted logits", wide);
    }
    save(x, "log-probabilities", wide);
    hold(x, shifted ? "shifted logits" : "logits", shifted ? -wide : -cast);
    turn(x, shifted ? wide : e);
    if (!l->use.no_gradients) {
        borrow(x, "gradients of the logits", 2 * wide);
    }
    hold(x, "log-probabilities", -wide);
    double casting = cast > 0 ? e + wide : 0;
    move(x, TC_AS_LOGITS, 2 + shifted, casting + 2 * wide + shifted * 2 * wide,
         4 * wide + casting + shifted * 3 * wide);
}

/* One kernel each way, which saves only the logits. */
static void lower_fused(const logits *x) {
    double e = x->bytes,
           copy = x->l->traits.fp32_logits && e < FP32_BYTES && x->l->job->compile && x->l->graph->tokens > 0
                      ? FP32_BYTES
                      : 0;
    hold(x, "logits", copy);
    tc_step_memory_run(x->l->step, "loss", TC_BACK, 1, TC_BACKWARD);
    borrow(x, "gradients of the logits", copy + e);
    hold(x, "logits", -copy);
    turn(x, e);
    move(x, TC_AS_FUSED_LOGITS, 2, e + 2 * copy, 2 * e + 2 * copy);
}

/* Megatron's vocab_parallel_cross_entropy: a cast, a maximum, a subtraction, an exponential, a sum and a
 * division, all on one fp32 tensor that becomes the gradient. */
static void lower_in_place(const logits *x, bool copied) {
    save(x, "probabilities", FP32_BYTES);
    borrow(x, "fp32 logits", copied * FP32_BYTES);
    turn(x, x->bytes);
    borrow(x, "gradients of the logits", x->bytes);
    hold(x, "probabilities", -FP32_BYTES);
    move(x, TC_AS_LOGITS, 5, x->bytes + 9 * FP32_BYTES, 3 * FP32_BYTES + x->bytes);
}

/* A piece's temporaries are small, but what each piece saves adds up to a whole tensor. */
static void lower_pieces(const logits *x, double saved_bytes, double share) {
    save(x, "log-probabilities", saved_bytes);
    turn(x, x->bytes);
    borrow(x, "a piece's gradients", 2 * fmax(saved_bytes, x->bytes) * share);
    hold(x, "log-probabilities", -saved_bytes);
    double casting = saved_bytes > x->bytes ? x->bytes + saved_bytes : 0;
    if (saved_bytes > 0) {
        move(x, TC_AS_LOGITS, 2 / share, casting + 2 * saved_bytes, 4 * saved_bytes + casting);
    } else {
        move(x, TC_AS_FUSED_LOGITS, 2 / share, x->bytes, 2 * x->bytes);
    }
}

/* The head's matmuls are its own operator's. Each chunk adds into the head's whole gradient. */
static void lower_chunks(const logits *x) {
    tc_lowering *l = x->l;
    const tc_op *head = l->head;
    const tc_role *role = &l->roles[head - l->graph->ops];
    double width = (double)head->linear.inputs, words = (double)head->linear.outputs / l->tensor,
           tokens = x->elements / words;
    double e = l->operand_bytes, trained = l->use.no_gradients ? 0 : role->trains * width * words,
           chunks = l->job->liger ? ceil(words / width / LIGER_ROUNDING) : USUAL_CHUNKS;
    tc_size scratch = tc_sized(l, head, LIGER_ROUNDING * tokens * width * e);
    if (l->traits.chunks == TC_CHUNKS_TILES) {
        /* fp32 sums for the input's gradient and the weight's, and one buffer for a tile, however few the
         * words. */
        chunks = ceil(tokens / TILE_TOKENS);
        scratch = tc_sized(l, head, tokens * width * FP32_BYTES);
        scratch.fixed += trained * FP32_BYTES;
        tc_step_allocate(l->step, TC_HOLDS_LOGITS, "loss", "a chunk of logits", scratch);
        tc_step_append(l->step, (tc_allocation){"loss", "a tile of logits",
                                                tc_sized(l, head, tokens * TILE_WORDS * e), TC_HOLDS_LOGITS,
                                                .brief = true, .most_bytes = TILE_TOKENS * TILE_WORDS * e});
        tc_step_release(l->step, TC_HOLDS_LOGITS, "loss", "a chunk of logits", scratch);
        tc_matmul again = {.count = 1, .rows = tokens, .columns = words, .depth = width, .dtype = l->dtype};
        tc_emit_matmul(l, TC_BACKWARD, "logits again", again, l->use.no_gradients ? 0 : 1)->part =
            TC_TIME_RECOMPUTE;
    }
    tc_step_borrow(l->step, TC_HOLDS_LOGITS, "loss", "a chunk of logits", scratch);
    tc_step_memory_run(l->step, "loss", TC_BACK, 1, TC_BACKWARD);
    move(x, TC_AS_FUSED_LOGITS, 4 * chunks, e, 2 * e);
    tc_emit_stream(l, TC_BACKWARD, "sum of the head's gradient", TC_AS_GRADIENTS, trained > 0 ? chunks : 0,
                   (chunks - 1) * trained * 2 * FP32_BYTES);
}

static void lower_regression(const logits *x) {
    static const double kernels[] = {
        [TC_MSE] = 2, [TC_MAE] = 3, [TC_MAPE] = 6, [TC_MSLE] = 7, [TC_POISSON] = 5};
    double launches = kernels[x->l->job->loss], wide = fmax(x->bytes, x->l->mixed * FP32_BYTES);
    save(x, "targets", wide);
    borrow(x, "errors", wide);
    tc_step_memory_run(x->l->step, "loss", TC_BACK, 1, TC_BACKWARD);
    move(x, TC_AS_LOGITS, launches, 2 * launches * wide, 2 * launches * wide);
}

static void lower_by_kind(const logits *x) {
    const tc_job *job = x->l->job;
    tc_loss_code code = x->l->graph->tokens > 0 ? x->l->traits.loss : TC_LOSS_UPCAST;
    if (job->loss != TC_CROSSENTROPY) {
        lower_regression(x);
    } else if (never_whole(x->l)) {
        lower_chunks(x);
    } else if (is_chunked(x->l)) {
        lower_pieces(x, job->compile ? 0 : FP32_BYTES, 1 / USUAL_CHUNKS);
    } else if (job->fused_loss || job->compile) {
        lower_fused(x);
    } else if (code == TC_LOSS_PIECES) {
        enum { LITGPT_TOKENS = 128 };
        lower_pieces(x, x->l->mixed ? FP32_BYTES : x->bytes,
                     fmin(1, LITGPT_TOKENS / (double)x->l->graph->tokens));
    } else if (code == TC_LOSS_UPCAST) {
        lower_spelt_out(x);
    } else {
        lower_in_place(x, code == TC_LOSS_IN_PLACE_COPIED);
    }
}

void tc_lower_loss(tc_lowering *l) {
    int last = l->graph->op_count - 1;
    const tc_role *role = &l->roles[last];
    logits x = {l, &l->graph->ops[last], tc_elements(l, &l->graph->ops[last]), role->bytes};
    const char *name = l->graph->ops[role->storage].name;
    tc_size whole = sized(&x, role->chunked ? 0 : x.bytes);
    double flops = 0;
    tc_step_kernel_run(l->step, "loss", TC_BACK, 1);
    tc_step_memory_run(l->step, "loss", TC_BACK, 1, TC_FORWARD);
    if (!l->scenario->harness.kernels_only) {
        tc_step_release(l->step, TC_HOLDS_WORKSPACE, name, "output", whole);
        tc_step_allocate(l->step, TC_HOLDS_LOGITS, "loss", "logits", whole);
        l->cpu_flops = l->cpu ? &flops : NULL;
        lower_by_kind(&x);
        l->cpu_flops = NULL;
    }
    if (l->cpu) {
        tc_emit_kernel(l, TC_KERNEL_OPERATOR, TC_FORWARD, "loss", TC_CALL_OPERATOR)->whole =
            (tc_operator){l->graph, .batch = l->batch, .takes_gradient = 1, .flops = flops};
    }
    tc_step_allocate(l->step, TC_HOLDS_WORKSPACE, name, "gradient", tc_size_times(whole, role->takes > 0));
}
