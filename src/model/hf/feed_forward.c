#include "model/hf/stack.h"

static int add_gate(tc_builder *builder, const tc_hf_spec *spec, int gate, int up) {
    if (spec->of[SPARSE_GATE]) {
        int64_t tokens = tc_hf_rows(builder, gate);
        int mean = tc_add_simple(builder, TC_OP_REDUCE, "gate_mean", gate, TC_SHAPE(tokens, 1));
        int spread = tc_add_simple(builder, TC_OP_REDUCE, "gate_deviation", gate, TC_SHAPE(tokens, 1));
        int cutoff = tc_add_elementwise(builder, "gate_cutoff", mean, spread, false);
        gate = tc_add_activation(builder, "gate_top",
                                 tc_add_elementwise(builder, "gate_excess", gate, cutoff, false), "relu");
    }
    gate = spec->of[MIXER_BESIDE] ? tc_hf_add_scale(builder, "gate_multiplier", gate, 0) : gate;
    int activated = tc_hf_add_activation(builder, "act_fn", gate, spec->of[ACTIVATION]);
    return tc_add_elementwise(builder, "gating", activated, up, true);
}

static int add_packed_gate(tc_builder *builder, const tc_hf_spec *spec, int both, int64_t width) {
    int gate = tc_hf_add_features(builder, TC_OP_VIEW, "gate_half", both, width);
    int up = tc_hf_add_features(builder, TC_OP_VIEW, "up_half", both, width);
    return add_gate(builder, spec, gate, up);
}

int tc_hf_add_dense(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_ffn_names *names, int x,
                    int64_t width) {
    bool bias = spec->of[FFN_BIAS];
    if (!spec->of[GATED]) {
        x = tc_hf_add_linear(builder, spec, names->plain_up ? names->plain_up : names->up, x, width, bias,
                             TC_SPLIT_COLUMNS);
        x = tc_hf_add_activation(builder, "act_fn", x, spec->of[ACTIVATION]);
    } else if (names->packed) {
        x = tc_hf_add_linear(builder, spec, names->packed, x, 2 * width, bias, TC_SPLIT_COLUMNS);
        x = add_packed_gate(builder, spec, x, width);
    } else {
        int gate = tc_hf_add_linear(builder, spec, names->gate, x, width, bias, TC_SPLIT_COLUMNS);
        int up = tc_hf_add_linear(builder, spec, names->up, x, width, bias, TC_SPLIT_COLUMNS);
        x = add_gate(builder, spec, gate, up);
    }
    x = tc_hf_add_dropout(builder, "activation_dropout", x, spec->of[FFN_DROPOUT]);
    return tc_hf_add_linear(builder, spec, names->down, x, spec->of[WIDTH], bias, TC_SPLIT_ROWS);
}

static int add_expert_weight(tc_builder *builder, const tc_hf_spec *spec, int64_t outputs, int64_t inputs) {
    int weight = tc_builder_weight(builder, TC_SHAPE(spec->of[EXPERTS], outputs, inputs));
    if (weight >= 0) {
        builder->graph->weights[weight].active_share =
            (double)spec->of[EXPERTS_A_TOKEN] / (double)spec->of[EXPERTS];
    }
    return weight;
}

static int add_expert_linear(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x,
                             int64_t outputs, tc_split split) {
    tc_shape in = tc_builder_shape(builder, x);
    tc_op op = {.kind = TC_OP_LINEAR,
                .name = name,
                .shape = TC_SHAPE(in.dim[0], in.dim[1], outputs),
                .inputs = &x,
                .input_count = 1,
                .split = split,
                .linear = {.inputs = in.dim[2], .outputs = outputs, .experts = spec->of[EXPERTS]}};
    op.weights[op.weight_count++] = add_expert_weight(builder, spec, outputs, in.dim[2]);
    if (spec->of[ROUTER_BIAS]) {
        op.weights[op.weight_count++] = add_expert_weight(builder, spec, outputs, 1);
    }
    return tc_builder_add(builder, &op);
}

static tc_hf_path sparse_path(const tc_hf_spec *spec, const char *name) {
    return tc_hf_join(spec->names->sparse ? spec->names->sparse : "mlp", name);
}

static int add_router(tc_builder *builder, const tc_hf_spec *spec, int x) {
    x = tc_add_linear(builder, spec->names->router, x, spec->of[EXPERTS], spec->of[ROUTER_BIAS],
                      TC_SPLIT_NONE);
    return tc_add_simple(builder, TC_OP_SOFTMAX, sparse_path(spec, "routing").text, x,
                         tc_builder_shape(builder, x));
}

static int add_routing(tc_builder *builder, const tc_hf_spec *spec, tc_op_kind kind, int x, int scores,
                       tc_shape shape) {
    return tc_builder_add(builder, &(tc_op){.kind = kind,
                                            .name = sparse_path(spec, tc_op_kind_name(kind)).text,
                                            .shape = shape,
                                            .inputs = (int[]){x, scores},
                                            .input_count = 2,
                                            .experts = spec->of[EXPERTS]});
}

static int add_experts(tc_builder *builder, const tc_hf_spec *spec, int x, int scores) {
    const int64_t *of = spec->of;
    tc_shape shape = tc_builder_shape(builder, x);
    int64_t visits = of[EVERY_EXPERT_RUNS] ? of[EXPERTS] : of[EXPERTS_A_TOKEN];
    x = add_routing(builder, spec, TC_OP_DISPATCH, x, scores, TC_SHAPE(shape.dim[0], visits, shape.dim[1]));
    if (of[GATED]) {
        x = add_expert_linear(builder, spec, sparse_path(spec, "experts.gate_up_proj").text, x,
                              2 * of[EXPERT_WIDTH], TC_SPLIT_COLUMNS);
        x = add_packed_gate(builder, spec, x, of[EXPERT_WIDTH]);
    } else {
        x = add_expert_linear(builder, spec, sparse_path(spec, "experts.up_proj").text, x, of[EXPERT_WIDTH],
                              TC_SPLIT_COLUMNS);
        x = tc_hf_add_activation(builder, "act_fn", x, of[ACTIVATION]);
    }
    x = add_expert_linear(builder, spec, sparse_path(spec, "experts.down_proj").text, x, shape.dim[1],
                          TC_SPLIT_ROWS);
    return add_routing(builder, spec, TC_OP_COMBINE, x, scores, shape);
}

static int add_routed_experts(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    int scores = add_router(builder, spec, x);
    if (!of[EXPERT_INPUTS]) {
        return add_experts(builder, spec, x, scores);
    }
    x = tc_add_linear(builder, sparse_path(spec, "fc1_latent_proj").text, x, of[EXPERT_INPUTS], of[FFN_BIAS],
                      TC_SPLIT_NONE);
    x = add_experts(builder, spec, x, scores);
    return tc_add_linear(builder, sparse_path(spec, "fc2_latent_proj").text, x, of[WIDTH], of[FFN_BIAS],
                         TC_SPLIT_NONE);
}

int tc_hf_add_experts_beside(tc_builder *builder, const tc_hf_spec *spec, int dense, int residual) {
    dense = tc_hf_add_norm(builder, spec, "post_feedforward_layernorm_1", dense);
    int scores = tc_add_norm(builder, "router.norm", residual, TC_NORM_RMS, 0);
    scores = add_router(builder, spec, tc_hf_add_scale(builder, "router.scale", scores, spec->of[WIDTH]));
    scores = tc_hf_add_scale(builder, "router.per_expert_scale", scores, spec->of[EXPERTS]);
    int x = add_experts(builder, spec, tc_hf_add_norm(builder, spec, "pre_feedforward_layernorm_2", residual),
                        scores);
    return tc_add_elementwise(builder, "feedforward_sum", dense,
                              tc_hf_add_norm(builder, spec, "post_feedforward_layernorm_2", x), false);
}

static int add_shared_expert(tc_builder *builder, const tc_hf_spec *spec, int x) {
    int shared =
        tc_hf_add_dense(builder, spec, &spec->names->shared_expert, x, spec->of[SHARED_EXPERT_WIDTH]);
    if (!spec->names->shared_expert_gate) {
        return shared;
    }
    int gate = tc_add_linear(builder, spec->names->shared_expert_gate, x, 1, false, TC_SPLIT_NONE);
    gate = tc_add_activation(builder, "mlp.shared_share", gate, "sigmoid");
    return tc_add_elementwise(builder, "mlp.shared_gating", shared, gate, true);
}

int tc_hf_add_feed_forward(tc_builder *builder, const tc_hf_spec *spec, int x, bool experts) {
    if (!experts) {
        return tc_hf_add_dense(builder, spec, &spec->names->ffn, x, spec->of[FFN_WIDTH]);
    }
    int routed = add_routed_experts(builder, spec, x);
    if (!spec->of[SHARED_EXPERT_WIDTH]) {
        return routed;
    }
    return tc_add_elementwise(builder, sparse_path(spec, "shared_sum").text, routed,
                              add_shared_expert(builder, spec, x), false);
}
