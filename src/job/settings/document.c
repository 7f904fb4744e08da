/* From a settings file's bytes to its tree and its format. */
#include "job/settings/file.h"

#include "base/files.h"
#include "base/yaml.h"

#include <ctype.h>
#include <string.h>

/* In the order in which their marks are tried. */
static const tc_settings_format *const formats[] = {&tc_peft_format,
                                                    &tc_accelerate_format,
                                                    &tc_torchtune_format,
                                                    &tc_axolotl_format,
                                                    &tc_llama_factory_v1_format,
                                                    &tc_llama_factory_format,
                                                    &tc_deepspeed_format,
                                                    &tc_trl_format,
                                                    &tc_trainer_format,
                                                    &tc_megatron_format};

const tc_settings_format *tc_settings_format_named(const char *name) {
    for (size_t i = 0; name && i < TC_COUNT_OF(formats); i++) {
        if (strcmp(formats[i]->name, name) == 0) {
            return formats[i];
        }
    }
    return NULL;
}

bool tc_settings_has_any(const json_t *json, const char *paths) {
    tc_settings_word path;
    while (tc_settings_next_word(&path, &paths)) {
        if (tc_json_at(json, path.text)) {
            return true;
        }
    }
    return false;
}

/* A model's config and a trainer's state share a few keys with the arguments. */
static bool is_something_else(const json_t *json) {
    return !json_is_object(json) || tc_settings_has_any(json, "log_history architectures") ||
           (tc_settings_has_any(json, "model_type") && tc_settings_has_any(json, "vocab_size hidden_size"));
}

static const tc_settings_format *format_of(const json_t *json, bool is_yaml) {
    for (size_t i = 0; i < TC_COUNT_OF(formats) && !is_something_else(json); i++) {
        const tc_settings_format *format = formats[i];
        bool marked = tc_settings_has_any(json, format->marks);
        if (format == &tc_deepspeed_format) {
            marked = marked && !tc_settings_has_any(json, "per_device_train_batch_size");
        } else if (format == &tc_trl_format && is_yaml) {
            /* Of the Trainer's own scripts, which have these keys too, none is started with YAML. */
            marked = marked || (tc_settings_has_any(json, "model_name_or_path dataset_name") &&
                                !tc_settings_has_any(json, "block_size train_file"));
        }
        if (marked) {
            return format;
        }
    }
    return NULL;
}

static bool has_yaml_name(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && tc_settings_among(dot, ".yaml .yml", ' ');
}

bool tc_settings_is_yaml(const char *text, const char *name) {
    for (text += strspn(text, " \t\n"); *text == '#'; text += strspn(text, " \t\n")) {
        text += strcspn(text, "\n");
    }
    if (has_yaml_name(name) || !*text) {
        return !tc_ends_with(name, ".json");
    }
    return tc_starts_with(text, "---") ||
           ((isalpha((unsigned char)*text) || *text == '_') && text[strcspn(text, ": \n")] == ':');
}

tc_status tc_settings_parse(json_t **out, const char *text, const char *name, tc_error *err) {
    return tc_settings_is_yaml(text, name) ? tc_yaml_parse(out, text, name, NULL, err)
                                           : tc_json_parse_job(out, text, name, 1, err);
}

tc_status tc_settings_edit(tc_text *text, const char *path, json_t *value, const char *name, tc_error *err) {
    const char *old = tc_text_string(text);
    if (tc_settings_is_yaml(old, name) && old[strspn(old, " \t\n")] != '{') {
        return tc_yaml_set(text, path, value, name, err);
    }
    json_t *json;
    TC_TRY(tc_settings_parse(&json, old, name, err));
    tc_tree_set(json, path, value);
    tc_text_clear(text);
    tc_json_write(text, json, 2);
    tc_text_puts(text, "\n");
    json_decref(json);
    return text->failed ? tc_no_memory(err) : TC_OK;
}

/* torch.save writes a zip, or before PyTorch 1.6 a bare pickle. */
static bool is_pickle(const tc_bytes *bytes) {
    enum { PICKLE_PROTOCOL = 0x80 };
    return bytes->size > 2 && (memcmp(bytes->data, "PK\3", 3) == 0 || bytes->data[0] == PICKLE_PROTOCOL);
}

/* An indented Markdown fence is part of a value, such as a system prompt, and was not pasted around the file.
 */
static tc_status clean(tc_text *out, const tc_bytes *bytes, const char *path, tc_error *err) {
    if (bytes->size == 0 ||
        !(memmem(bytes->data, bytes->size, "  ```", 5) || memmem(bytes->data, bytes->size, "  ~~~", 5))) {
        return tc_input_clean(out, bytes->data, bytes->size, path, err);
    }
    tc_lines *lines;
    TC_TRY(tc_lines_from_memory(&lines, bytes->data, bytes->size, path, err));
    char *line;
    tc_status status;
    while ((status = tc_lines_next(lines, &line, err)) == TC_OK && line) {
        tc_text_printf(out, "%s\n", line);
    }
    tc_lines_close(lines);
    return status;
}

tc_status tc_settings_read_text(tc_text *out, const char *path, tc_error *err) {
    tc_bytes bytes;
    TC_TRY(tc_bytes_open(&bytes, path, err));
    tc_status status = is_pickle(&bytes) ? tc_bad_input(err,
                                                        "%s is a pickle, which is never loaded; save the "
                                                        "arguments as JSON, with args.to_json_string()",
                                                        path)
                                         : clean(out, &bytes, path, err);
    tc_bytes_close(&bytes);
    return status;
}

tc_status tc_settings_add_text(tc_settings *settings, const tc_settings_format *format, const char *text,
                               const char *name, const char *program, tc_error *err) {
    json_t *json, *resolved = NULL;
    TC_TRY(tc_settings_parse(&json, text, name, err));
    format = !json_is_object(json) ? NULL
             : format              ? format
                                   : format_of(json, tc_settings_is_yaml(text, name));
    tc_status status =
        !format ? tc_bad_input(
                      err,
                      "%s is not a DeepSpeed config, nor one of Axolotl, LlamaFactory, TRL, the "
                      "Trainer, torchtune, Accelerate or peft; a model goes in MODEL, and a job in --job",
                      name)
        : format->interpolates ? tc_settings_interpolate(&resolved, json, name, err)
                               : TC_OK;
    if (status == TC_OK) {
        const tc_settings_file source = {
            .name = name, .text = text, .program = program, .json = resolved ? resolved : json};
        status = tc_settings_add(settings, format, &source, err);
    }
    json_decref(resolved);
    json_decref(json);
    return status;
}

tc_status tc_settings_add_file(tc_settings *settings, const char *path, tc_error *err) {
    tc_text text = {0};
    tc_status status = tc_settings_read_text(&text, path, err);
    if (status == TC_OK) {
        status = tc_settings_add_text(settings, NULL, tc_text_string(&text), path, NULL, err);
    }
    tc_text_free(&text);
    return status;
}

bool tc_settings_is_config(const char *path) {
    enum { LARGEST_JSON_CONFIG = 1 << 20 }; /* a model's file may be large, and is not parsed twice */
    static const char marks[] = "base_model model_name_or_path per_device_train_batch_size finetuning_type "
                                "output_dir zero_optimization micro_batch_size";
    struct stat file;
    if (has_yaml_name(path) || stat(path, &file) != 0 || !S_ISREG(file.st_mode) ||
        file.st_size > LARGEST_JSON_CONFIG) {
        return has_yaml_name(path) && !tc_is_folder(path);
    }
    tc_text text = {0};
    json_t *json = NULL;
    tc_error ignored;
    bool is_config = tc_settings_read_text(&text, path, &ignored) == TC_OK &&
                     tc_settings_parse(&json, tc_text_string(&text), path, &ignored) == TC_OK &&
                     tc_settings_has_any(json, marks) && !is_something_else(json) &&
                     !tc_settings_has_any(json, "peft_type layers");
    json_decref(json);
    tc_text_free(&text);
    return is_config;
}
