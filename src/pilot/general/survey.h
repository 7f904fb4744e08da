/* Works out, from a window of lines, the patterns that read the log. */
#ifndef TC_PILOT_GENERAL_SURVEY_H
#define TC_PILOT_GENERAL_SURVEY_H

#include "pilot/general/window.h"

typedef struct tc_survey {
    json_t *patterns; /* of the progress, the finest first; empty if none was found */
    json_t *readings; /* or two that disagree: [{pattern, step_s or epoch_s}] */
    json_t *metrics;  /* {NAME: pattern} */
    json_t *assumed;  /* sentences */
    bool timed, by_watch;
} tc_survey;

/* `wanted` is a metric's name, or NULL. Free the survey also on failure. */
tc_status tc_survey_window(tc_survey *out, const tc_window *window, const char *wanted, tc_error *err);
void tc_survey_free(tc_survey *survey);

#endif
