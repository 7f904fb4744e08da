/* What SkyPilot calls our devices, and what it can do in each cloud. */
#ifndef TC_HARDWARE_SKYPILOT_NAMES_H
#define TC_HARDWARE_SKYPILOT_NAMES_H

#include "base/text.h"

#define TC_FAST_NETWORK_GBPS 400 /* from here on, clouds need their special fabric switched on */

typedef struct tc_sky_cloud {
    const char *name;
    bool one_machine; /* it cannot start several as one cluster */
    bool unlisted;    /* its machines are the user's own, so there is no public catalog */
    bool names_known; /* our names for its accelerators were checked against its catalog */
} tc_sky_cloud;

extern const tc_sky_cloud tc_skypilot_clouds[]; /* ends with a NULL name */

/* Whether `network_tier: best` works on such machines; elsewhere that key leaves nothing to launch. */
bool tc_skypilot_takes_tier(const char *cloud, const char *instance, const char *accelerator, double count);

/* What SkyPilot gets out of a machine's network of `gbps` as it is set up by default. NaN if not known. */
double tc_skypilot_network_gbps(const char *cloud, const char *instance, double gbps);

/* NULL for NULL, and for a cloud that SkyPilot does not have. */
const tc_sky_cloud *tc_skypilot_cloud(const char *name);

/* Appends the accelerator's name for one of our devices' names. `cloud` and `instance` may be NULL. */
tc_status tc_skypilot_accelerator(tc_text *out, const char *device, const char *cloud, const char *instance,
                                  tc_error *err);

#endif
