/* Keras's functional models: each layer lists its calls, and each call names the tensors that it reads. */
#include "model/keras/layer.h"

#include <string.h>

typedef struct {
    const char *layer;
    int64_t call, output;
    const json_t *shape; /* Keras 3 records it, in calls; Keras 2 does not */
} reference;

typedef struct {
    reference *items; /* NULL while they are being counted */
    int count;
} references;

typedef struct {
    json_t *spec, *record;
    references reads;
    const json_t *shapes[TC_MOST_LAYER_OUTPUTS];
    tc_tensor *outputs;
    int output_count, reads_done;
    bool started;
} call;

typedef struct {
    json_t *spec;
    call *calls;
    int call_count;
    bool counts_from_one;
} node;

typedef struct {
    tc_layer *layer;
    json_t *positions; /* of the nodes, by name */
    node *nodes;
    size_t node_count, call_count;
} model;

static void collect(references *found, json_t *value);

/* Masks cost next to nothing, so what makes them is left out. */
static void collect_keywords(references *found, json_t *keywords) {
    static const char *const leading[] = {"inputs", "sequences", "x", "x1", "query", "value", "key", NULL};
    for (const char *const *name = leading; *name; name++) {
        collect(found, json_object_get(keywords, *name));
    }
    const char *key;
    json_t *value;
    json_object_foreach(keywords, key, value) {
        if (!tc_is_among(leading, key) && !tc_ends_with(key, "mask")) {
            collect(found, value);
        }
    }
}

static bool add_reference(references *found, const json_t *triple, const json_t *shape) {
    const char *name = json_string_value(json_array_get(triple, 0));
    const json_t *index = json_array_get(triple, 1), *output = json_array_get(triple, 2);
    if (!name || !json_is_number(index) || !output) {
        return false;
    }
    if (strcmp(name, "_CONSTANT_VALUE") != 0) {
        if (found->items) {
            found->items[found->count] = (reference){name, tc_whole(index), tc_whole(output), shape};
        }
        found->count++;
    }
    return true;
}

static void collect(references *found, json_t *value) {
    const json_t *history = tc_json_at(value, "config.keras_history");
    if (history) {
        add_reference(found, history, tc_json_at(value, "config.shape"));
    } else if (add_reference(found, value, NULL)) {
        collect_keywords(found, json_array_get(value, 3));
    } else if (json_object_get(value, "kwargs")) {
        collect(found, json_object_get(value, "args"));
        collect_keywords(found, json_object_get(value, "kwargs"));
    } else {
        for (size_t i = 0; i < json_array_size(value); i++) {
            collect(found, json_array_get(value, i));
        }
        const char *key;
        json_t *item;
        json_object_foreach(value, key, item) {
            collect(found, item);
        }
    }
}

static references references_in(const tc_layer *layer, json_t *value) {
    references counted = {0};
    collect(&counted, value);
    references found = {tc_layer_alloc(layer, (size_t)counted.count, sizeof(reference))};
    if (found.items) {
        collect(&found, value);
    }
    return found;
}

static node *find_node(const model *self, const char *name) {
    const json_t *position = json_object_get(self->positions, name);
    return position ? &self->nodes[json_integer_value(position)] : NULL;
}

static call *find_call(const model *self, const reference *wanted) {
    node *found = find_node(self, wanted->layer);
    int64_t first = found && found->counts_from_one && !wanted->shape && wanted->call > 0;
    if (wanted->output >= TC_MOST_LAYER_OUTPUTS) {
        tc_layer_fail(self->layer,
                      "\"%.80s\" is over the limit of %d outputs of one layer; export the model to ONNX",
                      wanted->layer, TC_MOST_LAYER_OUTPUTS);
        return NULL;
    }
    if (!found || wanted->call < first || wanted->call - first >= found->call_count || wanted->output < 0) {
        tc_layer_fail(self->layer,
                      "the model reads an output of \"%.80s\" that it does not define; save it again",
                      wanted->layer);
        return NULL;
    }
    return &found->calls[wanted->call - first];
}

static void index_nodes(model *self, const json_t *specs) {
    for (size_t i = 0; tc_layer_ok(self->layer) && i < self->node_count; i++) {
        node *each = &self->nodes[i];
        each->spec = json_array_get(specs, i);
        const char *name = tc_json_get_string(each->spec, "name");
        const json_t *records = json_object_get(each->spec, "inbound_nodes");
        json_object_set_new(self->positions, name ? name : "", json_integer((json_int_t)i));
        size_t count = json_array_size(records) > 0 ? json_array_size(records) : 1;
        each->calls = tc_layer_alloc(self->layer, count, sizeof(call));
        each->counts_from_one = tc_json_at(each->spec, "config.input_layers") != NULL;
        for (; each->calls && (size_t)each->call_count < count; each->call_count++) {
            json_t *record = json_array_get(records, (size_t)each->call_count);
            each->calls[each->call_count] = (call){each->spec, record, references_in(self->layer, record)};
        }
        self->call_count += count;
    }
}

/* Keras numbers the calls of some nested models from 1. The last call is always read, which gives it away. */
static void learn_from(const model *self, const references *reads) {
    for (int i = 0; i < reads->count; i++) {
        const reference *read = &reads->items[i];
        node *target = find_node(self, read->layer);
        if (target && !read->shape && read->call == target->call_count) {
            target->counts_from_one = true;
        }
        call *source = read->shape ? find_call(self, read) : NULL;
        if (source) {
            source->shapes[read->output] = read->shape;
        }
    }
}

static void keep_outputs(const model *self, call *done, const tc_tensor *outputs, int count) {
    if ((done->outputs = tc_layer_alloc(self->layer, (size_t)count, sizeof *outputs))) {
        memcpy(done->outputs, outputs, (size_t)count * sizeof *outputs);
        done->output_count = count;
    }
}

static tc_tensor tensor_of(const model *self, const reference *wanted) {
    const call *source = find_call(self, wanted);
    if (source && wanted->output < source->output_count) {
        return source->outputs[wanted->output];
    }
    tc_layer_fail(self->layer, "the model reads output %lld of \"%.80s\", which traincast cannot work out",
                  (long long)wanted->output, wanted->layer);
    return (tc_tensor){.op = TC_NO_OP};
}

static void run_call(const model *self, call *next) {
    tc_tensor *inputs = tc_layer_alloc(self->layer, (size_t)next->reads.count, sizeof *inputs);
    for (int i = 0; inputs && i < next->reads.count; i++) {
        inputs[i] = tensor_of(self, &next->reads.items[i]);
    }
    if (inputs && tc_layer_ok(self->layer)) {
        tc_layer child = {.call = next->record, .inputs = inputs, .input_count = next->reads.count};
        child.saved_input = next->reads.count > 0 ? next->reads.items[0].shape : NULL;
        child.saved_outputs = next->shapes;
        tc_layer_run(&child, self->layer, next->spec);
        keep_outputs(self, next, child.outputs, child.output_count);
    }
}

/* Runs a call after all that it reads. Models are too deep for recursion. */
static void evaluate(const model *self, call **stack, call *wanted) {
    size_t depth = 0;
    stack[depth++] = wanted;
    while (depth > 0 && wanted && !wanted->outputs && tc_layer_ok(self->layer)) {
        call *top = stack[depth - 1];
        top->started = true;
        if (top->reads_done == top->reads.count) {
            run_call(self, stack[--depth]);
            continue;
        }
        const reference *read = &top->reads.items[top->reads_done++];
        call *needed = find_call(self, read);
        if (needed && !needed->outputs && needed->started) {
            tc_layer_fail(self->layer, "layer \"%.80s\" depends on its own output; save the model again",
                          read->layer);
        } else if (needed && !needed->outputs) {
            stack[depth++] = needed;
        }
    }
}

/* The job's input stands for the model's first, and for those declared like it. */
static void bind_inputs(const model *self, const references *inputs) {
    tc_layer *layer = self->layer;
    if (layer->depth > 1 && inputs->count > layer->input_count) {
        tc_layer_fail(layer, "it takes %d inputs, but gets %d", inputs->count, layer->input_count);
    }
    json_t *first = NULL;
    for (int i = 0; tc_layer_ok(layer) && i < inputs->count; i++) {
        call *input = find_call(self, &inputs->items[i]);
        if (!input) {
            break;
        }
        json_t *declared = tc_network_declared_input(input->spec);
        first = i == 0 ? json_incref(declared) : first;
        tc_tensor x = layer->depth > 1 ? layer->inputs[i]
                                       : tc_network_input(layer, inputs->items[i].layer, declared,
                                                          i == 0 || json_equal(declared, first));
        keep_outputs(self, input, &x, 1);
        json_decref(declared);
    }
    json_decref(first);
}

static void run_model(model *self, const json_t *specs) {
    tc_layer *layer = self->layer;
    references inputs = references_in(layer, tc_setting(layer, "input_layers"));
    references outputs = references_in(layer, tc_setting(layer, "output_layers"));
    if (inputs.count == 0 || outputs.count == 0) {
        tc_layer_fail(layer, "a functional model needs input_layers and output_layers; save it again");
    }
    index_nodes(self, specs);
    learn_from(self, &outputs);
    for (size_t i = 0; tc_layer_ok(layer) && i < self->node_count; i++) {
        for (int j = 0; j < self->nodes[i].call_count; j++) {
            learn_from(self, &self->nodes[i].calls[j].reads);
        }
    }
    bind_inputs(self, &inputs);
    call **stack = tc_layer_alloc(layer, self->call_count + 1, sizeof(call *));
    /* Keras's main output is its first, and the graph's is its last. */
    for (int i = outputs.count - 1; stack && tc_layer_ok(layer) && i >= 0; i--) {
        evaluate(self, stack, find_call(self, &outputs.items[i]));
        tc_tensor output = tensor_of(self, &outputs.items[i]);
        if (i < TC_MOST_LAYER_OUTPUTS) { /* those beyond are run, but no outer model can read them */
            layer->outputs[i] = output;
        }
    }
    int kept = outputs.count < TC_MOST_LAYER_OUTPUTS ? outputs.count : TC_MOST_LAYER_OUTPUTS;
    layer->output_count = tc_layer_ok(layer) ? kept : 1;
}

void tc_build_functional(tc_layer *layer) {
    const json_t *specs = tc_setting(layer, "layers");
    model self = {layer, json_object(), .node_count = json_array_size(specs)};
    if ((self.nodes = tc_layer_alloc(layer, self.node_count, sizeof(node)))) {
        run_model(&self, specs);
    }
    json_decref(self.positions);
}
