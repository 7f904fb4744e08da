/* A diffusers pipeline is its model_index.json, with its parts' configs beside it or under "parts". */
#ifndef TC_MODEL_DIFFUSION_PIPELINE_H
#define TC_MODEL_DIFFUSION_PIPELINE_H

#include "base/json.h"

#define TC_PIPELINE_FILE "model_index.json"

/* Whether this entry of the index is a network that takes part in training, and so has a config.json. */
bool tc_pipeline_needs(const char *name, const json_t *entry);

#endif
