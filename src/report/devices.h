/* The table of devices. */
#ifndef TC_REPORT_DEVICES_H
#define TC_REPORT_DEVICES_H

#include "report/page.h"

void tc_devices_text(tc_page *page, const json_t *result);

#endif
