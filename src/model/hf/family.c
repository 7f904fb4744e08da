#include "model/hf/family.h"

#include <string.h>

const tc_hf_activation tc_hf_activations[] = {[GELU] = {"gelu"},
                                              [GELU_NEW] = {"gelu_new", 8},
                                              [GELU_TANH] = {"gelu_pytorch_tanh"},
                                              [GELU_QUICK] = {"quick_gelu", 3},
                                              [GELU_BLOOM] = {"gelu_fast", 9},
                                              [RELU] = {"relu"},
                                              [SILU] = {"silu"},
                                              [CLAMPED_SILU] = {"clamped_silu", 6},
                                              [RELU_SQUARED] = {"relu2", 2},
                                              {"gelu_10", 2},
                                              {"gelu_accurate", 8},
                                              {"gelu_python", 5},
                                              {"gelu_python_tanh", 8},
                                              {"hardswish"},
                                              {"laplace", 5},
                                              {"leaky_relu"},
                                              {"mish"},
                                              {"relu6"},
                                              {"sigmoid"},
                                              {"swish"},
                                              {"tanh"},
                                              {0}};

static const tc_hf_family *const tables[] = {tc_hf_llama_families, tc_hf_gpt_families, tc_hf_encoder_families,
                                             tc_hf_hybrid_families, tc_hf_multimodal_families};

const tc_hf_family *tc_hf_family_at(size_t index) {
    for (size_t i = 0; i < TC_COUNT_OF(tables); i++) {
        for (const tc_hf_family *family = tables[i]; family->name; family++) {
            if (index-- == 0) {
                return family;
            }
        }
    }
    return NULL;
}

const tc_hf_family *tc_hf_family_find(const char *name) {
    for (size_t i = 0; i < TC_COUNT_OF(tables); i++) {
        for (const tc_hf_family *family = tables[i]; family->name; family++) {
            if (tc_same_name(family->name, name)) {
                return family;
            }
        }
    }
    return NULL;
}

void tc_hf_family_entries(tc_hf_entry out[SETTING_COUNT], const tc_hf_family *family) {
    for (int i = 0; i < SETTING_COUNT; i++) {
        out[i] = (tc_hf_entry){.setting = (tc_hf_setting)i, .keys = FIXED};
    }
    out[LABELS] = (tc_hf_entry){LABELS, 2, "num_labels"};
    out[NORM_SCALE].value = out[USE_WINDOW].value = true;
    for (size_t i = 0; i < TC_COUNT_OF(family->entries) && family->entries[i]; i++) {
        for (const tc_hf_entry *entry = family->entries[i]; entry->setting; entry++) {
            out[entry->setting].value = entry->value;
            out[entry->setting].usual = entry->usual;
            out[entry->setting].keys = entry->keys ? entry->keys : out[entry->setting].keys;
        }
    }
}

json_t *tc_hf_lookup(tc_hf_key *key, const json_t *config, const char *keys) {
    const char *found = keys;
    json_t *value = NULL;
    for (const char *at = keys; *at && (!value || json_is_null(value)); at += *at == ' ') {
        size_t length = strcspn(at, " ");
        const char *dot = memchr(at, '.', length);
        size_t outer = dot ? (size_t)(dot - at) : length;
        json_t *candidate = json_object_getn(config, at, outer);
        candidate = dot ? json_object_getn(candidate, dot + 1, length - outer - 1) : candidate;
        if (candidate) {
            value = candidate;
            found = at;
        }
        at += length;
    }
    size_t length = strcspn(found, " ");
    length = length < sizeof key->text ? length : sizeof key->text - 1;
    memcpy(key->text, found, length);
    key->text[length] = '\0';
    return value;
}
