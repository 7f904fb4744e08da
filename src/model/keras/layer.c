#include "model/keras/layer.h"

#include <ctype.h>
#include <string.h>

static const tc_layer_type *const tables[] = {tc_core_layers,  tc_window_layers, tc_sequence_layers,
                                              tc_shape_layers, tc_merge_layers,  tc_container_layers};

bool tc_layer_ok(const tc_layer *layer) {
    return layer->network->builder->status == TC_OK;
}

void *tc_layer_alloc(const tc_layer *layer, size_t count, size_t size) {
    void *memory = tc_arena_alloc(&layer->network->arena, count, size);
    tc_builder_allocated(layer->network->builder, memory != NULL);
    return memory;
}

static const char *keep(const tc_layer *layer, tc_text *text) {
    char *kept = tc_layer_alloc(layer, text->length + 1, 1);
    if (kept) {
        memcpy(kept, tc_text_string(text), text->length + 1);
    }
    tc_text_free(text);
    return kept ? kept : "";
}

const char *tc_layer_text(const tc_layer *layer, const char *format, ...) {
    tc_text text = {0};
    va_list args;
    va_start(args, format);
    tc_text_vprintf(&text, format, args);
    va_end(args);
    return keep(layer, &text);
}

const char *tc_layer_shape_text(const tc_layer *layer, const tc_shape *shape) {
    tc_text text = {0};
    tc_shape_write(&text, shape);
    return keep(layer, &text);
}

void tc_layer_fail(const tc_layer *layer, const char *format, ...) {
    tc_text text = {0};
    if (layer->depth == 2 && layer->position > 0) {
        tc_text_printf(&text, "layer %d", layer->position);
    } else if (layer->depth > 1) {
        tc_text_printf(&text, "layer \"%.100s\"", layer->name);
    }
    if (layer->depth > 1) {
        tc_text_printf(&text, layer->type ? " (%s): " : "%s: ", layer->type ? layer->type->name : "");
    }
    va_list args;
    va_start(args, format);
    tc_text_vprintf(&text, format, args);
    va_end(args);
    tc_builder_fail(layer->network->builder, "%s", tc_text_string(&text));
    tc_text_free(&text);
}

static bool is_saved_by_keras(const json_t *spec) {
    return json_object_get(spec, "class_name") != NULL;
}

const char *tc_layer_type_name(const json_t *spec) {
    const json_t *name = json_object_get(spec, is_saved_by_keras(spec) ? "class_name" : "type");
    return !name && json_object_get(spec, "layers") ? "Sequential" : json_string_value(name);
}

json_t *tc_layer_config(json_t *spec) {
    return is_saved_by_keras(spec) ? json_object_get(spec, "config") : spec;
}

const tc_layer_type *tc_layer_type_find(const json_t *spec) {
    static const tc_layer_type functional = {"Functional", tc_build_functional};
    static const tc_layer_type operation = {"operation", tc_build_operation};
    if (is_saved_by_keras(spec) && json_object_get(json_object_get(spec, "config"), "input_layers")) {
        return &functional;
    }
    if (tc_is_operation(spec)) {
        return &operation;
    }
    const char *name = tc_layer_type_name(spec);
    for (size_t i = 0; name && i < TC_COUNT_OF(tables); i++) {
        for (const tc_layer_type *type = tables[i]; type->name; type++) {
            if (strcmp(type->name, name) == 0 || (type->alias && strcmp(type->alias, name) == 0)) {
                return type;
            }
        }
    }
    return NULL;
}

static void refuse_type(const tc_layer *layer, const json_t *spec) {
    const char *name = tc_layer_type_name(spec);
    if (!name) {
        tc_layer_fail(layer, "it has no type; write a layer as {\"type\": \"Dense\", \"units\": 64}");
        return;
    }
    if (is_saved_by_keras(spec)) {
        tc_layer_fail(layer,
                      "traincast does not know the class %.80s, and a saved model does not say what such a "
                      "layer computes; build it from Keras's own layers, or export the model to ONNX",
                      name);
        return;
    }
    tc_nearest nearest = {.wanted = name};
    for (size_t i = 0; i < TC_COUNT_OF(tables); i++) {
        for (const tc_layer_type *type = tables[i]; type->name; type++) {
            tc_nearest_offer(&nearest, type->name);
        }
    }
    tc_layer_fail(layer, "type \"%.80s\" is unknown; the nearest known one is \"%s\"", name, nearest.best);
}

static const char *const common_keys[] = {
    "type", "name", "inputs", "trainable", "dtype", "input_shape", "batch_input_shape", "seed", NULL};

bool tc_is_among(const char *const *names, const char *name) {
    while (name && names && *names && strcmp(*names, name) != 0) {
        names++;
    }
    return name && names && *names;
}

static bool is_valid_key(const tc_layer *layer, const char *key) {
    return tc_is_among(layer->type->keys, key) || tc_is_among(common_keys, key) ||
           tc_ends_with(key, "_initializer") || tc_ends_with(key, "_regularizer") ||
           tc_ends_with(key, "_constraint");
}

static void check_keys(const tc_layer *layer) {
    const char *key;
    json_t *value;
    json_object_foreach(layer->config, key, value) {
        if (is_valid_key(layer, key)) {
            continue;
        }
        tc_nearest nearest = {.wanted = key};
        for (const char *const *valid = layer->type->keys; valid && *valid; valid++) {
            tc_nearest_offer(&nearest, *valid);
        }
        for (const char *const *valid = common_keys; *valid; valid++) {
            tc_nearest_offer(&nearest, *valid);
        }
        tc_layer_fail(layer, "key \"%.80s\" is unknown; the nearest known one is \"%s\"", key, nearest.best);
    }
}

/* "conv2d_3" for a Conv2D in third place. */
static const char *default_name(const tc_layer *layer) {
    tc_text text = {0};
    for (const char *letter = layer->type ? layer->type->name : "layer"; *letter; letter++) {
        tc_text_repeat(&text, (char)tolower((unsigned char)*letter), 1);
    }
    if (layer->position > 0) {
        tc_text_printf(&text, "_%d", layer->position);
    }
    return keep(layer, &text);
}

static void name_layer(tc_layer *layer, const tc_layer *parent, const json_t *spec) {
    const char *own = layer->name ? layer->name : json_string_value(json_object_get(layer->config, "name"));
    layer->position = own ? 0 : layer->position;
    own = layer->depth == 1 ? "" : own ? own : default_name(layer);
    layer->name = *parent->name ? tc_layer_text(layer, "%s.%.200s", parent->name, own) : own;
    if (is_saved_by_keras(spec)) {
        const json_t *shared = json_object_get(spec, "shared_object_id");
        layer->identity =
            json_is_number(shared)
                ? tc_layer_text(layer, "#%lld", (long long)tc_whole(shared))
                : tc_layer_text(layer, "%s/%.200s", parent->identity ? parent->identity : parent->name, own);
    }
}

static void refuse_unmodelled(const tc_layer *layer) {
    const char *policy = tc_json_get_string(layer->config, "dtype");
    if (tc_setting(layer, "lora_rank")) {
        tc_layer_fail(layer, "it has LoRA turned on; give the model without it, and the job a lora_rank");
    } else if (tc_json_at(tc_setting(layer, "dtype"), "config.source_name") ||
               (policy && strstr(policy, "_from_"))) {
        tc_layer_fail(layer, "it is quantized; give the model as it was before, and for a quantized base "
                             "under LoRA, give the job weight_bits");
    } else if (json_is_true(tc_setting(layer, "time_major"))) {
        tc_layer_fail(layer, "time_major is not modelled; build it with the batch first");
    }
}

bool tc_layer_has_room(const tc_layer *layer, double calls) {
    if (layer->network->calls + calls > TC_MOST_LAYER_CALLS) {
        tc_layer_fail(layer, "the model is over the limit of %d layers; check its repeats",
                      TC_MOST_LAYER_CALLS);
    }
    return tc_layer_ok(layer);
}

void tc_layer_run(tc_layer *child, const tc_layer *parent, json_t *spec) {
    enum { MOST_DEPTH = 24 };
    child->network = parent->network;
    child->depth = parent->depth + 1;
    child->type = tc_layer_type_find(spec);
    child->spec = spec;
    child->config = tc_layer_config(spec);
    child->outputs[0] = child->input_count > 0 ? child->inputs[0] : (tc_tensor){.op = TC_NO_OP};
    child->output_count = 1;
    name_layer(child, parent, spec);
    child->network->calls += tc_layer_has_room(child, 1);
    if (child->depth > MOST_DEPTH) {
        tc_layer_fail(child, "it is nested over the limit of %d deep; flatten the model", MOST_DEPTH);
    } else if (!child->type) {
        refuse_type(child, spec);
    } else if (child->depth == 1 && !tc_is_among(TC_KEYS("Sequential", "Functional"), child->type->name)) {
        tc_layer_fail(child, "this is one %.80s layer; put it in a model's \"layers\"",
                      tc_layer_type_name(spec));
    } else if (child->input_count == 0 && child->depth > 1) {
        tc_layer_fail(child, "it has no input");
    } else if (!is_saved_by_keras(spec)) {
        check_keys(child);
    }
    child->frozen = !tc_setting_switch(child, "trainable", true) || parent->freezes_within;
    child->freezes_within =
        parent->freezes_within || (child->frozen && (child->depth == 1 || !child->network->freezes_alone));
    refuse_unmodelled(child);
    if (child->type && tc_layer_ok(child)) {
        child->type->build(child);
    }
}

void tc_layer_take_outputs(tc_layer *layer, const tc_layer *child) {
    layer->output_count = child->output_count;
    memcpy(layer->outputs, child->outputs, (size_t)child->output_count * sizeof *child->outputs);
}
