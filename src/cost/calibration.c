#include "cost/calibration.h"

#include "base/data.h"

#include <stdio.h>
#include <stdlib.h>

enum { FORMAT_VERSION = 1 };

const tc_coefficient tc_coefficients[TC_COEFFICIENT_COUNT] = {
#define X(name, group, prior, spread, meaning) {#name, TC_GROUP_##group, prior, spread, meaning},
#include "cost/coefficients.def"
#undef X
};

void tc_calibration_priors(tc_calibration *out) {
    for (size_t i = 0; i < TC_COEFFICIENT_COUNT; i++) {
        out->values[i] = tc_coefficients[i].prior;
    }
}

tc_status tc_calibration_apply(tc_calibration *calibration, const json_t *file, const char *name,
                               tc_error *err) {
    const json_t *values = json_object_get(file, "coefficients");
    double version = tc_json_get_number(file, "version");
    if (version > FORMAT_VERSION) {
        return tc_bad_input(
            err, "%s: this calibration has format %g, and this release reads %d; upgrade traincast", name,
            version, FORMAT_VERSION);
    }
    if (version != FORMAT_VERSION || !json_is_object(values)) {
        return tc_bad_input(err, "%s: a calibration needs \"version\" and \"coefficients\"; fit it again",
                            name);
    }
    tc_calibration changed = *calibration;
    for (size_t i = 0; i < TC_COEFFICIENT_COUNT; i++) {
        const json_t *value = json_object_get(values, tc_coefficients[i].name);
        if (value && json_number_value(value) <= 0) {
            return tc_bad_input(err, "%s: %s must be a positive number, such as %g", name,
                                tc_coefficients[i].name, tc_coefficients[i].prior);
        }
        changed.values[i] = value ? json_number_value(value) : changed.values[i];
    }
    *calibration = changed;
    return TC_OK;
}

tc_status tc_calibration_shipped(tc_calibration *out, tc_error *err) {
    static const char *const names[] = {"calibration.json", "cpu-calibration.json"};
    tc_calibration_priors(out);
    for (size_t i = 0; i < TC_COUNT_OF(names); i++) {
        if (tc_data_exists(names[i])) {
            json_t *file;
            TC_TRY(tc_json_read_data(&file, names[i], err));
            tc_status status = tc_calibration_apply(out, file, names[i], err);
            json_decref(file);
            TC_TRY(status);
        }
    }
    return TC_OK;
}

json_t *tc_calibration_to_json(const tc_calibration *calibration, unsigned groups) {
    json_t *values = json_object();
    for (size_t i = 0; i < TC_COEFFICIENT_COUNT; i++) {
        if (tc_coefficients[i].group & groups) {
            char digits[32];
            snprintf(digits, sizeof digits, "%.4g", calibration->values[i]);
            tc_json_set_number(values, tc_coefficients[i].name, strtod(digits, NULL));
        }
    }
    return json_pack("{siso}", "version", FORMAT_VERSION, "coefficients", values);
}
