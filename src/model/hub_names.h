/* The built-in models' names on the Hugging Face hub. */
#ifndef TC_MODEL_HUB_NAMES_H
#define TC_MODEL_HUB_NAMES_H

#include "base/json.h"

/* A new object: for each built-in model, {hub_names, family}, of which it may have neither. */
json_t *tc_builtin_models(void);

/* Adds those of data/hf-models.jsonl to such an object. */
void tc_hf_builtin_describe(json_t *models);

/* Whether `name` is the model `original` of the hub, or a copy with the same sizes. */
bool tc_is_hub_copy(const char *name, const char *original);

/* Like tc_builtin_of_hub_name, in data/hf-models.jsonl alone. */
bool tc_hf_builtin_of_hub_name(tc_text *out, const char *hub_name);

#endif
