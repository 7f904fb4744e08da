/* Small parts, and the two ends of a stack. */
#include "model/hf/stack.h"

#include <stdio.h>

tc_hf_path tc_hf_join(const char *module, const char *name) {
    tc_hf_path path;
    snprintf(path.text, sizeof path.text, "%s%s%s", module, *module ? "." : "", name);
    return path;
}

int tc_hf_add_conv(tc_builder *builder, const char *name, int x, tc_hf_conv conv) {
    tc_shape in = tc_builder_shape(builder, x);
    int64_t groups = conv.groups ? conv.groups : 1;
    if (builder->status != TC_OK || conv.stride < 1) {
        return tc_builder_fail(builder, "%s has a stride of 0; it must be at least 1", name);
    }
    tc_op op = {.kind = TC_OP_CONV,
                .name = name,
                .shape = in,
                .inputs = &x,
                .input_count = 1,
                .window = {.axes = in.rank - 1, .groups = groups}};
    tc_shape kernel = TC_SHAPE(conv.outputs, in.dim[0] / groups);
    op.shape.dim[0] = conv.outputs;
    for (int axis = 1; axis < in.rank; axis++) {
        int64_t span = in.dim[axis] + conv.padding - conv.kernel;
        op.shape.dim[axis] = span < 0 ? 0 : span / conv.stride + 1;
        op.window.kernel[axis - 1] = kernel.dim[kernel.rank++] = conv.kernel;
        op.window.stride[axis - 1] = conv.stride;
    }
    op.weights[op.weight_count++] = tc_builder_weight(builder, kernel);
    if (conv.bias) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(conv.outputs));
    }
    return tc_builder_add(builder, &op);
}

int tc_hf_add_short_conv(tc_builder *builder, const char *name, int x, int64_t taps, bool bias,
                         const char *activation) {
    tc_op op = {.kind = TC_OP_SHORT_CONV,
                .name = name,
                .detail = activation,
                .shape = tc_builder_shape(builder, x),
                .inputs = &x,
                .input_count = 1,
                .taps = taps};
    op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(tc_shape_last(&op.shape), taps));
    if (bias) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(tc_shape_last(&op.shape)));
    }
    return tc_builder_add(builder, &op);
}

int tc_hf_add_linear(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x, int64_t outputs,
                     bool bias, tc_split split) {
    bool clipped = spec->of[CLIPPED_LINEAR];
    x = clipped ? tc_add_activation(builder, "input_clamp", x, "clamp") : x;
    x = tc_add_linear(builder, name, x, outputs, bias, split);
    return clipped ? tc_add_activation(builder, "output_clamp", x, "clamp") : x;
}

int tc_hf_add_matmul(tc_builder *builder, const char *name, int x, int y, tc_shape shape, int64_t depth) {
    return tc_builder_add(builder, &(tc_op){.kind = TC_OP_MATMUL,
                                            .name = name,
                                            .shape = shape,
                                            .inputs = (int[]){x, y},
                                            .input_count = 2,
                                            .matmul_depth = depth});
}

int tc_hf_add_product(tc_builder *builder, const char *name, int x, int weight, int64_t outputs) {
    tc_shape in = tc_builder_shape(builder, x);
    int matrix = tc_builder_add(builder, &(tc_op){.kind = TC_OP_CONSTANT,
                                                  .name = name,
                                                  .shape = TC_SHAPE(outputs, in.dim[1]),
                                                  .weights = {weight},
                                                  .weight_count = 1});
    return tc_hf_add_matmul(builder, name, x, matrix, TC_SHAPE(in.dim[0], outputs), in.dim[1]);
}

int tc_hf_add_scale(tc_builder *builder, const char *name, int x, int64_t size) {
    tc_op op = {.kind = TC_OP_ELEMENTWISE,
                .name = name,
                .detail = "multiply",
                .shape = tc_builder_shape(builder, x),
                .inputs = &x,
                .input_count = 1,
                .multiplies = size > 0};
    if (size) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(size));
    }
    return tc_builder_add(builder, &op);
}

int tc_hf_add_norm(tc_builder *builder, const tc_hf_spec *spec, const char *name, int x) {
    int weights = spec->of[NORM_SCALE] ? 1 + (spec->of[NORM_SHIFT] != 0) : 0;
    return tc_add_norm(builder, name, x, spec->of[RMS_NORM] ? TC_NORM_RMS : TC_NORM_LAYER, weights);
}

int tc_hf_add_activation(tc_builder *builder, const char *name, int x, int64_t activation) {
    x = tc_add_activation(builder, name, x, tc_hf_activations[activation].name);
    if (x != TC_NO_OP) {
        builder->graph->ops[x].activation.kernels = tc_hf_activations[activation].kernels;
    }
    return x;
}

int tc_hf_add_dropout(tc_builder *builder, const char *name, int x, bool wanted) {
    return wanted ? tc_add_simple(builder, TC_OP_DROPOUT, name, x, tc_builder_shape(builder, x)) : x;
}

int tc_hf_add_features(tc_builder *builder, tc_op_kind kind, const char *name, int x, int64_t features) {
    tc_shape shape = tc_builder_shape(builder, x);
    shape.dim[shape.rank > 0 ? shape.rank - 1 : 0] = features;
    return tc_add_simple(builder, kind, name, x, shape);
}

int tc_hf_add_parameter(tc_builder *builder, const char *name, tc_shape shape) {
    return tc_builder_add(builder, &(tc_op){.kind = TC_OP_CONSTANT,
                                            .name = name,
                                            .shape = shape,
                                            .weights = {tc_builder_weight(builder, shape)},
                                            .weight_count = 1});
}

int tc_hf_add_concatenation(tc_builder *builder, const char *name, int x, int y, tc_shape shape) {
    return tc_builder_add(builder, &(tc_op){.kind = TC_OP_COPY,
                                            .name = name,
                                            .detail = "concatenate",
                                            .shape = shape,
                                            .inputs = (int[]){x, y},
                                            .input_count = 2});
}

int tc_hf_add_tokens(tc_builder *builder, const tc_hf_spec *spec, int ids, int *table) {
    int64_t width = spec->of[EMBEDDING_WIDTH];
    if (*table < 0) {
        *table = tc_builder_weight(builder, TC_SHAPE(spec->of[VOCABULARY] + spec->of[SPARE_TOKENS], width));
    }
    return tc_builder_add(builder, &(tc_op){.kind = TC_OP_EMBEDDING,
                                            .name = spec->names->tokens,
                                            .shape = TC_SHAPE(tc_builder_shape(builder, ids).dim[0], width),
                                            .inputs = &ids,
                                            .input_count = 1,
                                            .weights = {*table},
                                            .weight_count = 1,
                                            .split = TC_SPLIT_ROWS});
}

int tc_hf_add_table(tc_builder *builder, const char *name, int x, int64_t rows, bool frozen) {
    tc_shape shape = tc_builder_shape(builder, x);
    int ids = tc_builder_add(
        builder,
        &(tc_op){.kind = TC_OP_CONSTANT, .name = "ids", .shape = TC_SHAPE(shape.dim[0]), .integer = true});
    int found = tc_add_embedding(builder, name, ids, rows, shape.dim[1], TC_SPLIT_NONE);
    if (found != TC_NO_OP) {
        builder->graph->weights[builder->graph->ops[found].weights[0]].frozen = frozen;
    }
    return tc_add_elementwise(builder, "embedding_sum", x, found, false);
}

int tc_hf_add_positions(tc_builder *builder, const tc_hf_spec *spec, int x) {
    const int64_t *of = spec->of;
    const tc_hf_names *names = spec->names;
    bool projects = of[EMBEDDING_WIDTH] != of[WIDTH] || of[ALWAYS_PROJECTS];
    /* OPT widens its tokens before it adds positions, and ALBERT after. */
    if (projects && names->project_out) {
        x = tc_add_linear(builder, names->project_in, x, of[WIDTH], false, TC_SPLIT_NONE);
    }
    if (of[TOKEN_TYPES]) {
        x = tc_hf_add_table(builder, names->token_types, x, of[TOKEN_TYPES], false);
    }
    if (of[LEARNED_POSITIONS]) {
        x = tc_hf_add_table(builder, names->positions, x, of[POSITIONS] + of[SPARE_POSITIONS],
                            of[FIXED_POSITIONS]);
    }
    if (names->embedding_norm) {
        x = tc_hf_add_norm(builder, spec, names->embedding_norm, x);
    }
    x = tc_hf_add_dropout(builder, "embedding_dropout", x, of[EMBEDDING_DROPOUT]);
    if (projects && !names->project_out) {
        x = tc_add_linear(builder, names->project_in, x, of[WIDTH], true, TC_SPLIT_NONE);
    }
    return x;
}

int tc_hf_add_vocabulary_head(tc_builder *builder, const tc_hf_spec *spec, int x, int table) {
    const int64_t *of = spec->of;
    tc_op op = {.kind = TC_OP_LINEAR,
                .name = spec->names->head,
                .detail = of[TIED] ? "tied" : NULL,
                .shape = TC_SHAPE(tc_builder_shape(builder, x).dim[0], of[VOCABULARY]),
                .inputs = &x,
                .input_count = 1,
                .split = TC_SPLIT_COLUMNS,
                .linear = {.inputs = of[EMBEDDING_WIDTH], .outputs = of[VOCABULARY], .head = true}};
    op.weights[op.weight_count++] =
        of[TIED] ? table : tc_builder_weight(builder, TC_SHAPE(of[VOCABULARY], of[EMBEDDING_WIDTH]));
    if (of[HEAD_BIAS]) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(of[VOCABULARY]));
    }
    x = tc_builder_add(builder, &op);
    if (of[LOGIT_CAP]) {
        x = tc_add_activation(builder, "logit_softcapping", tc_hf_add_scale(builder, "logit_scale", x, 0),
                              "tanh");
        x = tc_hf_add_scale(builder, "logit_scale", x, 0);
    }
    return x;
}
