/* From nodes on a batch to operators on a sample, and from stored tensors to weights. */
#include "model/onnx/onnx.h"

#include <string.h>

typedef struct {
    tc_onnx *model;
    tc_builder *builder;
    const tc_onnx_node *node; /* being added */
    json_t *weights;
    tc_text key;
    size_t layer_end; /* the first node after the current module */
    bool in_layer;
} emitter;

static tc_shape sample_of(const tc_onnx *model, const tc_onnx_value *value) {
    tc_shape shape = value->shape;
    int64_t batch = model->batch;
    /* A fixed batch size cannot be told from a constant's own sizes. */
    if (!value->computed && !model->batch_is_open && batch > 1) {
        return shape;
    }
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dim[i] == batch && (i == 0 || i + 1 < shape.rank)) {
            tc_shape_remove(&shape, i);
            return shape;
        }
    }
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dim[i] % batch == 0) {
            shape.dim[i] /= batch;
            return shape;
        }
    }
    if (shape.rank > 1 && shape.dim[0] == 1) {
        tc_shape_remove(&shape, 0);
    }
    return shape;
}

/* Frames or windows that were folded into the batch go after the channels. */
static tc_shape channels_first(const tc_onnx *model, const tc_onnx_value *value) {
    tc_shape shape = value->shape;
    int64_t images = shape.dim[0] / model->batch;
    if (shape.rank < 2 || shape.dim[0] % model->batch != 0) {
        return sample_of(model, value);
    }
    tc_shape_remove(&shape, 0);
    if (images > 1) {
        tc_shape_insert(&shape, 1, images);
    }
    return shape;
}

static int weight_for_key(emitter *self, int64_t elements) {
    const json_t *known = json_object_get(self->weights, tc_text_string(&self->key));
    int weight =
        known ? (int)json_integer_value(known) : tc_builder_weight(self->builder, TC_SHAPE(elements));
    json_object_set_new_nocheck(self->weights, tc_text_string(&self->key), json_integer(weight));
    tc_text_clear(&self->key);
    return weight;
}

/* `surely` when the operator's definition says that the value is a weight. */
static void add_weights(emitter *self, tc_op *op, const tc_onnx_value *value, bool surely) {
    for (int i = 0; value && i < value->store_count; i++) {
        const tc_onnx_store *store = &value->stores[i];
        if (!surely && !(store->initializer && store->elements > 1)) {
            continue;
        }
        tc_onnx_weight_key(&self->key, self->model, self->node, store);
        int weight = weight_for_key(self, store->elements);

        if (op->weight_count < (int)TC_COUNT_OF(op->weights)) {
            op->weights[op->weight_count++] = weight;
        }
    }
}

static int operand(emitter *self, const tc_onnx_value *value, bool may_be_weight) {
    if (value->computed) {
        return value->op;
    }
    tc_op op = {.kind = TC_OP_CONSTANT,
                .name = value->name,
                .shape = sample_of(self->model, value),
                .integer = value->integer};
    add_weights(self, &op, may_be_weight ? value : NULL, false);
    return tc_builder_add(self->builder, &op);
}

static int as_shape(emitter *self, const char *name, int x, tc_shape shape) {
    tc_shape own = tc_builder_shape(self->builder, x);
    return tc_shape_equal(&own, &shape) ? x : tc_add_simple(self->builder, TC_OP_VIEW, name, x, shape);
}

/* The inputs that the operator's definition makes weights, as a bit set. */
static unsigned weight_slots(const tc_onnx_node *node, tc_op *op) {
    switch (op->kind) {
    case TC_OP_MATMUL:
        for (int side = 1; side >= 0; side--) {
            const tc_onnx_value *weight = node->inputs[side];
            int64_t depth = op->matmul_depth;
            if (weight->store_count > 0 && depth > 0) {
                op->kind = TC_OP_LINEAR;
                op->linear = (tc_linear){depth, tc_onnx_size(&weight->shape, 0, weight->shape.rank) / depth};
                return 1U << side | 4;
            }
        }
        return 4;
    case TC_OP_EMBEDDING:
        return 1;
    case TC_OP_CONV:
    case TC_OP_ACTIVATION:
        return 2 | 4;
    case TC_OP_RECURRENT:
        return 2 | 4 | 8 | 128;
    default:
        return 0;
    }
}

/* A stored tensor is trained if it is applied to a signal, but for the statistics that standardize one. */
static bool trains_operands(const tc_onnx_node *node) {
    return node->outputs->signal && !tc_onnx_made_by(node->outputs, "Sub") &&
           !tc_onnx_made_by(node->outputs, "Div");
}

static void add_inputs(emitter *self, const tc_onnx_node *node, tc_op *op, int *inputs) {
    unsigned slots = weight_slots(node, op);
    bool applies_weights =
        op->kind == TC_OP_NORM || op->kind == TC_OP_ELEMENTWISE || op->kind == TC_OP_UNKNOWN;
    for (int i = 0; i < node->input_count && i < node->type->operands; i++) {
        const tc_onnx_value *value = node->inputs[i];
        bool slot = i < 32 && slots >> i & 1;
        if (!value || tc_shape_elements(&value->shape) == 0) {
            continue;
        }
        if (value->store_count > 0 &&
            (slot || (applies_weights && trains_operands(node) && (i > 0 || op->kind != TC_OP_NORM)))) {
            add_weights(self, op, value, slot);
        } else if (value->computed ||
                   (op->kind == TC_OP_RECURRENT ? i == 0 : tc_shape_elements(&value->shape) > 1)) {
            inputs[op->input_count++] = operand(self, value, trains_operands(node));
        }
    }
    if (op->input_count == 0) {
        inputs[op->input_count++] = operand(self, &(tc_onnx_value){.name = node->name}, false);
    }
    op->inputs = inputs;
}

/* Each direction is an operator of its own. */
static int add_recurrent(emitter *self, const tc_onnx_node *node, tc_op op) {
    int64_t steps = op.recurrent.steps, units = op.recurrent.units;
    op.shape = TC_SHAPE(steps, units);
    int both[] = {tc_builder_add(self->builder, &op), TC_NO_OP};
    if (node->inputs[1]->shape.dim[0] == 1) {
        return both[0];
    }
    both[1] = tc_builder_add(self->builder, &op);
    return tc_builder_add(self->builder, &(tc_op){.kind = TC_OP_COPY,
                                                  .name = op.name,
                                                  .detail = "concatenate",
                                                  .shape = TC_SHAPE(steps, 2 * units),
                                                  .inputs = both,
                                                  .input_count = 2});
}

/* A vector that the file lacks, shared as the layer's first weight is. */
static void restore_weight(emitter *self, tc_op *op, const tc_op *layer) {
    tc_text_printf(&self->key, "%s %d of %d", tc_op_kind_name(op->kind), op->weight_count, layer->weights[0]);
    op->weights[op->weight_count++] =
        weight_for_key(self, layer->kind == TC_OP_CONV ? op->shape.dim[0] : tc_shape_last(&op->shape));
}

static int add_layer(emitter *self, tc_op *op, bool holds_batch_norm) {
    if (op->weight_count == 1 && tc_onnx_lost_bias(self->model, self->node)) {
        restore_weight(self, op, op);
    }
    int x = tc_builder_add(self->builder, op);
    if (!holds_batch_norm) {
        return x;
    }
    tc_op norm = {TC_OP_NORM, op->name, "restored", op->shape, &x, 1, .norm = TC_NORM_BATCH};
    restore_weight(self, &norm, op);
    restore_weight(self, &norm, op);
    tc_note(self->builder->graph->notes, "The exporter folded batch norms into the layers before them; "
                                         "training runs them, so they are put back.");
    return tc_builder_add(self->builder, &norm);
}

static void finish_op(emitter *self, tc_op *op, int *first_input) {
    const tc_onnx_node *node = self->node;
    if (op->kind == TC_OP_CONV || op->kind == TC_OP_POOL ||
        (op->kind == TC_OP_NORM && (op->norm == TC_NORM_BATCH || op->norm == TC_NORM_GROUP))) {
        *first_input = as_shape(self, op->name, *first_input, channels_first(self->model, node->inputs[0]));
        op->shape = channels_first(self->model, node->outputs);
    } else if (op->kind == TC_OP_ACTIVATION) {
        op->activation.saves_output = tc_activation_saves_output(op->detail);
    } else if (op->kind == TC_OP_ELEMENTWISE) {
        bool sums = strcmp(op->detail, "add") == 0 || strcmp(op->detail, "subtract") == 0;
        op->multiplies = !sums && op->input_count + op->weight_count > 1;
    }
}

static void emit_node(emitter *self, tc_onnx_node *node) {
    tc_onnx_value *out = node->outputs;
    int *inputs = tc_onnx_alloc(self->model, (size_t)node->input_count + 1, sizeof *inputs);
    if (!inputs) {
        return;
    }
    self->node = node;
    bool holds_batch_norm = tc_onnx_holds_batch_norm(self->model, node),
         pieces = tc_onnx_made_by(out, "Split");
    if (holds_batch_norm && tc_onnx_input(node, 2) && !tc_ends_with(node->inputs[2]->name, ".bias")) {
        node->input_count = 2; /* the bias is the norm's */
    }
    tc_op op = node->op;
    op.name = node->name;
    op.integer = out->integer;
    op.shape = sample_of(self->model, out);
    add_inputs(self, node, &op, inputs);
    finish_op(self, &op, inputs);
    int whole = pieces                       ? inputs[0]
                : op.kind == TC_OP_RECURRENT ? add_recurrent(self, node, op)
                                             : add_layer(self, &op, holds_batch_norm);
    for (int i = 0; i < node->output_count; i++) {
        out[i].op = whole;
        if (out[i].live && out[i].computed && (pieces || i > 0)) {
            tc_op_kind kind = op.kind == TC_OP_RECURRENT ? TC_OP_SLICE : TC_OP_VIEW;
            out[i].op = tc_add_simple(self->builder, kind, op.name, whole, sample_of(self->model, &out[i]));
        }
    }
}

static bool is_needed(const tc_onnx_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i].live && node->outputs[i].computed) {
            return true;
        }
    }
    return false;
}

/* A numbered module with several products in it is a unit of recomputation, sharding and pipelining. */
static void start_layer(emitter *self, size_t first) {
    tc_onnx *model = self->model;
    const char *name = model->nodes[first]->name;
    size_t length = tc_onnx_layer_name_length(name);
    int products = 0;
    for (self->layer_end = first; length > 0 && self->layer_end < model->node_count; self->layer_end++) {
        const tc_onnx_node *node = model->nodes[self->layer_end];
        if (is_needed(node) &&
            (tc_onnx_layer_name_length(node->name) != length || strncmp(node->name, name, length) != 0)) {
            break;
        }
        products += is_needed(node) && (node->op.kind == TC_OP_MATMUL || node->op.kind == TC_OP_CONV);
    }
    if (products > 1) {
        const char *own = tc_onnx_text(model, (tc_wire){(const unsigned char *)name, length});
        tc_builder_begin_block(self->builder, (tc_block){.name = own, .repeat = 1, .layer = true});
    } else if (self->in_layer) {
        tc_builder_end_block(self->builder);
    }
    self->in_layer = products > 1;
}

static void mark_live(const tc_onnx *model) {
    for (size_t i = 0; i < model->output_count; i++) {
        model->outputs[i]->live = true;
    }
    for (size_t i = model->node_count; i-- > 0;) {
        const tc_onnx_node *node = model->nodes[i];
        int count = is_needed(node) ? node->input_count : 0;
        for (int j = 0; j < count && j < node->type->operands; j++) {
            if (node->inputs[j]) {
                node->inputs[j]->live = true;
            }
        }
    }
}

void tc_onnx_emit(tc_onnx *model) {
    emitter self = {model, model->builder, .weights = json_object()};
    mark_live(model);
    for (size_t i = 0; i < model->input_count; i++) {
        tc_onnx_value *input = model->inputs[i];
        if (input->computed && (input->live || i == 0)) {
            input->op = tc_add_input(self.builder, input->name, sample_of(model, input), input->integer);
        }
    }
    for (size_t i = 0; tc_onnx_ok(model) && i < model->node_count; i++) {
        if (!is_needed(model->nodes[i])) {
            continue;
        }
        if (i >= self.layer_end) {
            start_layer(&self, i);
        }
        emit_node(&self, model->nodes[i]);
    }
    json_decref(self.weights);
    tc_text_free(&self.key);
}
