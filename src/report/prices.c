#include "report/prices.h"

#include <math.h>

static void add_offer(tc_table *table, const json_t *offer) {
    double count = tc_json_get_number(offer, "count"), gbps = tc_json_get_number(offer, "network_gbps");
    const char *date = tc_json_get_string(offer, "date");
    tc_table_text(table, tc_json_get_string(offer, "device"));
    tc_table_cell(table, "%g", count);
    tc_table_label(table, tc_format_usd(tc_json_get_number(offer, "usd_hour") / count));
    tc_table_label(table, tc_format_usd(tc_json_get_number(offer, "spot_usd_hour") / count));
    tc_table_text(table, tc_json_get_string(offer, "cloud"));
    tc_table_text(table, tc_json_get_string(offer, "region"));
    tc_table_text(table, tc_json_get_string(offer, "instance"));
    if (isnan(gbps)) {
        tc_table_text(table, NULL);
    } else {
        tc_table_cell(table, "%g", gbps);
    }
    tc_table_cell(table, "%s%s", date ? date : "-", tc_json_get_switch(offer, "stale") ? " *" : "");
}

void tc_offers_text(tc_page *page, const json_t *offers) {
    if (json_array_size(offers) == 0) {
        tc_page_line(
            page, "",
            "No offer matches. Give your own list with --prices, or your own price with --usd-device-hour.");
        return;
    }
    tc_table table = {.align = "lrrrlllrl"};
    tc_table_heading(&table, "device|count|on demand|spot|cloud|region|instance|Gb/s|date");
    json_t *caveats = json_array(), *seen = json_object();
    bool stale = false;
    for (size_t i = 0; i < json_array_size(offers); i++) {
        const json_t *offer = json_array_get(offers, i);
        add_offer(&table, offer);
        stale = stale || tc_json_get_switch(offer, "stale");
        const char *caveat = tc_json_get_string(offer, "caveat");
        if (caveat && !json_object_get(seen, caveat)) {
            json_object_set_new(seen, caveat, json_true());
            json_array_append_new(caveats, json_string(caveat));
        }
    }
    tc_page_table(page, &table);
    tc_text_puts(&page->text, "\n");
    tc_page_line(page, "",
                 "Prices are for one device for an hour, with its share of the host; machines are rented "
                 "whole. A dash is not known, never free.");
    if (stale) {
        tc_page_line(page, "* ", "Over six months old; `traincast prices update` fetches newer prices.");
    }
    tc_page_list(page, "Caveats", caveats);
    json_decref(caveats);
    json_decref(seen);
}

void tc_cheapest_offers_text(tc_page *page, const json_t *offers) {
    json_t *seen = json_object(), *cheapest = json_array();
    for (size_t i = 0; i < json_array_size(offers); i++) {
        json_t *offer = json_array_get(offers, i);
        const char *device = tc_json_get_string(offer, "device");
        if (tc_json_get_number(offer, "count") >= 1 && !json_object_get(seen, device)) {
            json_object_set_new(seen, device, json_true());
            json_array_append(cheapest, offer);
        }
    }
    tc_offers_text(page, cheapest);
    if (json_array_size(cheapest) < json_array_size(offers)) {
        tc_page_line(page, "",
                     "These are the cheapest of %s offers, one for each device; name a device, or give "
                     "--all, for the rest.",
                     tc_format_integer((double)json_array_size(offers)).text);
    }
    json_decref(seen);
    json_decref(cheapest);
}

void tc_prices_stored_text(tc_page *page, const json_t *result) {
    const char *path = tc_json_get_string(result, "path");
    tc_label count = tc_format_integer(tc_json_get_number(result, "offers"));
    if (path) {
        tc_page_line(page, "",
                     "%s offers in %s now replace the built-in ones; `traincast prices reset` undoes it.",
                     count.text, path);
    } else {
        tc_page_line(page, "", "The %s built-in offers are in use.", count.text);
    }
}
