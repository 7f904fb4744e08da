#include "api/price_calls.h"
#include "hardware/catalog.h"
#include "estimate/prices.h"
#include "report/prices.h"

static const tc_field options[] = {
    {{"date", "DATE", "when the prices were taken, for rows that state none: 2026-07-20"}, TC_FIELD_TEXT},
    {{0}}};

static tc_status gather(tc_offers *offers, tc_call *call, tc_error *err) {
    const char *date = tc_call_text(call, "date");
    tc_label plain;
    if (date && !tc_offer_date(&plain, date)) {
        return tc_bad_input(err, "date is \"%.80s\"; write it as 2026-07-20", date);
    }
    date = date ? tc_arena_copy(&offers->strings, plain.text) : NULL;
    const tc_device_table *known;
    TC_TRY(tc_session_devices(&known, call->session, err));
    TC_TRY(tc_session_read_offers(offers, call->session, call->request->arguments, err));
    for (tc_offer *offer = offers->rows; offer < offers->rows + offers->count; offer++) {
        offer->date = offer->date ? offer->date : date;
        if (tc_device_table_find(known, offer->device->name, NULL) != offer->device) {
            return tc_bad_input(err,
                                "%s is a device of your own, which later commands would not know; use this "
                                "list through --prices, "
                                "or add the device to a devices.csv in TRAINCAST_DATA",
                                offer->device->name);
        }
    }
    return TC_OK;
}

static tc_status run(tc_call *call, tc_error *err) {
    tc_offers offers = {0};
    tc_status status = gather(&offers, call, err);
    status = status == TC_OK ? tc_call_store_prices(call, &offers, err) : status;
    tc_offers_free(&offers);
    return status;
}

const tc_command tc_command_prices_import = {
    .info = {"prices import", "FILE...", "replace the built-in offers with your tables or SkyPilot catalogs",
             "traincast prices import ~/.sky/catalogs/v8 --date 2026-12-01\n"},
    .least_arguments = 1,
    .most_arguments = TC_ANY_NUMBER,
    .options = {options},
    .view = {tc_prices_stored_text},
    .run = run};
