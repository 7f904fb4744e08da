/* `validate` and `refit` for people. */
#ifndef TC_REPORT_VALIDATION_H
#define TC_REPORT_VALIDATION_H

#include "report/page.h"

void tc_show_validation(tc_page *page, const json_t *result);
void tc_show_refit(tc_page *page, const json_t *result);

#endif
