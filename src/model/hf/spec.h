/* One transformer's settings: a family's row, filled in from a config. */
#ifndef TC_MODEL_HF_SPEC_H
#define TC_MODEL_HF_SPEC_H

#include "model/builder.h"
#include "model/hf/family.h"

enum { TC_HF_MOST_SIZE = 1000000000, TC_HF_MOST_LAYERS = 100000 };

typedef struct tc_hf_spec {
    const tc_hf_family *family;
    const tc_hf_names *names;
    const json_t *config;
    const char *place; /* before keys in messages: "" or "text_config." */
    int64_t of[SETTING_COUNT];
    const int64_t *lists[FIRST_TRAIT - FIRST_LIST]; /* in the graph's arena */
} tc_hf_spec;

/* Reads and checks every setting, works out those that follow from others, and notes the defaults. False if
 * the builder has failed. */
bool tc_hf_spec_read(tc_hf_spec *out, tc_builder *builder, const tc_hf_family *family, const json_t *config,
                     const char *place);

/* A list's items, or NULL if there is no such list. */
static inline const int64_t *tc_hf_list(const tc_hf_spec *spec, tc_hf_setting setting) {
    return spec->lists[setting - FIRST_LIST];
}

/* Fails, as a config that the rows do not cover but its own library could build. Returns TC_NO_OP. */
#define tc_hf_beyond_rows(builder, ...)                                                                      \
    ((builder)->needs_trace |= (builder)->status == TC_OK, tc_builder_fail((builder), __VA_ARGS__))

/* The key under which the config holds a setting, or would. */
tc_hf_key tc_hf_spec_key(const tc_hf_spec *spec, tc_hf_setting setting);

/* Refuses the keys that would change the architecture and that the family's row does not read, and notes
 * those that only change how it is trained. */
void tc_hf_check_unread_keys(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_entry *entries);

/* The same transformer with its decoder's sizes. */
tc_hf_spec tc_hf_spec_decoder(const tc_hf_spec *spec);

#endif
