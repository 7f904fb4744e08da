/* What an objective and a data set ask of a job once its trainer and device are known. */
#ifndef TC_STEP_OBJECTIVES_H
#define TC_STEP_OBJECTIVES_H

#include "step/scenario.h"

/* Follows tc_scenario_complete. Refuses what cannot run. */
tc_status tc_complete_phases(tc_scenario *scenario, json_t *notes, tc_error *err);

#endif
