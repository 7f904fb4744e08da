#include "model/keras/layer.h"

#include <string.h>

bool tc_layer_needs_rank(const tc_layer *layer, int least, int most, const char *wanted) {
    const tc_shape *shape = &layer->inputs[0].shape;
    if (shape->rank < least || shape->rank > most) {
        tc_layer_fail(layer, "it takes %s, but gets a sample of shape %s; change %s", wanted,
                      tc_layer_shape_text(layer, shape),
                      layer->inputs[0].op == 0 ? "the input"
                      : shape->rank == 1 ? "the layer before it (a recurrent one needs return_sequences)"
                                         : "the layer before it");
    }
    return tc_layer_ok(layer);
}

static int new_weight(tc_layer *layer, tc_shape shape) {
    tc_builder *builder = layer->network->builder;
    int weight = tc_builder_weight(builder, shape);
    if (weight >= 0) {
        builder->graph->weights[weight].frozen = layer->frozen;
    }
    return weight;
}

/* Keras saves a layer that two inner models share as two layers of one name. */
static void note_namesake(const tc_layer *layer) {
    const char *name = tc_json_get_string(layer->config, "name");
    const char *key = name ? tc_layer_text(layer, "%.200s named", name) : "";
    if (name && json_equal(json_object_get(layer->network->weights, key), layer->config)) {
        tc_note(layer->network->builder->graph->notes,
                "Inner models have layers of the same name. They are counted apart, as Keras would load "
                "them; if they are shared, the parameters are fewer.");
    }
    json_object_set_nocheck(layer->network->weights, key, layer->config);
}

static int shared_weight(tc_layer *layer, tc_shape shape) {
    tc_network *network = layer->network;
    const char *key = tc_layer_text(layer, "%s:%d", layer->identity, layer->weights_used++);
    const json_t *known = json_object_get(network->weights, key);
    int weight = known ? (int)json_integer_value(known) : new_weight(layer, shape);
    if (!known && layer->weights_used == 1) {
        note_namesake(layer);
    }
    if (!known) {
        json_object_set_new_nocheck(network->weights, key, json_integer(weight));
    } else if (tc_layer_ok(layer) &&
               (double)network->builder->graph->weights[weight].elements != tc_shape_elements(&shape)) {
        tc_layer_fail(layer, "it is called twice, on inputs that need weights of different sizes");
    }
    return weight;
}

void tc_layer_weight(tc_layer *layer, tc_op *op, tc_shape shape) {
    if (tc_shape_elements(&shape) > (double)TC_MAX_COUNT) {
        tc_layer_fail(layer, "it has over 2^53 parameters; check its sizes and the input");
    }
    op->weights[op->weight_count++] =
        layer->identity ? shared_weight(layer, shape) : new_weight(layer, shape);
}

static tc_shape with_front(tc_shape shape, int front) {
    int64_t size = shape.dim[front];
    memmove(shape.dim + 1, shape.dim, (size_t)front * sizeof size);
    shape.dim[0] = size;
    return shape;
}

tc_tensor tc_layer_emit(tc_layer *layer, tc_op op, tc_tensor x, tc_shape shape) {
    tc_builder *builder = layer->network->builder;
    int front = shape.rank == x.shape.rank ? x.front : 0;
    op.name = op.name ? tc_layer_text(layer, "%s.%s", layer->name, op.name) : layer->name;
    op.shape = with_front(shape, front);
    if (!op.inputs) {
        op.inputs = &x.op;
        op.input_count = 1;
    }
    bool moves = op.kind == TC_OP_VIEW || op.kind == TC_OP_SLICE || op.kind == TC_OP_COPY;
    op.integer = moves && tc_layer_ok(layer) && x.op >= 0 && builder->graph->ops[x.op].integer;
    return (tc_tensor){tc_builder_add(builder, &op), shape, front};
}

tc_tensor tc_layer_arrange(tc_layer *layer, tc_tensor x, int front) {
    if (x.front == front) {
        return x;
    }
    x.front = front;
    return tc_layer_emit(layer, (tc_op){.kind = TC_OP_VIEW, .detail = "transpose"}, x, x.shape);
}

tc_tensor tc_layer_reshape(tc_layer *layer, tc_tensor x, tc_shape shape) {
    if (tc_shape_equal(&x.shape, &shape)) {
        return x;
    }
    x.front = 0;
    return tc_layer_emit(layer, (tc_op){.kind = TC_OP_VIEW, .detail = "reshape"}, x, shape);
}

tc_tensor tc_layer_linear(tc_layer *layer, const char *part, tc_tensor x, int64_t outputs, tc_split split) {
    tc_shape shape = x.shape;
    tc_op op = {.kind = TC_OP_LINEAR, .name = part, .split = split};
    op.linear = (tc_linear){tc_shape_last(&shape), outputs, .head = layer->config == layer->network->head};
    shape.rank += shape.rank == 0;
    shape.dim[shape.rank - 1] = outputs;
    x = tc_layer_arrange(layer, x, 0);
    tc_layer_weight(layer, &op, TC_SHAPE(op.linear.inputs, outputs));
    if (tc_setting_switch(layer, "use_bias", true)) {
        tc_layer_weight(layer, &op, TC_SHAPE(outputs));
    }
    return tc_layer_emit(layer, op, x, shape);
}

tc_tensor tc_layer_combine(tc_layer *layer, const char *how, tc_tensor x, tc_tensor y) {
    tc_shape shape;
    if (!tc_shape_broadcast(&shape, &x.shape, &y.shape)) {
        tc_layer_fail(layer, "its inputs have the shapes %s and %s, which must be equal (channels last)",
                      tc_layer_shape_text(layer, &x.shape), tc_layer_shape_text(layer, &y.shape));
    }
    tc_op op = {.kind = TC_OP_ELEMENTWISE, .detail = how, .inputs = (int[]){x.op, y.op}, .input_count = 2};
    op.multiplies = strcmp(how, "add") != 0 && strcmp(how, "subtract") != 0;
    return tc_layer_emit(layer, op, tc_shape_elements(&x.shape) >= tc_shape_elements(&y.shape) ? x : y,
                         shape);
}

tc_tensor tc_layer_concatenate(tc_layer *layer, const tc_tensor *parts, int count, int axis) {
    int *inputs = tc_layer_alloc(layer, (size_t)count, sizeof *inputs);
    tc_shape shape = parts[0].shape;
    shape.dim[axis] = 0;
    for (int i = 0; inputs && i < count; i++) {
        tc_shape part = parts[i].shape;
        part.dim[axis] = shape.dim[axis];
        if (!tc_shape_equal(&part, &shape)) {
            tc_layer_fail(layer, "its inputs have the shapes %s and %s, which may differ only along axis %d",
                          tc_layer_shape_text(layer, &parts[0].shape),
                          tc_layer_shape_text(layer, &parts[i].shape), axis + 1);
        }
        shape.dim[axis] = tc_size_product(shape.dim[axis] + parts[i].shape.dim[axis], 1);
        inputs[i] = parts[i].op;
    }
    tc_op op = {.kind = TC_OP_COPY, .detail = "concatenate", .inputs = inputs, .input_count = count};
    return tc_layer_emit(layer, op, parts[0], shape);
}

void tc_layer_distribute(tc_layer *layer, int first, int64_t steps) {
    tc_graph *graph = layer->network->builder->graph;
    for (int i = first; tc_layer_ok(layer) && i < graph->op_count; i++) {
        tc_op *op = &graph->ops[i];
        op->elements *= (double)steps;
        /* In second place, the steps leave the channels first and the features last. */
        if (op->elements > (double)TC_MAX_COUNT || !tc_shape_insert(&op->shape, op->shape.rank > 1, steps)) {
            tc_layer_fail(layer, "it makes a tensor of over 2^53 elements or %d axes", TC_MAX_RANK);
        } else if (op->kind == TC_OP_ATTENTION) {
            op->attention.groups = tc_size_product(op->attention.groups, steps);
        } else if (op->kind == TC_OP_RECURRENT) {
            op->recurrent.steps = tc_size_product(op->recurrent.steps, steps);
        }
    }
}
