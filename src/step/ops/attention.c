/* Attention, eager or fused. */
#include "step/lowering.h"

/* One rank's share, in a micro-batch. */
typedef struct {
    double heads, queries;
    double scores; /* masked ones too */
    double query_elements, output_elements;
    double expanded_elements; /* keys and values, repeated for every query head */
} share;

static share share_of(const tc_lowering *l, const tc_op *op) {
    const tc_attention *a = &op->attention;
    share s = {.heads = (op->unbatched ? 1 : l->batch) * (double)a->groups * (double)a->heads /
                        (op->divided ? l->tensor : 1),
               .queries = (double)a->queries / l->context};
    s.scores = s.heads * s.queries * (double)a->keys;
    s.query_elements = s.heads * s.queries * (double)a->key_width;
    s.output_elements = s.heads * s.queries * (double)a->value_width;
    s.expanded_elements = s.heads * (double)a->keys / l->context * (double)(a->key_width + a->value_width);
    return s;
}

double tc_key_value_elements(const tc_lowering *l, const tc_op *op) {
    const tc_attention *a = &op->attention;
    double heads = fmax(1, (double)a->kv_heads / (op->divided ? l->tensor : 1));
    return (op->unbatched ? 1 : l->batch) * (double)a->groups * heads * (double)a->keys / l->context *
           (double)(a->key_width + a->value_width);
}

double tc_visible_keys(const tc_attention *a) {
    double keys = (double)a->keys, window = a->window > 0 ? fmin((double)a->window, keys) : keys;
    return a->causal ? window * (1 - window / (2 * keys)) : window;
}

/* transformers' masking_utils.py leaves the mask out only where is_causal says all. */
static bool gets_mask(const tc_lowering *l, const tc_attention *a) {
    bool windowed = a->window > 0 && a->window <= a->keys;
    return l->job->attention == TC_SDPA && (a->masked || (l->traits.passes_masks && (windowed || l->padded)));
}

/* The FlashAttention version that the kernel amounts to; 0 for eager. */
static int version_of(const tc_lowering *l, const tc_attention *a) {
    const tc_job *job = l->job;
    int newest = l->scenario->device->design.flash;
    if (job->attention != TC_SDPA) {
        return job->attention == TC_EAGER ? 0
                                          : (int)fmin(1 + job->attention - TC_FLASH, newest > 0 ? newest : 1);
    }
    if (a->eager_only || (l->dtype == TC_IN_FP64 && !l->cpu)) {
        return 0;
    }
    /* The memory-efficient kernel runs about as version 1 does. cuDNN's takes a mask, and FlashAttention's
     * not. */
    if (newest < 2 || l->operand_bytes > 2 || l->traits.sdpa >= TC_SDPA_EFFICIENT) {
        return 1;
    }
    return newest >= 3 && l->traits.sdpa == TC_SDPA_CUDNN ? 3 : gets_mask(l, a) ? 1 : 2;
}

bool tc_selects_attention(const tc_lowering *l) {
    return l->traits.selective == TC_REPEAT_ATTENTION ||
           (l->traits.selective == TC_KEEP_ALTERNATE && l->job->attention == TC_EAGER);
}

static void lower_eager(tc_lowering *l, const tc_op *op, tc_role *role) {
    const tc_attention *a = &op->attention;
    const tc_job *job = l->job;
    share s = share_of(l, op);
    double keys = (double)a->keys, e = l->operand_bytes;
    tc_matmul m = {.count = s.heads,
                   .rows = s.queries,
                   .columns = keys,
                   .depth = (double)a->key_width,
                   .dtype = l->dtype,
                   .unaligned = (a->key_width | a->keys) % (e > 2 ? 4 : 8) != 0};
    tc_emit_matmuls(l, "scores", m, role->takes, role->takes);
    m.columns = (double)a->value_width;
    m.depth = keys;
    tc_emit_matmuls(l, "weighted sum", m, role->takes, role->takes);

    /* Bytes a score: softmax reads and writes it, and going backward reads two and writes one. Unless they
     * are fused with it, the scale and a language model's mask each read and write it again. */
    bool fused = job->fused_softmax || job->compile;
    bool wide = e == 2 && !fused && !l->traits.fused_mask && l->traits.launcher != TC_BY_GRAPH &&
                (a->fp32_softmax || (l->autocast && !op->detached));
    double apart = fused ? 0 : l->traits.fused_mask ? 0.25 : 1 + (l->graph->tokens > 0);
    double forward = (2 + 2 * apart) * e, backward = (3 + 2 * fmin(apart, 1)) * e, launches = 1 + apart;
    if (wide) {
        /* In fp32 softmax moves twice as much, and a cast of 6 bytes stands on each side. */
        forward += 12, backward += 18, launches += 1;
    }
    if (a->dropout) {
        forward += 2 * e + 1, backward += 2 * e + 1, launches += 1;
    }
    tc_emit_streams(l, "softmax", TC_AS_SCORES, launches, forward * s.scores, backward * s.scores);

    /* Heads are moved to the front for the matmuls, and back after them. */
    double copies = 2 * (s.query_elements + s.expanded_elements + s.output_elements) * e;
    tc_emit_streams(l, "transposes", TC_STRIDED, 4, copies, copies);

    /* Dropout adds its mask and its output; without it, only a cast makes a second copy. */
    double softmax = wide ? 4 : e,
           second = a->dropout ? 1 + e
                    : wide     ? e
                               : 0,
           saved = role->takes * s.scores * (softmax + second);
    bool repeated = job->recompute == TC_RECOMPUTE_SELECTIVE && tc_selects_attention(l) &&
                    tc_section_of(l, op->block) == TC_BODY;
    tc_keep_bytes(l, role->takes * (s.query_elements + s.expanded_elements) * e + !repeated * saved);
    tc_scratch(
        l, TC_FORWARD,
        tc_sized(l, op,
                 s.scores * (e + (wide ? 4 - e : 0)) + (repeated || role->takes == 0) * s.scores * softmax));
    /* Softmax's gradient in and out, and on a GPU their product; the second copy has gone by then. */
    double gradients = (fused || l->cpu ? 2 : 3) * softmax - second;
    tc_scratch(l, TC_BACKWARD, tc_sized(l, op, s.scores * fmax(gradients, e) + repeated * saved));
}

/* FlashAttention (Dao and others, 2022 to 2024) skips masked tiles, unless the mask is a tensor. */
static void lower_fused(tc_lowering *l, const tc_op *op, tc_role *role, int version) {
    const tc_attention *a = &op->attention;
    share s = share_of(l, op);
    bool masked = gets_mask(l, a), sdpa = l->job->attention == TC_SDPA;
    bool repeats = sdpa && (masked || l->traits.repeats_keys || (version == 1 && !l->cpu));
    double e = l->operand_bytes, own_keys = tc_key_value_elements(l, op),
           keys = repeats ? s.expanded_elements : own_keys;
    tc_fused_attention kernel = {.heads = s.heads,
                                 .queries = s.queries,
                                 .keys = (double)a->keys,
                                 .visible_keys = masked ? (double)a->keys : tc_visible_keys(a),
                                 .key_width = (double)a->key_width,
                                 .value_width = (double)a->value_width,
                                 .moved_elements = s.query_elements + keys + s.output_elements,
                                 .dtype = l->job->fp8_attention ? TC_IN_FP8 : l->dtype,
                                 .version = (unsigned char)version};
    for (tc_pass pass = TC_FORWARD; pass <= TC_BACKWARD; pass++) {
        tc_kernel *emitted =
            tc_emit_kernel(l, TC_KERNEL_ATTENTION, pass, "attention", sdpa ? TC_CALL_MATMUL : TC_CALL_PYTHON);
        kernel.gradient = pass == TC_BACKWARD;
        emitted->attention = kernel;
        if (l->cpu_flops) {
            *l->cpu_flops += tc_kernel_flops(emitted) * emitted->runs * (1 + emitted->again);
        }
    }
    double repeating = keys > own_keys ? (keys + own_keys) * e : 0;
    tc_emit_streams(l, "repeat of keys", TC_STRIDED, 2, repeating, repeating);
    /* SDPA makes the mask additive at each call, and saves that. */
    double mask = masked * s.scores / ((double)a->heads / (op->divided ? l->tensor : 1)) * e;
    tc_emit_streams(l, "mask", TC_CONTIGUOUSLY, 2, 2 * mask, 0);
    tc_keep_bytes(l, role->takes * ((s.query_elements + keys) * e + 4 * s.heads * s.queries + mask));
    tc_keep(l, (int)(role - l->roles), role->takes);
    /* The queries' gradient is summed in fp32, and the keys' for every query head. */
    tc_scratch(l, TC_BACKWARD,
               tc_sized(l, op, !l->cpu * 4 * s.query_elements + (s.expanded_elements - own_keys) * e));
}

void tc_lower_attention(tc_lowering *l, const tc_op *op, tc_role *role) {
    int version = version_of(l, &op->attention);
    if (version == 0) {
        lower_eager(l, op, role);
    } else {
        lower_fused(l, op, role, version);
    }
}
