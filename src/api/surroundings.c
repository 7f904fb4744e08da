#include "base/surroundings.h"

#include "external/dataset.h"
#include "external/archive.h"
#include "external/pretrained.h"
#include "learn/learned.h"
#include "pilot/pilot.h"
#include "plan/workers.h"
#include "store/machine.h"

static tc_status correct(tc_scenario *scenario, tc_session *session, json_t *notes, tc_error *err) {
    TC_TRY(tc_learned_apply(scenario, session, notes, err));
    return tc_pilot_correct(scenario, session, notes, err);
}

tc_status tc_session_new(tc_session **out, tc_error *err) {
    static const tc_surroundings surroundings = {.sources = tc_fetchers,
                                                 .read_folder = tc_model_from_folder,
                                                 .read_archive = tc_archive_read,
                                                 .local_device = tc_session_local_device,
                                                 .take_census = tc_session_census,
                                                 .correct = correct,
                                                 .recall_workers = tc_workers_recall};
    return tc_session_open(out, &surroundings, err);
}
