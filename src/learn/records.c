#include "learn/records.h"

#include "base/csv.h"
#include "base/units.h"
#include "cost/interval.h"
#include "cost/memory.h"
#include "cost/timeline.h"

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

const char *const tc_job_kind_names[] = {
    "fine_tuning", "image_models", "pre_training", "amd", "tpu_and_apple", "gaudi", NULL};

tc_job_kind tc_kind_of_job(const tc_records *records, const tc_record *record) {
    const tc_record_source *source = &records->sources[record->source];
    const tc_scenario *scenario = &record->scenario;
    if (!scenario->graph || scenario->harness.kernels_only || (source->described && !source->whole_steps)) {
        return TC_NO_KIND;
    }
    switch (scenario->device->vendor) {
    case TC_VENDOR_NVIDIA:
        break;
    case TC_VENDOR_AMD:
        return TC_ON_AMD;
    case TC_VENDOR_GOOGLE:
    case TC_VENDOR_APPLE:
        return TC_ON_TPU_OR_APPLE;
    default:
        return scenario->device->vendor == TC_VENDOR_INTEL ? TC_ON_GAUDI : TC_NO_KIND;
    }
    if (scenario->graph->tokens == 0 && !source->fine_tunes) {
        return TC_IMAGE_MODELS;
    }
    bool large =
        source->described ? source->pre_trains : scenario->job.devices > scenario->job.devices_per_node;
    return large ? TC_PRE_TRAINING : TC_FINE_TUNING;
}

static const char *cell(const tc_csv *table, size_t row, const char *column) {
    return tc_csv_cell(table, row, tc_csv_column(table, column));
}

static size_t row_of(const tc_csv *table, const char *source) {
    size_t row = 0;
    while (row < table->row_count && strcmp(cell(table, row, "source"), source) != 0) {
        row++;
    }
    return row;
}

static tc_status describe_source(tc_records *records, size_t index, const tc_csv *table, tc_error *err) {
    tc_record_source *source = &records->sources[index];
    size_t row = row_of(table, source->name);
    source->team = index;
    if (row == table->row_count) {
        return TC_OK;
    }
    for (size_t earlier = index; earlier-- > 0;) {
        size_t other = row_of(table, records->sources[earlier].name);
        bool same =
            other < table->row_count && strcmp(cell(table, other, "team"), cell(table, row, "team")) == 0;
        source->team = same ? earlier : source->team;
    }
    const char *suites = cell(table, row, "suites");
    source->described = true;
    source->single_node = strstr(suites, "single_node") != NULL;
    source->language = strstr(suites, "language_models") != NULL;
    source->fine_tunes = strstr(suites, "fine_tuning") != NULL;
    source->pre_trains = strstr(suites, "pre_training") != NULL;
    source->whole_steps = source->fine_tunes || source->pre_trains || strstr(suites, "image_models");
    return tc_csv_number(&source->time_weight, table, row, tc_csv_column(table, "time_weight"), err);
}

tc_status tc_describe_sources(tc_records *records, tc_error *err) {
    static const char *const columns[] = {"source", "team", "time_weight", "suites", NULL};
    tc_csv table;
    tc_status status = tc_csv_read_data(&table, "sources.csv", columns, err);
    for (size_t i = 0; status == TC_OK && i < records->source_count; i++) {
        status = describe_source(records, i, &table, err);
    }
    tc_csv_free(&table);
    return status;
}

static tc_scenario scenario_under(const tc_record *record, const tc_calibration *calibration) {
    tc_scenario scenario = record->scenario;
    if (calibration) {
        scenario.calibration = calibration;
        scenario.correction = (tc_correction){0};
    }
    return scenario;
}

tc_status tc_record_time(tc_outcome *outcome, const tc_record *record, const tc_step *step,
                         const tc_calibration *calibration, tc_error *err) {
    if (!record->scenario.graph) {
        *outcome = record->fixed;
        return TC_OK;
    }
    tc_scenario scenario = scenario_under(record, calibration);
    const tc_time *time = &outcome->detail;
    if (step) {
        tc_cost_time(&outcome->detail, NULL, step, &scenario);
    } else {
        TC_TRY(tc_forecast_time(&outcome->detail, &scenario, err));
    }
    outcome->time = record->timed == TC_TIMED_STEP ? time->step_s
                    : record->timed == TC_TIMED_RUN
                        ? time->total_s
                        : time->total_s * (double)scenario.job.devices / TC_HOUR_S;
    outcome->time_low = outcome->time * time->step_s_low / time->step_s;
    outcome->time_high = outcome->time * time->step_s_high / time->step_s;
    return TC_OK;
}

tc_status tc_record_memory(tc_outcome *outcome, const tc_record *record, const tc_step *step,
                           const tc_calibration *calibration, tc_error *err) {
    outcome->memory_bytes = outcome->fullness = NAN;
    if (!record->scenario.graph) {
        return TC_OK;
    }
    tc_scenario scenario = scenario_under(record, calibration);
    tc_memory memory;
    if (step) {
        tc_cost_memory(&memory, step, &scenario);
    } else {
        TC_TRY(tc_forecast_memory(&memory, &scenario, err));
    }
    outcome->memory_spread = log(memory.needed_bytes_high / memory.needed_bytes) / TC_NORMAL_P90;
    const double kinds[] = {memory.allocated_bytes, memory.reserved_bytes, memory.device_bytes};
    outcome->memory_bytes = kinds[record->memory_kind];
    outcome->fullness = memory.needed_bytes / memory.capacity_bytes;
    return TC_OK;
}
