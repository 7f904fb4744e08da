/* The built-in models' names on the Hugging Face hub. */
#ifndef TC_MODEL_HUB_NAMES_H
#define TC_MODEL_HUB_NAMES_H

#include "base/json.h"

/* A new object: for each built-in model, {hub_names, family}, of which it may have neither. */
json_t *tc_builtin_models(void);

/* Adds those of data/hf-models.jsonl to such an object. */
void tc_hf_builtin_describe(json_t *models);

#endif
