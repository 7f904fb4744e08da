#include "model/hf/stack.h"

static int add_gate(tc_builder *builder, const tc_hf_spec *spec, int gate, int up) {
    int activated = tc_hf_add_activation(builder, "act_fn", gate, spec->of[ACTIVATION]);
    return tc_add_elementwise(builder, "gating", activated, up, true);
}

static int add_packed_gate(tc_builder *builder, const tc_hf_spec *spec, int both, int64_t width) {
    int gate = tc_hf_add_features(builder, TC_OP_VIEW, "gate_half", both, width);
    int up = tc_hf_add_features(builder, TC_OP_VIEW, "up_half", both, width);
    return add_gate(builder, spec, gate, up);
}

static int add_dense(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_ffn_names *names, int x,
                     int64_t width) {
    bool bias = spec->of[FFN_BIAS];
    if (!spec->of[GATED]) {
        x = tc_add_linear(builder, names->plain_up ? names->plain_up : names->up, x, width, bias,
                          TC_SPLIT_COLUMNS);
        x = tc_hf_add_activation(builder, "act_fn", x, spec->of[ACTIVATION]);
    } else if (names->packed) {
        x = tc_add_linear(builder, names->packed, x, 2 * width, bias, TC_SPLIT_COLUMNS);
        x = add_packed_gate(builder, spec, x, width);
    } else {
        int gate = tc_add_linear(builder, names->gate, x, width, bias, TC_SPLIT_COLUMNS);
        int up = tc_add_linear(builder, names->up, x, width, bias, TC_SPLIT_COLUMNS);
        x = add_gate(builder, spec, gate, up);
    }
    x = tc_hf_add_dropout(builder, "activation_dropout", x, spec->of[FFN_DROPOUT]);
    return tc_add_linear(builder, names->down, x, spec->of[WIDTH], bias, TC_SPLIT_ROWS);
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
    if (spec->of[FFN_BIAS]) {
        op.weights[op.weight_count++] = add_expert_weight(builder, spec, outputs, 1);
    }
    return tc_builder_add(builder, &op);
}

static int add_routed_experts(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    tc_shape shape = tc_builder_shape(builder, x);
    int scores = tc_add_linear(builder, spec->names->router, x, of[EXPERTS], of[FFN_BIAS], TC_SPLIT_NONE);
    scores = tc_add_simple(builder, TC_OP_SOFTMAX, "mlp.routing", scores, tc_builder_shape(builder, scores));
    x = tc_builder_add(builder, &(tc_op){.kind = TC_OP_DISPATCH,
                                         .name = "mlp.dispatch",
                                         .shape = TC_SHAPE(shape.dim[0], of[EXPERTS_A_TOKEN], of[WIDTH]),
                                         .inputs = (int[]){x, scores},
                                         .input_count = 2,
                                         .experts = of[EXPERTS]});
    x = add_expert_linear(builder, spec, "mlp.experts.gate_up_proj", x, 2 * of[EXPERT_WIDTH],
                          TC_SPLIT_COLUMNS);
    x = add_packed_gate(builder, spec, x, of[EXPERT_WIDTH]);
    x = add_expert_linear(builder, spec, "mlp.experts.down_proj", x, of[WIDTH], TC_SPLIT_ROWS);
    return tc_builder_add(builder, &(tc_op){.kind = TC_OP_COMBINE,
                                            .name = "mlp.combine",
                                            .shape = shape,
                                            .inputs = (int[]){x, scores},
                                            .input_count = 2,
                                            .experts = of[EXPERTS]});
}

static int add_shared_expert(tc_builder *builder, const tc_hf_spec *spec, int x) {
    int shared = add_dense(builder, spec, &spec->names->shared_expert, x, spec->of[SHARED_EXPERT_WIDTH]);
    if (!spec->names->shared_expert_gate) {
        return shared;
    }
    int gate = tc_add_linear(builder, spec->names->shared_expert_gate, x, 1, false, TC_SPLIT_NONE);
    gate = tc_add_activation(builder, "mlp.shared_share", gate, "sigmoid");
    return tc_add_elementwise(builder, "mlp.shared_gating", shared, gate, true);
}

int tc_hf_add_feed_forward(tc_builder *builder, const tc_hf_spec *spec, int x, bool experts) {
    if (!experts) {
        return add_dense(builder, spec, &spec->names->ffn, x, spec->of[FFN_WIDTH]);
    }
    int routed = add_routed_experts(builder, spec, x);
    if (!spec->of[SHARED_EXPERT_WIDTH]) {
        return routed;
    }
    return tc_add_elementwise(builder, "mlp.shared_sum", routed, add_shared_expert(builder, spec, x), false);
}
