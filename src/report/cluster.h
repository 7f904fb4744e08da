/* The views of `estimate` for a cluster. */
#ifndef TC_REPORT_CLUSTER_H
#define TC_REPORT_CLUSTER_H

#include "report/page.h"

void tc_cluster_text(tc_page *page, const json_t *result);
void tc_cluster_html(tc_text *out, const json_t *result);

#endif
