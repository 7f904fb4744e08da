#include "plan/simulate.h"

#include "api/jobs.h"
#include "estimate/prices.h"
#include "estimate/scenario.h"
#include "report/simulate.h"

#define DURATION TC_FIELD_DURATION, .most = TC_LONGEST_SIMULATED_S
static const tc_field options[] = {
    {{"work", "DURATION", "instead of a job: the time that the work takes undisturbed"}, DURATION},
    {{"machines", "N", "with --work: machines that it needs at once"}, TC_FIELD_COUNT, .most = 1e6},
    {{"deadline", "DURATION", "when the work must be done"}, DURATION},
    {{"policy", "NAME",
      "when to use on-demand machines (default: uniform-progress, or spot-only without a deadline)",
      tc_policy_names},
     TC_FIELD_CHOICE},
    {{"restart", "DURATION", "paid for and wasted at every start"}, DURATION, .zero_allowed = true},
    {{"checkpoint", "DURATION", "the time to write a checkpoint"}, DURATION, .zero_allowed = true},
    {{"checkpoint_interval", "DURATION", "work between checkpoints, or best"}, TC_FIELD_TEXT},
    {{"notice", "DURATION", "the job saves when warned this long before a revocation"}, DURATION},
    {{"trace", "FILE", "a table of time_s and instances, instead of the built-in revocation rates"},
     TC_FIELD_TEXT},
    {{"trace_name", "NAME", "which of the file's traces; a pattern with * picks several"}, TC_FIELD_TEXT},
    {{"mean_lifetime", "DURATION", "instead of a trace: how long a machine lasts"}, DURATION},
    {{"mean_wait", "DURATION", "instead of a trace: how long a replacement takes"},
     DURATION,
     .zero_allowed = true},
    {{"usd_hour", "USD", "one machine's price on demand"}, TC_FIELD_NUMBER},
    {{"spot_usd_hour", "USD", "one machine's price on spot"}, TC_FIELD_NUMBER},
    {{"forecast_error", NULL,
      "draw each run's work from the forecast's interval (the default with a deadline)"},
     TC_FIELD_SWITCH},
    {{"runs", "N", "runs to simulate (default: 1000)"}, TC_FIELD_COUNT, .most = 1e7},
    {{"seed", "N", "the same seed gives the same runs (default: 0)"}, TC_FIELD_COUNT, .zero_allowed = true},
    {{0}}};

static tc_status check_options(const tc_call *call, tc_error *err) {
    static const char *const exclusive[][2] = {
        {"trace", "mean_lifetime"}, {"trace", "mean_wait"}, {"work", "forecast_error"}};
    for (size_t i = 0; i < TC_COUNT_OF(exclusive); i++) {
        if (tc_call_option(call, exclusive[i][0]) && tc_call_option(call, exclusive[i][1])) {
            return tc_fail(err, TC_BAD_USAGE, "%s and %s cannot go together", exclusive[i][0],
                           exclusive[i][1]);
        }
    }
    if (tc_call_option(call, "trace_name") && !tc_call_option(call, "trace")) {
        return tc_fail(err, TC_BAD_USAGE, "--trace-name picks a trace in a file; give the file with --trace");
    }
    bool has_job = tc_call_argument(call, 0) || tc_call_option(call, "job") || tc_call_option(call, "from") ||
                   json_object_get(call->request->job, "model");
    if (has_job == (tc_call_option(call, "work") != NULL)) {
        return tc_fail(err, TC_BAD_USAGE,
                       "simulate needs either a job (MODEL or --job) or --work, such as --work 48h");
    }
    if (has_job && tc_call_option(call, "machines")) {
        return tc_fail(err, TC_BAD_USAGE,
                       "--machines goes with --work; a job has --devices and --devices-per-node");
    }
    return TC_OK;
}

static tc_status run(tc_call *call, tc_error *err) {
    TC_TRY(check_options(call, err));
    json_t *job = NULL, *notes = json_array(), *result = NULL;
    tc_status status = tc_call_option(call, "work") ? TC_OK : tc_call_job(&job, call, notes, err);
    status = status == TC_OK ? tc_simulate(&result, call, job, notes, err) : status;
    json_decref(job);
    json_decref(notes);
    return status == TC_OK ? tc_call_emit(call, result, err) : status;
}

const tc_command tc_command_simulate = {
    .info = {"simulate", "[MODEL]",
             "simulate a run on spot machines, with revocations, checkpoints and a deadline",
             "traincast simulate --work 48h --deadline 60h --cloud aws\n"
             "traincast simulate resnet50 --device V100 --batch-size 256 --samples 1.28M --epochs 90\n"},
    .most_arguments = 1,
    .options = {options, tc_price_options, tc_answer_options},
    .takes_job = true,
    .view = {tc_simulate_text, tc_simulate_html},
    .run = run};
