/* All that a forecast is a function of. */
#ifndef TC_STEP_SCENARIO_H
#define TC_STEP_SCENARIO_H

#include "hardware/device.h"
#include "job/lora.h"
#include "trainer/trainer.h"

/* What the user's own measurements say about this device or job. Zeroed, it changes nothing. */
typedef struct tc_correction {
    double log_factor; /* on the time that one device computes for; communication keeps its own */
    double setup_log_factor;
    double spread; /* the standard deviation of log time, in place of the calibration's; 0 keeps that */
    int pilots, fitted_records; /* how much evidence moved the forecast, for the answer to say */
} tc_correction;

/* How a published measurement differs from a training step. No job carries these. */
typedef struct tc_harness {
    bool kernels_only;   /* library calls, with no framework, bias, loss or optimizer */
    bool input_gradient; /* the first layer's input takes a gradient too */
    bool skip_input;     /* recurrent layers leave out their input projection */
    bool forward_only;
} tc_harness;

typedef struct tc_scenario {
    tc_job job;
    const tc_graph *graph;                /* at seq_len, for memory */
    const tc_graph *mean_graph;           /* at mean_seq_len, for time; often the same */
    const tc_graph *teacher;              /* for distillation, at seq_len */
    const struct tc_recording *recording; /* the step that a script ran, in place of the graphs' */
    const tc_device *device;
    const tc_trainers *trainers;
    const union tc_calibration *calibration;
    tc_correction correction;
    tc_harness harness;
} tc_scenario;

/* Gives every key but batch_size its default, with a note for each, and refuses a job that cannot run. */
tc_status tc_scenario_complete(tc_scenario *scenario, json_t *notes, tc_error *err);

#endif
