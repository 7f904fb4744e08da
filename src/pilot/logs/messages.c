/* Single lines that say why a run ended. */
#include "pilot/logs/format.h"

#include <string.h>

static void take_cancellation(tc_reading *reading, tc_pattern *match) {
    const char *cause = tc_match_end(match);
    reading->name = "Slurm's messages";
    tc_group_copy(reading->observed->job_id, sizeof reading->observed->job_id, match, 1);
    tc_observed_set_state(reading->observed, strstr(cause, "TIME LIMIT")     ? "TIMEOUT"
                                             : strstr(cause, "PREEMPTION")   ? "PREEMPTED"
                                             : strstr(cause, "NODE FAILURE") ? "NODE_FAIL"
                                             : strstr(cause, "JOB REQUEUE")  ? "REQUEUED"
                                                                             : "CANCELLED");
}

static void take_failure(tc_reading *reading, tc_pattern *match) {
    reading->name = "Slurm's messages";
    tc_group_copy(reading->observed->job_id, sizeof reading->observed->job_id, match, 1);
    tc_observed_set_state(reading->observed, "FAILED");
}

static void take_out_of_memory(tc_reading *reading, tc_pattern *match) {
    (void)match;
    reading->name = "Slurm's messages";
    tc_observed_set_state(reading->observed, "OUT_OF_MEMORY");
}

static void name_trainer(tc_reading *reading) {
    reading->name = reading->name ? reading->name : "the trainer's messages";
}

static void take_full_gpu(tc_reading *reading, tc_pattern *match) {
    (void)match;
    name_trainer(reading);
    reading->observed->gpu_out_of_memory = true;
}

static void take_early_stop(tc_reading *reading, tc_pattern *match) {
    name_trainer(reading);
    reading->observed->stopped_early = true;
    reading->observed->patience = tc_group_number(match, 1);
}

static void take_limit(tc_reading *reading, tc_pattern *match) {
    name_trainer(reading);
    *(*tc_group(match, 1) == 'e' ? &reading->observed->epochs_planned : &reading->observed->steps_planned) =
        tc_group_number(match, 2);
    reading->observed->stopped_early = false;
}

static const tc_log_rule rules[] = {
    {"ED A", "\\*\\*\\* (?:JOB|STEP) (\\d+)\\S* ON \\S+ CANCELLED AT", take_cancellation},
    {" ON ", "\\*\\*\\* (?:JOB|STEP) (\\d+)\\S* ON \\S+ (?:FAILED|UNCORRECTABLE MEMORY)", take_failure},
    {"kill", "Detected \\d+ oom[-_]kill event", take_out_of_memory},
    {"y li", "(?:Job|Step|StepId=) ?\\S+ exceeded memory limit|Exceeded (?:job|step) memory limit",
     take_out_of_memory},
    {"of m", "(?:Error: |error: )(?:CUDA|HIP)(?: error:)? out of memory", take_full_gpu},
    {"OOM ", "OOM when allocating tensor.{0,400}GPU", take_full_gpu},
    {"ly s", "^Epoch \\d+: early stopping", take_early_stop},
    {"Sign", "(?:did not improve in the last (\\d+) records.{0,200})?Signaling Trainer to stop",
     take_early_stop},
    {"`max", "stopped: `max_(epochs|steps)=(\\d+)` reached", take_limit},
    {""}};

const tc_log_format tc_log_messages = {rules};
