#include "base/field.h"
#include "base/notes.h"
#include "model/trace/format.h"
#include "model/trace/sizing.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tc_builder *builder;
    json_t *names; /* what formulas may use; NULL in a trace of fixed sizes */
    const char *place;
    int *inputs;
    size_t input_capacity;
} trace_reader;

static void refuse(trace_reader *reader, const char *key, const char *wanted) {
    tc_builder_fail(reader->builder, "the trace is damaged at \"%s\": %s must be %s; trace the model again",
                    reader->place, key, wanted);
}

static int64_t read_size(trace_reader *reader, const char *key, const json_t *value) {
    int64_t size = json_integer_value(value);
    if (json_is_string(value) && reader->names) {
        if (!tc_trace_evaluate(&size, json_string_value(value), reader->names) || size < 1) {
            tc_builder_fail(reader->builder, "%s cannot work on this input (%s is %s); give another size",
                            reader->place, key, json_string_value(value));
        }
    } else if (!json_is_integer(value) || size < 0 || size > TC_MAX_COUNT) {
        refuse(reader, key, "a whole number, with no sign or point");
    }
    return reader->builder->status == TC_OK ? size : 0;
}

static int read_int(trace_reader *reader, const char *key, const json_t *value) {
    int64_t size = read_size(reader, key, value);
    return size > TC_MAX_OPS ? TC_MAX_OPS : (int)size;
}

/* The length of a list that may be left out. */
static size_t read_length(trace_reader *reader, const char *key, const json_t *list, size_t most) {
    if (list && !json_is_array(list)) {
        refuse(reader, key, "a list");
    } else if (json_array_size(list) > most) {
        tc_builder_fail(reader->builder,
                        "at \"%s\", %s is over the limit of %zu items; trace the model again", reader->place,
                        key, most);
        return 0;
    }
    return json_array_size(list);
}

static tc_shape read_shape(trace_reader *reader, const char *key, const json_t *list, size_t most_axes) {
    tc_shape shape = {.rank = (int)read_length(reader, key, list ? list : json_null(), most_axes)};
    for (int i = 0; i < shape.rank; i++) {
        shape.dim[i] = read_size(reader, key, json_array_get(list, (size_t)i));
    }
    return shape;
}

static bool read_switch(trace_reader *reader, const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (value && !json_is_boolean(value)) {
        refuse(reader, key, "true or false");
    }
    return json_is_true(value);
}

static int read_choice(trace_reader *reader, const tc_trace_field *field, const json_t *value) {
    int index = json_is_string(value) ? tc_choice_index(field->choices, json_string_value(value))
                : value               ? -1
                                      : (int)field->omitted;
    if (index < 0) {
        refuse(reader, field->key, "one of its known names");
    }
    return index < 0 ? 0 : index;
}

static void read_field(trace_reader *reader, tc_op *op, const tc_trace_field *field, const json_t *object) {
    void *member = (char *)op + field->offset;
    const json_t *value = json_object_get(object, field->key);
    if (field->type == TC_TRACE_SWITCH) {
        *(bool *)member = value && read_switch(reader, object, field->key);
    } else if (field->type == TC_TRACE_SIZE) {
        *(int64_t *)member = value ? read_size(reader, field->key, value) : field->omitted;
    } else if (field->type == TC_TRACE_INT) {
        *(int *)member = value ? read_int(reader, field->key, value) : 0;
    } else if (field->type == TC_TRACE_CHOICE) {
        *(int *)member = read_choice(reader, field, value);
    } else if (value) {
        tc_shape sizes = read_shape(reader, field->key, value, TC_COUNT_OF(op->window.kernel));
        op->window.axes = sizes.rank;
        memcpy(member, sizes.dim, sizeof op->window.kernel);
    }
}

/* A pool without a kernel takes whatever window gives its output's size. */
static void adapt_window(const tc_builder *builder, tc_op *op) {
    bool linked = op->input_count > 0 && op->inputs[0] < builder->graph->op_count;
    tc_shape input = tc_builder_shape(builder, linked ? op->inputs[0] : TC_NO_OP);
    op->window.axes = op->shape.rank - 1;
    for (int i = 0; i < op->window.axes && i < 3 && op->shape.dim[i + 1] > 0; i++) {
        int64_t from = input.dim[i + 1], to = op->shape.dim[i + 1];
        op->window.kernel[i] = (from + to - 1) / to;
        op->window.stride[i] = from > to ? from / to : 1;
    }
}

static tc_op_kind read_kind(trace_reader *reader, const char *name) {
    for (tc_op_kind kind = 0; name && kind < TC_OP_KIND_COUNT; kind++) {
        if (strcmp(name, tc_op_kind_name(kind)) == 0) {
            return kind;
        }
    }
    refuse(reader, "kind", "the name of a kind of operator");
    return TC_OP_UNKNOWN;
}

static void read_links(trace_reader *reader, tc_op *op, const json_t *object) {
    const json_t *inputs = json_object_get(object, "inputs"), *weights = json_object_get(object, "weights");
    size_t count = read_length(reader, "inputs", inputs, TC_MAX_OPS);
    if (!tc_builder_allocated(reader->builder, tc_reserve(&reader->inputs, &reader->input_capacity, count + 1,
                                                          sizeof *reader->inputs))) {
        return;
    }
    op->inputs = reader->inputs;
    for (op->input_count = 0; (size_t)op->input_count < count; op->input_count++) {
        reader->inputs[op->input_count] =
            read_int(reader, "inputs", json_array_get(inputs, (size_t)op->input_count));
    }
    op->weight_count = (int)read_length(reader, "weights", weights, TC_COUNT_OF(op->weights));
    for (int i = 0; i < op->weight_count; i++) {
        op->weights[i] = read_int(reader, "weights", json_array_get(weights, (size_t)i));
    }
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void read_op(trace_reader *reader, const json_t *object) {
    tc_op op = {.name = text_at(object, "name"), .detail = text_at(object, "detail")};
    reader->place = op.name ? op.name : "an operator";
    op.kind = read_kind(reader, text_at(object, "kind"));
    op.shape = read_shape(reader, "shape", json_object_get(object, "shape"), TC_MAX_RANK);
    read_links(reader, &op, object);
    for (const tc_trace_field *field = tc_trace_fields; field->key; field++) {
        if (field->kinds & (1u << op.kind)) {
            read_field(reader, &op, field, object);
        }
    }
    if (op.kind == TC_OP_POOL && op.window.axes == 0) {
        adapt_window(reader->builder, &op);
    }
    tc_builder_add(reader->builder, &op);
}

static void read_weight(trace_reader *reader, const json_t *object) {
    const json_t *share = json_object_get(object, "active_share");
    if (share && !(json_number_value(share) > 0 && json_number_value(share) <= 1)) {
        refuse(reader, "active_share", "above 0 and at most 1");
    }
    tc_shape shape = read_shape(reader, "a weight's shape", json_object_get(object, "shape"), TC_MAX_RANK);
    int index = tc_builder_weight(reader->builder, shape);
    if (index >= 0) {
        tc_weight *weight = &reader->builder->graph->weights[index];
        weight->frozen = read_switch(reader, object, "frozen");
        weight->active_share = share ? json_number_value(share) : 1;
        if (text_at(object, "module")) {
            weight->module = tc_arena_copy(&reader->builder->graph->arena, text_at(object, "module"));
        }
        if (json_object_get(object, "in_features")) {
            weight->linear.inputs = read_size(reader, "in_features", json_object_get(object, "in_features"));
            weight->linear.outputs =
                read_size(reader, "out_features", json_object_get(object, "out_features"));
        }
    }
}

static void read_each(trace_reader *reader, const json_t *object, const char *key, size_t most,
                      void (*read)(trace_reader *, const json_t *)) {
    const json_t *list = json_object_get(object, key);
    size_t count = read_length(reader, key, list, most);
    for (size_t i = 0; i < count && reader->builder->status == TC_OK; i++) {
        read(reader, json_array_get(list, i));
    }
}

static const int *read_indexes(trace_reader *reader, const json_t *list, int64_t repeat) {
    if (!list) {
        return NULL;
    }
    if (!json_is_array(list) || (int64_t)json_array_size(list) != repeat) {
        refuse(reader, "indexes", "a list with one for each repeat");
        return NULL;
    }
    int *indexes = tc_arena_alloc(&reader->builder->graph->arena, json_array_size(list), sizeof *indexes);
    tc_builder_allocated(reader->builder, indexes != NULL);
    for (size_t i = 0; indexes && i < json_array_size(list); i++) {
        indexes[i] = read_int(reader, "indexes", json_array_get(list, i));
    }
    return indexes;
}

static void read_block(trace_reader *reader, const json_t *object) {
    const json_t *repeat = json_object_get(object, "repeat");
    tc_block block = {.name = text_at(object, "name"), .path = text_at(object, "path")};
    reader->place = block.name ? block.name : "a block";
    block.repeat = repeat ? read_size(reader, "repeat", repeat) : 1;
    const json_t *first = json_object_get(object, "first_index");
    block.first_index = first ? read_int(reader, "first_index", first) : 0;
    block.indexes = read_indexes(reader, json_object_get(object, "indexes"), block.repeat);
    block.layer = read_switch(reader, object, "layer");
    block.shares_weights = read_switch(reader, object, "shares_weights");
    block.checkpointed = read_switch(reader, object, "checkpointed");
    if (!json_is_array(json_object_get(object, "ops"))) {
        refuse(reader, "ops", "a list");
    }
    tc_builder_begin_block(reader->builder, block);
    read_each(reader, object, "weights", TC_MAX_OPS, read_weight);
    read_each(reader, object, "ops", TC_MAX_OPS, read_op);
    tc_builder_end_block(reader->builder);
}

static void read_note(trace_reader *reader, const json_t *note) {
    if (json_is_string(note)) {
        tc_note(reader->builder->graph->notes, "%s", tc_note_text(note));
    } else if (*tc_note_text(note)) {
        tc_note_as(reader->builder->graph->notes, tc_note_code_of(note), tc_note_key(note), "%s",
                   tc_note_text(note));
    }
}

static json_t *copy_object(const json_t *trace, const char *key) {
    const json_t *value = json_object_get(trace, key);
    return json_is_object(value) ? json_deep_copy(value) : NULL;
}

static void read_graph(trace_reader *reader, const json_t *trace, const tc_model_args *args) {
    enum { MOST_NOTES = 1000 };
    tc_graph *graph = reader->builder->graph;
    const json_t *tokens = json_object_get(trace, "tokens");
    graph->input = read_shape(reader, "input", json_object_get(trace, "input"), TC_MAX_RANK);
    graph->tokens = tokens ? read_size(reader, "tokens", tokens) : 0;
    graph->job_defaults = copy_object(trace, "job_defaults");
    graph->facts = copy_object(trace, "facts");
    if (json_object_get(trace, "formulas")) {
        reader->names = tc_trace_resize(reader->builder, trace, args);
    }
    read_each(reader, trace, "notes", MOST_NOTES, read_note);
    read_each(reader, trace, "blocks", TC_MAX_OPS, read_block);
}

static bool sniff(const tc_model_file *file) {
    return json_object_get(file->json, TC_TRACE_KEY) != NULL;
}

static void read_trace(tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    trace_reader reader = {.builder = builder, .place = "its start"};
    int64_t version = read_size(&reader, TC_TRACE_KEY, json_object_get(file->json, TC_TRACE_KEY));
    if (version != TC_TRACE_VERSION) {
        tc_builder_fail(builder, "this trace has format %lld, but this traincast reads format %d; upgrade it",
                        (long long)version, TC_TRACE_VERSION);
    }
    const json_t *trace = tc_trace_choose(builder, file->json, args);
    if (builder->status == TC_OK) {
        read_graph(&reader, trace, args);
    }
    const char *name = file->path ? NULL : text_at(file->json, "name");
    if (name && (name = tc_arena_copy(&builder->graph->arena, name))) {
        builder->graph->name = name;
    }
    json_decref(reader.names);
    free(reader.inputs);
}

const tc_reader tc_reader_trace = {"a saved trace", sniff, read_trace};
