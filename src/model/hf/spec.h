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
} tc_hf_spec;

/* Reads and checks every setting, works out those that follow from others, and notes the defaults. False if
 * the builder has failed. */
bool tc_hf_spec_read(tc_hf_spec *out, tc_builder *builder, const tc_hf_family *family, const json_t *config,
                     const char *place);

/* The key under which the config holds a setting, or would. */
tc_hf_key tc_hf_spec_key(const tc_hf_spec *spec, tc_hf_setting setting);

/* Refuses the keys that would change the architecture and that the family's row does not read, and notes
 * those that only change how it is trained. */
void tc_hf_check_unread_keys(tc_builder *builder, const tc_hf_spec *spec, const tc_hf_entry *entries);

/* The same transformer with its decoder's sizes. */
tc_hf_spec tc_hf_spec_decoder(const tc_hf_spec *spec);

#endif
