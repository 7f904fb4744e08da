/* The result of `pilot`, for people. */
#ifndef TC_REPORT_PILOT_H
#define TC_REPORT_PILOT_H

#include "report/page.h"

void tc_pilot_text(tc_page *page, const json_t *result);
void tc_pilot_forgotten_text(tc_page *page, const json_t *result);
void tc_pilot_html(tc_text *out, const json_t *result);

#endif
