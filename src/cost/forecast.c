/* Lower, then cost. */
#include "cost/forecast.h"

#include "base/notes.h"
#include "cost/memory.h"
#include "cost/pauses.h"
#include "cost/rates.h"
#include "cost/recorded.h"
#include "cost/timeline.h"
#include "job/workload.h"
#include "step/objectives.h"

tc_status tc_forecast_time(tc_time *out, const tc_scenario *scenario, tc_error *err) {
    tc_step step;
    TC_TRY(tc_step_lower(&step, scenario, TC_WANTS_KERNELS, err));
    tc_cost_time(out, NULL, &step, scenario);
    tc_step_free(&step);
    return tc_add_pauses(out, scenario, err);
}

/* The first pass of a step has no gradients to keep, and a pipeline holds fewer than two micro-batches for
 * each stage. Further passes hold the same, unless they set the size of a round of generation. */
static int64_t passes_that_matter(const tc_job *job) {
    int64_t enough = 2 * job->pipeline_parallel;
    return job->grad_accum < enough || tc_job_generates(job) ? job->grad_accum : enough;
}

static tc_status lower_footprint(tc_footprint *footprint, const tc_scenario *scenario, tc_error *err) {
    int64_t passes = passes_that_matter(&scenario->job);
    if (footprint->passes > 0 && footprint->passes == passes) {
        return TC_OK;
    }
    tc_footprint_free(footprint);
    /* Always from the same batch, so that rounding cannot make two askers disagree. */
    tc_scenario one = *scenario;
    one.job.batch_size = 1;
    TC_TRY(tc_step_lower(&footprint->step, &one, TC_WANTS_MEMORY, err));
    footprint->passes = passes;
    return TC_OK;
}

void tc_footprint_free(tc_footprint *footprint) {
    if (footprint->passes > 0) {
        tc_step_free(&footprint->step);
    }
    footprint->passes = 0;
}

tc_status tc_footprint_memory(tc_memory *out, tc_footprint *footprint, const tc_scenario *scenario,
                              tc_error *err) {
    if (scenario->recording) {
        *out = tc_recorded_memory_at(scenario, (double)scenario->job.batch_size);
        return TC_OK;
    }
    TC_TRY(lower_footprint(footprint, scenario, err));
    tc_cost_memory(out, &footprint->step, scenario);
    return TC_OK;
}

tc_status tc_footprint_max_batch(int64_t *out, tc_footprint *footprint, const tc_scenario *scenario,
                                 bool safe, int64_t limit, tc_error *err) {
    if (scenario->recording) {
        int64_t most = tc_recorded_max_batch(scenario, safe);
        *out = most < limit ? most : limit;
        return TC_OK;
    }
    TC_TRY(lower_footprint(footprint, scenario, err));
    *out = tc_cost_max_batch(&footprint->step, scenario, safe, limit);
    return TC_OK;
}

tc_status tc_forecast_memory(tc_memory *out, const tc_scenario *scenario, tc_error *err) {
    tc_footprint footprint = {0};
    tc_status status = tc_footprint_memory(out, &footprint, scenario, err);
    tc_footprint_free(&footprint);
    return status;
}

tc_status tc_forecast_max_batch(int64_t *out, const tc_scenario *scenario, bool safe, tc_error *err) {
    tc_footprint footprint = {0};
    tc_status status = tc_footprint_max_batch(out, &footprint, scenario, safe, (int64_t)TC_MAX_BATCH, err);
    tc_footprint_free(&footprint);
    return status;
}

double tc_forecast_all_reduce_s(const tc_scenario *scenario, double bytes) {
    tc_rates rates;
    tc_rates_for(&rates, scenario, &(tc_runtime){.element_bytes = 4});
    tc_collective sum = {
        .bytes = bytes, .ranks = (double)scenario->job.devices, .stride = 1, .transfer = TC_ALL_REDUCE};
    return sum.ranks > 1 ? tc_cost_collective(&rates, &sum) : 0;
}

/* The largest power of two that fits, up to what people use. */
static tc_status choose_batch(tc_scenario *scenario, json_t *notes, tc_error *err) {
    enum { USUAL_SAMPLES = 128, USUAL_TOKENS = 32768, USUAL_CPU_SAMPLES = 32 };
    tc_job *job = &scenario->job;
    int64_t most = 0, usual = scenario->device->vendor == TC_VENDOR_CPU ? USUAL_CPU_SAMPLES : USUAL_SAMPLES;
    job->batch_size = 1;
    tc_footprint footprint = {0};
    tc_status status = tc_footprint_max_batch(&most, &footprint, scenario, true, usual, err);
    tc_footprint_free(&footprint);
    TC_TRY(status);
    while (2 * job->batch_size <= most && 2 * job->batch_size * scenario->graph->tokens <= USUAL_TOKENS) {
        job->batch_size *= 2;
    }
    tc_note_default(notes, "batch_size", "batch_size is %lld%s.", (long long)job->batch_size,
                    most == 0 ? ", the least there is" : ", a usual size that fits");
    return TC_OK;
}

tc_status tc_scenario_resolve(tc_scenario *scenario, json_t *notes, tc_error *err) {
    TC_TRY(tc_scenario_complete(scenario, notes, err));
    TC_TRY(tc_complete_phases(scenario, notes, err));
    TC_TRY(scenario->job.batch_size > 0 ? TC_OK : choose_batch(scenario, notes, err));
    tc_workload_settle(&scenario->job, scenario->graph->tokens, notes);
    return TC_OK;
}
