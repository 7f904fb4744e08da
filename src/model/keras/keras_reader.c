/* A .keras file, or the JSON of Keras 2 or 3. */
#include "base/surroundings.h"
#include "model/file_kind.h"
#include "model/keras/layer.h"

static bool is_model(const json_t *json) {
    return json_is_string(json_object_get(json, "class_name")) && json_object_get(json, "config");
}

/* What get_config() gives: a model's JSON without its class. */
static bool is_bare_config(const json_t *json) {
    return json_object_get(json, "input_layers") || tc_json_at(json, "layers.0.class_name");
}

static bool sniff(const tc_model_file *file) {
    return file->json ? is_model(file->json) || is_bare_config(file->json)
                      : tc_zip_lists(file, "config.json");
}

static tc_status unpack(json_t **out, const tc_model_file *file, tc_error *err) {
    const tc_surroundings *around = file->session ? tc_session_surroundings(file->session) : NULL;
    if (!around || !around->read_archive) {
        return tc_bad_input(err, "zip files cannot be opened here; unzip it and give its config.json");
    }
    tc_text text = {0};
    tc_status status =
        around->read_archive(&text, file->bytes, file->size, "config.json", TC_MAX_MODEL_JSON_BYTES, err);
    if (status == TC_OK) {
        status = tc_model_parse_json(out, tc_text_string(&text), text.length, "config.json", err);
    }
    tc_text_free(&text);
    return status;
}

static void read_model(tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    json_t *model = NULL;
    if (!file->json) {
        builder->status = unpack(&model, file, builder->err);
    } else if (is_model(file->json)) {
        model = json_incref(file->json);
    } else {
        model = json_pack("{sssO}", "class_name", "Sequential", "config", file->json);
    }
    const json_t *config = json_object_get(model, "config");
    if (!is_model(model)) {
        tc_builder_fail(builder, "this zip file holds no Keras model; unpack it and give the model in it");
    } else if (!json_is_array(config) && !json_object_get(config, "layers")) {
        tc_builder_fail(
            builder,
            "this is a Keras %.80s, whose layers are in its code and not in what Keras saves; give a "
            "Sequential or functional model, or export it to ONNX",
            tc_layer_type_name(model));
    } else {
        tc_network_read(builder, model, args);
    }
    json_decref(model);
}

const tc_reader tc_reader_keras = {"a Keras model (.keras or JSON)", sniff, read_model};
