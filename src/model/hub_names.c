#include "model/hub_names.h"

#include "base/data.h"
#include "model/models.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Words of a name that tell how a model was tuned or stored, and not its sizes. */
static const char *const same_sizes[] = {
    "instruct", "it",    "pt",     "chat",    "base", "thinking", "reasoning",  "sft", "dpo",
    "hf",       "meta",  "nvidia", "unsloth", "bnb",  "4bit",     "8bit",       "nf4", "bf16",
    "fp8",      "nvfp4", "awq",    "gptq",    "int4", "int8",     "dequantized"};

/* Those who publish copies under the original's name. Anyone else's model of that name may be anything. */
static const char *const mirrors[] = {
    "unsloth",        "NousResearch",      "axolotl-ai-co", "axolotl-quants", "axolotl-mirrors",
    "hugging-quants", "mistral-community", "LLM-Research",  "nvidia",         "THUDM"};

static bool is_among(const char *word, size_t length, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (strlen(words[i]) == length && strncasecmp(word, words[i], length) == 0) {
            return true;
        }
    }
    return false;
}

/* Moves to the next word that bears on the sizes, and returns its length. */
static size_t next_word(const char **at) {
    for (;;) {
        *at += strspn(*at, "-");
        size_t length = strcspn(*at, "-");
        if (!is_among(*at, length, same_sizes, TC_COUNT_OF(same_sizes))) {
            return length;
        }
        *at += length;
    }
}

bool tc_is_hub_copy(const char *name, const char *original) {
    size_t owner = strcspn(name, "/"), publisher = strcspn(original, "/");
    bool trusted = (owner == publisher && strncasecmp(name, original, owner) == 0) ||
                   is_among(name, owner, mirrors, TC_COUNT_OF(mirrors));
    if (!trusted || !name[owner] || !original[publisher]) {
        return false;
    }
    name += owner + 1;
    original += publisher + 1;
    for (;;) {
        size_t length = next_word(&name);
        if (length != next_word(&original) || strncasecmp(name, original, length) != 0) {
            return false;
        }
        if (length == 0) {
            return true;
        }
        name += length;
        original += length;
    }
}

static void describe_pipeline(json_t *model, const char *name) {
    char file[128];
    json_t *pipeline = NULL;
    snprintf(file, sizeof file, "diffusion/%s.json", name);
    if (tc_data_exists(file) && tc_json_read_data(&pipeline, file, NULL) == TC_OK) {
        json_object_set_new(model, "hub_names", json_pack("[O*]", json_object_get(pipeline, "hub")));
        tc_json_set_string(model, "family", tc_json_get_string(pipeline, "_class_name"));
    }
    json_decref(pipeline);
}

json_t *tc_builtin_models(void) {
    json_t *names = tc_builtin_model_names(), *models = json_object(), *name;
    size_t i;
    json_array_foreach(names, i, name) {
        json_t *model = json_pack("{s[]sn}", "hub_names", "family");
        describe_pipeline(model, json_string_value(name));
        json_object_set_new(models, json_string_value(name), model);
    }
    json_decref(names);
    tc_hf_builtin_describe(models);
    return models;
}

bool tc_builtin_of_hub_name(tc_text *out, const char *hub_name) {
    if (tc_hf_builtin_of_hub_name(out, hub_name)) {
        return true;
    }
    json_t *models = tc_builtin_models(), *model, *known;
    const char *name, *found = NULL;
    size_t i;
    json_object_foreach(models, name, model) {
        json_array_foreach(json_object_get(model, "hub_names"), i, known) {
            found = !found && tc_is_hub_copy(hub_name, json_string_value(known)) ? name : found;
        }
    }
    tc_text_puts(out, found ? found : "");
    json_decref(models);
    return found != NULL;
}
