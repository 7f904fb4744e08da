#include "api/jobs.h"
#include "model/models.h"
#include "base/outputs.h"
#include "model/recording/recording.h"
#include "model/trace/format.h"
#include "report/trace.h"

static const tc_field options[] = {
    {{"output", "FILE", "where to save the trace; without it, the trace is printed"}, TC_FIELD_TEXT}, {{0}}};

static tc_status save(json_t **result, const tc_call *call, const json_t *trace, const tc_graph *graph,
                      tc_error *err) {
    tc_text text = {0};
    tc_json_write(&text, trace, 0);
    tc_text_puts(&text, "\n");
    tc_status status =
        text.failed ? tc_no_memory(err) : tc_output_write(call, "output", text.data, text.length, err);
    tc_text_free(&text);
    TC_TRY(status);
    tc_counts counts = tc_graph_counts(graph);
    *result = json_object();
    tc_json_set_string(*result, "output", tc_call_text(call, "output"));
    tc_json_set_number(*result, "params", counts.params);
    tc_json_set_number(*result, "forward_flops", counts.forward_flops);
    json_object_set(*result, "assumptions", graph->notes);
    return TC_OK;
}

static tc_status answer(json_t **result, const tc_view **view, tc_call *call, json_t *object, json_t *notes,
                        tc_error *err) {
    (void)notes;
    tc_job job;
    const tc_graph *graph;
    TC_TRY(tc_job_parse(&job, object, err));
    TC_TRY(tc_session_graph(&graph, call->session, job.model, &job.model_args, err));
    json_t *trace = graph->recording ? tc_recording_document(graph->recording) : tc_trace_from_graph(graph);
    if (!tc_call_text(call, "output") || !trace) {
        return (*result = trace) ? TC_OK : tc_no_memory(err);
    }
    static const tc_view saved = {tc_saved_trace_text};
    *view = &saved;
    tc_status status = save(result, call, trace, graph, err);
    json_decref(trace);
    return status;
}

static tc_status run(tc_call *call, tc_error *err) {
    TC_TRY(tc_output_check(call, "output", err));
    return tc_call_answer_jobs(call, answer, err);
}

const tc_command tc_command_trace = {
    .info = {"trace", "MODEL | -- COMMAND...",
             "save a model's graph or a script's step, for a machine without Python or PyTorch",
             "traincast trace net.py:build --input 3,224,224 --output net.json\n"
             "traincast trace --output step.json -- python train.py\n"
             "traincast trace timm:convnext_tiny > convnext.json\n"},
    .most_arguments = 1,
    .options = {options},
    .takes_job = true,
    .runs_program = true,
    .run = run};
