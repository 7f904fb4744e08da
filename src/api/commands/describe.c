#include "api/jobs.h"
#include "estimate/scenario.h"
#include "model/summary.h"
#include "report/models.h"

static tc_status answer(json_t **result, const tc_view **view, tc_call *call, json_t *object, json_t *notes,
                        tc_error *err) {
    (void)view;
    tc_scenario scenario;
    double trainable;
    TC_TRY(tc_session_job(&scenario, call->session, object, notes, err));
    TC_TRY(tc_trainable_params(&trainable, scenario.graph, &scenario.job, err));
    if (scenario.job.lora_rank > 0) {
        tc_note(notes,
                "The LoRA adapters%s are the trainable parameters; the other counts are the base model's.",
                scenario.job.lora_targets ? "" : ", on every linear layer but the head,");
    }
    *result = tc_graph_summary(scenario.graph);
    tc_json_set_number(*result, "trainable_params", trainable);
    json_object_set(*result, "assumptions", notes);
    return TC_OK;
}

static tc_status run(tc_call *call, tc_error *err) {
    return tc_call_answer_jobs(call, answer, err);
}

const tc_command tc_command_describe = {
    .info = {"describe", "MODEL", "count a model's parameters and FLOPs, layer by layer",
             "traincast describe resnet50\n"
             "traincast describe llama-3.2-1b --seq-len 4096 --lora-rank 8\n"
             "traincast describe hf:google-bert/bert-base-uncased --classes 3\n"},
    .most_arguments = 1,
    .takes_job = true,
    .takes_jobs = true,
    .view = {tc_describe_text},
    .run = run};
