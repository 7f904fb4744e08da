#include "api/price_calls.h"
#include "external/price_update.h"
#include "report/prices.h"

static const tc_field options[] = {
    {{"url", "URL", "a mirror of SkyPilot's catalogs, which holds CLOUD/vms.csv"}, TC_FIELD_TEXT}, {{0}}};

static tc_status run(tc_call *call, tc_error *err) {
    tc_offers offers = {0};
    tc_status status = tc_fetch_offers(&offers, call->session, tc_call_text(call, "url"), err);
    if (status != TC_OK) {
        tc_error_prefix(err, "the prices are left as they were");
    }
    status = status == TC_OK ? tc_call_store_prices(call, &offers, err) : status;
    tc_offers_free(&offers);
    return status;
}

const tc_command tc_command_prices_update = {
    .info = {"prices update", "", "download today's prices of every cloud in SkyPilot's catalogs",
             "traincast prices update\n"},
    .options = {options},
    .view = {tc_prices_stored_text},
    .run = run};
