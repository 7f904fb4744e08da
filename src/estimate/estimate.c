#include "estimate/estimate.h"

#include "base/notes.h"
#include "estimate/prices.h"
#include "estimate/advice.h"
#include "cost/interval.h"
#include "estimate/forecast_json.h"

static tc_status put_memory(json_t *result, const tc_memory *memory, const tc_scenario *scenario,
                            tc_error *err) {
    int64_t max_batch_size;

    TC_TRY(tc_forecast_max_batch(&max_batch_size, scenario, false, err));
    tc_put_memory(result, memory, max_batch_size);
    json_t *advice = json_array();
    if (json_object_set_new(result, "advice", advice) != 0) {
        return tc_no_memory(err);
    }
    return memory->fits && !memory->tight ? TC_OK : tc_advise_on_memory(advice, scenario, err);
}

static tc_status put_cost(json_t *result, tc_session *session, const tc_scenario *scenario,
                          const tc_job *stated, double power_w, const tc_memory *memory, json_t *notes,
                          tc_error *err) {
    static const struct {
        const char *time, *cost;
    } keys[] = {{"total_s", "cost_usd"}, {"total_s_low", "cost_usd_low"}, {"total_s_high", "cost_usd_high"}};
    tc_quote quotes[TC_COUNT_OF(keys)];
    tc_job job = scenario->job;
    job.offloaded_bytes = memory->host_bytes * (double)job.devices_per_node;
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        TC_TRY(tc_session_quote(&quotes[i], session, &job, stated, scenario->device,
                                tc_json_get_number(result, keys[i].time), power_w, i == 0 ? notes : NULL,
                                err));
        tc_json_set_number(result, keys[i].cost, quotes[i].cost_usd);
    }
    tc_json_set_number(result, "usd_hour", quotes[0].usd_hour);
    json_object_set_new(result, "cost_is_lower_bound", json_boolean(quotes[0].approximate));
    json_object_set_new(result, "offer", tc_quote_to_json(&quotes[0]));
    return TC_OK;
}

static void note_idle_keys(json_t *notes, const tc_job *job) {
    const struct {
        bool idle;
        const char *key, *needs;
    } keys[] = {
        {job->averaging_frequency > 0, "averaging_frequency", "strategy parameter-averaging"},
        {job->average_optimizer_state, "average_optimizer_state", "strategy parameter-averaging"},
        {job->parameter_servers > 0, "parameter_servers", "strategy parameter-server"},
        {job->parameter_server_region != NULL, "parameter_server_region", "strategy parameter-server"},
        {job->sequence_parallel && job->tensor_parallel == 1, "sequence_parallel", "tensor_parallel"},
        {job->tensor_overlap && job->tensor_parallel == 1, "tensor_overlap", "tensor_parallel"}};
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        if (keys[i].idle) {
            tc_note(notes, "%s changes nothing without %s.", keys[i].key, keys[i].needs);
        }
    }
}

static tc_status fill(json_t *result, tc_session *session, const tc_scenario *scenario, const tc_job *stated,
                      json_t *notes, tc_error *err) {

    tc_time time;
    tc_memory memory;
    TC_TRY(tc_forecast_time(&time, scenario, err));
    TC_TRY(tc_forecast_memory(&memory, scenario, err));
    note_idle_keys(notes, &scenario->job);
    tc_note_thin_evidence(notes, &time, scenario);
    tc_json_set_string(result, "model", scenario->graph->name);
    tc_json_set_string(result, "device", scenario->device->name);
    json_object_set_new(result, "device_is_unmeasured", json_boolean(tc_is_unmeasured(scenario->device)));
    tc_put_time(result, scenario, &time);
    TC_TRY(put_cost(result, session, scenario, stated, time.power_w, &memory, notes, err));
    TC_TRY(put_memory(result, &memory, scenario, err));
    tc_put_breakdown(result, &time, &memory);
    json_object_set_new(result, "job", tc_job_to_json(&scenario->job));
    tc_notes_put(result, notes);
    return TC_OK;
}

tc_status tc_estimate_scenario(json_t **out, tc_session *session, const tc_scenario *scenario,
                               const tc_job *stated, json_t *notes, tc_error *err) {
    json_t *result = json_object();
    tc_status status = fill(result, session, scenario, stated, notes, err);
    if (status != TC_OK) {
        json_decref(result);
        return status;
    }
    *out = result;
    return TC_OK;
}
