#ifndef TC_REPORT_TRAINERS_H
#define TC_REPORT_TRAINERS_H

#include "report/page.h"

/* A table, or for one trainer all its habits and where they were read. */
void tc_show_trainers(tc_page *page, const json_t *trainers);

#endif
