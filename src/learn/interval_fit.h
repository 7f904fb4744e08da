/* Fits the 80% interval to errors that the time fit could not have seen. */
#ifndef TC_LEARN_INTERVAL_FIT_H
#define TC_LEARN_INTERVAL_FIT_H

#include "learn/records.h"

/* `unseen` holds each record's forecast with its source left out. The errors of the source `ignored`, if
 * there is one, have no part. */
tc_status tc_fit_interval(tc_calibration *calibration, const tc_records *records, const tc_outcome *unseen,
                          size_t ignored, tc_error *err);

/* Keeps an outcome's time, and gives it this calibration's interval. */
void tc_redraw_interval(tc_outcome *outcome, const tc_record *record, const tc_calibration *calibration);

#endif
