#include "model/hf/spec.h"

#include "base/notes.h"

#include <math.h>
#include <string.h>

static void refuse_value(tc_builder *builder, const tc_hf_spec *spec, const char *key, const json_t *value,
                         const char *wanted) {
    tc_text shown = {0};
    tc_json_write(&shown, value, 0);
    tc_builder_fail(builder, "%s%s is %.60s; it must be %s", spec->place, key, tc_text_string(&shown),
                    wanted);
    tc_text_free(&shown);
}

static int64_t read_size(tc_builder *builder, const tc_hf_spec *spec, tc_hf_setting setting, const char *key,
                         const json_t *value) {
    bool may_be_zero = setting >= LATENT_QUERIES || setting == TOKEN_TYPES;
    bool layers =
        setting == LAYERS || setting == DECODER_LAYERS || setting == GLOBAL_LAYERS || setting == STREAMS;
    bool automatic = (json_is_string(value) && strcmp(json_string_value(value), "auto") == 0) ||
                     (setting >= DISTANCE_BUCKETS && json_number_value(value) == -1);
    if ((json_is_null(value) || automatic) && setting >= FIRST_OPTIONAL_SIZE) {
        return 0;
    }
    bool square = (setting == IMAGE_SIZE || setting == PATCH_SIZE) && json_array_size(value) == 2 &&
                  json_equal(json_array_get(value, 0), json_array_get(value, 1));
    const json_t *number = square ? json_array_get(value, 0) : value;
    double size = json_is_number(number) ? json_number_value(number) : -1;
    if (size < !may_be_zero || size > (layers ? TC_HF_MOST_LAYERS : TC_HF_MOST_SIZE) || size != floor(size)) {
        refuse_value(builder, spec, key, value,
                     layers        ? "a whole number from 1 to 100000"
                     : may_be_zero ? "a whole number from 0 to 1e9"
                                   : "a whole number from 1 to 1e9");
        return 1;
    }
    return (int64_t)size;
}

/* T5 names its feed-forward "gated-gelu" or "relu". */
static const char gated_prefix[] = "gated-";

static int64_t read_activation(tc_builder *builder, const tc_hf_spec *spec, const char *key,
                               const json_t *value) {
    const char *name = json_string_value(value);
    if (!name) {
        refuse_value(builder, spec, key, value, "an activation's name, such as \"gelu\"");
        return 0;
    }
    if (strcmp(name, "gated-gelu") == 0) {
        return GELU_NEW;
    }
    name += tc_starts_with(name, gated_prefix) ? strlen(gated_prefix) : 0;
    for (int i = 0; tc_hf_activations[i].name; i++) {
        if (strcmp(name, tc_hf_activations[i].name) == 0) {
            return i;
        }
    }
    tc_nearest nearest = {.wanted = name};
    for (int i = 0; tc_hf_activations[i].name; i++) {
        tc_nearest_offer(&nearest, tc_hf_activations[i].name);
    }
    tc_hf_beyond_rows(builder, "%s%s is \"%.60s\", which is not a built-in activation%s", spec->place, key,
                      name, tc_nearest_hint(&nearest).text);
    return 0;
}

static int64_t read_value(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_entry *entry,
                          const char *key, const json_t *value) {
    tc_hf_setting setting = entry->setting;
    if (setting < FIRST_SWITCH) {
        return read_size(builder, spec, setting, key, value);
    }
    if (json_is_null(value)) {
        return setting >= FIRST_NAMED || setting == CLASSIFIER_DROPOUT ? entry->value : 0;
    }
    if (setting == ACTIVATION) {
        return read_activation(builder, spec, key, value);
    }
    if (setting == GATED && json_is_string(value)) {
        return tc_starts_with(json_string_value(value), gated_prefix);
    }
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (setting >= FIRST_RATE && setting < FIRST_NAMED) {
        if (number < 0 || (number > 1 && setting != LOGIT_CAP)) {
            refuse_value(builder, spec, key, value, setting == LOGIT_CAP ? "positive" : "a rate from 0 to 1");
        }
    } else if (!json_is_boolean(value) && number != 0 && number != 1) {
        refuse_value(builder, spec, key, value, "true or false");
    }
    return json_is_true(value) || number > 0;
}

static void read_list(tc_builder *builder, tc_hf_spec *spec, const tc_hf_entry *entry) {
    tc_hf_key key;
    const json_t *value = tc_hf_lookup(&key, spec->config, entry->keys);
    json_t *usual = NULL;
    if ((!value || json_is_null(value)) && entry->usual) {
        tc_builder_allocated(builder, tc_json_parse(&usual, entry->usual, key.text, 1, NULL) == TC_OK);
        value = usual;
    }
    if (!value || json_is_null(value) || (entry->setting == FFN_WIDTHS && json_is_number(value))) {
        return;
    }
    size_t count = json_array_size(value);
    int64_t *items = tc_arena_alloc(&builder->graph->arena, count + 1, sizeof *items);
    tc_builder_allocated(builder, items != NULL);
    bool valid = items && json_is_array(value) && count <= TC_HF_MOST_LAYERS;
    for (size_t i = 0; valid && i < count; i++) {
        const json_t *item = json_array_get(value, i);
        double number = json_is_number(item) ? json_number_value(item) : -1;
        valid = number >= 0 && number <= TC_HF_MOST_SIZE && number == floor(number);
        items[i] = valid ? (int64_t)number : 0;
    }
    if (valid) {
        spec->lists[entry->setting - FIRST_LIST] = items;
        spec->of[entry->setting] = (int64_t)count;
    } else {
        refuse_value(builder, spec, key.text, value, "a list of whole numbers from 0 to 1e9");
    }
    json_decref(usual);
}

static void list_default(tc_text *list, const tc_hf_entry *entry, const char *key) {
    tc_hf_setting setting = entry->setting;
    bool rarely_used = setting == LABELS || setting == PIXEL_STRIDE || setting == AUDIO_PROJECTION ||
                       setting == WINDOW_FROM || setting == WINDOW_UNTIL;
    if (setting == TIED) {
        tc_text_printf(list, ", tie_word_embeddings %s", entry->value ? "true" : "false");
    } else if (setting < FIRST_SWITCH && entry->value > 0 && !rarely_used) {
        tc_text_printf(list, ", %s %lld", key, (long long)entry->value);
    }
}

static void read_settings(tc_builder *builder, tc_hf_spec *spec, const tc_hf_entry *entries) {
    tc_text defaults = {0};
    bool sizeless = false;
    for (int i = 1; i < SETTING_COUNT; i++) {
        spec->of[i] = entries[i].value;
        if (!*entries[i].keys) {
            continue;
        }
        if (i >= FIRST_LIST) {
            read_list(builder, spec, &entries[i]);
            continue;
        }
        tc_hf_key key;
        const json_t *value = tc_hf_lookup(&key, spec->config, entries[i].keys);
        if (i == FFN_WIDTH && json_is_array(value) && *entries[FFN_WIDTHS].keys) {
            continue;
        }
        sizeless = sizeless || (!value && (i == WIDTH || i == LAYERS) && !*spec->place);
        if (value) {
            spec->of[i] = read_value(builder, spec, &entries[i], key.text, value);
        } else {
            list_default(&defaults, &entries[i], key.text);
        }
    }
    if (defaults.length > 0) {
        tc_note_as(builder->graph->notes, sizeless ? TC_NOTE_CAUTION : TC_NOTE_DETAIL, NULL,
                   "The %s family's defaults fill in the config:%s.", spec->family->name,
                   tc_text_string(&defaults) + 1);
    }
    tc_text_free(&defaults);
}

tc_hf_key tc_hf_spec_key(const tc_hf_spec *spec, tc_hf_setting setting) {
    tc_hf_entry entries[SETTING_COUNT];
    tc_hf_key key;
    tc_hf_family_entries(entries, spec->family);
    tc_hf_lookup(&key, spec->config, entries[setting].keys);
    return key;
}

static void require_divides(tc_builder *builder, const tc_hf_spec *spec, tc_hf_setting part,
                            tc_hf_setting whole) {
    const int64_t *of = spec->of;
    if (of[part] > 0 && of[whole] % of[part] != 0) {
        tc_builder_fail(builder,
                        "%s%s is %lld, which does not divide %s, %lld; the nearest that does is %lld",
                        spec->place, tc_hf_spec_key(spec, part).text, (long long)of[part],
                        tc_hf_spec_key(spec, whole).text, (long long)of[whole],
                        (long long)tc_nearest_divisor(of[whole], of[part]));
    }
}

static void require_within(tc_builder *builder, const tc_hf_spec *spec, tc_hf_setting part,
                           tc_hf_setting whole) {
    if (spec->of[whole] > 0 && spec->of[part] > spec->of[whole]) {
        tc_builder_fail(builder, "%s%s is %lld; the most is %s, %lld", spec->place,
                        tc_hf_spec_key(spec, part).text, (long long)spec->of[part],
                        tc_hf_spec_key(spec, whole).text, (long long)spec->of[whole]);
    }
}

static void check_sizes(tc_builder *builder, const tc_hf_spec *spec) {
    if (!spec->of[HEAD_WIDTH] && spec->of[UNEVEN_HEADS]) {
        require_within(builder, spec, HEADS, WIDTH);
    } else if (!spec->of[HEAD_WIDTH] && !spec->of[LATENT_KV]) {
        require_divides(builder, spec, HEADS, WIDTH);
        require_divides(builder, spec, DECODER_HEADS, WIDTH);
    }
    require_divides(builder, spec, KV_HEADS, HEADS);
    require_divides(builder, spec, FULL_KV_HEADS, HEADS);
    require_divides(builder, spec, SCAN_KEY_HEADS, SCAN_HEADS);
    require_within(builder, spec, SHARED_KV_LAYERS, LAYERS);
    require_within(builder, spec, EXPERTS_A_TOKEN, EXPERTS);
    if (spec->of[EXPERTS] && !spec->of[EXPERTS_A_TOKEN]) {
        tc_builder_fail(builder, "the config has experts but no %s%s; give the number that each token visits",
                        spec->place, tc_hf_spec_key(spec, EXPERTS_A_TOKEN).text);
    }
    require_within(builder, spec, LAYER_GROUPS, LAYERS);
    require_within(builder, spec, PATCH_SIZE, IMAGE_SIZE);
}

static void fill(int64_t *size, int64_t otherwise) {
    *size = *size ? *size : otherwise;
}

static void derive_sizes(int64_t *of) {
    fill(&of[KV_HEADS], of[HEADS]);
    fill(&of[HEAD_WIDTH], of[LATENT_PLAIN_WIDTH] + of[LATENT_ROTARY_WIDTH]);
    fill(&of[HEAD_WIDTH], of[WIDTH] / of[HEADS]);
    fill(&of[VALUE_WIDTH], of[HEAD_WIDTH]);
    fill(&of[FFN_WIDTH], of[FFN_RATIO] * of[WIDTH]);
    fill(&of[EMBEDDING_WIDTH], of[WIDTH]);
    fill(&of[POOLER_WIDTH], of[WIDTH]);
    fill(&of[EXPERT_WIDTH], of[FFN_WIDTH]);
    fill(&of[SHARED_EXPERT_WIDTH], of[SHARED_EXPERTS] * of[EXPERT_WIDTH]);
    fill(&of[PARALLEL_NORMS], of[GROUPED_QUERY] ? 2 : 1);
    fill(&of[SPARSE_STEP], 1);
    fill(&of[SCAN_WIDTH], of[EXPANSION] ? of[EXPANSION] * of[WIDTH] : of[SCAN_HEADS] * of[SCAN_HEAD_WIDTH]);
    of[CAUSAL] = of[CAUSAL] && !of[BIDIRECTIONAL];
    of[ROTARY] = of[ROTARY] && !of[ALIBI];
    of[WINDOW] = of[USE_WINDOW] ? of[WINDOW] : 0;
}

bool tc_hf_spec_read(tc_hf_spec *out, tc_builder *builder, const tc_hf_family *family, const json_t *config,
                     const char *place) {
    tc_hf_entry entries[SETTING_COUNT];
    tc_hf_family_entries(entries, family);
    *out = (tc_hf_spec){family, family->names, config, place};
    read_settings(builder, out, entries);
    tc_hf_check_unread_keys(builder, out, entries);
    if (out->of[MULTI_QUERY] && !out->of[GROUPED_QUERY]) {
        out->of[KV_HEADS] = 1;
    }
    if (builder->status == TC_OK && family->derive) {
        family->derive(builder, out);
    }
    if (builder->status == TC_OK && family->form < TC_HF_IMAGE_TEXT) {
        check_sizes(builder, out);
        derive_sizes(out->of);
    }
    return builder->status == TC_OK;
}

tc_hf_spec tc_hf_spec_decoder(const tc_hf_spec *spec) {
    tc_hf_spec decoder = *spec;
    int64_t *of = decoder.of;
    of[LAYERS] = of[DECODER_LAYERS] ? of[DECODER_LAYERS] : of[LAYERS];
    of[FFN_WIDTH] = of[DECODER_FFN_WIDTH] ? of[DECODER_FFN_WIDTH] : of[FFN_WIDTH];
    of[POSITIONS] = of[DECODER_POSITIONS] ? of[DECODER_POSITIONS] : of[POSITIONS];
    if (of[DECODER_HEADS]) {
        of[HEADS] = of[KV_HEADS] = of[DECODER_HEADS];
        of[HEAD_WIDTH] = of[VALUE_WIDTH] = of[WIDTH] / of[HEADS];
    }
    of[CAUSAL] = true;
    of[FIXED_POSITIONS] = false;
    return decoder;
}
