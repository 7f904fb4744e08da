#include "api/command.h"
#include "estimate/prices.h"
#include "report/prices.h"

static tc_status run(tc_call *call, tc_error *err) {
    tc_text path = {0};
    tc_status status = tc_prices_store(&path, NULL, err);
    tc_text_free(&path);
    TC_TRY(status);
    tc_prices *prices;
    TC_TRY(tc_session_prices(&prices, call->session, err));
    return tc_call_emit(call, json_pack("{sIsn}", "offers", (json_int_t)prices->offers.count, "path"), err);
}

const tc_command tc_command_prices_reset = {
    .info = {"prices reset", "", "forget the imported offers and go back to the built-in ones",
             "traincast prices reset\n"},
    .view = {tc_prices_stored_text},
    .run = run};
