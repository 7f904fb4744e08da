/* {"layers": [{"type": "Dense", "units": 64}, ...]}, or the list alone. */
#include "model/keras/layer.h"

static bool sniff(const tc_model_file *file) {
    const json_t *json = file->json;
    return json_is_array(json)
               ? json_object_get(json_array_get(json, 0), "type") != NULL
               : json_is_array(json_object_get(json, "layers")) && !json_object_get(json, "model_type") &&
                     !json_object_get(json, "input_layers") && !tc_json_at(json, "layers.0.class_name");
}

static void read_list(tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    json_t *model =
        json_is_array(file->json) ? json_pack("{sO}", "layers", file->json) : json_incref(file->json);
    tc_network_read(builder, model, args);
    json_decref(model);
}

const tc_reader tc_reader_layer_list = {"a layer list", sniff, read_list};
