#ifndef TC_REPORT_SCRIPT_H
#define TC_REPORT_SCRIPT_H

#include "report/page.h"

/* The costliest lines of an estimate's recorded script. Nothing if it has none. */
void tc_show_script_lines(tc_page *page, const json_t *result);

#endif
