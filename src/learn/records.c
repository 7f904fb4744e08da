#include "learn/records.h"

#include "base/units.h"

#include <math.h>
#include <string.h>

static bool has_tag(const json_t *line, const char *tag) {
    const json_t *tags = json_object_get(line, "tags");
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *text = json_string_value(json_array_get(tags, i));
        if (text && strcmp(text, tag) == 0) {
            return true;
        }
    }
    return false;
}

void tc_record_state_tags(json_t *line) {
    static const struct {
        const char *tag, *key;
    } settings[] = {{"apex-O2", "half_weights"},        {"fp8-weights", "fp8_weights"},
                    {"fp8-attention", "fp8_attention"}, {"activation-offload", "offload_activations"},
                    {"deepep", "expert_overlap"},       {"expert-overlap", "expert_overlap"}};
    json_t *job = json_object_get(line, "job");
    for (size_t i = 0; i < TC_COUNT_OF(settings); i++) {
        if (has_tag(line, settings[i].tag) && !json_object_get(job, settings[i].key)) {
            json_object_set_new(job, settings[i].key, json_true());
        }
    }
}

static tc_status read_figure(double *out, const json_t *measured, const char *key, tc_error *err) {
    const json_t *value = json_object_get(measured, key);
    *out = json_is_number(value) ? json_number_value(value) : NAN;
    if (value && !json_is_null(value) && !(*out > 0)) {
        return tc_bad_input(err, "measured.%s must be a positive number, or null", key);
    }
    return TC_OK;
}

static tc_status read_time(tc_record *record, const json_t *measured, tc_error *err) {
    static const struct {
        const char *key;
        tc_timed timed;
    } keys[] = {{"step_s", TC_TIMED_STEP},
                {"forward_s", TC_TIMED_STEP},
                {"total_s", TC_TIMED_RUN},
                {"gpu_hours", TC_TIMED_DEVICE_HOURS}};
    record->time = NAN;
    for (size_t i = 0; i < TC_COUNT_OF(keys) && isnan(record->time); i++) {
        TC_TRY(read_figure(&record->time, measured, keys[i].key, err));
        record->timed = keys[i].timed;
        record->scenario.harness.forward_only = strcmp(keys[i].key, "forward_s") == 0;
    }
    return TC_OK;
}

tc_status tc_record_parse(tc_record *record, const json_t *line, tc_error *err) {
    static const char *const kinds[] = {"allocated", "reserved", "device", NULL};
    const json_t *measured = json_object_get(line, "measured"), *job = json_object_get(line, "job");
    if (!json_is_object(measured) || !json_is_object(job)) {
        return tc_bad_input(err, "a record needs the objects \"job\" and \"measured\"");
    }
    tc_harness *harness = &record->scenario.harness;
    *harness =
        (tc_harness){has_tag(line, "kernel"), has_tag(line, "input-gradient"), has_tag(line, "skip-input")};
    TC_TRY(read_time(record, measured, err));
    TC_TRY(read_figure(&record->memory_bytes, measured, "memory_bytes", err));
    const char *kind = tc_json_get_string(measured, "memory_kind");
    int index = kind ? tc_choice_index(kinds, kind) : -1;
    if (index < 0 && !isnan(record->memory_bytes)) {
        return tc_bad_input(err, "measured.memory_kind must be allocated, reserved or device");
    }
    record->memory_kind = index < 0 ? TC_WHOLE_DEVICE : (tc_memory_kind)index;
    record->id = tc_json_get_string(line, "id");

    record->extrapolated = has_tag(line, "extrapolated");
    record->out_of_memory = tc_json_get_switch(measured, "oom");
    bool stepped = !isnan(record->time) && record->timed == TC_TIMED_STEP;
    record->ran = (stepped || !isnan(record->memory_bytes)) && !record->out_of_memory &&
                  !record->extrapolated && !harness->kernels_only;
    return TC_OK;
}

static tc_scenario scenario_under(const tc_record *record, const tc_calibration *calibration) {
    tc_scenario scenario = record->scenario;
    if (calibration) {
        scenario.calibration = calibration;
        scenario.correction = (tc_correction){0};
    }
    return scenario;
}

tc_status tc_record_time(tc_outcome *outcome, const tc_record *record, const tc_calibration *calibration,
                         tc_error *err) {
    if (!record->scenario.graph) {
        *outcome = record->fixed;
        return TC_OK;
    }
    tc_scenario scenario = scenario_under(record, calibration);
    const tc_time *time = &outcome->detail;
    TC_TRY(tc_forecast_time(&outcome->detail, &scenario, err));
    outcome->time = record->timed == TC_TIMED_STEP ? time->step_s
                    : record->timed == TC_TIMED_RUN
                        ? time->total_s
                        : time->total_s * (double)scenario.job.devices / TC_HOUR_S;
    outcome->time_low = outcome->time * time->step_s_low / time->step_s;
    outcome->time_high = outcome->time * time->step_s_high / time->step_s;
    return TC_OK;
}

tc_status tc_record_memory(tc_outcome *outcome, const tc_record *record, const tc_calibration *calibration,
                           tc_error *err) {
    outcome->memory_bytes = outcome->fullness = NAN;
    if (!record->scenario.graph) {
        return TC_OK;
    }
    tc_scenario scenario = scenario_under(record, calibration);
    tc_memory memory;
    TC_TRY(tc_forecast_memory(&memory, &scenario, err));
    const double kinds[] = {memory.allocated_bytes, memory.reserved_bytes, memory.device_bytes};
    outcome->memory_bytes = kinds[record->memory_kind];
    outcome->fullness = memory.needed_bytes / memory.capacity_bytes;
    return TC_OK;
}
