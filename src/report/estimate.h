/* `estimate` for people: the answer, then where time and memory go, then the assumptions. */
#ifndef TC_REPORT_ESTIMATE_H
#define TC_REPORT_ESTIMATE_H

#include "report/page.h"

void tc_show_estimate(tc_page *page, const json_t *result);
void tc_show_comparison(tc_page *page, const json_t *result);

/* Job keys as they would be typed: "--batch-size 16 --grad-accum 4". */
void tc_write_flags(tc_text *out, const json_t *keys);

#endif
