/* What stands in attention's place: Mamba 1 and 2, gated delta nets and gated convolutions. */
#include "model/hf/stack.h"

static int add_projection(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x,
                          int64_t outputs) {
    return tc_add_linear(builder, tc_hf_join(spec->names->mixer, name).text, x, outputs, spec->of[MIXER_BIAS],
                         TC_SPLIT_COLUMNS);
}

static int add_conv(tc_builder *builder, const tc_hf_spec *spec, int x) {
    return tc_hf_add_short_conv(builder, tc_hf_join(spec->names->mixer, "conv1d").text, x,
                                spec->of[CONV_TAPS], spec->of[CONV_BIAS], "silu");
}

static int part(tc_builder *builder, const char *name, int x, int64_t features) {
    return tc_hf_add_features(builder, TC_OP_VIEW, name, x, features);
}

enum { SCAN_INPUTS = 5 };

/* `weights` holds the sizes of the scan's own vectors, and ends with 0. */
static int add_scan(tc_builder *builder, const tc_hf_spec *spec, tc_op_kind kind,
                    const int inputs[SCAN_INPUTS], tc_scan scan, const int64_t *weights) {
    scan.steps = tc_hf_rows(builder, inputs[0]);
    tc_op op = {.kind = kind,
                .name = spec->names->mixer,
                .shape = TC_SHAPE(scan.steps, spec->of[SCAN_WIDTH]),
                .inputs = inputs,
                .input_count = SCAN_INPUTS,
                .scan = scan};
    for (; *weights; weights++) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(*weights));
    }
    return tc_builder_add(builder, &op);
}

/* Gu and Dao 2023, figure 3. */
static int add_mamba(tc_builder *builder, const tc_hf_spec *spec, int x) {
    enum { WIDTH_A_RANK = 16 };
    const int64_t *of = spec->of;
    const char *module = spec->names->mixer;
    int64_t channels = of[SCAN_WIDTH], state = of[STATE_WIDTH];
    int64_t rank = of[STEP_RANK] ? of[STEP_RANK] : tc_hf_divide_up(of[WIDTH], WIDTH_A_RANK);
    int both = add_projection(builder, spec, "in_proj", x, 2 * channels);
    int gate = part(builder, "gate", both, channels);
    x = add_conv(builder, spec, part(builder, "signal", both, channels));
    int chosen =
        tc_add_linear(builder, tc_hf_join(module, "x_proj").text, x, rank + 2 * state, false, TC_SPLIT_ROWS);
    int step = tc_add_linear(builder, tc_hf_join(module, "dt_proj").text, part(builder, "step", chosen, rank),
                             channels, true, TC_SPLIT_COLUMNS);
    int keys = part(builder, "B", chosen, state), queries = part(builder, "C", chosen, state);
    return add_scan(builder, spec, TC_OP_SELECTIVE_SCAN, (int[]){x, step, keys, queries, gate},
                    (tc_scan){.heads = channels, .key_heads = 1, .key_width = state, .value_width = 1},
                    (int64_t[]){tc_size_product(channels, state), channels, 0});
}

/* Dao and Gu 2024, figure 6. The scan's weights are the norm's, dt_bias, A_log and D. */
static int add_mamba2(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    int64_t channels = of[SCAN_WIDTH], heads = of[SCAN_HEADS], states = of[SCAN_KEY_HEADS] * of[STATE_WIDTH];
    if (channels % heads != 0) {
        return tc_builder_fail(builder, "%s%s is %lld, which does not divide the scan's %lld channels",
                               spec->place, tc_hf_spec_key(spec, SCAN_HEADS).text, (long long)heads,
                               (long long)channels);
    }
    int all = add_projection(builder, spec, "in_proj", x, 2 * channels + 2 * states + heads);
    all = of[MIXER_BESIDE] ? tc_hf_add_scale(builder, "mup_vector", all, 0) : all;
    int gate = part(builder, "gate", all, channels), step = part(builder, "step", all, heads);
    int mixed = add_conv(builder, spec, part(builder, "signal", all, channels + 2 * states));
    x = part(builder, "x", mixed, channels);
    int keys = part(builder, "B", mixed, states), queries = part(builder, "C", mixed, states);
    const int64_t weights[] = {channels, heads, heads, heads, 0};
    return add_scan(builder, spec, TC_OP_CHUNK_SCAN, (int[]){x, step, keys, queries, gate},
                    (tc_scan){.heads = heads,
                              .key_heads = of[SCAN_KEY_HEADS],
                              .key_width = of[STATE_WIDTH],
                              .value_width = channels / heads,
                              .chunk = of[SCAN_CHUNK]},
                    weights + !of[MIXER_NORM]);
}

/* Yang, Kautz and Hatamizadeh 2025, figure 1. The scan's weights are dt_bias and A_log. */
static int add_delta_net(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    int64_t heads = of[SCAN_HEADS], key_width = of[SCAN_KEY_HEADS] * of[STATE_WIDTH],
            value_width = of[SCAN_WIDTH];
    int mixed, gate, beta, decay;
    if (of[SPLIT_PROJECTIONS]) {
        mixed = add_projection(builder, spec, "in_proj_qkv", x, 2 * key_width + value_width);
        gate = add_projection(builder, spec, "in_proj_z", x, value_width);
        beta = add_projection(builder, spec, "in_proj_b", x, heads);
        decay = add_projection(builder, spec, "in_proj_a", x, heads);
    } else {
        int wide = add_projection(builder, spec, "in_proj_qkvz", x, 2 * key_width + 2 * value_width);
        int narrow = add_projection(builder, spec, "in_proj_ba", x, 2 * heads);
        mixed = tc_hf_add_features(builder, TC_OP_COPY, "mixed_qkv", wide, 2 * key_width + value_width);
        gate = tc_hf_add_features(builder, TC_OP_COPY, "z", wide, value_width);
        beta = part(builder, "b", narrow, heads);
        decay = part(builder, "a", narrow, heads);
    }
    mixed = add_conv(builder, spec, mixed);
    beta = tc_add_activation(builder, "beta", beta, "sigmoid");
    decay = tc_add_activation(builder, "decay", decay, "softplus");
    int queries = part(builder, "queries", mixed, key_width), keys = part(builder, "keys", mixed, key_width);
    x = add_scan(builder, spec, TC_OP_DELTA_RULE,
                 (int[]){queries, keys, part(builder, "values", mixed, value_width), decay, beta},
                 (tc_scan){.heads = heads,
                           .key_heads = of[SCAN_KEY_HEADS],
                           .key_width = of[STATE_WIDTH],
                           .value_width = of[SCAN_HEAD_WIDTH],
                           .chunk = of[SCAN_CHUNK]},
                 (int64_t[]){heads, heads, 0});
    tc_shape shape = tc_builder_shape(builder, x);
    x = tc_add_simple(builder, TC_OP_VIEW, "heads", x, TC_SHAPE(shape.dim[0], heads, of[SCAN_HEAD_WIDTH]));
    x = tc_add_norm(builder, tc_hf_join(spec->names->mixer, "norm").text, x, TC_NORM_RMS, 1);
    x = tc_add_simple(builder, TC_OP_VIEW, "channels", x, shape);
    return tc_add_elementwise(builder, "output_gating", x,
                              tc_add_activation(builder, "output_gate", gate, "silu"), true);
}

/* LFM2: a convolution between two gates. */
static int add_gated_conv(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    int all = add_projection(builder, spec, "in_proj", x, 3 * of[WIDTH]);
    int before = part(builder, "B", all, of[WIDTH]), after = part(builder, "C", all, of[WIDTH]);
    x = tc_add_elementwise(builder, "input_gating", before, part(builder, "x", all, of[WIDTH]), true);
    x = tc_hf_add_short_conv(builder, tc_hf_join(spec->names->mixer, "conv").text, x, of[CONV_TAPS],
                             of[CONV_BIAS], NULL);
    x = tc_add_elementwise(builder, "output_gating", after, x, true);
    return tc_hf_add_features(builder, TC_OP_COPY, "transposed", x, of[WIDTH]);
}

int tc_hf_add_mixer(tc_builder *builder, const tc_hf_spec *spec, int x) {
    static int (*const mixers[])(tc_builder *, const tc_hf_spec *, int) = {[MAMBA] = add_mamba,
                                                                           [MAMBA2] = add_mamba2,
                                                                           [DELTA_NET] = add_delta_net,
                                                                           [GATED_CONV] = add_gated_conv};
    x = mixers[spec->of[MIXER]](builder, spec, x);
    return tc_add_linear(builder, tc_hf_join(spec->names->mixer, "out_proj").text, x, spec->of[WIDTH],
                         spec->of[MIXER_OUTPUT_BIAS], TC_SPLIT_ROWS);
}
