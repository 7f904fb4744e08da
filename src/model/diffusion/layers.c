#include "model/diffusion/part.h"

/* After a failure it has four axes of 1, so that callers can go on. */
tc_shape tc_part_shape(const tc_part *part, int x) {
    tc_shape shape = tc_builder_shape(part->builder, x);
    return shape.rank > 0 ? shape : TC_SHAPE(1, 1, 1, 1);
}

int tc_part_weight(tc_part *part, tc_shape shape) {
    return part->next_weight > 0 ? part->next_weight++ : tc_builder_weight(part->builder, shape);
}

int tc_part_linear(tc_part *part, const char *name, int x, int64_t outputs) {
    return tc_add_linear(part->builder, name, x, outputs, true, TC_SPLIT_NONE);
}

int tc_part_norm(tc_part *part, const char *name, int x, tc_norm_kind kind, int64_t width, int weights) {
    tc_op op = {.kind = TC_OP_NORM,
                .name = name,
                .shape = tc_part_shape(part, x),
                .inputs = &x,
                .input_count = 1,
                .norm = kind};
    while (op.weight_count < weights) {
        op.weights[op.weight_count++] = tc_part_weight(part, TC_SHAPE(width));
    }
    return tc_builder_add(part->builder, &op);
}

int tc_part_view(tc_part *part, int x, tc_shape shape) {
    return tc_add_simple(part->builder, TC_OP_VIEW, "view", x, shape);
}

int tc_part_scale(tc_part *part, const char *name, int x) {
    return tc_add_simple(part->builder, TC_OP_ELEMENTWISE, name, x, tc_part_shape(part, x));
}

int tc_part_sum(tc_part *part, int x, int y) {
    return tc_add_elementwise(part->builder, "add", x, y, false);
}

int tc_part_product(tc_part *part, int x, int y) {
    return tc_add_elementwise(part->builder, "multiply", x, y, true);
}

int tc_part_join(tc_part *part, int x, int y, int axis) {
    tc_shape shape = tc_part_shape(part, x);
    shape.dim[axis] += tc_part_shape(part, y).dim[axis];
    return tc_builder_add(
        part->builder,
        &(tc_op){
            .kind = TC_OP_COPY, .name = "cat", .shape = shape, .inputs = (int[]){x, y}, .input_count = 2});
}

int tc_part_conv(tc_part *part, const char *name, int x, tc_shape shape, tc_window window) {
    tc_op op = {.kind = TC_OP_CONV,
                .name = name,
                .shape = shape,
                .inputs = &x,
                .input_count = 1,
                .weight_count = 2,
                .window = window};
    tc_shape kernel = TC_SHAPE(shape.dim[0], tc_part_shape(part, x).dim[0]);
    for (int i = 0; i < window.axes; i++) {
        kernel.dim[kernel.rank++] = window.kernel[i];
    }
    op.window.groups = 1;
    op.weights[0] = tc_part_weight(part, kernel);
    op.weights[1] = tc_part_weight(part, TC_SHAPE(shape.dim[0]));
    return tc_builder_add(part->builder, &op);
}

int tc_part_conv2d(tc_part *part, const char *name, int x, int64_t channels, int64_t kernel, int64_t stride) {
    tc_shape shape = tc_part_shape(part, x);
    shape.dim[0] = channels;
    for (int i = shape.rank - 2; i > 0 && i < shape.rank; i++) {
        shape.dim[i] = (shape.dim[i] + stride - 1) / stride;
    }
    return tc_part_conv(part, name, x, shape, (tc_window){2, {kernel, kernel}, {stride, stride}});
}

int tc_part_attend(tc_part *part, const char *name, const int qkv[3], int64_t heads) {
    tc_shape queries = tc_part_shape(part, qkv[0]);
    int64_t width = tc_shape_last(&queries) / heads;
    return tc_builder_add(part->builder, &(tc_op){.kind = TC_OP_ATTENTION,
                                                  .name = name,
                                                  .shape = queries,
                                                  .inputs = qkv,
                                                  .input_count = 3,
                                                  .attention = {.groups = 1,
                                                                .heads = heads,
                                                                .kv_heads = heads,
                                                                .key_width = width,
                                                                .value_width = width,
                                                                .queries = queries.dim[0],
                                                                .keys = tc_part_shape(part, qkv[1]).dim[0]}});
}

int tc_part_embedder(tc_part *part, const char *prefix, int x, int64_t width, const char *activation) {
    x = tc_part_linear(part, TC_NAMED("%s.linear_1", prefix), x, width);
    x = tc_add_activation(part->builder, TC_NAMED("%s.act", prefix), x, activation);
    return tc_part_linear(part, TC_NAMED("%s.linear_2", prefix), x, width);
}

static int add_normed_conv(tc_part *part, int number, int x, int64_t channels) {
    x = tc_add_norm(part->builder, TC_NAMED("norm%d", number), x, TC_NORM_GROUP, 2);
    x = tc_add_activation(part->builder, "nonlinearity", x, "silu");
    return tc_part_conv2d(part, TC_NAMED("conv%d", number), x, channels, 3, 1);
}

int tc_part_resnet(tc_part *part, int x, int time, int64_t channels) {
    int y = add_normed_conv(part, 1, x, channels);
    if (time != TC_NO_OP) {
        time = tc_add_activation(part->builder, "nonlinearity", time, "silu");
        time = tc_part_linear(part, "time_emb_proj", time, channels);
        y = tc_part_sum(part, y, tc_part_view(part, time, TC_SHAPE(channels, 1, 1)));
    }
    y = add_normed_conv(part, 2, y, channels);
    if (tc_part_shape(part, x).dim[0] != channels) {
        x = tc_part_conv2d(part, "conv_shortcut", x, channels, 1, 1);
    }
    return tc_part_scale(part, "output_scale", tc_part_sum(part, x, y));
}
