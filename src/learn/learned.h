/* Brings what `fit` learnt into forecasts. */
#ifndef TC_LEARN_LEARNED_H
#define TC_LEARN_LEARNED_H

#include "base/session.h"
#include "base/units.h"
#include "cost/forecast.h"

/* For a resolved scenario under the shipped calibration. With a fit for its device and framework, sets its
 * calibration and correction, which last until the request ends. Creates no file. */
tc_status tc_learned_apply(tc_scenario *scenario, tc_session *session, json_t *notes, tc_error *err);

/* The shipped calibration for this device and framework: Keras on a CPU has its own. */
tc_status tc_shipped_calibration(const tc_calibration **out, tc_session *session, const tc_device *device,
                                 tc_framework framework, tc_error *err);

/* The name that a fit is stored under. `part` is "cpu" or "gpu" with a hardware key, or "device" with a name.
 */
typedef struct tc_subject {
    char text[192];
} tc_subject;

tc_subject tc_subject_of(const char *part, const char *name, tc_framework framework);

#endif
