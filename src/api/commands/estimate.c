#include "estimate/estimate.h"

#include "hardware/catalog.h"
#include "plan/cluster_estimate.h"
#include "api/jobs.h"
#include "estimate/prices.h"
#include "report/cluster.h"
#include "report/estimate.h"
#include "report/estimate_page.h"

static const tc_view comparison_view = {tc_show_comparison, tc_comparison_html};
static const tc_view cluster_view = {tc_cluster_text, tc_cluster_html};

static tc_status answer(json_t **result, const tc_view **view, tc_call *call, json_t *job, json_t *notes,
                        tc_error *err) {
    tc_scenario scenario;
    TC_TRY(tc_session_job(&scenario, call->session, job, notes, err));
    if (tc_wants_cluster(&scenario.job)) {
        *view = &cluster_view;
        TC_TRY(tc_cluster_estimate(result, call->session, &scenario, notes, err));
        tc_cluster_warn(call->session, *result);
        return TC_OK;
    }
    if (tc_wants_comparison(&scenario.job)) {
        *view = &comparison_view;
        return tc_estimate_comparison(result, call, &scenario, notes, err);
    }
    const tc_job stated = scenario.job;
    const tc_device *device;
    TC_TRY(tc_session_device(&device, call->session, scenario.job.device, notes, err));
    TC_TRY(tc_session_place(&scenario, call->session, device, notes, err));
    return tc_estimate_scenario(result, call->session, &scenario, &stated, notes, err);
}

static tc_status run(tc_call *call, tc_error *err) {
    TC_TRY(tc_call_use_prices(call, err));
    return tc_call_answer_jobs(call, answer, err);
}

const tc_command tc_command_estimate = {
    .info = {"estimate", "MODEL", "forecast a job's time, memory and cost on one device, or compare several",
             "traincast estimate resnet50 --device H100 --batch-size 256 --samples 1.28M --epochs 90\n"
             "traincast estimate llama-3.2-1b --seq-len 2048 --tokens 1B\n"
             "traincast estimate llama-3.1-8b --device L4,A10G,RTX-4090 --lora-rank 16 --weight-bits 4 "
             "--recompute full\n"},
    .most_arguments = 1,
    .options = {tc_price_options},
    .takes_job = true,
    .takes_jobs = true,
    .view = {tc_show_estimate, tc_estimate_html},
    .run = run};
