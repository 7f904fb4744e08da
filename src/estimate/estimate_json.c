/* An estimate as JSON. Only views read this back. */
#include "base/notes.h"
#include "cost/interval.h"
#include "estimate/estimate.h"
#include "estimate/forecast_json.h"
#include "estimate/script.h"
#include "estimate/workloads.h"

#include <math.h>

static json_t *advice_to_json(const tc_advice *advice, const tc_job *job) {
    json_t *list = json_array();
    for (const tc_remedy *remedy = advice->remedies; remedy < advice->remedies + advice->count; remedy++) {
        json_array_append_new(list, json_pack("{sososb}", "change", tc_job_changes(&remedy->job, job),
                                              "memory_bytes", tc_json_number(round(remedy->needed_bytes)),
                                              "changes_training", remedy->changes_training));
    }
    return list;
}

static json_t *swings_to_json(const tc_swings *swings, const tc_job *job) {
    json_t *list = json_array();
    for (const tc_swing *swing = swings->items; swing < swings->items + swings->count; swing++) {
        json_t *changes = tc_job_changes(&swing->job, job);
        json_array_append_new(
            list, json_pack("{s{sO*}sssososbsb}", "change", swing->key, json_object_get(changes, swing->key),
                            "if", swing->when, "time_ratio", tc_json_number(swing->time_ratio),
                            "memory_needed_bytes", tc_json_number(round(swing->needed_bytes)), "fits",
                            swing->fits, "flips_verdict", swing->flips));
        json_decref(changes);
    }
    return list;
}

static json_t *as_rented_to_json(const tc_setup *setup) {
    if (!setup->scenario.device) {
        return json_null();
    }
    json_t *object = json_object();
    tc_json_set_number(object, "devices_per_node", (double)setup->scenario.job.devices_per_node);
    tc_json_set_number(object, "network_gbps", setup->scenario.job.network_gbps);
    tc_json_set_number(object, "step_s", setup->time.step_s);
    tc_json_set_number(object, "total_s", setup->time.total_s);
    tc_put_rental(object, &setup->rental, &setup->time);
    return object;
}

json_t *tc_estimate_to_json(const tc_estimate *estimate) {
    const tc_setup *setup = &estimate->setup;
    const tc_scenario *scenario = &setup->scenario;
    json_t *result = json_object();
    tc_json_set_string(result, "model", scenario->graph->name);
    tc_json_set_string(result, "device", scenario->device->name);
    json_object_set_new(result, "device_is_unmeasured", json_boolean(tc_is_unmeasured(scenario->device)));
    tc_put_basis(result, scenario);
    tc_put_time(result, scenario, &setup->time);
    tc_put_rental(result, &setup->rental, &setup->time);
    json_object_set_new(result, "as_rented", as_rented_to_json(&estimate->as_rented));
    tc_put_memory(result, &setup->memory, estimate->max_batch_size);
    tc_json_set_number(result, "host_memory_bytes",
                       round(tc_host_memory_bytes(&scenario->job, &setup->memory)));
    json_object_set_new(result, "advice", advice_to_json(&estimate->advice, &scenario->job));
    if (estimate->swings.count > 0) {
        json_object_set_new(result, "sensitivity", swings_to_json(&estimate->swings, &scenario->job));
    }
    tc_put_dataset(result, &scenario->job);
    tc_put_breakdown(result, &setup->time, &setup->memory);
    tc_put_recording(result, scenario);
    json_object_set_new(result, "job", tc_job_to_json(&scenario->job));
    tc_notes_put(result, estimate->notes);
    return result;
}
