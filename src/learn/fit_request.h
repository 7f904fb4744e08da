/* `fit`, which `calibrate` ends with too. */
#ifndef TC_LEARN_FIT_REQUEST_H
#define TC_LEARN_FIT_REQUEST_H

#include "base/call.h"

extern const tc_field tc_features_option[];

/* Fits and saves every device that has records, as the call's options say, and gives the result's JSON. */
tc_status tc_call_fit(json_t **out, tc_call *call, tc_error *err);

#endif
