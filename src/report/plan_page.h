/* The page of `plan`. */
#ifndef TC_REPORT_PLAN_PAGE_H
#define TC_REPORT_PLAN_PAGE_H

#include "report/page.h"

void tc_plan_html(tc_text *out, const json_t *result);

#endif
