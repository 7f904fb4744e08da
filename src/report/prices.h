/* Tables of offers. */
#ifndef TC_REPORT_PRICES_H
#define TC_REPORT_PRICES_H

#include "report/page.h"

void tc_offers_text(tc_page *page, const json_t *offers);

/* Only the first offer of whole devices for each device. */
void tc_cheapest_offers_text(tc_page *page, const json_t *offers);

void tc_prices_stored_text(tc_page *page, const json_t *result);

#endif
