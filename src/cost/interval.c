#include "cost/interval.h"

#include "base/notes.h"

#include <math.h>

/* What no published measurement ran. Returns their number. */
static int unmeasured_features(json_t *notes, const tc_scenario *scenario) {
    const tc_job *job = &scenario->job;
    const tc_graph *graph = scenario->graph;
    bool unknown = false, recurrent = false, solid = false, scans = false;
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        unknown |= op->kind == TC_OP_UNKNOWN;
        recurrent |= op->kind == TC_OP_RECURRENT;
        scans |= op->kind >= TC_OP_SELECTIVE_SCAN && op->kind <= TC_OP_LINEAR_ATTENTION;
        solid |= op->kind == TC_OP_CONV && op->window.axes == 3;
    }
    const struct {
        bool present;
        const char *name;
    } features[] = {
        {job->weight_bits == 8, "the speed of an 8-bit base"},
        {job->optimizer == TC_MUON, "Muon's update"},
        {scans, "state-space or linear-attention layers"},
        {job->devices > job->devices_per_node && job->network_gbps < 100, "a network under 100 Gb/s"},
        {recurrent, "whole steps of recurrent models"},
        {solid, "3D convolutions"},
        {unknown, "the operators that traincast cannot cost"},
    };
    int count = 0;
    for (size_t i = 0; i < TC_COUNT_OF(features); i++) {
        if (features[i].present) {
            tc_note(notes, "No measurement backs %s, so the interval is wider.", features[i].name);
            count++;
        }
    }
    return count;
}

static double square(double value) {
    return value * value;
}

static double device_variance(const tc_time *time, const tc_scenario *scenario) {
    const tc_calibration *c = scenario->calibration;
    if (scenario->correction.spread > 0) {
        return square(scenario->correction.spread);
    }
    if (scenario->device->vendor == TC_VENDOR_CPU) {
        return square(c->cpu_spread);
    }
    /* A host speed that the user states leaves only the error of our launch counts. */
    double host = time->host_share * c->spread_host * (scenario->job.host_speed > 0 ? 0.5 : 1);
    return square(c->spread_base) + square(time->convolution_share * c->spread_convolution) + square(host) +
           time->hand_written * square(c->spread_hand_written) +
           square(time->offload_share * c->spread_offload) +
           (scenario->device->design.library != TC_CUDA) * square(c->spread_other_vendor) +
           square(time->unmeasured_spread) +
           (unmeasured_features(NULL, scenario) + tc_is_unmeasured(scenario->device)) *
               square(c->spread_unmeasured);
}

static bool is_staged(const tc_scenario *scenario) {
    return scenario->device->consumer && scenario->job.devices_per_node > 1;
}

void tc_set_interval(tc_time *time, const tc_scenario *scenario) {
    const tc_calibration *c = scenario->calibration;
    double loader_s = time->part_s[TC_TIME_LOADER], working_s = time->step_s - loader_s;
    double communication = time->communication_share * time->step_s / working_s *
                           (is_staged(scenario) ? c->spread_staged : c->spread_communication);
    double spread = sqrt(device_variance(time, scenario) + square(communication));
    /* The loader's rate is the user's own figure: a floor under both ends, and taken to be good to 3%. */
    double floor_s = loader_s > 0 ? time->step_s : 0;
    time->step_s_low = fmax(working_s * exp(-c->interval_below * spread),
                            fmax(0.97 * floor_s, fmin(time->least_step_s, working_s)));
    time->step_s_high = fmax(working_s * exp(c->interval_above * spread), 1.03 * floor_s);
    /* Of the slow side, which is the longer one, and the one that deadlines and budgets meet. */
    time->spread = log(time->step_s_high / time->step_s) / TC_NORMAL_P90;
}

void tc_note_thin_evidence(json_t *notes, const tc_time *time, const tc_scenario *scenario) {
    if (scenario->device->vendor == TC_VENDOR_CPU || scenario->correction.spread > 0) {
        return;
    }
    unmeasured_features(notes, scenario);
    if (is_staged(scenario) && scenario->job.devices_per_node > 2 && time->communication_share > 0.1) {
        tc_note(notes, "These cards exchange data through the host, and some machines with four or more have "
                       "been up to three times slower than forecast; time a few steps before you commit.");
    }
    if (time->host_share > 0.25 && scenario->job.host_speed == 0) {
        tc_note_detail(notes,
                       "The host's speed sets much of this step and hosts differ, so the interval is wider; "
                       "host_speed states yours (1 is a typical server).");
    }
}
