#include "api/command.h"
#include "estimate/prices.h"
#include "hardware/catalog.h"
#include "report/prices.h"

#include <math.h>
#include <stdlib.h>

static const tc_field options[] = {
    {{"device", "DEVICE", "list this device's offers, and not the cheapest of each device"}, TC_FIELD_TEXT},
    {{"cloud", "CLOUD", "offers of this cloud only"}, TC_FIELD_TEXT},
    {{"region", "REGION", "offers in this region only"}, TC_FIELD_TEXT},
    {{"market", "NAME", "only offers with a price in this market, ranked by it",
      (const char *const[]){"on-demand", "spot", NULL}},
     TC_FIELD_CHOICE},
    {{"all", NULL, "show every offer, as --json always does"}, TC_FIELD_SWITCH},
    {{0}}};

typedef struct {
    const tc_offer *offer;
    double usd_device_hour;
} ranked;

static int compare_ranks(const void *a, const void *b) {
    const ranked *left = a, *right = b;
    if (left->usd_device_hour != right->usd_device_hour) {
        return left->usd_device_hour < right->usd_device_hour ? -1 : 1;
    }
    return left->offer < right->offer ? -1 : 1;
}

static tc_status emit_offers(tc_call *call, const tc_offer *offers, size_t count, const tc_job *limits,
                             bool every, tc_error *err) {
    ranked *ranks = calloc(count + 1, sizeof *ranks);
    if (!ranks) {
        return tc_no_memory(err);
    }
    size_t kept = 0;
    for (const tc_offer *offer = offers; offer < offers + count; offer++) {
        double usd = (limits->market == TC_SPOT ? offer->spot_usd_hour : offer->usd_hour) / offer->count;
        if (tc_offer_within(offer, limits) && (usd > 0 || !limits->market)) {
            ranks[kept++] = (ranked){offer, usd > 0 ? usd : INFINITY};
        }
    }
    qsort(ranks, kept, sizeof *ranks, compare_ranks);
    json_t *rows = json_array();
    for (size_t i = 0; i < kept; i++) {
        json_array_append_new(rows, tc_offer_to_json(ranks[i].offer));
    }
    free(ranks);
    static const tc_view every_view = {tc_offers_text}, cheapest_view = {tc_cheapest_offers_text};
    return tc_call_emit_as(call, rows, every ? &every_view : &cheapest_view, err);
}

static tc_status run(tc_call *call, tc_error *err) {
    const char *market = tc_call_text(call, "market");
    const char *name = tc_call_argument(call, 0) ? tc_call_argument(call, 0) : tc_call_text(call, "device");
    tc_job limits = {.cloud = tc_call_text(call, "cloud"),
                     .region = tc_call_text(call, "region"),
                     .market = !market                        ? 0
                               : tc_same_name(market, "spot") ? TC_SPOT
                                                              : TC_ON_DEMAND};
    const tc_device *device = NULL;
    if (name) {
        json_t *notes = json_array();
        tc_status status = tc_session_device_named(&device, call->session, name, notes, err);
        if (json_array_size(notes) > 0) {
            tc_session_warn(call->session, "%s", tc_json_get_string(notes, "0"));
        }
        json_decref(notes);
        TC_TRY(status);
    }
    tc_prices *prices;
    TC_TRY(tc_call_use_prices(call, err));
    TC_TRY(tc_session_prices(&prices, call->session, err));
    TC_TRY(tc_prices_check_limits(prices, &limits, err));
    size_t count = prices->offers.count;
    const tc_offer *offers = device ? tc_offers_for(&count, &prices->offers, device) : prices->offers.rows;
    enum { SCREENFUL = 40 };
    return emit_offers(call, offers, count, &limits,
                       device || count <= SCREENFUL || tc_call_switch(call, "all"), err);
}

const tc_command tc_command_prices = {.info = {"prices", "[DEVICE]",
                                               "list the machines for rent, cheapest first",
                                               "traincast prices\n"
                                               "traincast prices H100 --market spot\n"
                                               "traincast prices --prices ~/.sky/catalogs/v8/aws/vms.csv\n"},
                                      .most_arguments = 1,
                                      .options = {options, tc_price_options},
                                      .run = run};
