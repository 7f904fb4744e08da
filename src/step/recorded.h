/* A recorded script's job, and its step. */
#ifndef TC_STEP_RECORDED_H
#define TC_STEP_RECORDED_H

#include "model/recording/recording.h"
#include "step/step.h"

/* Adds to a job's object what the script decides, and refuses a key that would change the script. */
tc_status tc_recording_fill_job(json_t *object, const tc_recording *recording, json_t *notes, tc_error *err);

/* Gives the accumulation and the devices their defaults, once there is a device. */
tc_status tc_recording_complete(tc_scenario *scenario, json_t *notes, tc_error *err);

/* The samples in one of the script's own steps; 0 if its batch size is open. */
int64_t tc_recording_global_batch(const tc_recording *recording, const tc_job *job, json_t *notes);

/* The recorded batch sizes on either side of one, or the nearest two. They are the same if there is one. */
typedef struct tc_bracket {
    const tc_recorded_run *low, *high;
    double share; /* of the way from one to the other; beyond them, below 0 or above 1 */
} tc_bracket;

tc_bracket tc_recording_bracket(const tc_recording *recording, double batch_size);
const tc_recorded_run *tc_recording_nearest(const tc_recording *recording, double batch_size);

/* Its kernels only: src/cost/recorded.h has its memory. A kernel's `module` is its site's own `line`. */
void tc_lower_recording(tc_step *step, const tc_scenario *scenario);

/* `times` runs of one operator, in the step's latest run of kernels. */
void tc_lower_recorded_event(tc_step *step, const tc_scenario *scenario, const tc_recorded_run *run,
                             const tc_recorded_event *event, double times);

tc_runtime tc_recorded_runtime(const tc_scenario *scenario);
tc_payload tc_recorded_payload(const tc_scenario *scenario);

#endif
