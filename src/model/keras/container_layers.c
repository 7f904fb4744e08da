/* Layers that hold others. */
#include "model/keras/layer.h"

#include <string.h>

/* What the layers of a list have made so far. The list's own input is at position 0. */
typedef struct {
    tc_tensor *outputs;
    json_t *positions; /* by name */
} earlier_layers;

static tc_tensor find_named(const tc_layer *list, const earlier_layers *earlier, int reader,
                            const char *name) {
    const json_t *position = json_object_get(earlier->positions, name);
    if (!position && strcmp(name, "input") != 0) {
        tc_nearest nearest = {.wanted = name};
        tc_nearest_offer(&nearest, "input");
        const char *known;
        json_t *value;
        json_object_foreach(earlier->positions, known, value) {
            tc_nearest_offer(&nearest, known);
        }
        tc_layer_fail(list,
                      "inputs of layer %d has \"%.80s\", which names no earlier layer; the nearest is \"%s\"",
                      reader, name, nearest.best);
    }
    return earlier->outputs[json_integer_value(position)];
}

/* A layer reads those that its `inputs` names, or else the one before it. */
static void connect(tc_layer *child, const tc_layer *list, const earlier_layers *earlier,
                    const json_t *names) {
    size_t count = json_is_array(names) ? json_array_size(names) : 1;
    tc_tensor *inputs = tc_layer_alloc(list, count, sizeof *inputs);
    for (size_t i = 0; inputs && tc_layer_ok(list) && i < count; i++) {
        const char *name = json_string_value(json_is_array(names) ? json_array_get(names, i) : names);
        inputs[i] = names ? find_named(list, earlier, child->position, name ? name : "")
                          : earlier->outputs[child->position - 1];
    }
    child->inputs = inputs;
    child->input_count = inputs ? (int)count : 0;
}

static void add_name(const tc_layer *list, earlier_layers *earlier, int position, const char *name) {
    if (!list->identity && json_object_get(earlier->positions, name)) {
        tc_layer_fail(list, "layer %d is named \"%.80s\", as an earlier layer is; rename one", position,
                      name);
    }
    tc_builder_allocated(list->network->builder,
                         json_object_set_new_nocheck(earlier->positions, name, json_integer(position)) == 0);
}

static void run_list(tc_layer *list, const json_t *specs, tc_tensor *outputs) {
    earlier_layers earlier = {outputs, json_object()};
    outputs[0] = list->outputs[0];
    for (size_t i = 0; tc_layer_ok(list) && i < json_array_size(specs); i++) {
        json_t *spec = json_array_get(specs, i);
        const char *name = tc_json_get_string(spec, "name");
        tc_layer child = {.position = (int)i + 1};
        connect(&child, list, &earlier, json_object_get(spec, "inputs"));
        if (name) {
            add_name(list, &earlier, child.position, name);
        }
        tc_layer_run(&child, list, spec);
        tc_layer_take_outputs(list, &child);
        outputs[i + 1] = child.outputs[0];
    }
    json_decref(earlier.positions);
}

static tc_tensor add_input(tc_layer *model, json_t *first) {
    json_t *declared = tc_network_declared_input(first);
    declared = declared ? declared : tc_network_declared_input(model->spec);
    tc_tensor input = tc_network_input(model, "input", declared, true);
    json_decref(declared);
    return input;
}

static void sequential(tc_layer *layer) {
    const json_t *specs = json_is_array(layer->config) ? layer->config : tc_setting(layer, "layers");
    tc_tensor *outputs = tc_layer_alloc(layer, json_array_size(specs) + 1, sizeof *outputs);
    int64_t repeat = tc_setting_size(layer, "repeat", 1);
    if (json_array_size(specs) == 0) {
        tc_layer_fail(
            layer,
            "layers must be a list of at least one layer, such as {\"type\": \"Dense\", \"units\": 64}");
    } else if (tc_layer_has_room(layer, (double)repeat * (double)json_array_size(specs)) &&
               layer->depth == 1) {
        layer->outputs[0] = add_input(layer, json_array_get(specs, 0));
    }
    /* Each pass through a list inside the model is a unit of recomputation, sharding and pipelining. */
    bool unit = layer->depth == 2 && !layer->identity;
    const char *name = layer->name;
    for (int64_t i = 0; outputs && tc_layer_ok(layer) && i < repeat; i++) {
        layer->name =
            repeat > 1 ? tc_layer_text(layer, "%s%s%lld", name, *name ? "." : "", (long long)i) : name;
        if (unit) {
            tc_builder_begin_block(layer->network->builder,
                                   (tc_block){.name = layer->name, .repeat = 1, .layer = true});
        }
        run_list(layer, specs, outputs);
        if (unit) {
            tc_builder_end_block(layer->network->builder);
        }
    }
}

static void time_distributed(tc_layer *layer) {
    if (!tc_layer_needs_rank(layer, 2, TC_MAX_RANK, "steps and features")) {
        return;
    }
    tc_tensor x = layer->inputs[0];
    int64_t steps = x.shape.dim[0];
    tc_shape shape = x.shape;
    tc_shape_remove(&shape, 0);
    x = tc_layer_emit(layer, (tc_op){.kind = TC_OP_VIEW}, x, shape);
    tc_layer child = {.inputs = &x, .input_count = 1};
    tc_layer_run(&child, layer, tc_setting(layer, "layer"));
    tc_layer_distribute(layer, x.op, steps);
    shape = child.outputs[0].shape;
    tc_shape_insert(&shape, 0, steps);
    layer->outputs[0] = tc_layer_emit(layer, (tc_op){.kind = TC_OP_VIEW}, child.outputs[0], shape);
}

const tc_layer_type tc_container_layers[] = {{"Sequential", sequential, TC_KEYS("layers", "repeat", "input")},
                                             {"TimeDistributed", time_distributed, TC_KEYS("layer")},
                                             {0}};
