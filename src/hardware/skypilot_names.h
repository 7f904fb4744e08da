/* What SkyPilot calls our devices, and what it can do in each cloud. */
#ifndef TC_HARDWARE_SKYPILOT_NAMES_H
#define TC_HARDWARE_SKYPILOT_NAMES_H

#include "base/text.h"

typedef struct tc_sky_cloud {
    const char *name;
    bool one_machine;  /* it cannot start several as one cluster */
    bool network_tier; /* it takes `network_tier: best`; elsewhere that key leaves nothing to launch */
    bool names_known;  /* our names for its accelerators were checked against its catalog */
} tc_sky_cloud;

/* NULL for NULL, and for a cloud that SkyPilot does not have. */
const tc_sky_cloud *tc_skypilot_cloud(const char *name);

/* Appends the accelerator's name for one of our devices' names. `cloud` and `instance` may be NULL. */
tc_status tc_skypilot_accelerator(tc_text *out, const char *device, const char *cloud, const char *instance,
                                  tc_error *err);

#endif
