/* Recurrent layers and attention. */
#include "model/keras/layer.h"

static tc_tensor last_step(tc_layer *layer, tc_tensor sequence) {
    tc_op op = {.kind = TC_OP_SLICE, .name = "last_step"};
    return tc_layer_emit(layer, op, sequence, TC_SHAPE(tc_shape_last(&sequence.shape)));
}

static void return_sequence(tc_layer *layer, tc_tensor sequence, int states) {
    bool whole = tc_setting_switch(layer, "return_sequences", false);
    states = tc_setting_switch(layer, "return_state", false) ? states : 0;
    tc_tensor last = states > 0 || !whole ? last_step(layer, sequence) : sequence;
    layer->outputs[0] = whole ? sequence : last;
    while (layer->output_count <= states && layer->output_count < TC_MOST_LAYER_OUTPUTS) {
        layer->outputs[layer->output_count++] = last;
    }
}

/* Gives the whole sequence. */
static void cell(tc_layer *layer) {
    static const int64_t gates[] = {[TC_CELL_SIMPLE] = 1, [TC_CELL_GRU] = 3, [TC_CELL_LSTM] = 4};
    tc_cell_kind kind = (tc_cell_kind)layer->type->variant;
    int64_t units = tc_setting_size(layer, "units", TC_REQUIRED), width = gates[kind] * units;
    int *inputs = tc_layer_alloc(layer, (size_t)layer->input_count, sizeof *inputs);
    tc_setting_activation(layer, "activation");
    tc_setting_activation(layer, "recurrent_activation");
    if (!tc_layer_needs_rank(layer, 2, 2, "steps and features") || !inputs) {
        return;
    }
    tc_tensor x = tc_layer_arrange(layer, layer->inputs[0], 0);
    if (tc_setting_rate(layer, "dropout", 0) > 0) {
        x = tc_layer_emit(layer, (tc_op){.kind = TC_OP_DROPOUT, .name = "dropout"}, x, x.shape);
    }
    if (tc_setting_rate(layer, "recurrent_dropout", 0) > 0) {
        tc_note(layer->network->builder->graph->notes,
                "recurrent_dropout keeps Keras from using cuDNN's fused layer, which the forecast assumes.");
    }
    for (int i = 0; i < layer->input_count; i++) {
        inputs[i] = i == 0 ? x.op : layer->inputs[i].op; /* the others are initial states */
    }
    int64_t steps = x.shape.dim[0], features = x.shape.dim[1];
    tc_op op = {.kind = TC_OP_RECURRENT, .inputs = inputs, .input_count = layer->input_count};
    op.detail = kind == TC_CELL_LSTM ? "lstm" : kind == TC_CELL_GRU ? "gru" : "rnn";
    op.recurrent.cell = kind;
    op.recurrent.steps = steps;
    op.recurrent.inputs = features;
    op.recurrent.units = units;
    tc_layer_weight(layer, &op, TC_SHAPE(features > units ? features : units, width));
    tc_layer_weight(layer, &op, TC_SHAPE(features > units ? units : features, width));
    if (tc_setting_switch(layer, "use_bias", true)) {
        bool two_biases = kind == TC_CELL_GRU && tc_setting_switch(layer, "reset_after", true);
        tc_layer_weight(layer, &op, TC_SHAPE(two_biases ? 2 : 1, width));
    }
    layer->outputs[0] = tc_layer_emit(layer, op, x, TC_SHAPE(steps, units));
}

static void recurrent(tc_layer *layer) {
    cell(layer);
    return_sequence(layer, layer->outputs[0], layer->type->variant == TC_CELL_LSTM ? 2 : 1);
}

/* RNN around one cell, a list of them, or StackedRNNCells. */
static void cells(tc_layer *layer) {
    json_t *one = tc_setting(layer, "cell");
    json_t *stack = json_is_array(one) ? one : json_object_get(tc_layer_config(one), "cells");
    tc_tensor x = layer->inputs[0];
    int states = 0;
    for (size_t i = 0; tc_layer_ok(layer) && (i == 0 || i < json_array_size(stack)); i++) {
        json_t *spec = stack ? json_array_get(stack, i) : one;
        const tc_layer_type *type = tc_layer_type_find(spec);
        if (!type || type->build != cell) {
            tc_layer_fail(layer, "cell must be a SimpleRNNCell, GRUCell or LSTMCell, or a list of them");
            return;
        }
        tc_layer child = {.name = tc_layer_text(layer, "cell_%zu", i + 1), .inputs = &x, .input_count = 1};
        tc_layer_run(&child, layer, spec);
        x = child.outputs[0];
        states += type->variant == TC_CELL_LSTM ? 2 : 1;
    }
    return_sequence(layer, x, states);
}

static tc_tensor merge_directions(tc_layer *layer, const tc_tensor both[2]) {
    enum { CONCAT, SUM, MUL, AVE };
    int mode = tc_setting_choice(layer, "merge_mode", TC_KEYS("concat", "sum", "mul", "ave"));
    return mode == CONCAT ? tc_layer_concatenate(layer, both, 2, both[0].shape.rank - 1)
                          : tc_layer_combine(layer, mode == MUL ? "multiply" : "add", both[0], both[1]);
}

static void bidirectional(tc_layer *layer) {
    json_t *specs[] = {tc_setting(layer, "layer"), tc_setting(layer, "backward_layer")};
    tc_layer directions[2] = {{.name = "forward"}, {.name = "backward"}};
    for (int i = 0; i < 2; i++) {
        json_t *spec = specs[i] ? specs[i] : specs[0];
        directions[i].inputs = layer->inputs;
        directions[i].input_count = layer->input_count;
        const tc_layer_type *type = tc_layer_type_find(spec);
        if (!spec || (type && type->build != recurrent && type->build != cells)) {
            tc_layer_fail(layer,
                          "layer must be a recurrent one, such as {\"type\": \"LSTM\", \"units\": 64}");
        }
        tc_layer_run(&directions[i], layer, spec);
    }
    if (!tc_layer_ok(layer)) {
        return;
    }
    tc_tensor both[] = {directions[0].outputs[0], directions[1].outputs[0]};
    bool apart = json_is_null(json_object_get(layer->config, "merge_mode"));
    layer->outputs[0] = apart ? both[0] : merge_directions(layer, both);
    layer->outputs[1] = both[1];
    layer->output_count = apart ? 2 : 1;
    for (int i = 0; i < 2; i++) {
        for (int j = 1; j < directions[i].output_count && layer->output_count < TC_MOST_LAYER_OUTPUTS; j++) {
            layer->outputs[layer->output_count++] = directions[i].outputs[j];
        }
    }
}

/* Keras's order is query, value, key. Each that is missing is the one before it. */
static void attention_inputs(tc_tensor three[3], const tc_layer *layer) {
    for (int i = 0; i < 3; i++) {
        three[i] = layer->inputs[i < layer->input_count ? i : layer->input_count - 1];
        if (three[i].shape.rank < 2 || three[i].shape.rank != three[0].shape.rank) {
            tc_layer_fail(layer, "it takes steps and features, but gets a sample of shape %s",
                          tc_layer_shape_text(layer, &three[i].shape));
        }
    }
}

/* `three` are queries, values and keys, already projected. */
static tc_tensor attend(tc_layer *layer, const tc_tensor three[3], tc_op op) {
    tc_shape shape = three[0].shape;
    tc_attention *attention = &op.attention;
    const json_t *setting = tc_setting(layer, "attention_axes");
    unsigned axes = setting ? tc_setting_axes(layer, "attention_axes", setting, shape.rank) : ~0U;
    attention->groups = attention->queries = attention->keys = 1;
    for (int i = 0; i < shape.rank - 1; i++) {
        int64_t *count = axes >> i & 1 ? &attention->queries : &attention->groups;
        *count = tc_size_product(*count, shape.dim[i]);
        attention->keys = tc_size_product(attention->keys, axes >> i & 1 ? three[2].shape.dim[i] : 1);
        if (three[1].shape.dim[i] != three[2].shape.dim[i]) {
            tc_layer_fail(layer, "its values have %lld steps and its keys %lld, which must be equal",
                          (long long)three[1].shape.dim[i], (long long)three[2].shape.dim[i]);
        }
    }
    attention->window = tc_setting_size(layer, "sliding_window", 0);
    attention->dropout = tc_setting_rate(layer, "dropout", 0) > 0;
    attention->causal = tc_setting_switch(layer, "use_causal_mask", false) ||
                        json_is_true(tc_layer_argument(layer, "use_causal_mask"));
    shape.dim[shape.rank - 1] = tc_size_product(attention->heads, attention->value_width);
    op.kind = TC_OP_ATTENTION;
    op.inputs = (int[]){three[0].op, three[2].op, three[1].op};
    op.input_count = 3;
    return tc_layer_emit(layer, op, three[0], shape);
}

static tc_attention multi_head_sizes(const tc_layer *layer) {
    tc_attention sizes = {.key_width = tc_setting_size(layer, "key_dim", TC_REQUIRED)};
    sizes.heads = sizes.kv_heads = tc_setting_size(layer, "num_heads", TC_REQUIRED);
    sizes.value_width = tc_setting_size(layer, "value_dim", sizes.key_width);
    return sizes;
}

static tc_attention grouped_sizes(const tc_layer *layer) {
    tc_attention sizes = {.heads = tc_setting_size(layer, "num_query_heads", TC_REQUIRED)};
    sizes.kv_heads = tc_setting_size(layer, "num_key_value_heads", TC_REQUIRED);
    sizes.key_width = sizes.value_width = tc_setting_size(layer, "head_dim", TC_REQUIRED);
    if (sizes.heads % sizes.kv_heads != 0) {
        tc_layer_fail(layer,
                      "num_key_value_heads must divide num_query_heads; the nearest valid value is %lld",
                      (long long)tc_nearest_divisor(sizes.heads, sizes.kv_heads));
    }
    return sizes;
}

static tc_tensor project_output(tc_layer *layer, tc_tensor x) {
    const json_t *sizes = tc_setting(layer, "output_shape");
    tc_shape shape = layer->inputs[0].shape;
    int64_t width = sizes ? 1 : tc_shape_last(&shape);
    shape.rank -= sizes != NULL;
    for (size_t i = 0; sizes && (i == 0 || i < json_array_size(sizes)); i++) {
        int64_t size = tc_setting_whole(layer, "output_shape",
                                        json_is_array(sizes) ? json_array_get(sizes, i) : sizes, 1);
        width = tc_size_product(width, size);
        if (!tc_shape_insert(&shape, shape.rank, size)) {
            tc_layer_fail(layer, "output_shape makes over %d axes", TC_MAX_RANK);
        }
    }
    return tc_layer_reshape(layer, tc_layer_linear(layer, "output", x, width, TC_SPLIT_ROWS), shape);
}

enum { MULTI_HEAD, GROUPED };

static void projected_attention(tc_layer *layer) {
    tc_attention sizes = layer->type->variant == GROUPED ? grouped_sizes(layer) : multi_head_sizes(layer);
    tc_tensor three[3];
    attention_inputs(three, layer);
    if (!tc_layer_ok(layer)) {
        return;
    }
    tc_tensor query = three[0];
    three[0] = tc_layer_linear(layer, "query", query, sizes.heads * sizes.key_width, TC_SPLIT_COLUMNS);
    three[2] = tc_layer_linear(layer, "key", three[2], sizes.kv_heads * sizes.key_width, TC_SPLIT_COLUMNS);
    three[1] =
        tc_layer_linear(layer, "value", three[1], sizes.kv_heads * sizes.value_width, TC_SPLIT_COLUMNS);
    tc_tensor x = attend(layer, three, (tc_op){.name = "attention", .attention = sizes});
    if (tc_setting_switch(layer, "use_gate", false)) {
        tc_tensor gate = tc_layer_linear(layer, "gate", query, tc_shape_last(&x.shape), TC_SPLIT_COLUMNS);
        x = tc_layer_combine(layer, "multiply", x, tc_layer_activate(layer, gate, "sigmoid"));
    }
    layer->outputs[0] = project_output(layer, x);
}

enum { DOT, ADDITIVE };

static void plain_attention(tc_layer *layer) {
    tc_tensor three[3];
    attention_inputs(three, layer);
    if (!tc_layer_ok(layer)) {
        return;
    }
    int64_t width = tc_shape_last(&three[0].shape);
    if (tc_shape_last(&three[2].shape) != width) {
        tc_layer_fail(layer, "its queries have %lld features and its keys %lld, which must be equal",
                      (long long)width, (long long)tc_shape_last(&three[2].shape));
    }
    tc_op op = {.attention = {.heads = 1, .kv_heads = 1, .key_width = width, .eager_only = true}};
    op.attention.value_width = tc_shape_last(&three[1].shape);
    bool additive = layer->type->variant == ADDITIVE;
    if (tc_setting_switch(layer, "use_scale", additive)) {
        tc_layer_weight(layer, &op, TC_SHAPE(additive ? width : 1));
    }
    if (tc_setting_choice(layer, "score_mode", TC_KEYS("dot", "concat")) == 1) {
        tc_layer_weight(layer, &op, TC_SHAPE(1));
        additive = true;
    }
    if (additive) {
        tc_note(layer->network->builder->graph->notes,
                "Additive attention is costed as dot-product attention, which takes less time and memory.");
    }
    three[0] = tc_layer_arrange(layer, three[0], 0);
    layer->outputs[0] = attend(layer, three, op);
}

#define CELL "units", "activation", "use_bias", "dropout", "recurrent_dropout"
#define GRU CELL, "recurrent_activation", "reset_after"
#define LSTM CELL, "recurrent_activation", "unit_forget_bias"
#define LOOP "return_sequences", "return_state", "go_backwards", "stateful", "unroll"
#define HEADS "dropout", "use_bias", "use_gate", "sliding_window", "flash_attention", "use_causal_mask"

const tc_layer_type tc_sequence_layers[] = {
    {"SimpleRNN", recurrent, TC_KEYS(CELL, LOOP), .variant = TC_CELL_SIMPLE},
    {"GRU", recurrent, TC_KEYS(GRU, LOOP, "use_cudnn"), .variant = TC_CELL_GRU},
    {"LSTM", recurrent, TC_KEYS(LSTM, LOOP, "use_cudnn"), .variant = TC_CELL_LSTM},
    {"SimpleRNNCell", cell, TC_KEYS(CELL), .variant = TC_CELL_SIMPLE},
    {"GRUCell", cell, TC_KEYS(GRU), .variant = TC_CELL_GRU},
    {"LSTMCell", cell, TC_KEYS(LSTM), .variant = TC_CELL_LSTM},
    {"RNN", cells, TC_KEYS("cell", "zero_output_for_mask", LOOP)},
    {"Bidirectional", bidirectional, TC_KEYS("layer", "merge_mode", "backward_layer")},
    {"MultiHeadAttention", projected_attention,
     TC_KEYS("num_heads", "key_dim", "value_dim", "output_shape", "attention_axes", HEADS),
     .variant = MULTI_HEAD},
    {"GroupQueryAttention", projected_attention,
     TC_KEYS("head_dim", "num_query_heads", "num_key_value_heads", HEADS), .variant = GROUPED,
     .alias = "GroupedQueryAttention"},
    {"Attention", plain_attention, TC_KEYS("use_scale", "score_mode", "dropout", "use_causal_mask"),
     .variant = DOT},
    {"AdditiveAttention", plain_attention, TC_KEYS("use_scale", "dropout", "use_causal_mask"),
     .variant = ADDITIVE},
    {0}};
