/* The functions that a model defines for itself. */
#include "model/onnx/onnx.h"

typedef uint64_t key_fields[3];

static void write_key(tc_text *key, tc_onnx *model, tc_wire message, const key_fields fields) {
    for (size_t i = 0; i < sizeof(key_fields) / sizeof *fields; i++) {
        tc_wire part = tc_wire_find(message, fields[i]).bytes;
        tc_text_append(key, part.at ? (const char *)part.at : "", part.size);
        tc_text_puts(key, "\n");
    }
    tc_builder_allocated(model->builder, !key->failed);
}

void tc_onnx_index_functions(tc_onnx *model) {
    size_t count = tc_wire_count(model->bytes, MODEL_FUNCTION);
    model->functions = tc_onnx_alloc(model, count, sizeof *model->functions);
    model->function_positions = json_object();
    tc_wire rest = model->bytes;
    for (size_t i = 0;
         tc_onnx_ok(model) && i < count && tc_wire_next_of(&rest, MODEL_FUNCTION, &model->functions[i]);
         i++) {
        tc_text key = {0};
        write_key(&key, model, model->functions[i],
                  (key_fields){FUNCTION_DOMAIN, FUNCTION_NAME, FUNCTION_OVERLOAD});
        int failed = json_object_setn_new_nocheck(model->function_positions, key.data, key.length,
                                                  json_integer((json_int_t)i));
        tc_builder_allocated(model->builder, !failed);
        tc_text_free(&key);
    }
}

tc_wire tc_onnx_function_of(tc_onnx *model, tc_wire node) {
    if (json_object_size(model->function_positions) == 0) {
        return (tc_wire){0};
    }
    tc_text key = {0};
    write_key(&key, model, node, (key_fields){NODE_DOMAIN, NODE_TYPE, NODE_OVERLOAD});
    const json_t *position = json_object_getn(model->function_positions, key.data, key.length);
    tc_text_free(&key);
    return position ? model->functions[json_integer_value(position)] : (tc_wire){0};
}
