/* How forecasts compare with what was measured. */
#ifndef TC_LEARN_SCORES_H
#define TC_LEARN_SCORES_H

#include "learn/records.h"

/* {sources: {NAME: scores}, summary: {SUITE: scores}}. A suite's errors are means over its sources. */
json_t *tc_score(const tc_records *records, const tc_outcome *outcomes);

/* Each record's measured and forecast figures. */
json_t *tc_list_outcomes(const tc_records *records, const tc_outcome *outcomes);

#endif
