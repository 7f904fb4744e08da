/* The text of `env`, `measure` and `db`. */
#ifndef TC_REPORT_RECORDS_VIEW_H
#define TC_REPORT_RECORDS_VIEW_H

#include "report/page.h"

void tc_show_environment(tc_page *page, const json_t *result);
void tc_show_record(tc_page *page, const json_t *record); /* or {"error"} */
void tc_show_records(tc_page *page, const json_t *result);
void tc_show_recheck(tc_page *page, const json_t *result);

/* A job's model in a few words: its name, or "12 layers". */
tc_label tc_model_label(const json_t *job);

#endif
