#include "model/summary.h"

#include <string.h>

static double weight_params(const tc_weight *weight) {
    return (double)weight->elements * (double)weight->copies;
}

static double own_params(const tc_graph *graph, int index) {
    const tc_op *op = &graph->ops[index];
    double params = 0;
    for (int i = 0; i < op->weight_count; i++) {
        bool counted = graph->weights[op->weights[i]].op != index;
        for (int before = 0; before < i; before++) {
            counted = counted || op->weights[before] == op->weights[i];
        }
        params += counted ? 0 : weight_params(&graph->weights[op->weights[i]]);
    }
    return params;
}

static json_t *layer_row(const tc_graph *graph, int index) {
    const tc_op *op = &graph->ops[index];
    double repeat = (double)graph->blocks[op->block].repeat;
    json_t *row = json_object();
    tc_json_set_string(row, "name", op->name);
    tc_json_set_string(row, "kind", tc_op_kind_name(op->kind));
    tc_json_set_string(row, "detail", op->detail);
    json_object_set_new(row, "shape", tc_shape_to_json(&op->shape));
    tc_json_set_number(row, "block", op->block);
    tc_json_set_number(row, "params", own_params(graph, index));
    tc_json_set_number(row, "forward_flops", op->training_only ? 0 : tc_op_flops(graph, op) * repeat);
    if (op->training_only) {
        json_object_set_new(row, "training_only", json_true());
    }
    return row;
}

/* The length of the model's own module that a weight lies in: "model.visual". */
static size_t outer_module(const char *path) {
    size_t wrapper = tc_starts_with(path, "model.") ? strlen("model.") : 0;
    return wrapper + strcspn(path + wrapper, ".");
}

/* One row for each module that is loaded but does not run. */
static void add_idle_rows(json_t *rows, const tc_graph *graph) {
    json_t *totals = json_object(), *total;
    const char *name;
    for (const tc_weight *weight = graph->weights; weight && weight < graph->weights + graph->weight_count;
         weight++) {
        if (weight->op == TC_NO_OP && weight->module) {
            size_t length = outer_module(weight->module);
            double before = json_number_value(json_object_getn(totals, weight->module, length));
            json_object_setn_new(totals, weight->module, length,
                                 tc_json_number(before + weight_params(weight)));
        }
    }
    json_object_foreach(totals, name, total) {
        json_array_append_new(rows, json_pack("{sssssns[]sisOsi}", "name", name, "kind", "idle", "detail",
                                              "shape", "block", 0, "params", total, "forward_flops", 0));
    }
    json_decref(totals);
}

static json_t *layer_rows(const tc_graph *graph) {
    json_t *rows = json_array();
    for (int i = 0; i < graph->op_count; i++) {
        const tc_op *op = &graph->ops[i];
        if (op->weight_count > 0 || (op->kind != TC_OP_VIEW && op->kind != TC_OP_CONSTANT)) {
            json_array_append_new(rows, layer_row(graph, i));
        }
    }
    add_idle_rows(rows, graph);
    return rows;
}

static json_t *block_rows(const tc_graph *graph) {
    json_t *rows = json_array();
    for (const tc_block *block = graph->blocks; block < graph->blocks + graph->block_count; block++) {
        json_array_append_new(rows,
                              json_pack("{sososIsb}", "name", tc_json_string(block->name), "path",
                                        block->path ? tc_json_string(block->path) : json_null(), "repeat",
                                        (json_int_t)block->repeat, "shares_weights", block->shares_weights));
    }
    return rows;
}

static json_t *unknown_operators(const tc_graph *graph) {
    json_t *names = json_array();
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->kind == TC_OP_UNKNOWN) {
            tc_note(names, "%s", op->detail ? op->detail : op->name);
        }
    }
    return names;
}

static double unused_params(const tc_graph *graph) {
    double params = 0;
    for (int i = 0; i < graph->weight_count; i++) {
        params += graph->weights[i].op == TC_NO_OP && !graph->weights[i].module
                      ? weight_params(&graph->weights[i])
                      : 0;
    }
    return params;
}

json_t *tc_graph_summary(const tc_graph *graph) {
    tc_counts counts = tc_graph_counts(graph);
    json_t *summary = json_object();
    tc_json_set_string(summary, "model", graph->name);
    tc_json_set_number(summary, "params", counts.params);
    tc_json_set_number(summary, "active_params", counts.active_params);
    tc_json_set_number(summary, "trainable_params", counts.trainable_params);
    tc_json_set_number(summary, "unused_params", unused_params(graph));
    tc_json_set_number(summary, "forward_flops", counts.forward_flops);
    json_object_set_new(summary, "input", tc_shape_to_json(&graph->input));
    json_object_update_missing(summary, graph->facts);
    json_object_set_new(summary, "layers", layer_rows(graph));
    json_object_set_new(summary, "blocks", block_rows(graph));
    json_object_set_new(summary, "unknown_operators", unknown_operators(graph));
    return summary;
}
