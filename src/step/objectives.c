/* The phases of a step, for each objective. */
#include "step/lowering.h"

void tc_lower_objective(tc_step *step, const tc_scenario *scenario) {
    const tc_graph *graph = step->wants & TC_WANTS_MEMORY ? scenario->graph : scenario->mean_graph;
    tc_lowering model;
    if (tc_lowering_open(&model, step, scenario, (tc_model_use){.graph = graph})) {
        tc_describe_runtime(&model);
        tc_step_phase(step, (tc_phase){.name = "resident", .resident = true});
        tc_lower_resident(&model);
        tc_step_phase(step, (tc_phase){.name = "train", .times = (double)scenario->job.grad_accum});
        tc_lower_pass(&model);
        tc_lower_update(&model);
    }
    tc_lowering_close(&model);
}
