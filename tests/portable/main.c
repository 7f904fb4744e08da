/* Forecasts a job in a program that holds every folder up to `report`, and no surroundings. */
#include "base/surroundings.h"
#include "estimate/scenario.h"

#include <stdio.h>

int main(void) {
    static const tc_surroundings none;
    tc_error err;
    tc_session *session = NULL;
    tc_scenario scenario;
    tc_time time = {0};
    json_t *job = json_pack("{ss ss}", "model", "gpt2", "device", "H100");
    bool ok = tc_session_open(&session, &none, &err) == TC_OK &&
              tc_session_scenario(&scenario, session, job, NULL, &err) == TC_OK &&
              tc_forecast_time(&time, &scenario, &err) == TC_OK;
    puts(ok ? "forecast" : err.message);
    json_decref(job);
    tc_session_free(session);
    return !(ok && time.step_s > 0);
}
