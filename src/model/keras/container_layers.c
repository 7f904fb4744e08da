/* Layers that hold others. */
#include "model/keras/layer.h"

#include <string.h>

typedef struct {
    const char *name;
    tc_tensor output;
} named_tensor;

static tc_tensor find_named(const tc_layer *layer, const named_tensor *earlier, size_t count,
                            const char *name) {
    tc_nearest nearest = {.wanted = name ? name : ""};
    for (size_t i = count; i-- > 0;) {
        if (name && earlier[i].name && strcmp(earlier[i].name, name) == 0) {
            return earlier[i].output;
        }
    }
    for (size_t i = 0; i < count; i++) {
        tc_nearest_offer(&nearest, earlier[i].name ? earlier[i].name : "input");
    }
    tc_layer_fail(layer,
                  "inputs of layer %zu has \"%.80s\", which names no earlier layer; the nearest is \"%s\"",
                  count, nearest.wanted, nearest.best);
    return earlier[0].output;
}

/* A layer reads those that its `inputs` names, or else the one before it. */
static void connect(tc_layer *child, const tc_layer *list, const named_tensor *earlier, const json_t *names) {
    size_t count = json_is_array(names) ? json_array_size(names) : 1;
    tc_tensor *inputs = tc_layer_alloc(list, count, sizeof *inputs);
    for (size_t i = 0; inputs && tc_layer_ok(list) && i < count; i++) {
        const char *name = json_string_value(json_is_array(names) ? json_array_get(names, i) : names);
        size_t known = (size_t)child->position;
        inputs[i] = names ? find_named(list, earlier, known, name) : earlier[known - 1].output;
    }
    child->inputs = inputs;
    child->input_count = inputs ? (int)count : 0;
}

static void check_name(const tc_layer *list, const named_tensor *earlier, size_t count, const char *name) {
    for (size_t i = 1; name && !list->identity && i < count; i++) {
        if (earlier[i].name && strcmp(earlier[i].name, name) == 0) {
            tc_layer_fail(list, "layer %zu is named \"%.80s\", as an earlier layer is; rename one", count,
                          name);
        }
    }
}

static void run_list(tc_layer *list, const json_t *specs, named_tensor *earlier) {
    earlier[0] = (named_tensor){"input", list->outputs[0]};
    for (size_t i = 0; tc_layer_ok(list) && i < json_array_size(specs); i++) {
        json_t *spec = json_array_get(specs, i);
        tc_layer child = {.position = (int)i + 1};
        connect(&child, list, earlier, json_object_get(spec, "inputs"));
        check_name(list, earlier, i + 1, tc_json_get_string(spec, "name"));
        tc_layer_run(&child, list, spec);
        tc_layer_take_outputs(list, &child);
        earlier[i + 1] = (named_tensor){tc_json_get_string(spec, "name"), child.outputs[0]};
    }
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
    named_tensor *earlier = tc_layer_alloc(layer, json_array_size(specs) + 1, sizeof *earlier);
    int64_t repeat = tc_setting_size(layer, "repeat", 1);
    if (json_array_size(specs) == 0) {
        tc_layer_fail(
            layer,
            "layers must be a list of at least one layer, such as {\"type\": \"Dense\", \"units\": 64}");
    } else if (layer->depth == 1) {
        layer->outputs[0] = add_input(layer, json_array_get(specs, 0));
    }
    /* Each pass through a list inside the model is a unit of recomputation, sharding and pipelining. */
    bool unit = layer->depth == 2 && !layer->identity;
    const char *name = layer->name;
    for (int64_t i = 0; earlier && tc_layer_ok(layer) && i < repeat; i++) {
        layer->name =
            repeat > 1 ? tc_layer_text(layer, "%s%s%lld", name, *name ? "." : "", (long long)i) : name;
        if (unit) {
            tc_builder_begin_block(layer->network->builder,
                                   (tc_block){.name = layer->name, .repeat = 1, .layer = true});
        }
        run_list(layer, specs, earlier);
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
