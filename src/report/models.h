/* The text of `describe` and `models`. */
#ifndef TC_REPORT_MODELS_H
#define TC_REPORT_MODELS_H

#include "report/page.h"

void tc_describe_text(tc_page *page, const json_t *result);
void tc_models_text(tc_page *page, const json_t *result);

#endif
