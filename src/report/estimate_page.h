/* The pages of `estimate`. */
#ifndef TC_REPORT_ESTIMATE_PAGE_H
#define TC_REPORT_ESTIMATE_PAGE_H

#include "report/page.h"

void tc_estimate_html(tc_text *out, const json_t *result);
void tc_comparison_html(tc_text *out, const json_t *result);

/* Parts that a cluster's page has too. */
void tc_estimate_figures(tc_text *out, const json_t *result);
void tc_estimate_memory_chart(tc_text *out, const json_t *result);

/* Says so if the user's own records moved the forecast. */
void tc_html_basis(tc_text *out, const json_t *result);

#endif
