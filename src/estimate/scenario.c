#include "estimate/scenario.h"

#include "estimate/workloads.h"
#include "hardware/catalog.h"
#include "model/models.h"
#include "step/recorded.h"
#include "base/surroundings.h"
#include "base/notes.h"
#include "trainer/trainer.h"

#include <math.h>
#include <stdlib.h>

static tc_status open_calibration(void **out, tc_session *session, tc_error *err) {
    (void)session;
    tc_calibration *calibration = malloc(sizeof *calibration);
    tc_status status = calibration ? tc_calibration_shipped(calibration, err) : tc_no_memory(err);
    if (status != TC_OK) {
        free(calibration);
        return status;
    }
    *out = calibration;
    return TC_OK;
}

tc_status tc_session_calibration(const tc_calibration **out, tc_session *session, tc_error *err) {
    static const tc_service service = {open_calibration, free};
    return tc_session_service(out, session, &service, err);
}

const tc_field tc_answer_options[] = {
    {{"verbose", NULL, "show every assumption and every row"}, TC_FIELD_SWITCH},
    {{"no_store", NULL, "leave your own pilots and fits out of the forecast"}, TC_FIELD_SWITCH},
    {{0}}};

/* Holds the number of the last request that left the store out, plus one. */
static tc_status open_unlearned(void **out, tc_session *session, tc_error *err) {
    (void)session;
    *out = calloc(1, sizeof(unsigned long));
    return *out ? TC_OK : tc_no_memory(err);
}

static const tc_service unlearned_service = {open_unlearned, free};

tc_status tc_call_use_store(const tc_call *call, tc_error *err) {
    unsigned long *unlearned;
    TC_TRY(tc_session_service(&unlearned, call->session, &unlearned_service, err));
    *unlearned = tc_call_switch(call, "no_store") ? tc_session_request_number(call->session) + 1 : 0;
    return TC_OK;
}

bool tc_session_learns(tc_session *session) {
    unsigned long *unlearned;
    return tc_session_service(&unlearned, session, &unlearned_service, NULL) != TC_OK ||
           *unlearned != tc_session_request_number(session) + 1;
}

static void note_unknown_operators(json_t *notes, const tc_graph *graph) {
    for (const tc_op *op = graph->ops; notes && op < graph->ops + graph->op_count; op++) {
        if (op->kind == TC_OP_UNKNOWN) {
            tc_note(notes, "The operator %s cannot be costed, and is charged as a copy of its output.",
                    op->detail ? op->detail : op->name);
        }
    }
}

tc_model_args tc_mean_model_args(const tc_job *job, const tc_graph *longest) {
    tc_model_args args = job->model_args;
    int64_t length = llround(fmax(1, job->mean_seq_len));
    if (job->mean_seq_len == 0 || length >= longest->tokens) {
        return args;
    }
    if (args.input.rank > 0 && args.input.dim[0] == longest->tokens) {
        args.input.dim[0] = length;
    }
    if (args.seq_len > 0 || args.input.rank == 0) {
        args.seq_len = length;
    }
    return args;
}

/* Packed sequences are over half full on average, so a shorter mean is that of samples not yet packed. */
static void pack_short_samples(tc_scenario *scenario, json_t *notes) {
    tc_job *job = &scenario->job;
    double full = job->mean_seq_len / (double)scenario->graph->tokens;
    if (job->packing && !job->dataset && full > 0 && full <= 0.5) {
        tc_note(notes, "Samples of %g tokens are packed into full sequences, which samples then counts.",
                job->mean_seq_len);
        job->samples = (int64_t)ceil((double)job->samples * full);
        job->mean_seq_len = 0;
    }
}

static tc_status load_mean_graph(tc_scenario *scenario, tc_session *session, tc_error *err) {
    scenario->mean_graph = scenario->graph;
    if (scenario->job.mean_seq_len == 0) {
        return TC_OK;
    }
    tc_model_args args = tc_mean_model_args(&scenario->job, scenario->graph);
    tc_status status = tc_session_graph(&scenario->mean_graph, session, scenario->job.model, &args, err);
    if (status != TC_OK) {
        tc_error_prefix(err, "mean_seq_len");
    }
    return status;
}

tc_status tc_session_job(tc_scenario *out, tc_session *session, json_t *object, json_t *notes,
                         tc_error *err) {
    *out = (tc_scenario){0};
    TC_TRY(tc_session_trainers(&out->trainers, session, object, err));
    TC_TRY(tc_job_parse(&out->job, object, err));
    tc_objective_size_model(&out->job, notes);
    TC_TRY(tc_session_graph(&out->graph, session, out->job.model, &out->job.model_args, err));
    if ((out->recording = out->graph->recording)) {
        out->mean_graph = out->graph;
        tc_notes_merge(notes, out->graph->notes);
        TC_TRY(tc_recording_fill_job(object, out->recording, notes, err));
        return tc_job_parse(&out->job, object, err);
    }
    if (out->graph->job_defaults) {
        if (json_object_update_missing(object, out->graph->job_defaults) != 0) {
            return tc_no_memory(err);
        }
        TC_TRY(tc_session_trainers(&out->trainers, session, object, err));
        TC_TRY(tc_job_parse(&out->job, object, err));
    }
    TC_TRY(tc_session_workload(out, session, notes, err));
    tc_notes_merge(notes, out->graph->notes);
    note_unknown_operators(notes, out->graph);
    pack_short_samples(out, notes);
    return load_mean_graph(out, session, err);
}

tc_status tc_session_place(tc_scenario *scenario, tc_session *session, const tc_device *device, json_t *notes,
                           tc_error *err) {
    TC_TRY(tc_session_trainers(&scenario->trainers, session, NULL, err));
    scenario->device = device;
    scenario->correction = (tc_correction){0}; /* it may have been placed before */
    TC_TRY(tc_session_calibration(&scenario->calibration, session, err));
    TC_TRY(tc_scenario_resolve(scenario, notes, err));
    const tc_surroundings *around = tc_session_surroundings(session);
    return around->correct && tc_session_learns(session) ? around->correct(scenario, session, notes, err)
                                                         : TC_OK;
}

tc_status tc_session_scenario(tc_scenario *out, tc_session *session, json_t *object, json_t *notes,
                              tc_error *err) {
    TC_TRY(tc_session_job(out, session, object, notes, err));
    if (!out->job.device) {
        return tc_bad_input(err,
                            "the job has no device; add one, such as H100 (`traincast devices` lists them)");
    }
    const tc_device *device;
    TC_TRY(tc_session_device(&device, session, out->job.device, notes, err));
    return tc_session_place(out, session, device, notes, err);
}
