#include "model/file_kind.h"

#include <string.h>

#define BYTES(literal) (literal), sizeof(literal) - 1
#define ALONE "weights alone, which do not say how the layers join; give "
#define PICKLE_ADVICE                                                                                        \
    ", which traincast never loads; give the model's config.json, FILE.py:FUNCTION for a function that "     \
    "returns the module, or an ONNX export"

#define ONNX_AS_TEXT "this is an ONNX model as text; load it with onnx.load, and save it as a .onnx file"

enum { GLANCE_BYTES = 512 };

static const struct {
    size_t offset;
    const char *bytes;
    size_t size;
    const char *advice;
} signatures[] = {
    {0, BYTES("GGUF"),
     "this is a GGUF file of weights for inference; give the config.json of the model that it was made from, "
     "or hf:ORG/NAME"},
    {8, BYTES("{\""), "this is a safetensors file: " ALONE "the config.json beside it, or hf:ORG/NAME"},
    {0, BYTES("\x80\x02"), "this is a pickle, such as a PyTorch checkpoint" PICKLE_ADVICE},
    {0, BYTES("\x80\x03"), "this is a pickle" PICKLE_ADVICE},
    {0, BYTES("\x80\x04"), "this is a pickle" PICKLE_ADVICE},
    {0, BYTES("\x80\x05"), "this is a pickle" PICKLE_ADVICE},
    {0, BYTES("\x89HDF\r\n"),
     "this is an HDF5 file of Keras weights; load the model in Keras, and give what model.to_json() returns "
     "or the file that model.save(\"model.keras\") writes"},
    {0, BYTES("\x93NUMPY"), "this is a NumPy array: " ALONE "a layer list, or the model itself"},
    {4, BYTES("TFL3"),
     "this is a TensorFlow Lite model, which is for inference; give the Keras model that it was made from"},
    {4, BYTES("ORTM"), "this is an ONNX Runtime (.ort) model; give the .onnx file that it was made from"},
    {257, BYTES("ustar"), "this is a tar archive; unpack it and give the model in it"},
};

static bool has_at(const tc_model_file *file, size_t offset, const char *bytes, size_t size) {
    return file->size >= offset + size && memcmp(file->bytes + offset, bytes, size) == 0;
}

static bool ends_with_index(const tc_model_file *file, const char *bytes, size_t size) {
    enum { INDEX_BYTES = 4 << 20 };
    size_t tail = file->size < INDEX_BYTES ? file->size : INDEX_BYTES;
    const unsigned char *end = file->bytes + file->size;
    const unsigned char *index = memmem(end - tail, tail, BYTES("PK\x01\x02"));
    return index && memmem(index, (size_t)(end - index), bytes, size);
}

bool tc_zip_lists(const tc_model_file *file, const char *name) {
    return has_at(file, 0, BYTES("PK\x03\x04")) && ends_with_index(file, name, strlen(name));
}

static const char *zip_advice(const tc_model_file *file) {
    if (!tc_zip_lists(file, "PK\x05\x06")) {
        return "this zip file (a .keras model or a checkpoint) is cut off; copy or download it again";
    }
    if (tc_zip_lists(file, ".pkl") || tc_zip_lists(file, "/archive_format")) {
        return "this is a PyTorch checkpoint: weights in a pickle" PICKLE_ADVICE;
    }
    return tc_zip_lists(file, ".npy")
               ? "this is a NumPy archive: " ALONE "a layer list, or the model itself"
               : "this zip file is no .keras model; unpack it and give the model in it";
}

static const char *json_advice(const json_t *json) {
    if (json_object_get(json, "weight_map")) {
        return "this is the index of a model's weight files; give the config.json beside it";
    }
    if (json_object_get(json, "added_tokens") || json_object_get(json, "tokenizer_class") ||
        json_object_get(json, "image_processor_type")) {
        return "this describes a tokenizer or a preprocessor; give the config.json beside it";
    }
    if (json_object_get(json, "peft_type")) {
        return "this is a peft adapter's config; name it adapter_config.json, or give its base as MODEL and "
               "this file with --from";
    }
    if (json_object_get(json, "ir_version") || json_object_get(json, "irVersion")) {
        return ONNX_AS_TEXT;
    }
    if (json_object_get(json, "cells")) {
        return "this is a notebook; call traincast.estimate(model, ...) inside it";
    }
    if (json_object_get(json, "model") || json_object_get(json, "job")) {
        return "this is a job, not a model; pass it with --job FILE, or with --jobs FILE if it has one job a "
               "line";
    }
    return NULL;
}

static const char *text_advice(const tc_model_file *file) {
    if (file->size >= 2 &&
        (memcmp(file->bytes, "\xFF\xFE", 2) == 0 || memcmp(file->bytes, "\xFE\xFF", 2) == 0)) {
        return "this is UTF-16 text; save it as UTF-8";
    }
    tc_text glance = {0};
    tc_input_clean(&glance, file->bytes, file->size < GLANCE_BYTES ? file->size : GLANCE_BYTES, "", NULL);
    const char *text = tc_text_string(&glance), *advice = NULL;
    text += strspn(text, " \t\n");
    if (tc_starts_with(text, "version https://git-lfs")) {
        advice = "this is a Git LFS pointer, not the file that it stands for; run `git lfs pull`, or "
                 "download the file itself";
    } else if (*text == '<' && (strcasestr(text, "html") || strcasestr(text, "<?xml"))) {
        advice = "this is a web page, probably an error or a preview saved in place of a download; download "
                 "the raw file";
    } else if (tc_starts_with(text, "{\"") && strstr(text, "\"model\"") && strstr(text, "}\n{")) {
        advice = "this is a list of jobs, not a model; pass it with --jobs FILE";
    } else if (strstr(text, "Layer (type") || strstr(text, "(\n  (")) {
        advice = "this is a printed summary of a model, which leaves out how its layers join; give "
                 "FILE.py:FUNCTION, or the file that Keras's model.save writes";
    } else if (strstr(text, "ir_version:")) {
        advice = ONNX_AS_TEXT;
    } else if (file->size == 0) {
        advice = "the file is empty; copy or download it again";
    }
    tc_text_free(&glance);
    return advice;
}

static const char *name_advice(const char *path) {
    static const char *const rows[][2] = {
        {".py", "this is Python code; give FILE.py:FUNCTION, for a function that returns the module"},
        {".pb", "this is a TensorFlow graph; give the Keras model (model.save(\"model.keras\")), or convert "
                "it to ONNX"},
        {".msgpack", "this is a Flax checkpoint: " ALONE "the config.json beside it"},
        {".index", "this is a TensorFlow checkpoint: " ALONE "the Keras model, or the run's hparams.json"},
        {".onnx.data", "these are an ONNX model's weights; give the .onnx file beside them"},
        {".onnx_data", "these are an ONNX model's weights; give the .onnx file beside them"},
        {".pkl", "this is a pickle" PICKLE_ADVICE},
        {".pickle", "this is a pickle" PICKLE_ADVICE},
    };
    for (size_t i = 0; i < TC_COUNT_OF(rows); i++) {
        if (tc_ends_with(path, rows[i][0])) {
            return rows[i][1];
        }
    }
    return NULL;
}

const char *tc_file_kind_advice(const tc_model_file *file) {
    if (file->json) {
        return json_advice(file->json);
    }
    if (has_at(file, 0, BYTES("PK\x03\x04"))) {
        return zip_advice(file);
    }
    for (size_t i = 0; i < TC_COUNT_OF(signatures); i++) {
        bool binary = signatures[i].offset != 8 || has_at(file, 4, BYTES("\0\0\0\0"));
        if (binary && has_at(file, signatures[i].offset, signatures[i].bytes, signatures[i].size)) {
            return signatures[i].advice;
        }
    }
    const char *advice = text_advice(file);
    return advice || !file->path ? advice : name_advice(file->path);
}
