#ifndef TC_REPORT_TRACE_H
#define TC_REPORT_TRACE_H

#include "report/page.h"

void tc_saved_trace_text(tc_page *page, const json_t *result);

#endif
