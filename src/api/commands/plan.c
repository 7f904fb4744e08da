#include "plan/planning.h"

#include "plan/cluster_estimate.h"
#include "api/jobs.h"
#include "estimate/prices.h"
#include "plan/search.h"
#include "api/emitting.h"
#include "report/plan.h"
#include "report/plan_page.h"
#include "estimate/scenario.h"
#include "base/notes.h"

#include <string.h>

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const tc_field options[] = {
    {{"deadline", "DURATION", "the longest that the run may take, start-up included"}, TC_FIELD_DURATION},
    {{"budget", "USD", "the most that it may cost"}, TC_FIELD_NUMBER},
    {{"global_batch", "N", "samples in one optimizer step, over all replicas; every plan keeps it"},
     TC_FIELD_COUNT,
     .most = TC_MAX_BATCH},
    {{"max_devices", "N", "the most devices in a plan (default 1,024)"},
     TC_FIELD_COUNT,
     .most = TC_MAX_DEVICES},
    {{"minimize", "NAME", "what makes a plan best; time and gpu-hours need no price",
      CHOICES("cost", "time", "gpu-hours")},
     TC_FIELD_CHOICE},
    {{"top", "N", "how many plans to give (default 5)"}, TC_FIELD_COUNT, .most = 10000},
    {{"allow", "NAMES", "what else a plan may change: precision, lora, quantization, offload"},
     TC_FIELD_LIST},
    {{"no_tight", NULL, "leave out plans whose memory is within the forecast's error of the limit"},
     TC_FIELD_SWITCH},
    {{"safe", NULL, "list no gambles, even if no plan is safe"}, TC_FIELD_SWITCH},
    {{"risky", NULL, "rank by the median forecast alone, so that a gamble may come first and be emitted"},
     TC_FIELD_SWITCH},
    {{"exhaustive", NULL, "forecast every layout, without the bounds that make the search quick"},
     TC_FIELD_SWITCH},
    {{"emit", "TOOL", "write the best plan for this tool, around the command that follows --",
      CHOICES("skypilot", "sbatch", "torchrun", "deepspeed", "config")},
     TC_FIELD_CHOICE},
    {{0}}};

static tc_status search(json_t **result, tc_planning *planning, tc_error *err) {
    tc_ranking ranking;
    TC_TRY(tc_ranking_open(&ranking, &planning->problem, err));
    tc_status status = tc_wants_cluster(&planning->unplaced.job) ? tc_plan_clusters(&ranking, planning, err)
                                                                 : tc_search(&ranking, err);
    if (status == TC_OK && ranking.considered == 0 && ranking.refusal.message[0]) {
        status = tc_bad_input(err, "%s", ranking.refusal.message);
    }
    status = status == TC_OK ? tc_plan_answer(result, planning, &ranking, err) : status;
    if (status == TC_OK && ranking.lists[TC_BEST].count > 0) {
        tc_cluster_warn(planning->session, planning->unplaced.job.strategy,
                        ranking.lists[TC_BEST].plans->fleet.devices);
    }
    tc_ranking_close(&ranking);
    return status;
}

/* The file is all that the user sees of the plan. */
static tc_status check_risks(const json_t *plan, const tc_call *call, tc_error *err) {
    tc_text risks = {0};
    tc_status status = TC_OK;
    tc_write_risks(&risks, plan, false);
    if (risks.length > 0 && tc_call_switch(call, "risky")) {
        tc_session_warn(call->session, "this plan is a gamble: %s", risks.data);
    } else if (risks.length > 0) {
        status =
            tc_bad_input(err,
                         "no plan is safe, so none is written. Of the best one, %s. Loosen the limits, or "
                         "take it with --risky",
                         risks.data);
    }
    tc_text_free(&risks);
    return status;
}

static tc_status add_script(json_t *result, const tc_call *call, tc_error *err) {
    if (!tc_json_at(result, "plans.0")) {
        return tc_bad_input(err, "there is no plan to write. %s",
                            tc_json_get_string(result, "obstacle.message"));
    }
    TC_TRY(check_risks(tc_json_at(result, "plans.0"), call, err));
    return tc_call_add_script(result, tc_json_at(result, "plans.0"), call, err);
}

static void keep_model_whole(json_t *job) {
    json_t *ones = json_pack("{sisisisi}", "tensor_parallel", 1, "pipeline_parallel", 1, "context_parallel",
                             1, "expert_parallel", 1);
    json_object_update_missing(job, ones);
    json_decref(ones);
}

static tc_status answer(json_t **result, const tc_view **view, tc_call *call, json_t *job, json_t *notes,
                        tc_error *err) {
    (void)view;
    const char *tool = tc_call_text(call, "emit");
    if ((tool && strcmp(tool, "deepspeed") == 0) ||
        (tc_call_option(call, "from") && !tc_call_option(call, "config"))) {
        keep_model_whole(job);
        tc_note_detail(notes,
                       "A settings file cannot make a script split its model, so only the parallel degrees "
                       "that are given are used.");
    }
    if (tool && strcmp(tool, "deepspeed") == 0 && !json_object_get(job, "sharding")) {
        tc_json_set_string(job, "sharding", "deepspeed");
    }
    tc_planning planning;
    tc_status status = tc_planning_open(&planning, call, job, notes, err);
    status = status == TC_OK ? search(result, &planning, err) : status;
    tc_planning_close(&planning);
    if (status == TC_OK && tool && (status = add_script(*result, call, err)) != TC_OK) {
        json_decref(*result);
    }
    return status;
}

static tc_status run(tc_call *call, tc_error *err) {
    if (json_array_size(call->request->program) > 0 && !tc_call_option(call, "emit") &&
        !tc_call_reads_program(call) &&
        (tc_call_argument(call, 0) || json_object_get(call->request->job, "model"))) {
        return tc_fail(err, TC_BAD_USAGE,
                       "plan runs nothing; add --emit to write a launcher around the command after --");
    }
    TC_TRY(tc_call_check_emit(call, err));
    TC_TRY(tc_call_use_prices(call, err));
    TC_TRY(tc_call_use_store(call, err));
    return tc_call_answer_jobs(call, answer, err);
}

const tc_command tc_command_plan = {
    .info = {"plan", "MODEL|CONFIG [-- COMMAND...]",
             "find what to rent and how to run it, within a deadline or a budget",
             "traincast plan resnet50 --samples 1.28M --epochs 90 --global-batch 1024 --deadline 12h\n"
             "traincast plan llama-3.1-8b --seq-len 4096 --tokens 2B --global-batch 256 --budget 500 "
             "--market spot\n"
             "traincast plan llama-3.2-1b --tokens 1B --device H100 --max-devices 16 --minimize time --emit "
             "sbatch -- python train.py\n"},
    .most_arguments = 1,
    .options = {options, tc_price_options, tc_answer_options, tc_slurm_options},
    .takes_job = true,
    .runs_program = true,
    .view = {tc_plan_text, tc_plan_html},
    .run = run};
