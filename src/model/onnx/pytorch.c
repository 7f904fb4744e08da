/* What PyTorch's two exporters leave in a file about the module that it came from. */
#include "model/onnx/onnx.h"

#include <string.h>

static char *metadata(tc_onnx *model, const tc_onnx_node *node, const char *key) {
    tc_wire rest = node->bytes;
    for (tc_wire entry; tc_wire_next_of(&rest, NODE_METADATA, &entry);) {
        if (tc_wire_is(tc_wire_find(entry, ENTRY_KEY).bytes, key)) {
            return tc_onnx_text(model, tc_wire_find(entry, ENTRY_VALUE).bytes);
        }
    }
    return "";
}

/* From the newer exporter's "['', 'encoder', 'encoder.fc', 'linear']"; else empty. */
static const char *module_of(tc_onnx *model, const tc_onnx_node *node) {
    char *scopes = metadata(model, node, "pkg.torch.onnx.name_scopes"), *last = strrchr(scopes, ',');
    if (!last || last == scopes) {
        return "";
    }
    last[-1] = '\0';
    return strrchr(scopes, '\'') ? strrchr(scopes, '\'') + 1 : "";
}

const char *tc_onnx_node_name(tc_onnx *model, const tc_onnx_node *node) {
    const char *module = module_of(model, node);
    if (*module) {
        return module;
    }
    /* The older exporter's "/encoder/fc/Gemm". */
    char *name = tc_onnx_text(model, tc_wire_find(node->bytes, NODE_NAME).bytes);
    if (*name == '/') {
        char *last = strrchr(++name, '/');
        if (last && tc_starts_with(last + 1, node->type_name)) {
            *last = '\0';
        }
        for (char *slash = strchr(name, '/'); slash; slash = strchr(slash, '/')) {
            *slash = '.';
        }
    }
    return *name ? name : tc_onnx_text(model, tc_wire_find(node->bytes, NODE_OUTPUT).bytes);
}

/* A module's second call is named "fc_1". */
static void put_without_call_numbers(tc_text *out, const char *name) {
    while (*name) {
        size_t digits = *name == '_' ? strspn(name + 1, "0123456789") : 0;
        if (digits > 0 && (name[digits + 1] == '.' || name[digits + 1] == '\0')) {
            name += digits + 1;
        } else {
            tc_text_append(out, name++, 1);
        }
    }
}

/* The newer exporter's name for the first parameter that the node applies; else empty. */
static const char *parameter_of(tc_onnx *model, const tc_onnx_node *node) {
    char *name = strstr(metadata(model, node, "pkg.torch.onnx.fx_node"), "%p_");
    if (name) {
        name[strcspn(name, ",)")] = '\0';
    }
    return name ? name : "";
}

/* Both exporters store equal tensors once, as an untrained model's biases and cloned layers are, and both
 * store a transposed copy for each call of a layer. What applies a tensor tells these apart from sharing. */
void tc_onnx_weight_key(tc_text *key, tc_onnx *model, const tc_onnx_node *node, const tc_onnx_store *store) {
    enum { MOST_MERGED_ELEMENTS = 1024 };
    const char *parameter = parameter_of(model, node);
    if (*parameter && store->rank == 2 &&
        (node->op.kind == TC_OP_MATMUL || node->op.kind == TC_OP_EMBEDDING)) {
        tc_text_printf(key, "%lld in %s", (long long)store->elements, parameter);
        return;
    }
    tc_text_printf(key, "%d in ", store->id);
    if (model->from_pytorch && tc_starts_with(store->name, "onnx::")) {
        put_without_call_numbers(key, node->name);
    } else if (store->elements <= MOST_MERGED_ELEMENTS) {
        tc_text_puts(key, *parameter ? parameter : module_of(model, node));
    }
}

static bool is_renamed(const tc_onnx_node *node, int input) {
    return tc_onnx_input(node, input) && tc_starts_with(node->inputs[input]->name, "onnx::Conv_");
}

bool tc_onnx_holds_batch_norm(tc_onnx *model, const tc_onnx_node *node) {
    const tc_onnx_value *weight = tc_onnx_input(node, 1);
    return (node->op.kind == TC_OP_CONV || node->op.kind == TC_OP_MATMUL) && weight &&
           weight->store_count > 0 &&
           ((is_renamed(node, 1) && is_renamed(node, 2)) ||
            strstr(metadata(model, node, "pkg.onnxscript.rewriter.rule_name"), "FuseBatchNormInto"));
}

bool tc_onnx_lost_bias(tc_onnx *model, const tc_onnx_node *node) {
    const char *rules = metadata(model, node, "pkg.onnxscript.rewriter.rule_name");
    return !tc_onnx_input(node, 2) && strstr(rules, "RemoveOptionalBias") &&
           !strstr(rules, "FuseBatchNormInto") &&
           strstr(metadata(model, node, "pkg.torch.onnx.fx_node"), "_bias");
}

size_t tc_onnx_layer_name_length(const char *name) {
    for (const char *part = name; part; part = strchr(part, '.') ? strchr(part, '.') + 1 : NULL) {
        size_t digits = strspn(part, "0123456789");
        if (digits > 0 && (part[digits] == '.' || part[digits] == '\0')) {
            return (size_t)(part - name) + digits;
        }
    }
    return 0;
}
