/* The lines of an answer that tell of its data set and its stops. */
#ifndef TC_REPORT_WORKLOAD_H
#define TC_REPORT_WORKLOAD_H

#include "report/page.h"

/* What follows the Time line: what its total takes for granted, and what it includes. */
void tc_show_time_terms(tc_page *page, const char *lead, const json_t *result);

/* One line, and a histogram. Nothing without a data set. */
void tc_show_dataset(tc_page *page, const char *lead, const json_t *result);
void tc_show_lengths(tc_page *page, const json_t *result);

#endif
