/* A node's inputs and attributes. */
#include "model/onnx/onnx.h"

#include "base/utf8.h"

#include <math.h>
#include <string.h>

bool tc_onnx_ok(const tc_onnx *model) {
    return model->builder->status == TC_OK && !model->damaged;
}

void tc_onnx_fail(tc_onnx *model, const tc_onnx_node *node, const char *format, ...) {
    if (!tc_onnx_ok(model)) {
        return;
    }
    tc_text text = {0};
    if (node) {
        tc_text_printf(&text, "node \"%.100s\" (%.60s): ", node->name, node->type_name);
    }
    va_list args;
    va_start(args, format);
    tc_text_vprintf(&text, format, args);
    va_end(args);
    tc_builder_fail(model->builder, "%s", tc_text_string(&text));
    tc_text_free(&text);
}

void *tc_onnx_alloc(tc_onnx *model, size_t count, size_t size) {
    enum { MOST_MIB = 256 };
    /* Functions that call functions make much of a small file. */
    if ((model->allocated += count * size) > (size_t)MOST_MIB << 20) {
        tc_onnx_fail(model, NULL,
                     "the model's nodes, without its weights, are over the limit of %d MiB; export it "
                     "without unrolled loops",
                     MOST_MIB);
        model->over_limit = true;
        return NULL;
    }
    void *memory = tc_arena_alloc(&model->arena, count, size);
    tc_builder_allocated(model->builder, memory != NULL);
    return memory;
}

char *tc_onnx_text(tc_onnx *model, tc_wire bytes) {
    enum { LONGEST = 4096 };
    size_t length = bytes.size < LONGEST ? bytes.size : LONGEST;
    char *text = length > 0 ? tc_onnx_alloc(model, length + 1, 1) : NULL;
    if (!text) {
        return "";
    }
    memcpy(text, bytes.at, length);
    tc_utf8_repair(text, length);
    return text;
}

const char *tc_onnx_shape_text(tc_onnx *model, const tc_shape *shape) {
    tc_shape shown = *shape;
    for (int i = 0; i < shown.rank; i++) {
        shown.dim[i] = model->batch_is_open && shown.dim[i] == model->batch ? 1 : shown.dim[i];
    }
    tc_text text = {0};
    tc_shape_write(&text, &shown);
    const char *kept = tc_onnx_text(model, (tc_wire){(const unsigned char *)text.data, text.length});
    tc_text_free(&text);
    return kept;
}

tc_onnx_value *tc_onnx_input(const tc_onnx_node *node, int index) {
    return index >= 0 && index < node->input_count ? node->inputs[index] : NULL;
}

bool tc_onnx_made_by(const tc_onnx_value *value, const char *type) {
    return value && value->maker && strcmp(value->maker->type->name, type) == 0;
}

tc_wire tc_onnx_attribute_body(const tc_onnx_node *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++) {
        if (tc_wire_is(node->attributes[i].name, name)) {
            return node->attributes[i].body;
        }
    }
    return (tc_wire){0};
}

int64_t tc_onnx_int(const tc_onnx_node *node, const char *name, int64_t fallback) {
    tc_wire body = tc_onnx_attribute_body(node, name);
    return body.at ? tc_wire_find(body, ATTRIBUTE_INT).value : fallback;
}

bool tc_onnx_string_is(const tc_onnx_node *node, const char *name, const char *text) {
    return tc_wire_is(tc_wire_find(tc_onnx_attribute_body(node, name), ATTRIBUTE_STRING).bytes, text);
}

int64_t tc_onnx_whole(double number) {
    return isnan(number) ? 0 : (int64_t)fmax(-(double)TC_MAX_COUNT, fmin(number, (double)TC_MAX_COUNT));
}

const double *tc_onnx_known(tc_onnx *model, const tc_onnx_node *node, int input) {
    const tc_onnx_value *value = tc_onnx_input(node, input);
    if (!value) {
        tc_onnx_fail(model, node, "it lacks input %d; export the model again", input + 1);
    } else if (!value->data) {
        tc_onnx_fail(model, node, "its shape depends on \"%.80s\", %s", value->name,
                     value->computed
                         ? "which depends on the data; export the part of the model whose shapes are fixed"
                         : "which traincast cannot work out; if the model has external data, keep that "
                           "beside it, or else export it with fixed sizes");
    }
    return value ? value->data : NULL;
}

tc_onnx_list tc_onnx_ints(tc_onnx *model, const tc_onnx_node *node, const char *name, int input) {
    tc_onnx_list list = {-1};
    tc_wire body = tc_onnx_attribute_body(node, name);
    if (body.at) {
        list.count =
            (int)tc_wire_numbers(list.item, TC_ONNX_MOST_KNOWN, body, ATTRIBUTE_INTS, TC_WIRE_VARINT);
        if (list.count > TC_ONNX_MOST_KNOWN) {
            tc_onnx_fail(model, node, "%s has over %d numbers", name, TC_ONNX_MOST_KNOWN);
            list.count = 0;
        }
        for (int i = 0; i < list.count; i++) {
            list.item[i] = tc_onnx_whole((double)list.item[i]);
        }
    } else if (tc_onnx_input(node, input)) {
        const double *data = tc_onnx_known(model, node, input);
        list.count = data ? (int)tc_shape_elements(&node->inputs[input]->shape) : 0;
        for (int i = 0; i < list.count; i++) {
            list.item[i] = tc_onnx_whole(data[i]);
        }
    }
    return list;
}

int tc_onnx_axis(tc_onnx *model, const tc_onnx_node *node, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank) {
        tc_onnx_fail(model, node, "it names axis %lld of a tensor that has %d", (long long)axis, rank);
        return 0;
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned tc_onnx_axes(tc_onnx *model, const tc_onnx_node *node, const tc_onnx_list *axes, int rank) {
    unsigned set = 0;
    for (int i = 0; i < axes->count; i++) {
        set |= 1U << tc_onnx_axis(model, node, axes->item[i], rank);
    }
    return set;
}
