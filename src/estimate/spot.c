#include "estimate/spot.h"

#include "base/units.h"
#include "base/notes.h"
#include "cost/pauses.h"

#include <stdlib.h>

enum { MANY_MACHINES = 16 }; /* the most that the records of availability ask for */

static tc_status open_rates(void **out, tc_session *session, tc_error *err) {
    (void)session;
    tc_spot_rates *rates = calloc(1, sizeof *rates);
    tc_status status = rates ? tc_spot_rates_load(rates, err) : tc_no_memory(err);
    if (status != TC_OK) {
        free(rates);
        return status;
    }
    *out = rates;
    return TC_OK;
}

static void close_rates(void *rates) {
    tc_spot_rates_free(rates);
    free(rates);
}

tc_status tc_session_spot_rates(const tc_spot_rates **out, tc_session *session, tc_error *err) {
    static const tc_service service = {open_rates, close_rates};
    return tc_session_service(out, session, &service, err);
}

void tc_spot_note_start(json_t *notes, double machines) {
    tc_note_as(notes, machines > MANY_MACHINES ? TC_NOTE_CAUTION : TC_NOTE_DETAIL, NULL,
               "Spot machines can be had when the run begins%s.",
               machines > MANY_MACHINES ? ", though a zone may never have so many to spare" : "");
}

tc_status tc_spot_checkpoint_time(double *out, const tc_scenario *scenario, double machines, json_t *notes,
                                  tc_error *err) {
    tc_payload payload;
    TC_TRY(tc_forecast_payload(&payload, scenario, err));
    double bytes = payload.weight_bytes + payload.optimizer_bytes;
    *out = tc_checkpoint_s(&payload, machines);
    if (notes) {
        tc_note_detail(notes, "A checkpoint of %s takes %s to write or read, at %.0f MB/s for each machine.",
                       tc_format_bytes(bytes).text, tc_format_duration(*out).text,
                       TC_STORAGE_BYTES_PER_S / 1e6);
    }
    return TC_OK;
}

tc_status tc_session_spot_outlook(tc_spot_outlook *out, tc_session *session, const tc_scenario *scenario,
                                  const tc_time *time, const tc_spot_place *place, double machines,
                                  double startup_s, json_t *notes, tc_error *err) {
    const tc_spot_rates *rates;
    tc_spot_zones zones;
    tc_spot_job job = {.work_s = time->total_s - time->setup_s, .machines = machines};
    TC_TRY(tc_session_spot_rates(&rates, session, err));
    TC_TRY(tc_spot_checkpoint_time(&job.checkpoint_s, scenario, machines, notes, err));
    tc_spot_rates_match(&zones, rates, place, notes);
    tc_spot_note_start(notes, machines);
    job.restart_s = startup_s + time->setup_s + job.checkpoint_s;
    job.interval_s = tc_spot_best_interval(&job, &zones);
    *out = tc_spot_expect(&job, &zones);
    return TC_OK;
}
