#include "check.h"

#include "hardware/catalog.h"
#include "estimate/prices.h"
#include "plan/cluster_billing.h"

#include <stdlib.h>

typedef struct {
    tc_session *session;
    tc_prices *prices;
} fixture;

static int set_up(void **state) {
    static fixture made;
    *state = &made;
    return setenv("TRAINCAST_HOME", "/nonexistent", 1) || tc_session_new(&made.session, NULL) ||
           tc_session_prices(&made.prices, made.session, NULL);
}

static int tear_down(void **state) {
    tc_session_free(((fixture *)*state)->session);
    return 0;
}

static const tc_device *device(const fixture *with, const char *name) {
    const tc_device *found = NULL;
    assert_ok(tc_session_device_named(&found, with->session, name, NULL, NULL));
    return found;
}

TEST(time_is_rounded_up_to_the_increment_and_the_minimum) {
    const tc_terms by_minute = {.increment_s = 60, .startup_s = 78},
                   by_second = {.increment_s = 1, .minimum_s = 60};
    assert_near(tc_billed_s(&by_minute, 42), 120, 0);
    assert_near(tc_billed_s(&by_minute, 42.5), 180, 0);
    assert_near(tc_billed_s(&by_second, 5), 60, 0);
    assert_near(tc_billed_s(&by_second, 60.2), 61, 0);
    assert_true(isnan(tc_billed_s(&by_second, NAN)));
}

/* Three machines: 20 h at $0.50 is $30, 4 h at $2 is $24, and the third has no price. */
TEST(every_machine_is_billed_and_no_price_is_not_free) {
    const fixture *with = *state;
    tc_terms instant = {.increment_s = 1};
    tc_prices prices = {.terms = {&instant, {.row_count = 1}}};
    tc_offer_reader reader = {0};
    assert_ok(tc_session_devices(&reader.known, with->session, NULL));
    assert_ok(tc_offers_parse(
        &prices.offers,
        "instance,gpu,gpus,usd_per_hour\nsmall,T4,1,0.50\nlarge,A100-SXM4-40GB,1,2.00\nunpriced,L4,1,\n",
        "prices", &reader, NULL));
    assert_ok(tc_offers_index(&prices.offers, NULL));
    const tc_job job = {.devices = 3, .devices_per_node = 1};
    assert_near(tc_quote_cheapest(&prices, &job, &job, device(with, "T4"), 20 * 3600).cost_usd, 30, 1e-12);
    assert_near(tc_quote_cheapest(&prices, &job, &job, device(with, "A100"), 4 * 3600).cost_usd, 24, 1e-12);
    assert_true(isnan(tc_quote_cheapest(&prices, &job, &job, device(with, "L4"), 10 * 3600).cost_usd));
    tc_offers_free(&prices.offers);
}

static double egress(const fixture *with, const char *cloud, const char *from, const char *to) {
    double usd_gb = -1;
    assert_ok(tc_egress_usd_gb(&usd_gb, &with->prices->terms, cloud, from, to, NULL));
    return usd_gb;
}

TEST(traffic_follows_each_clouds_tariff) {
    const fixture *with = *state;
    assert_near(egress(with, "aws", "us-east-1", "us-east-2"), 0.01, 0);
    assert_near(egress(with, "gcp", "us-east1", "us-east1"), 0, 0);
    assert_near(egress(with, "gcp", "us-east1", "us-west1"), 0.01, 0);
    assert_near(egress(with, "gcp", "us-east1", "europe-west1"), 0.08, 0);
    assert_near(egress(with, "gcp", "us-east1", "australia-southeast1"), 0.15, 0);
    assert_near(egress(with, "azure", "eastus2", "westus"), 0.02, 0);
    assert_near(egress(with, "azure", "brazilsouth", "uksouth"), 0.16, 0);
    assert_true(isnan(egress(with, "lambda", "here", "there")));
}

TEST(a_cluster_pays_for_servers_and_for_traffic_both_ways) {
    const fixture *with = *state;
    const tc_job job = {.cloud = "gcp"};
    tc_rented_group groups[] = {{device(with, "T4"), 2, NULL, 9e12, 9e12},
                                {device(with, "T4"), 1, "europe-west4", 100e9, 50e9}};
    tc_cluster_quote bill;
    assert_ok(
        tc_quote_cluster(&bill, with->prices, &job, groups, 2, "us-central1", 3, 3600 - 78, NULL, NULL));
    assert_near(bill.traffic_usd, 150 * 0.08, 1e-12);
    assert_near(bill.servers_usd, 3 * 0.19, 1e-12);
    assert_string_equal(groups[0].quote.offer->region, "us-central1");
    assert_near(bill.cost_usd,
                12 + 0.57 + 2 * groups[0].quote.offer->usd_hour + groups[1].quote.offer->usd_hour, 1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_is_rounded_up_to_the_increment_and_the_minimum),
        cmocka_unit_test(every_machine_is_billed_and_no_price_is_not_free),
        cmocka_unit_test(traffic_follows_each_clouds_tariff),
        cmocka_unit_test(a_cluster_pays_for_servers_and_for_traffic_both_ways)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
