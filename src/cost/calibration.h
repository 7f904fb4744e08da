/* The named coefficients of the forecast. */
#ifndef TC_COST_CALIBRATION_H
#define TC_COST_CALIBRATION_H

#include "base/json.h"

enum {
#define X(name, group, prior, spread, meaning) TC_COEFFICIENT_##name,
#include "cost/coefficients.def"
#undef X
    TC_COEFFICIENT_COUNT
};

typedef union tc_calibration {
    struct {
#define X(name, group, prior, spread, meaning) double name;
#include "cost/coefficients.def"
#undef X
    };
    double values[TC_COEFFICIENT_COUNT];
} tc_calibration;

/* Bits, so that several can be asked for. */
typedef enum {
    TC_GROUP_TIME = 1,
    TC_GROUP_MEMORY = 2,
    TC_GROUP_INTERVAL = 4,
    TC_GROUP_CPU = 8,
    TC_GROUP_ASSUMED = 16
} tc_coefficient_group;

typedef struct tc_coefficient {
    const char *name;
    tc_coefficient_group group;
    double prior, spread;
    const char *meaning;
} tc_coefficient;

extern const tc_coefficient tc_coefficients[TC_COEFFICIENT_COUNT];

void tc_calibration_priors(tc_calibration *out);

/* The priors, overlaid with data/calibration.json and data/cpu-calibration.json. */
tc_status tc_calibration_shipped(tc_calibration *out, tc_error *err);

/* Overlays {"version": 1, "coefficients": {NAME: VALUE}}. What the file lacks stays as it is, and a
 * coefficient that this release no longer has is passed over, so that stored calibrations keep opening. */
tc_status tc_calibration_apply(tc_calibration *calibration, const json_t *file, const char *name,
                               tc_error *err);

/* That form, with the coefficients of `groups` to four significant digits. */
json_t *tc_calibration_to_json(const tc_calibration *calibration, unsigned groups);

#endif
