#include "learn/fit_request.h"

#include "hardware/catalog.h"
#include "store/machine.h"
#include "learn/samples.h"
#include "store/opened.h"
#include "base/outputs.h"
#include "learn/fit_summary.h"

#include <string.h>

const tc_field tc_features_option[] = {
    {{"features", "NAME", "ops (the default) adjusts the physical model; the others train a perceptron",
      tc_encoding_names},
     TC_FIELD_CHOICE},
    {{0}}};

static tc_encoding encoding_of(const tc_call *call) {
    const char *name = tc_call_text(call, "features");
    return name ? (tc_encoding)tc_choice_index(tc_encoding_names, name) : TC_ENCODING_OPS;
}

static tc_status save(tc_call *call, const tc_sample_set *set, const tc_fit *fit, tc_error *err) {
    tc_store *store;
    TC_TRY(tc_session_store(&store, call->session, err));
    if (!fit) {
        return tc_store_save_fit(store, set->subject.text, NULL, err);
    }
    json_t *old;
    TC_TRY(tc_store_load_fit(&old, store, set->subject.text, err));
    json_t *stored = tc_fit_to_json(fit);
    tc_status status = !stored ? tc_no_memory(err)
                       : tc_json_get_number(old, "version") > tc_json_get_number(stored, "version")
                           ? tc_bad_input(err,
                                          "the stored fit for %s is from a newer traincast; upgrade, or drop "
                                          "it with `traincast fit --forget`",
                                          set->device)
                           : tc_store_save_fit(store, set->subject.text, stored, err);
    json_decref(old);
    json_decref(stored);
    return status;
}

static json_t *name_set(const tc_sample_set *set) {
    return json_pack("{so sb ss}", "device", tc_json_string(set->device), "local", set->local, "framework",
                     tc_starts_with(set->subject.text, "keras") ? "keras" : "pytorch");
}

static json_t *name_outliers(tc_session *session, const tc_sample_set *set) {
    enum { MOST_WARNINGS = 5 };
    json_t *rows = json_array();
    for (size_t i = 0; i < set->outliers; i++) {
        const tc_sample *sample = &set->samples[set->count + i];
        json_array_append_new(
            rows, json_pack("{so sf}", "id", tc_json_string(sample->id), "step_s", sample->step_s));
        if (i < MOST_WARNINGS) {
            tc_session_warn(session,
                            "record %s is left out: its step of %s is far from those of like records of %s",
                            sample->id, tc_format_duration(sample->step_s).text, set->device);
        }
    }
    if (set->outliers > MOST_WARNINGS) {
        tc_session_warn(session, "so are %zu more, which --json lists", set->outliers - MOST_WARNINGS);
    }
    return rows;
}

static tc_status fit_set(json_t *fits, tc_call *call, tc_sample_set *set, tc_error *err) {
    if (tc_call_switch(call, "forget")) {
        json_array_append_new(fits, name_set(set));
        return save(call, set, NULL, err);
    }
    tc_fit fit;
    tc_progress traced = {0}, *progress = tc_call_option(call, "html") ? &traced : NULL;
    tc_session_progress(call->session, "fitting %zu records of %s", set->count, set->device);
    TC_TRY(tc_fit_samples(&fit, set->samples, set->count, encoding_of(call), progress, err));
    json_t *summary = name_set(set);
    json_object_update_new(summary, tc_fit_summary(&fit, set->samples, set->count, progress));
    json_object_set_new(summary, "outliers", name_outliers(call->session, set));
    tc_json_set_number(summary, "busy_records", (double)fit.busy_records);
    tc_json_set_number(summary, "busy_slowdown", set->busy_slowdown);
    tc_status status = json_array_append_new(fits, summary) != 0 ? tc_no_memory(err)
                       : tc_call_switch(call, "dry_run")         ? TC_OK
                                                                 : save(call, set, &fit, err);
    tc_fit_free(&fit);
    return status;
}

static tc_status export_features(const tc_call *call, const tc_sample_set *set, tc_error *err) {
    const char *path = tc_call_text(call, "export");
    if (!path || tc_call_switch(call, "forget")) {
        return TC_OK;
    }
    tc_text table = {0};
    tc_write_features(&table, set->samples, set->count, encoding_of(call));
    tc_status status =
        table.failed ? tc_no_memory(err) : tc_output_write(call, "export", table.data, table.length, err);
    tc_text_free(&table);
    return status;
}

static tc_status fit_sets(json_t *fits, tc_call *call, tc_samples *samples, tc_error *err) {
    const char *asked = tc_call_text(call, "device");
    const tc_device *device = NULL;
    if (asked && !tc_is_local_name(asked)) {
        TC_TRY(tc_session_device_named(&device, call->session, asked, NULL, err));
    }
    TC_TRY(tc_output_check(call, "export", err));
    TC_TRY(tc_samples_load(samples, err));
    for (size_t i = 0; i < samples->set_count; i++) {
        tc_sample_set *set = &samples->sets[i];
        if (!asked || (device ? !set->local && strcmp(set->device, device->name) == 0 : set->local)) {
            TC_TRY(fit_set(fits, call, set, err));
            TC_TRY(json_array_size(fits) == 1 ? export_features(call, set, err) : TC_OK);
        }
    }
    if (json_array_size(fits) > 0) {
        return TC_OK;
    }
    return tc_bad_input(
        err, "the store has no timed job of %s to fit; run `traincast calibrate`, or `traincast measure`%s",
        device ? device->name : "this hardware",
        samples->elsewhere > 0 ? "; --hardware KEY fits the records that it has of another machine" : "");
}

tc_status tc_call_fit(json_t **out, tc_call *call, tc_error *err) {
    const char *framework = tc_call_text(call, "framework");
    tc_samples samples = {.session = call->session,
                          .hardware = tc_call_text(call, "hardware"),
                          .framework = !framework                          ? 0
                                       : strcmp(framework, "pytorch") == 0 ? TC_PYTORCH
                                                                           : TC_KERAS};
    json_t *fits = json_array();
    tc_status status = fits ? fit_sets(fits, call, &samples, err) : tc_no_memory(err);
    tc_samples_free(&samples);
    if (status == TC_OK) {
        bool forgotten = tc_call_switch(call, "forget");
        *out = json_pack(
            "{sO? sO? ss sb sb sO}", "median_error", tc_json_at(fits, "0.median_error"), "records",
            tc_json_at(fits, "0.records"), "features", tc_encoding_names[encoding_of(call)], "saved",
            !forgotten && !tc_call_switch(call, "dry_run"), "forgotten", forgotten, "fits", fits);
    }
    json_decref(fits);
    return status;
}
