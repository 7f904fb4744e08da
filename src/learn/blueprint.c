#include "learn/blueprint.h"

static json_t *indexes(const int *values, int count) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++) {
        json_array_append_new(array, json_integer(values[i]));
    }
    return array;
}

static json_t *window_fields(const tc_window *window) {
    tc_shape kernel = {window->axes}, stride = {window->axes};
    for (int i = 0; i < window->axes; i++) {
        kernel.dim[i] = window->kernel[i];
        stride.dim[i] = window->stride[i];
    }
    return json_pack("{so so sI sb sb}", "kernel", tc_shape_to_json(&kernel), "stride",
                     tc_shape_to_json(&stride), "groups", (json_int_t)window->groups, "transposed",
                     window->transposed, "maximum", window->maximum);
}

static json_t *attention_fields(const tc_attention *attention) {
    return json_pack("{sI sI sI sI sI sI sI sb sb}", "groups", (json_int_t)attention->groups, "heads",
                     (json_int_t)attention->heads, "kv_heads", (json_int_t)attention->kv_heads, "key_width",
                     (json_int_t)attention->key_width, "value_width", (json_int_t)attention->value_width,
                     "queries", (json_int_t)attention->queries, "keys", (json_int_t)attention->keys, "causal",
                     attention->causal, "dropout", attention->dropout);
}

static json_t *own_fields(const tc_op *op) {
    static const char *const cells[] = {
        [TC_CELL_SIMPLE] = "simple", [TC_CELL_GRU] = "gru", [TC_CELL_LSTM] = "lstm"};
    static const char *const norms[] = {[TC_NORM_BATCH] = "batch",
                                        [TC_NORM_LAYER] = "layer",
                                        [TC_NORM_RMS] = "rms",
                                        [TC_NORM_GROUP] = "group"};
    switch (op->kind) {
    case TC_OP_LINEAR:
        return json_pack("{sI sI sI}", "features", (json_int_t)op->linear.inputs, "outputs",
                         (json_int_t)op->linear.outputs, "experts", (json_int_t)op->linear.experts);
    case TC_OP_CONV:
    case TC_OP_POOL:
        return window_fields(&op->window);
    case TC_OP_MATMUL:
        return json_pack("{sI}", "depth", (json_int_t)op->matmul_depth);
    case TC_OP_ATTENTION:
        return attention_fields(&op->attention);
    case TC_OP_RECURRENT:
        return json_pack("{ss sI sI sI}", "cell", cells[op->recurrent.cell], "steps",
                         (json_int_t)op->recurrent.steps, "features", (json_int_t)op->recurrent.inputs,
                         "units", (json_int_t)op->recurrent.units);
    case TC_OP_NORM:
        return json_pack("{ss}", "norm", norms[op->norm]);
    case TC_OP_ELEMENTWISE:
        return json_pack("{sb}", "multiplies", op->multiplies);
    default:
        return json_object();
    }
}

static json_t *describe_op(const tc_op *op) {
    json_t *object = json_pack(
        "{ss so so so so sb sb}", "kind", tc_op_kind_name(op->kind), "detail", tc_json_string(op->detail),
        "shape", tc_shape_to_json(&op->shape), "inputs", indexes(op->inputs, op->input_count), "weights",
        indexes(op->weights, op->weight_count), "integer", op->integer, "unbatched", op->unbatched);
    json_object_update_new(object, own_fields(op));
    return object;
}

json_t *tc_graph_blueprint(const tc_graph *graph) {
    json_t *ops = json_array(), *weights = json_array(), *blocks = json_array();
    for (int i = 0; i < graph->op_count; i++) {
        json_array_append_new(ops, describe_op(&graph->ops[i]));
    }
    for (int i = 0; i < graph->weight_count; i++) {
        const tc_weight *weight = &graph->weights[i];
        json_array_append_new(weights,
                              json_pack("{sI sI sb}", "elements", (json_int_t)weight->elements, "copies",
                                        (json_int_t)weight->copies, "frozen", weight->frozen));
    }
    for (int i = 0; i < graph->block_count; i++) {
        const tc_block *block = &graph->blocks[i];
        json_array_append_new(blocks, json_pack("{si si sI}", "first_op", block->first_op, "op_count",
                                                block->op_count, "repeat", (json_int_t)block->repeat));
    }
    return json_pack("{so so so}", "ops", ops, "weights", weights, "blocks", blocks);
}
