/* Shows one report of `bench`, or several as {"reports": [...], "cautions": [...]}. */
#ifndef TC_REPORT_BENCH_H
#define TC_REPORT_BENCH_H

#include "report/page.h"

void tc_bench_text(tc_page *page, const json_t *result);
void tc_bench_html(tc_text *out, const json_t *result);

#endif
