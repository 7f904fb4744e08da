#include "estimate/estimate.h"

#include "plan/cluster_estimate.h"
#include "api/jobs.h"
#include "estimate/prices.h"
#include "report/cluster.h"
#include "report/estimate.h"
#include "report/estimate_page.h"
#include "estimate/scenario.h"

static const tc_view comparison_view = {tc_show_comparison, tc_comparison_html};
static const tc_view cluster_view = {tc_cluster_text, tc_cluster_html};

static tc_status answer_cluster(json_t **result, tc_call *call, const tc_scenario *unplaced, json_t *notes,
                                tc_error *err) {
    tc_cluster_estimate estimate;
    tc_status status = tc_cluster_estimate_open(&estimate, call->session, unplaced, notes, err);
    if (status == TC_OK) {
        *result = tc_cluster_estimate_to_json(&estimate);
        tc_cluster_warn(call->session, estimate.workers->job.strategy, estimate.workers->job.devices);
    }
    tc_cluster_estimate_close(&estimate);
    return status;
}

static tc_status answer(json_t **result, const tc_view **view, tc_call *call, json_t *job, json_t *notes,
                        tc_error *err) {
    tc_scenario scenario;
    TC_TRY(tc_session_job(&scenario, call->session, job, notes, err));
    if (tc_wants_cluster(&scenario.job)) {
        *view = &cluster_view;
        return answer_cluster(result, call, &scenario, notes, err);
    }
    if (tc_wants_comparison(&scenario.job)) {
        *view = &comparison_view;
        return tc_estimate_comparison(result, call, &scenario, notes, err);
    }
    tc_estimate estimate;
    TC_TRY(tc_estimate_job(&estimate, call, &scenario, notes, err));
    if (!call->series) { /* they take several more forecasts */
        const tc_setup *setup = &estimate.setup;
        tc_find_swings(&estimate.swings, &setup->scenario, &estimate.stated, &setup->time, &setup->memory);
    }
    *result = tc_estimate_to_json(&estimate);
    return TC_OK;
}

static tc_status run(tc_call *call, tc_error *err) {
    TC_TRY(tc_call_use_prices(call, err));
    TC_TRY(tc_call_use_store(call, err));
    return tc_call_answer_jobs(call, answer, err);
}

const tc_command tc_command_estimate = {
    .info = {"estimate", "MODEL|CONFIG [-- COMMAND...]",
             "forecast a job's time, memory and cost on one device, or compare several",
             "traincast estimate resnet50 --device H100 --batch-size 256 --samples 1.28M --epochs 90\n"
             "traincast estimate llama-3.2-1b --seq-len 2048 --tokens 1B\n"
             "traincast estimate llama-3.1-8b --device L4,A10G,RTX-4090 --lora-rank 16 --weight-bits 4 "
             "--recompute full\n"},
    .most_arguments = 1,
    .options = {tc_price_options, tc_answer_options},
    .takes_job = true,
    .takes_jobs = true,
    .runs_program = true,
    .view = {tc_show_estimate, tc_estimate_html},
    .run = run};
