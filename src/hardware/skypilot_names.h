/* What SkyPilot calls our devices. */
#ifndef TC_HARDWARE_SKYPILOT_NAMES_H
#define TC_HARDWARE_SKYPILOT_NAMES_H

#include "base/text.h"

/* Appends the accelerator's name for one of our devices' names. `cloud` and `instance` may be NULL. */
tc_status tc_skypilot_accelerator(tc_text *out, const char *device, const char *cloud, const char *instance,
                                  tc_error *err);

#endif
