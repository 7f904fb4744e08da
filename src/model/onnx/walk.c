/* Runs through the nodes in order. Functions and branches whose condition is known are spelt out in place. */
#include "model/onnx/onnx.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
    tc_wire *items;
    size_t count, capacity;
} wires;

/* A graph or a function's body. */
typedef struct scope {
    const struct scope *outer; /* whose names it sees */
    const tc_onnx_node *call;  /* whose attributes a function's nodes refer to */
    tc_wire function;
    json_t *values, *infos; /* positions in the model's values and in `declared`, by name */
    wires nodes, inputs, outputs, declared;
    int depth;
} scope;

enum { MOST_NODES = 200000 };

static void refuse_size(tc_onnx *model) {
    tc_onnx_fail(model, NULL,
                 "the model is over the limit of %d nodes, with its functions spelt out; export it without "
                 "unrolled loops",
                 MOST_NODES);
    model->over_limit = true;
}

static void append(tc_onnx *model, wires *list, tc_wire item) {
    if (list->count == MOST_NODES) {
        refuse_size(model);
    } else if (tc_builder_allocated(
                   model->builder, tc_reserve(&list->items, &list->capacity, list->count + 1, sizeof item))) {
        list->items[list->count++] = item;
    }
}

static void name_position(tc_onnx *model, json_t *names, tc_wire name, size_t position) {
    if (name.size > 0) {
        json_t *number = json_integer((json_int_t)position);
        tc_builder_allocated(model->builder, json_object_setn_new_nocheck(names, (const char *)name.at,
                                                                          name.size, number) == 0);
    }
}

static const json_t *position_of(const json_t *names, tc_wire name) {
    return name.size > 0 ? json_object_getn(names, (const char *)name.at, name.size) : NULL;
}

static void define(tc_onnx *model, scope *here, tc_wire name, tc_onnx_value *value) {
    enum { MOST_NAMES = 10 * MOST_NODES };
    size_t needed = model->value_count + 1;
    if (needed > MOST_NAMES) {
        tc_onnx_fail(model, NULL,
                     "the model is over the limit of %d tensors, with its functions spelt out; export it "
                     "without unrolled loops",
                     MOST_NAMES);
        model->over_limit = true;
    } else if (tc_builder_allocated(model->builder, tc_reserve(&model->values, &model->value_capacity, needed,
                                                               sizeof(tc_onnx_value *)))) {
        name_position(model, here->values, name, model->value_count);
        model->values[model->value_count++] = value;
    }
}

static tc_onnx_value *look_up(tc_onnx *model, const scope *here, tc_wire name) {
    for (; here && name.size > 0; here = here->outer) {
        const json_t *position = position_of(here->values, name);
        if (position) {
            return model->values[json_integer_value(position)];
        }
    }
    if (name.size > 0) {
        tc_onnx_fail(
            model, NULL,
            "\"%.80s\" is read before any node makes it; the nodes must be in order, as onnx.checker demands",
            tc_onnx_text(model, name));
    }
    return NULL;
}

static void read_initializer(tc_onnx *model, scope *here, tc_wire tensor) {
    enum { LARGE_BYTES = 1 << 16 };
    tc_onnx_value *value = tc_onnx_alloc(model, 1, sizeof *value);
    tc_wire name = tc_wire_find(tensor, TENSOR_NAME).bytes;
    if (value) {
        value->name = tc_onnx_text(model, name);
        tc_onnx_read_tensor(model, value, tensor, true);
        define(model, here, name, value);
    }
    /* The kernel maps a weight's pages along with those of the header beside it. */
    if (model->file->mapped && tensor.size > LARGE_BYTES) {
        madvise((void *)model->file->bytes, model->file->size, MADV_DONTNEED);
    }
}

static void declare(tc_onnx *model, scope *here, tc_wire info) {
    name_position(model, here->infos, tc_wire_find(info, INFO_NAME).bytes, here->declared.count);
    append(model, &here->declared, info);
}

static void read_graph(tc_onnx *model, scope *here, tc_wire graph) {
    for (tc_wire_field field; tc_onnx_ok(model) && tc_wire_next(&graph, &field);) {
        if (field.number == GRAPH_INITIALIZER) {
            read_initializer(model, here, field.bytes);
        } else if (field.number == GRAPH_SPARSE) {
            tc_onnx_fail(
                model, NULL,
                "the model has sparse weights, which are for inference; give it as it was before pruning");
        } else if (field.number == GRAPH_NODE || field.number == GRAPH_INPUT) {
            append(model, field.number == GRAPH_NODE ? &here->nodes : &here->inputs, field.bytes);
        } else if (field.number == GRAPH_OUTPUT || field.number == GRAPH_VALUE_INFO) {
            declare(model, here, field.bytes);
            if (field.number == GRAPH_OUTPUT) {
                append(model, &here->outputs, tc_wire_find(field.bytes, INFO_NAME).bytes);
            }
        }
    }
}

static tc_wire resolve_attribute(tc_onnx *model, const scope *here, tc_wire body) {
    tc_wire reference = tc_wire_find(body, ATTRIBUTE_REFERENCE).bytes, rest = here->function;
    if (reference.size == 0 || !here->call) {
        return body;
    }
    tc_wire given = tc_onnx_attribute_body(here->call, tc_onnx_text(model, reference));
    for (tc_wire fallback; !given.at && tc_wire_next_of(&rest, FUNCTION_DEFAULT, &fallback);) {
        given = tc_wire_equal(tc_wire_find(fallback, ATTRIBUTE_NAME).bytes, reference) ? fallback : given;
    }
    return given;
}

static tc_onnx_node *read_node(tc_onnx *model, const scope *here, tc_wire bytes) {
    enum { MOST_FIELDS = 1 << 16 };
    size_t inputs = tc_wire_count(bytes, NODE_INPUT), outputs = tc_wire_count(bytes, NODE_OUTPUT);
    size_t attributes = tc_wire_count(bytes, NODE_ATTRIBUTE);
    model->damaged |= outputs == 0;
    if (inputs + outputs + attributes > MOST_FIELDS) {
        tc_onnx_fail(model, NULL,
                     "a node is over the limit of %d inputs, outputs and attributes; export the model again",
                     MOST_FIELDS);
    }
    tc_onnx_node *node = tc_onnx_ok(model) ? tc_onnx_alloc(model, 1, sizeof *node) : NULL;
    if (!node || !(node->inputs = tc_onnx_alloc(model, inputs, sizeof(tc_onnx_value *))) ||
        !(node->outputs = tc_onnx_alloc(model, outputs, sizeof *node->outputs)) ||
        !(node->attributes = tc_onnx_alloc(model, attributes, sizeof *node->attributes))) {
        return NULL;
    }
    node->type_name = tc_onnx_text(model, tc_wire_find(bytes, NODE_TYPE).bytes);
    node->bytes = bytes;
    node->name = tc_onnx_node_name(model, node);
    for (tc_wire_field field; tc_wire_next(&bytes, &field);) {
        if (field.number == NODE_INPUT) {
            node->inputs[node->input_count++] = look_up(model, here, field.bytes);
        } else if (field.number == NODE_OUTPUT) {
            node->outputs[node->output_count++] =
                (tc_onnx_value){tc_onnx_text(model, field.bytes), .maker = node};
        } else if (field.number == NODE_ATTRIBUTE) {
            node->attributes[node->attribute_count++] = (tc_onnx_attribute){
                tc_wire_find(field.bytes, ATTRIBUTE_NAME).bytes, resolve_attribute(model, here, field.bytes)};
        }
    }
    return tc_onnx_ok(model) ? node : NULL;
}

static scope open_scope(tc_onnx *model, int depth) {
    enum { MOST_DEPTH = 32 };
    if (depth > MOST_DEPTH) {
        tc_onnx_fail(model, NULL,
                     "its functions or branches nest over the limit of %d deep; export it with them inlined",
                     MOST_DEPTH);
    }
    return (scope){.values = json_object(), .infos = json_object(), .depth = depth};
}

static void close_scope(scope *here) {
    json_decref(here->values);
    json_decref(here->infos);
    free(here->nodes.items);
    free(here->inputs.items);
    free(here->outputs.items);
    free(here->declared.items);
}

static void run_nodes(tc_onnx *model, scope *here);

/* Runs `inner`, and gives its outputs the names of the node's. */
static void run_in_place(tc_onnx *model, scope *here, scope *inner, tc_wire node) {
    run_nodes(model, inner);
    tc_wire name;
    for (size_t i = 0;
         tc_onnx_ok(model) && i < inner->outputs.count && tc_wire_next_of(&node, NODE_OUTPUT, &name); i++) {
        define(model, here, name, look_up(model, inner, inner->outputs.items[i]));
    }
    close_scope(inner);
}

static void run_branch(tc_onnx *model, scope *here, const tc_onnx_node *node, tc_wire bytes) {
    const tc_onnx_value *condition = tc_onnx_input(node, 0);
    if (strcmp(node->type_name, "If") != 0 || !condition || !condition->data) {
        tc_onnx_fail(
            model, node,
            "this is control flow that is decided as the model runs, so the work of a step is not fixed; "
            "export the model by tracing one path, or give it as a PyTorch module or a Keras model");
        return;
    }
    tc_wire branch = tc_onnx_attribute_body(node, condition->data[0] != 0 ? "then_branch" : "else_branch");
    scope inner = open_scope(model, here->depth + 1);
    inner.outer = here;
    inner.call = here->call;
    inner.function = here->function;
    read_graph(model, &inner, tc_wire_find(branch, ATTRIBUTE_GRAPH).bytes);
    run_in_place(model, here, &inner, bytes);
}

static bool run_function(tc_onnx *model, scope *here, const tc_onnx_node *node, tc_wire bytes) {
    tc_wire function = tc_onnx_function_of(model, bytes);
    if (!function.at) {
        return false;
    }
    scope inner = open_scope(model, here->depth + 1);
    inner.call = node;
    inner.function = function;
    int position = 0;
    for (tc_wire_field field; tc_wire_next(&function, &field);) {
        if (field.number == FUNCTION_INPUT) {
            define(model, &inner, field.bytes, tc_onnx_input(node, position++));
        } else if (field.number == FUNCTION_OUTPUT || field.number == FUNCTION_NODE) {
            append(model, field.number == FUNCTION_NODE ? &inner.nodes : &inner.outputs, field.bytes);
        } else if (field.number == FUNCTION_VALUE_INFO) {
            declare(model, &inner, field.bytes);
        }
    }
    run_in_place(model, here, &inner, bytes);
    return true;
}

/* An unknown operator's outputs are as the file declares them, or else like its input. */
static void take_declared_shapes(tc_onnx *model, const scope *here, tc_onnx_node *node, tc_wire bytes) {
    tc_wire name;
    for (int i = 0; tc_wire_next_of(&bytes, NODE_OUTPUT, &name); i++) {
        const json_t *position = position_of(here->infos, name);
        bool declared = position && tc_onnx_apply_info(model, &node->outputs[i],
                                                       here->declared.items[json_integer_value(position)]);
        if (!declared && i == 0) {
            tc_note(model->builder->graph->notes,
                    "The model does not declare the shape that %.60s gives; it is taken to be its input's.",
                    node->type_name);
        }
    }
}

static void run_node(tc_onnx *model, scope *here, tc_onnx_node *node, tc_wire bytes) {
    tc_wire domain = tc_wire_find(bytes, NODE_DOMAIN).bytes, name;
    bool standard = domain.size == 0 || tc_wire_is(domain, "ai.onnx");
    /* The table has some of ONNX Runtime's own operators too, but its Attention is not the standard one. */
    bool runtime = tc_wire_is(domain, "com.microsoft") && strcmp(node->type_name, "Attention") != 0;
    node->type = standard || runtime ? tc_onnx_find_operator(node->type_name) : NULL;
    tc_onnx_infer(model, node);
    if (tc_onnx_ok(model) && node->op.kind == TC_OP_UNKNOWN) {
        take_declared_shapes(model, here, node, bytes);
    }
    for (int i = 0; tc_wire_next_of(&bytes, NODE_OUTPUT, &name); i++) {
        define(model, here, name, &node->outputs[i]);
    }
    if (tc_builder_allocated(model->builder, tc_reserve(&model->nodes, &model->node_capacity,
                                                        model->node_count + 1, sizeof(tc_onnx_node *)))) {
        model->nodes[model->node_count++] = node;
    }
}

static void run_nodes(tc_onnx *model, scope *here) {
    for (size_t i = 0; tc_onnx_ok(model) && i < here->nodes.count; i++) {
        tc_wire bytes = here->nodes.items[i];
        tc_onnx_node *node = read_node(model, here, bytes);
        if (!node) {
            return;
        }
        if (++model->steps > MOST_NODES) {
            refuse_size(model);
        } else if (strcmp(node->type_name, "If") == 0 || tc_onnx_attribute_body(node, "body").at) {
            run_branch(model, here, node, bytes);
        } else if (!run_function(model, here, node, bytes)) {
            run_node(model, here, node, bytes);
        }
    }
}

static void define_inputs(tc_onnx *model, scope *here) {
    wires *inputs = &here->inputs;
    size_t kept = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        inputs->items[kept] = inputs->items[i];
        kept += !position_of(here->values, tc_wire_find(inputs->items[i], INFO_NAME).bytes);
    }
    tc_onnx_read_inputs(model, inputs->items, kept, here->nodes.items, here->nodes.count);
    for (size_t i = 0; i < kept && i < model->input_count; i++) {
        define(model, here, tc_wire_find(inputs->items[i], INFO_NAME).bytes, model->inputs[i]);
    }
}

void tc_onnx_walk(tc_onnx *model, tc_wire graph) {
    scope here = open_scope(model, 0);
    tc_onnx_index_functions(model);
    read_graph(model, &here, graph);
    define_inputs(model, &here);
    run_nodes(model, &here);
    model->outputs = tc_onnx_alloc(model, here.outputs.count, sizeof(tc_onnx_value *));
    for (size_t i = 0; model->outputs && tc_onnx_ok(model) && i < here.outputs.count; i++) {
        model->outputs[model->output_count] = look_up(model, &here, here.outputs.items[i]);
        model->output_count += model->outputs[model->output_count] != NULL;
    }
    close_scope(&here);
}
