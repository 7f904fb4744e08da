/* What the commands that replace the prices share. */
#ifndef TC_API_PRICE_CALLS_H
#define TC_API_PRICE_CALLS_H

#include "api/command.h"
#include "estimate/prices.h"

/* Stores the offers in place of the built-in ones, and answers with their number and where they are. */
tc_status tc_call_store_prices(tc_call *call, const tc_offers *offers, tc_error *err);

#endif
