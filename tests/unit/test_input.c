#include "check.h"

#include "base/csv.h"
#include "base/json.h"
#include "base/random.h"
#include "base/units.h"

#include <stdlib.h>

static void assert_cleans_to(const char *bytes, size_t size, const char *expected) {
    tc_text text = {0};
    assert_ok(tc_input_clean(&text, bytes, size, "sample", NULL));
    assert_string_equal(tc_text_string(&text), expected);
    tc_text_free(&text);
}

#define CLEANS(literal, expected) assert_cleans_to((literal), sizeof(literal) - 1, (expected))

TEST(text_comes_out_the_same_however_it_was_saved) {
    CLEANS("\xEF\xBB\xBFx\r\ny\rz", "x\ny\nz");
    CLEANS("\xFF\xFEx\0\r\0\n\0\xE9\0", "x\né");
    CLEANS("\xFE\xFF\0x\xD8\x3D\xDE\x00", "x😀");
    CLEANS("x\0y\0", "xy");
    CLEANS("caf\xE9 \x80", "café €");
    CLEANS("\033[1;32mok\033[0m\xC2\xA0!\n", "ok !\n");
    CLEANS("", "");
}

TEST(a_line_ending_may_straddle_two_chunks) {
    for (size_t length = 65530; length < 65540; length++) {
        tc_text saved = {0}, expected = {0};
        tc_text_repeat(&saved, 'a', length);
        tc_text_puts(&saved, "\r\nb\r\n");
        tc_text_repeat(&expected, 'a', length);
        tc_text_puts(&expected, "\nb\n");
        assert_cleans_to(saved.data, saved.length, expected.data);
        tc_text_free(&saved);
        tc_text_free(&expected);
    }
}

static double parsed(bool (*parse)(const char *, double *), const char *text) {
    double value;
    return parse(text, &value) ? value : -1;
}

TEST(counts_and_durations_read_as_typed) {
    assert_true(parsed(tc_parse_count, "1.28M") == 1280000);
    assert_true(parsed(tc_parse_count, "1.001k") == 1001);
    assert_true(parsed(tc_parse_count, "1_000") == 1000);
    assert_true(parsed(tc_parse_count, "2e12") == 2e12);
    assert_true(parsed(tc_parse_count, "7B") == parsed(tc_parse_count, "7G"));
    assert_true(parsed(tc_parse_duration, "1.5h") == 5400);
    assert_true(parsed(tc_parse_duration, "1h 30m") == 5400);
    assert_true(parsed(tc_parse_duration, "1-02:00:00") == 26 * 3600);
    assert_true(parsed(tc_parse_duration, "05:30") == 330);
    const char *bad[] = {"", "1,000", "0x10", "inf", "nan", "1e999", "_1", "1__0", "5 x", "1:99"};
    for (size_t i = 0; i < TC_COUNT_OF(bad); i++) {
        assert_true(parsed(tc_parse_count, bad[i]) == -1);
        assert_true(parsed(tc_parse_duration, bad[i]) == -1);
    }
}

TEST(figures_show_three_digits) {
    assert_string_equal(tc_format_number(12345).text, "12,300");
    assert_string_equal(tc_format_number(9.996).text, "10.0");
    assert_string_equal(tc_format_integer(-25557032).text, "-25,557,032");
    assert_string_equal(tc_format_bytes(1.5 * TC_GIB).text, "1.50 GiB");
    assert_string_equal(tc_format_duration(0.0123).text, "12.3 ms");
    assert_string_equal(tc_format_duration_range(5000, 7200, 9000).text, "1.39 to 2.50 h");
    assert_string_equal(tc_format_usd(NAN).text, "-");
}

TEST(json_takes_what_python_and_people_write) {
    json_t *value;
    assert_ok(tc_json_parse(&value, "{\"a\": NaN, // why\n\"b\": [True, -Infinity,], \"c\": \"NaN,]\",}", "f",
                            1, NULL));
    tc_text text = {0};
    tc_json_write(&text, value, 0);
    assert_string_equal(text.data, "{\"a\": null, \"b\": [true, null], \"c\": \"NaN,]\"}");
    tc_text_free(&text);
    json_decref(value);
    tc_error err;
    assert_int_equal(tc_json_parse(&value, "{\n\"a\": [1,", "job.json", 1, &err), TC_BAD_INPUT);
    assert_contains(err.message, "job.json:2");
    assert_contains(err.message, "cut off");
}

TEST(every_number_reads_back_as_it_was_written) {
    tc_random random = {1};
    for (int i = 0; i < 20000; i++) {
        double value = tc_random_normal(&random) * pow(10, (double)tc_random_between(&random, -25, 25));
        value = i % 2 ? value : round(value * 1000) / 1000;
        json_t *number = json_real(value);
        tc_text text = {0};
        tc_json_write(&text, number, 0);
        assert_true(strtod(text.data, NULL) == value);
        tc_text_free(&text);
        json_decref(number);
    }
}

static tc_status first_price(double *price, const char *text, tc_error *err) {
    static const char *const known[] = {"device", "usd_hour", NULL};
    tc_csv csv;
    TC_TRY(tc_csv_parse(&csv, text, "prices.csv", known, err));
    tc_status status = tc_csv_number(price, &csv, 0, tc_csv_column(&csv, "usd_hour"), err);
    tc_csv_free(&csv);
    return status;
}

TEST(tables_read_the_same_from_any_spreadsheet) {
    const char *tables[] = {"device,usd_hour\nT4,1234.5\n", "Prices, May\n\nDevice;USD hour\n;\nT4;1234,5\n",
                            "device\tusd_hour\n\"T\"\"4\"\t 1.234,5 \n",
                            "device,usd_hour\n\"T4,\nold\",\"$1,234.50\"",
                            "| device | usd_hour |\n|---|---|\n| T4 | 1234.5 |\n"};
    for (size_t i = 0; i < TC_COUNT_OF(tables); i++) {
        double price = 0;
        assert_ok(first_price(&price, tables[i], NULL));
        assert_near(price, 1234.5, 0);
    }
}

TEST(a_doubtful_table_is_refused_with_its_line) {
    double price;
    tc_error err;
    assert_int_equal(first_price(&price, "device;usd_hour\nT4;1,234\n", &err), TC_BAD_INPUT);
    assert_contains(err.message, "prices.csv:2");
    assert_contains(err.message, "decimals or thousands");
    assert_int_equal(first_price(&price, "device,usd_hour\n\nT4,0,5\n", &err), TC_BAD_INPUT);
    assert_contains(err.message, "prices.csv:3: 3 cells under 2 headings");
    assert_int_equal(first_price(&price, "device,usd_hour\n\"T4,1\n", &err), TC_BAD_INPUT);
    assert_contains(err.message, "never closed");
}

TEST(a_users_text_stays_text) {
    tc_text text = {0};
    tc_csv_write_text(&text, "=1,\"2\"");
    tc_text_shell_word(&text, "it's $HOME");
    assert_string_equal(text.data, "\"'=1,\"\"2\"\"\"'it'\\''s $HOME'");
    tc_text_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(text_comes_out_the_same_however_it_was_saved),
                                       cmocka_unit_test(a_line_ending_may_straddle_two_chunks),
                                       cmocka_unit_test(counts_and_durations_read_as_typed),
                                       cmocka_unit_test(figures_show_three_digits),
                                       cmocka_unit_test(json_takes_what_python_and_people_write),
                                       cmocka_unit_test(every_number_reads_back_as_it_was_written),
                                       cmocka_unit_test(tables_read_the_same_from_any_spreadsheet),
                                       cmocka_unit_test(a_doubtful_table_is_refused_with_its_line),
                                       cmocka_unit_test(a_users_text_stays_text)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
