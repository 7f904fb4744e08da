#include "cost/pauses.h"

#include "cost/timeline.h"
#include "job/workload.h"

#include <math.h>

/* Of a step's samples, without gradients. */
static tc_status forward_step_s(double *out, const tc_time *time, tc_scenario scenario, tc_error *err) {
    if (scenario.recording) { /* its passes cannot be told apart; the backward one takes twice as long */
        *out = time->step_s / 3;
        return TC_OK;
    }
    tc_step step;
    tc_time forward;
    scenario.harness.forward_only = true;
    TC_TRY(tc_step_lower(&step, &scenario, TC_WANTS_KERNELS, err));
    tc_cost_time(&forward, NULL, &step, &scenario);
    tc_step_free(&step);
    *out = forward.step_s;
    return TC_OK;
}

/* In steps, of which the last may have fewer passes. */
static double steps_over(double samples, const tc_time *time, const tc_job *job) {
    double passes = (double)job->grad_accum, sequences = samples * fmax(1, (double)job->generations);
    return ceil(sequences * passes / time->global_batch) / passes;
}

tc_status tc_add_pauses(tc_time *time, const tc_scenario *scenario, tc_error *err) {
    const tc_job *job = &scenario->job;
    double forward_s, before_s = 0;
    if (isnan(time->steps)) {
        return TC_OK;
    }
    if (job->reference == TC_REFERENCE_PRECOMPUTED) {
        double samples = job->samples > 0 ? (double)job->samples : time->steps * time->global_batch;
        TC_TRY(forward_step_s(&forward_s, time, *scenario, err));
        before_s = steps_over(samples + (double)job->eval_samples, time, job) * forward_s;
    }
    bool stated = TC_JOB_STATES(job, overhead_s) || job->overhead_s > 0;
    double evaluations = stated ? 0 : tc_run_evaluations(job, time->steps, time->global_batch);
    double saves = stated ? 0 : tc_run_saves(job, time->steps, time->global_batch);
    if (evaluations > 0) {
        TC_TRY(forward_step_s(&forward_s, time, *scenario, err));
        time->evaluation_s = evaluations * steps_over((double)job->eval_samples, time, job) * forward_s;
    }
    if (saves > 0) {
        tc_payload payload;
        TC_TRY(tc_forecast_payload(&payload, scenario, err));
        time->saving_s =
            saves * tc_checkpoint_s(&payload, ceil((double)job->devices / (double)job->devices_per_node));
    }
    time->setup_s += before_s;
    time->total_s += before_s + time->evaluation_s + time->saving_s;
    return TC_OK;
}
