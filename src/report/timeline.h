/* Shows the summary of plan/rounds.h. */
#ifndef TC_REPORT_TIMELINE_H
#define TC_REPORT_TIMELINE_H

#include "report/page.h"

void tc_timeline_text(tc_page *page, const json_t *summary);
void tc_timeline_html(tc_text *out, const json_t *summary);

#endif
