#include "estimate/estimate.h"

#include "plan/cluster_estimate.h"
#include "api/jobs.h"
#include "estimate/prices.h"
#include "report/cluster.h"
#include "report/estimate.h"
#include "report/estimate_page.h"
#include "estimate/scenario.h"
#include "api/emitting.h"
#include "estimate/explain.h"
#include <math.h>

static const tc_field options[] = {
    {{"emit", "TOOL", "write a Slurm script for the job, around the command that follows --",
      (const char *const[]){"sbatch", NULL}},
     TC_FIELD_CHOICE},
    {{0}}};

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

static tc_status check_submittable(const tc_setup *setup, const tc_call *call, tc_error *err) {
    const tc_memory *memory = &setup->memory;
    if (isnan(setup->time.total_s)) {
        return tc_bad_input(
            err, "a Slurm script needs the run's length; give steps, tokens, or samples and epochs");
    }
    if (!memory->fits) {
        return tc_bad_input(
            err, "the job does not fit: it needs %s of %s; leave out --emit to see what would",
            tc_format_bytes(memory->needed_bytes).text, tc_format_bytes(memory->capacity_bytes).text);
    }
    if (memory->tight) {
        tc_session_warn(
            call->session, "memory is tight (%s of %s); leave out --emit to see what would give it room",
            tc_format_bytes(memory->needed_bytes).text, tc_format_bytes(memory->capacity_bytes).text);
    }
    return TC_OK;
}

static tc_status answer(json_t **result, const tc_view **view, tc_call *call, json_t *job, json_t *notes,
                        tc_error *err) {
    tc_scenario scenario;
    TC_TRY(tc_session_job(&scenario, call->session, job, notes, err));
    bool emits = tc_call_option(call, "emit") != NULL;
    if (emits && (tc_wants_cluster(&scenario.job) || tc_wants_comparison(&scenario.job))) {
        return tc_bad_input(
            err, "a Slurm script is for one kind of GPU; give one --device, or use `plan --emit sbatch`");
    }
    if ((tc_call_switch(call, "explain") || tc_call_option(call, "chrome_trace")) &&
        (tc_wants_cluster(&scenario.job) || tc_wants_comparison(&scenario.job))) {
        return tc_bad_input(
            err, "--explain and --chrome-trace show one GPU's step; give one --device, and no workers");
    }
    if (tc_wants_cluster(&scenario.job)) {
        *view = &cluster_view;
        return answer_cluster(result, call, &scenario, notes, err);
    }
    if (tc_wants_comparison(&scenario.job)) {
        *view = &comparison_view;
        return tc_estimate_comparison(result, call, &scenario, notes, err);
    }
    if (emits && !scenario.job.devices_per_node && scenario.job.devices > TC_USUAL_NODE_SIZE) {
        scenario.job.devices_per_node = TC_USUAL_NODE_SIZE;
    }
    tc_estimate estimate;
    TC_TRY(tc_estimate_job(&estimate, call, &scenario, notes, err));
    if (!call->series) { /* they take several more forecasts */
        const tc_setup *setup = &estimate.setup;
        tc_find_swings(&estimate.swings, &setup->scenario, &estimate.stated, &setup->time, &setup->memory);
    }
    TC_TRY(emits ? check_submittable(&estimate.setup, call, err) : TC_OK);
    *result = tc_estimate_to_json(&estimate);
    tc_status status = tc_call_explain(*result, call, &estimate.setup.scenario, err);
    status = status == TC_OK && emits ? tc_call_add_script(*result, NULL, call, err) : status;
    if (status != TC_OK) {
        json_decref(*result);
    }
    return status;
}

static tc_status run(tc_call *call, tc_error *err) {
    if (json_array_size(call->request->program) > 0 && !tc_call_option(call, "emit") &&
        !tc_call_reads_program(call) &&
        (tc_call_argument(call, 0) || json_object_get(call->request->job, "model"))) {
        return tc_fail(err, TC_BAD_USAGE,
                       "give either a model or a script to record after --; with both, add --emit sbatch");
    }
    TC_TRY(tc_call_check_emit(call, err));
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
    .options = {options, tc_price_options, tc_answer_options, tc_slurm_options, tc_explain_options},
    .takes_job = true,
    .takes_jobs = true,
    .runs_program = true,
    .view = {tc_show_estimate, tc_estimate_html},
    .run = run};
