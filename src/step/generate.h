/* The phases in which a model writes its own completions. */
#ifndef TC_STEP_GENERATE_H
#define TC_STEP_GENERATE_H

#include "step/step.h"

/* What vLLM keeps beside the trainer, in the step's latest phase. */
void tc_lower_engine(tc_step *step, const tc_scenario *scenario);

/* `graph` is at least as long as a prompt with its completion. */
void tc_lower_generation(tc_step *step, const tc_scenario *scenario, const tc_graph *graph, double prompt_len,
                         double completion_len);

/* Refuses a job whose engine could not start, and says what the forecast of generation rests on. */
tc_status tc_check_generation(const tc_scenario *scenario, json_t *notes, tc_error *err);

#endif
