/* What is common to all operators: finding the row, and telling computed tensors from constants and weights.
 */
#include "model/onnx/onnx.h"

#include <string.h>

const tc_onnx_operator *tc_onnx_find_operator(const char *name) {
    static const tc_onnx_operator *const tables[] = {tc_onnx_reshaping, tc_onnx_pointwise, tc_onnx_indexing,
                                                     tc_onnx_layers};
    for (size_t i = 0; i < TC_COUNT_OF(tables); i++) {
        for (const tc_onnx_operator *row = tables[i]; row->name; row++) {
            if (*row->name == *name && strcmp(row->name, name) == 0) {
                return row;
            }
        }
    }
    return NULL;
}

static void add_stores(tc_onnx_value *to, const tc_onnx_value *from, bool only_operand) {
    for (const tc_onnx_store *store = from->stores; store < from->stores + from->store_count; store++) {
        bool wanted = only_operand || (store->initializer && store->elements > 1);
        for (int i = 0; i < to->store_count; i++) {
            wanted = wanted && to->stores[i].id != store->id;
        }
        if (wanted && to->store_count == TC_ONNX_MOST_STORES) {
            to->computed = true;
        } else if (wanted) {
            to->stores[to->store_count++] = *store;
        }
    }
}

/* Arithmetic on weights alone only rearranges them, but a layer is an operator whatever it reads. */
static bool is_layer(tc_op_kind kind) {
    return kind == TC_OP_MATMUL || kind == TC_OP_CONV || kind == TC_OP_EMBEDDING || kind == TC_OP_RECURRENT ||
           kind == TC_OP_ATTENTION || kind == TC_OP_NORM || kind == TC_OP_UNKNOWN;
}

static void inherit(tc_onnx_value *out, const tc_onnx_node *node) {
    bool only_operand = node->type->operands == 1 || node->input_count == 1;
    for (int i = 0; i < node->input_count && i < node->type->operands; i++) {
        const tc_onnx_value *input = node->inputs[i];
        if (input) {
            out->computed |= input->computed;
            out->signal |= input->signal;
            out->triangular |= input->triangular;
            add_stores(out, input, only_operand);
        }
    }
    if (is_layer(node->op.kind) && (out->store_count > 0 || node->op.kind == TC_OP_UNKNOWN)) {
        out->computed = out->signal = true;
    }
    /* Angles come from a table of frequencies, which is not trained. */
    bool angle = tc_onnx_made_by(out, "Cos") || tc_onnx_made_by(out, "Sin");
    out->computed = out->computed && tc_shape_elements(&out->shape) > 0;
    out->store_count = out->computed || out->integer || angle ? 0 : out->store_count;
    out->signal = out->signal && !out->integer;
    out->triangular = out->triangular && !out->signal;
    out->data = out->computed ? NULL : out->data;
}

void tc_onnx_infer(tc_onnx *model, tc_onnx_node *node) {
    static const tc_onnx_operator unknown = {"", NULL, TC_OP_UNKNOWN, 0, TC_ONNX_ALL};
    node->type = node->type ? node->type : &unknown;
    node->op = (tc_op){.kind = node->type->kind,
                       .detail = node->type == &unknown ? node->type_name : node->type->detail};
    for (int i = 0; i < node->type->needs; i++) {
        if (!tc_onnx_input(node, i)) {
            tc_onnx_fail(model, node, "it lacks input %d; export the model again", i + 1);
            return;
        }
    }
    const tc_onnx_value *first = tc_onnx_input(node, 0);
    for (int i = 0; first && i < node->output_count; i++) {
        node->outputs[i].shape = first->shape;
        node->outputs[i].integer = first->integer;
    }
    if (node->type->infer) {
        node->type->infer(model, node);
    }
    for (tc_onnx_value *out = node->outputs; tc_onnx_ok(model) && out < node->outputs + node->output_count;
         out++) {
        if (!tc_onnx_shape_is_sound(&out->shape)) {
            tc_onnx_fail(model, node, "its output has a negative size or too many elements; check the input");
        }
        inherit(out, node);
    }
    /* PyTorch's older exporter stores equal parameters once, and gives each its own name this way. */
    tc_onnx_store *store = node->outputs->stores;
    if (model->from_pytorch && tc_onnx_made_by(node->outputs, "Identity") && first && !first->maker &&
        !tc_starts_with(node->outputs->name, "onnx::")) {
        store->name = node->outputs->name;
        store->id = model->store_count++;
    }
}
