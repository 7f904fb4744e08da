/* An estimate's `phases` and `explain`. Each shows nothing if its key is absent. */
#ifndef TC_REPORT_STEP_H
#define TC_REPORT_STEP_H

#include "report/page.h"

void tc_show_step(tc_page *page, const json_t *result);
void tc_step_html(tc_text *out, const json_t *result);

#endif
