/* The text and the page of `fit` and `calibrate`. */
#ifndef TC_REPORT_FIT_VIEW_H
#define TC_REPORT_FIT_VIEW_H

#include "report/page.h"

void tc_show_fit(tc_page *page, const json_t *result);
void tc_draw_fit(tc_text *out, const json_t *result);

#endif
