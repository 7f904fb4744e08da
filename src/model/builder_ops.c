#include "model/builder.h"

#include <string.h>

int tc_add_input(tc_builder *builder, const char *name, tc_shape shape, bool integer) {
    return tc_builder_add(builder,
                          &(tc_op){.kind = TC_OP_INPUT, .name = name, .shape = shape, .integer = integer});
}

static tc_op unary(const tc_builder *builder, tc_op_kind kind, const char *name, const int *x) {
    return (tc_op){
        .kind = kind, .name = name, .shape = tc_builder_shape(builder, *x), .inputs = x, .input_count = 1};
}

int tc_add_linear(tc_builder *builder, const char *name, int x, int64_t outputs, bool bias, tc_split split) {
    tc_op op = unary(builder, TC_OP_LINEAR, name, &x);
    op.linear = (tc_linear){.inputs = tc_shape_last(&op.shape), .outputs = outputs};
    op.shape.rank += op.shape.rank == 0;
    op.shape.dim[op.shape.rank - 1] = outputs;
    op.split = split;
    op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(outputs, op.linear.inputs));
    if (bias) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(outputs));
    }
    return tc_builder_add(builder, &op);
}

int tc_add_embedding(tc_builder *builder, const char *name, int ids, int64_t rows, int64_t width,
                     tc_split split) {
    tc_op op = unary(builder, TC_OP_EMBEDDING, name, &ids);
    if (op.shape.rank == TC_MAX_RANK) {
        return tc_builder_fail(builder, "%s would have over %d axes", name, TC_MAX_RANK);
    }
    op.shape.dim[op.shape.rank++] = width;
    op.split = split;
    op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(rows, width));
    return tc_builder_add(builder, &op);
}

int tc_add_norm(tc_builder *builder, const char *name, int x, tc_norm_kind kind, int weights) {
    tc_op op = unary(builder, TC_OP_NORM, name, &x);
    bool channels_first = op.shape.rank > 0 && (kind == TC_NORM_BATCH || kind == TC_NORM_GROUP);
    int64_t width = channels_first ? op.shape.dim[0] : tc_shape_last(&op.shape);
    op.norm = kind;
    while (op.weight_count < weights && op.weight_count < 2) {
        op.weights[op.weight_count++] = tc_builder_weight(builder, TC_SHAPE(width));
    }
    return tc_builder_add(builder, &op);
}

bool tc_activation_saves_output(const char *function) {
    static const char *const saves_output[] = {"relu", "sigmoid", "tanh", "exp", "exponential"};
    for (size_t i = 0; i < TC_COUNT_OF(saves_output); i++) {
        if (strcmp(function, saves_output[i]) == 0) {
            return true;
        }
    }
    return false;
}

int tc_add_activation(tc_builder *builder, const char *name, int x, const char *function) {
    tc_op op = unary(builder, TC_OP_ACTIVATION, name, &x);
    op.detail = function;
    op.activation.saves_output = tc_activation_saves_output(function);
    return tc_builder_add(builder, &op);
}

int tc_add_elementwise(tc_builder *builder, const char *name, int x, int y, bool multiplies) {
    tc_shape a = tc_builder_shape(builder, x), b = tc_builder_shape(builder, y);
    tc_shape shape;
    if (!tc_shape_broadcast(&shape, &a, &b)) {
        return tc_builder_fail(builder, "%s joins tensors of different sizes; check the model's sizes", name);
    }
    return tc_builder_add(builder, &(tc_op){.kind = TC_OP_ELEMENTWISE,
                                            .name = name,
                                            .detail = multiplies ? "multiply" : "add",
                                            .shape = shape,
                                            .inputs = (int[]){x, y},
                                            .input_count = 2,
                                            .multiplies = multiplies});
}

int tc_add_simple(tc_builder *builder, tc_op_kind kind, const char *name, int x, tc_shape shape) {
    tc_op op = unary(builder, kind, name, &x);
    bool moves = kind == TC_OP_VIEW || kind == TC_OP_SLICE || kind == TC_OP_COPY;
    op.shape = shape;
    op.integer = moves && builder->status == TC_OK && x >= 0 && builder->graph->ops[x].integer;
    return tc_builder_add(builder, &op);
}
