#include "api/pretrained.h"

static bool claims(const char *name) {
    return tc_starts_with(name, TC_HUB_PREFIX);
}

const tc_source tc_source_hub = {claims, tc_model_from_hub};
