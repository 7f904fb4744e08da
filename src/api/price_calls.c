#include "api/price_calls.h"

tc_status tc_call_store_prices(tc_call *call, const tc_offers *offers, tc_error *err) {
    tc_text path = {0};
    tc_status status = tc_prices_store(&path, offers, err);
    if (status == TC_OK) {
        status = tc_call_emit(
            call, json_pack("{sIso}", "offers", (json_int_t)offers->count, "path", tc_json_string(path.data)),
            err);
    }
    tc_text_free(&path);
    return status;
}
