#include "model/trace/format.h"

#include "base/notes.h"
#include "base/paths.h"

static json_t *int_list(const int *values, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        json_array_append_new(list, json_integer(values[i]));
    }
    return list;
}

/* NULL for a value that is left out. */
static json_t *field_value(const tc_trace_field *field, const tc_op *op) {
    const void *member = (const char *)op + field->offset;
    if (field->type == TC_TRACE_SWITCH) {
        return *(const bool *)member ? json_true() : NULL;
    }
    if (field->type == TC_TRACE_AXES) {
        const int64_t *sizes = member;
        return tc_shape_to_json(&(tc_shape){op->window.axes, {sizes[0], sizes[1], sizes[2]}});
    }
    int64_t value = field->type == TC_TRACE_SIZE ? *(const int64_t *)member : *(const int *)member;
    return value == field->omitted ? NULL
           : field->choices        ? json_string(field->choices[value])
                                   : json_integer(value);
}

static void set_if(json_t *object, const char *key, bool wanted, json_t *value) {
    if (wanted && value) {
        json_object_set(object, key, value);
    }
    json_decref(value);
}

static json_t *write_op(const tc_op *op) {
    json_t *object = json_pack("{s:s, s:o, s:o}", "kind", tc_op_kind_name(op->kind), "name",
                               tc_json_string(op->name), "shape", tc_shape_to_json(&op->shape));
    set_if(object, "detail", op->detail != NULL, tc_json_string(op->detail));
    set_if(object, "inputs", op->input_count > 0, int_list(op->inputs, op->input_count));
    set_if(object, "weights", op->weight_count > 0, int_list(op->weights, op->weight_count));
    for (const tc_trace_field *field = tc_trace_fields; field->key; field++) {
        if (field->kinds & (1u << op->kind)) {
            set_if(object, field->key, true, field_value(field, op));
        }
    }
    return object;
}

static json_t *write_block(const tc_graph *graph, const tc_block *block) {
    json_t *object = json_object(), *ops = json_array();
    set_if(object, "name", *block->name, tc_json_string(block->name));
    set_if(object, "path", block->path != NULL, tc_json_string(block->path));
    set_if(object, "first_index", block->first_index > 0, json_integer(block->first_index));
    set_if(object, "indexes", block->indexes != NULL,
           int_list(block->indexes, block->indexes ? (int)block->repeat : 0));
    set_if(object, "repeat", block->repeat > 1, json_integer(block->repeat));
    set_if(object, "layer", block->layer, json_true());
    set_if(object, "shares_weights", block->shares_weights, json_true());
    set_if(object, "checkpointed", block->checkpointed, json_true());
    for (int i = 0; i < block->op_count; i++) {
        json_array_append_new(ops, write_op(&graph->ops[block->first_op + i]));
    }
    json_object_set_new(object, "weights", json_array());
    json_object_set_new(object, "ops", ops);
    return object;
}

/* A trace travels, so it names no folder. */
static json_t *without_folders(const char *text) {
    tc_text shortened = {0};
    tc_paths_shorten(&shortened, text, false);
    json_t *string = tc_json_string(tc_text_string(&shortened));
    tc_text_free(&shortened);
    return string;
}

static const char *last_part(const char *name) {
    for (const char *at = name; !tc_starts_with(name, "hf:") && *at; at++) {
        name = (*at == '/' || *at == '\\') && at[1] ? at + 1 : name;
    }
    return name;
}

static json_t *write_notes(const json_t *notes) {
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(notes); i++) {
        json_array_append_new(list, without_folders(tc_note_text(json_array_get(notes, i))));
    }
    return list;
}

json_t *tc_trace_from_graph(const tc_graph *graph) {
    json_t *blocks = json_array();
    for (int i = 0; i < graph->block_count; i++) {
        json_array_append_new(blocks, write_block(graph, &graph->blocks[i]));
    }
    for (int i = 0; i < graph->weight_count; i++) {
        const tc_weight *weight = &graph->weights[i];
        json_t *object = json_pack("{s:[I]}", "shape", (json_int_t)weight->elements);
        set_if(object, "module", weight->module != NULL, tc_json_string(weight->module));
        set_if(object, "in_features", weight->linear.inputs > 0, json_integer(weight->linear.inputs));
        set_if(object, "out_features", weight->linear.inputs > 0, json_integer(weight->linear.outputs));
        set_if(object, "frozen", weight->frozen, json_true());
        set_if(object, "active_share", weight->active_share != 1, json_real(weight->active_share));
        json_array_append_new(json_object_get(json_array_get(blocks, (size_t)weight->block), "weights"),
                              object);
    }
    json_t *trace =
        json_pack("{s:i, s:o, s:o}", TC_TRACE_KEY, TC_TRACE_VERSION, "name",
                  tc_json_string(last_part(graph->name)), "input", tc_shape_to_json(&graph->input));
    set_if(trace, "tokens", graph->tokens > 0, json_integer(graph->tokens));
    set_if(trace, "notes", json_array_size(graph->notes) > 0, write_notes(graph->notes));
    set_if(trace, "job_defaults", true, json_incref(graph->job_defaults));
    set_if(trace, "facts", true, json_incref(graph->facts));
    set_if(trace, "blocks", true, blocks);
    return trace;
}
