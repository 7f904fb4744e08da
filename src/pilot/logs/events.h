/* TensorBoard's event files, as PyTorch, Keras and tensorboardX write them. */
#ifndef TC_PILOT_LOGS_EVENTS_H
#define TC_PILOT_LOGS_EVENTS_H

#include "pilot/observed.h"

/* A last record that is cut off, as in a run that is still writing, is left out. */
tc_status tc_events_read(tc_observed *observed, const char *path, json_t *notes, tc_error *err);

#endif
