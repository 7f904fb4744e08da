/* One job on several devices. */
#include "hardware/catalog.h"
#include "estimate/estimate.h"
#include "base/exhaustion.h"
#include "base/files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool tc_wants_comparison(const tc_job *job) {
    const char *name = json_string_value(job->device);
    return !job->device || json_is_array(job->device) || (name && strchr(name, ',') && !tc_file_exists(name));
}

static tc_status list_devices(json_t **out, tc_session *session, json_t *given, tc_error *err) {
    static const tc_field list = {{"device"}, TC_FIELD_LIST};
    if (json_array_size(given) > 0) {
        *out = json_incref(given);
        return TC_OK;
    }
    if (given) {
        return tc_field_normalize(out, &list, given, err);
    }
    const tc_device_table *table;
    TC_TRY(tc_session_devices(&table, session, err));
    *out = json_array();
    for (size_t i = 0; i < table->count; i++) {
        json_array_append_new(*out, json_string(table->devices[i].name));
    }
    return TC_OK;
}

/* A device that cannot run the job is left out, with the reason. */
static tc_status add_estimate(json_t *estimates, json_t *left_out, tc_call *call, const tc_scenario *unplaced,
                              json_t *name, tc_error *err) {
    tc_scenario scenario = *unplaced;
    const tc_device *device;
    json_t *notes = json_array(), *estimate = NULL;
    scenario.job.device = name;
    tc_status status = tc_session_device(&device, call->session, name, notes, err);
    if (status == TC_OK && tc_session_place(&scenario, call->session, device, notes, err) != TC_OK) {
        tc_json_set_string(left_out, device->name, err->message);
    } else if (status == TC_OK && (status = tc_estimate_scenario(&estimate, call->session, &scenario,
                                                                 &unplaced->job, notes, err)) == TC_OK) {
        bool wanted = unplaced->job.device || !isnan(tc_json_get_number(estimate, "usd_hour"));
        json_array_append(wanted ? estimates : NULL, estimate);
    }
    json_decref(estimate);
    json_decref(notes);
    return status;
}

static double cost_of(const json_t *estimate) {
    double whole = tc_json_get_number(estimate, "cost_usd");
    double cost = isnan(whole) ? tc_json_get_number(estimate, "usd_hour") /
                                     tc_json_get_number(estimate, "samples_per_s")
                               : whole;
    return isnan(cost) ? INFINITY : cost;
}

/* Those that fit, then those that can be rented as the job assumes, then by cost, speed and name. */
static int better_first(const void *left, const void *right) {
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    const double keys[][2] = {
        {!tc_json_get_switch(a, "fits"), !tc_json_get_switch(b, "fits")},
        {tc_json_get_switch(a, "cost_is_lower_bound"), tc_json_get_switch(b, "cost_is_lower_bound")},
        {cost_of(a), cost_of(b)},
        {-tc_json_get_number(a, "samples_per_s"), -tc_json_get_number(b, "samples_per_s")}};
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        if (keys[i][0] != keys[i][1]) {
            return keys[i][0] < keys[i][1] ? -1 : 1;
        }
    }
    return strcmp(tc_json_get_string(a, "device"), tc_json_get_string(b, "device"));
}

static json_t *sorted(const json_t *estimates) {
    size_t count = json_array_size(estimates);
    json_t **items = tc_calloc(count, sizeof(json_t *)), *array = items ? json_array() : NULL;
    for (size_t i = 0; array && i < count; i++) {
        items[i] = json_array_get(estimates, i);
    }
    if (array) {
        qsort(items, count, sizeof(json_t *), better_first);
    }
    for (size_t i = 0; array && i < count; i++) {
        json_array_append(array, items[i]);
    }
    free(items);
    return array;
}

static bool assumes(const json_t *estimate, const json_t *note) {
    const json_t *notes = json_object_get(estimate, "assumptions");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        if (json_equal(json_array_get(notes, i), note)) {
            return true;
        }
    }
    return false;
}

/* Each assumption once, with the devices that it holds for. The batch has its own column. */
static void merge_assumptions(json_t *notes, const json_t *estimates) {
    enum { MOST_NAMED = 4 };
    size_t count = json_array_size(estimates);
    for (size_t i = 0; i < count; i++) {
        const json_t *own = json_object_get(json_array_get(estimates, i), "assumptions");
        for (size_t j = 0; j < json_array_size(own); j++) {
            const char *note = json_string_value(json_array_get(own, j));
            tc_text names = {0};
            size_t holders = 0;
            for (size_t k = 0; k < count; k++) {
                const json_t *other = json_array_get(estimates, k);
                if (assumes(other, json_array_get(own, j)) && holders++ < MOST_NAMED) {
                    tc_text_printf(&names, "%s%s", holders > 1 ? ", " : "",
                                   tc_json_get_string(other, "device"));
                }
            }
            if (holders > MOST_NAMED) {
                tc_text_printf(&names, " and %zu more", holders - MOST_NAMED);
            }
            if (holders == count) {
                tc_note(notes, "%s", note);
            } else if (tc_starts_with(note, "batch_size is")) {
                tc_note(notes, "batch_size is a usual size that fits on each device.");
            } else {
                tc_note(notes, "%s: %s", tc_text_string(&names), note);
            }
            tc_text_free(&names);
        }
    }
}

static tc_status compare(json_t *estimates, json_t *left_out, tc_call *call, const tc_scenario *unplaced,
                         json_t *notes, tc_error *err) {
    enum { COMMON_BATCH = 32 };
    tc_scenario scenario = *unplaced;
    if (scenario.job.steps > 0 && scenario.job.batch_size == 0) {
        scenario.job.batch_size = scenario.graph->tokens > 512 ? 1 : COMMON_BATCH;
        tc_note(notes, "batch_size is %lld, so that a step is the same work on every device.",
                (long long)scenario.job.batch_size);
    }
    json_t *names = NULL;
    tc_status status = list_devices(&names, call->session, scenario.job.device, err);
    for (size_t i = 0; status == TC_OK && i < json_array_size(names); i++) {
        status = add_estimate(estimates, left_out, call, &scenario, json_array_get(names, i), err);
    }
    bool all_refused = json_object_size(left_out) > 0 && json_object_size(left_out) >= json_array_size(names);
    json_decref(names);
    if (status != TC_OK || json_array_size(estimates) > 0) {
        return status;
    }
    if (all_refused) {
        return tc_bad_input(err, "%s", json_string_value(json_object_iter_value(json_object_iter(left_out))));
    }
    return tc_bad_input(
        err, "no offer matches this job's devices, market, cloud and region; loosen them (`traincast "
             "prices` lists the offers), or name a device");
}

tc_status tc_estimate_comparison(json_t **out, tc_call *call, const tc_scenario *unplaced, json_t *notes,
                                 tc_error *err) {
    json_t *estimates = json_array(), *left_out = json_object();
    tc_status status =
        estimates && left_out ? compare(estimates, left_out, call, unplaced, notes, err) : tc_no_memory(err);
    if (status == TC_OK) {
        json_t *ranked = sorted(estimates);
        void *first = json_object_iter(left_out);
        if (!unplaced->job.device) {
            tc_note(notes, "No device was named, so each one with a price is compared.");
        }
        if (first) {
            tc_note(notes, "%zu left out, such as %s: %s.", json_object_size(left_out),
                    json_object_iter_key(first), json_string_value(json_object_iter_value(first)));
        }
        merge_assumptions(notes, ranked);
        *out = json_pack("{sososOsO}", "model", tc_json_string(unplaced->graph->name), "estimates", ranked,
                         "left_out", left_out, "assumptions", notes);
    }
    json_decref(estimates);
    json_decref(left_out);
    return status;
}
