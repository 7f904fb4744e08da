/* The views of `simulate`. */
#ifndef TC_REPORT_SIMULATE_H
#define TC_REPORT_SIMULATE_H

#include "report/page.h"

void tc_simulate_text(tc_page *page, const json_t *result);
void tc_simulate_html(tc_text *out, const json_t *result);

#endif
