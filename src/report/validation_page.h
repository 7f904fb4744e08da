/* The page of `validate`. */
#ifndef TC_REPORT_VALIDATION_PAGE_H
#define TC_REPORT_VALIDATION_PAGE_H

#include "report/page.h"

void tc_validation_html(tc_text *out, const json_t *result);

#endif
