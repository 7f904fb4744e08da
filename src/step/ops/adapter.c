/* A LoRA adapter, operator by operator. Its two thin matmuls are cheap; the casts, dropout, scaling and sum
 * around them move far more. The spelling is that of peft's tuners/lora/layer.py, bnb.py and dora.py. */
#include "step/lowering.h"

typedef struct {
    double inputs, outputs; /* elements */
    double input_bytes;     /* an element as it arrives */
    double own_bytes;       /* of the adapter's weights */
    double compute_bytes;   /* of its matmuls */
    double result_bytes;    /* of the base's output */
} adapter;

static void both_ways(tc_lowering *l, const char *name, double bytes, bool backward) {
    tc_emit_streams(l, name, TC_CONTIGUOUSLY, 1, bytes, backward ? bytes : 0);
}

static void cast(tc_lowering *l, double elements, double from, double to, bool backward) {
    both_ways(l, "adapter's cast", from != to ? elements * (from + to) : 0, backward);
}

/* result + lora_B(lora_A(dropout(x.to(its format)))) * scaling, cast back. Returns whether the first matmul
 * reads a tensor of its own, and not the layer's input. */
static bool lower_spelt_out(tc_lowering *l, const adapter *a, const tc_role *role) {
    bool passes = role->passes > 0, drops = l->job->lora_dropout > 0;
    /* Under autocast a quantized layer leaves its input as it is. */
    double cast_to = role->quantized && l->mixed ? a->input_bytes : a->own_bytes, c = a->compute_bytes,
           r = a->result_bytes;
    cast(l, a->inputs, a->input_bytes, cast_to, passes);
    both_ways(l, "adapter's dropout", drops * a->inputs * (2 * cast_to + 1), passes);
    cast(l, a->inputs, cast_to, c, passes);
    both_ways(l, "adapter's scaling", 2 * a->outputs * c, true);
    if (role->quantized) {
        tc_emit_streams(l, "clone", TC_CONTIGUOUSLY, 1, 2 * a->outputs * r, 0);
        cast(l, a->outputs, c, fmin(c, r), true);
        c = fmin(c, r);
    }
    double sum = fmax(c, r);
    tc_emit_streams(l, "adapter's sum", TC_CONTIGUOUSLY, 1, a->outputs * (c + r + sum),
                    c != r ? a->outputs * (c + r) : 0);
    cast(l, a->outputs, sum, r, true);
    tc_emit_stream(l, TC_BACKWARD, "sum of gradients", TC_CONTIGUOUSLY, passes,
                   3 * a->inputs * a->input_bytes)
        ->calls = 0;
    tc_emit_streams(l, "cast of weights", TC_CONTIGUOUSLY, a->own_bytes > a->compute_bytes ? 2 : 0, 1, 1);
    tc_scratch(l, TC_FORWARD,
               tc_sized(l, l->op,
                        a->outputs * 2 * fmax(sum, a->compute_bytes) +
                            (cast_to != a->input_bytes && (drops || cast_to != a->compute_bytes)) *
                                a->inputs * cast_to));
    tc_scratch(
        l, TC_BACKWARD,
        tc_sized(l, l->op,
                 fmax(a->outputs * (a->compute_bytes + (sum > r ? sum : 0)),
                      a->inputs * passes * (cast_to + (cast_to != a->compute_bytes) * a->compute_bytes))));
    return drops || cast_to != a->input_bytes || cast_to != a->compute_bytes;
}

/* DoRA (Liu and others, 2024) builds the whole merged weight for its norm, from an identity matrix. */
static void lower_dora(tc_lowering *l, const adapter *a, const tc_role *role, tc_matmul base,
                       tc_matmul down) {
    double weights = base.count * base.columns * base.depth, identity = base.depth * base.depth,
           w = a->own_bytes;
    down.rows = base.depth;
    tc_emit_matmul(l, TC_FORWARD, "DoRA's merged weight", down, 1);
    down.depth = down.columns;
    down.columns = base.columns;
    tc_emit_matmul(l, TC_FORWARD, "DoRA's merged weight", down, 1);
    /* The identity; a cast, a scaling, a sum and the norm. */
    tc_emit_streams(l, "DoRA's norm", TC_STRIDED, 8, identity * w + weights * (a->result_bytes + 7 * w), 0);
    /* Two products by the magnitudes and a sum; going backward, each product also reduces to the magnitudes.
     */
    tc_emit_streams(l, "DoRA's scaling", TC_STRIDED, 4, a->outputs * (a->result_bytes + 6 * w),
                    a->outputs * 12 * w);
    if (l->job->lora_dropout > 0) {
        tc_emit_matmuls(l, "DoRA's base again",
                        (tc_matmul){base.count, base.rows, base.columns, base.depth, down.dtype},
                        role->passes, 0);
    }
    tc_keep_bytes(l, role->adapted * a->outputs * (a->result_bytes + a->compute_bytes));
    tc_scratch(l, TC_FORWARD, (tc_size){.fixed = 4 * weights * w});
}

void tc_lower_adapter(tc_lowering *l, const tc_op *op, tc_role *role, tc_matmul base) {
    double runs = l->weight, all = op->linear.experts > 0 && !base.grouped ? runs : 1;
    adapter a = {.inputs = base.count * base.rows * base.depth,
                 .outputs = base.count * base.rows * base.columns,
                 .input_bytes = l->roles[op->inputs[0]].bytes,
                 .own_bytes = l->formats[TC_ADAPTERS].weight,
                 .result_bytes = role->bytes};
    bool fused = l->traits.fused_adapters && l->job->lora_dropout == 0 && !l->job->dora;
    a.compute_bytes = l->mixed || fused ? fmin(a.own_bytes, l->operand_bytes) : a.own_bytes;
    tc_matmul down = base, up;
    down.dtype = a.compute_bytes == l->operand_bytes ? l->dtype : TC_IN_FP32;
    down.unaligned = fmod(role->rank, 8) != 0;
    up = down;
    down.columns = up.depth = role->rank;
    /* Inductor too turns the sum into an addmm. */
    down.accumulates = up.accumulates = fused || l->job->compile;
    l->weight *= role->adapted;
    tc_emit_matmuls(l, "lora_A", down, role->passes, role->takes > 0);
    tc_emit_matmuls(l, "lora_B", up, role->takes > 0, role->takes > 0);
    bool own_input = l->job->lora_dropout > 0;
    if (!fused && !l->job->compile) {
        own_input = lower_spelt_out(l, &a, role);
    }
    if (l->job->dora) {
        lower_dora(l, &a, role, base, down);
    }
    l->weight = runs;
    if (role->takes > 0) {
        double mask = l->job->lora_dropout > 0 ? role->passes * a.inputs : 0,
               narrow = base.count * base.rows * role->rank;
        tc_keep_bytes(l, all * role->adapted *
                             ((own_input * a.inputs + !fused * narrow) * a.compute_bytes + mask));
        tc_keep(l, op->inputs[0], own_input ? 0 : role->adapted);
    }
}
