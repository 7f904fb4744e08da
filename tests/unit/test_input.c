#include "check.h"

#include "base/csv.h"
#include "base/json.h"
#include "base/random.h"
#include "base/units.h"

#include <stdlib.h>
#include <zlib.h>

static void assert_cleans_to(const char *bytes, size_t size, const char *expected) {
    tc_text text = {0};
    assert_ok(tc_input_clean(&text, bytes, size, "sample", NULL));
    assert_string_equal(tc_text_string(&text), expected);
    tc_text_free(&text);
}

#define CLEANS(literal, expected) assert_cleans_to((literal), sizeof(literal) - 1, (expected))

TEST(text_comes_out_the_same_however_it_was_saved) {
    CLEANS("\xEF\xBB\xBFx\r\ny\rz", "x\ny\nz");
    CLEANS("\033[1;32mok\033[0m!\n", "ok!\n");
    CLEANS("a\u2212b\u00A0c", "a\u2212b\u00A0c");
    CLEANS("", "");
}

#define REFUSES(literal, cause)                                                                              \
    assert_int_equal(tc_input_clean(&text, (literal), sizeof(literal) - 1, "f", &err), TC_BAD_INPUT);        \
    assert_contains(err.message, (cause))

TEST(other_encodings_are_refused_by_name) {
    tc_text text = {0};
    tc_error err;
    REFUSES("\xFF\xFEx\0\r\0\n\0", "UTF-16");
    REFUSES("\xFE\xFF\0x", "UTF-16");
    REFUSES("x\0y\0", "UTF-16");
    REFUSES("ok\ncaf\xE9 \x80", "f:2: this is not UTF-8");
    REFUSES("\x83\x65\x83\x58", "Shift-JIS");
    tc_text_free(&text);
}

TEST(an_odd_byte_is_found_wherever_it_stands) {
    const char line[] = "~ abcdefghijklmnopqrst ~";
    const char *odd[][2] = {{"\x01", ""},  {"\x1F", ""}, {"\x7F", ""},    {"\x80", "?"},
                            {"\xFF", "?"}, {"\t", "\t"}, {"━━\x7F", "━━"}};
    for (size_t i = 0; i < TC_COUNT_OF(odd); i++) {
        for (int at = 0; at < (int)sizeof line; at++) {
            tc_text saved = {0}, clean = {0};
            tc_text_printf(&saved, "%.*s%s%s", at, line, odd[i][0], line + at);
            tc_text_printf(&clean, "%.*s%s%s", at, line, odd[i][1], line + at);
            tc_text got = {0};
            assert_ok(tc_input_clean_log(&got, saved.data, saved.length, "log", NULL));
            assert_string_equal(got.data, clean.data);
            tc_text_free(&got);
            tc_text_free(&saved);
            tc_text_free(&clean);
        }
    }
}

TEST(a_million_nulls_are_read) {
    tc_text text = {0};
    tc_text_puts(&text, "[");
    for (int i = 0; i < 1000000; i++) {
        tc_text_puts(&text, "null,");
    }
    tc_text_puts(&text, "false]");
    json_t *list;
    assert_ok(tc_json_parse(&list, text.data, "sample", 1, NULL));
    assert_int_equal(json_array_size(list), 1000001);
    assert_true(json_is_false(json_array_get(list, 1000000)));
    json_decref(list);
    tc_text_free(&text);
}

TEST(what_was_pasted_around_a_file_is_dropped) {
    const char *prompts[] = {"$ cat a.json",          "(base) ada@login1:~/runs$ cat a.json",
                             "[ada@login1 ~]$ cat a", "ada@laptop runs % cat a.json",
                             "PS C:\\runs> type a",   "C:\\Users\\ada>type a",
                             "bash-5.1$ cat a",       ">>> print(json.dumps(a, indent=2))",
                             "In [3]: !cat a",        "$",
                             "ada@login1:~$",         "```"};
    for (size_t i = 0; i < TC_COUNT_OF(prompts); i++) {
        tc_text saved = {0};
        tc_text_printf(&saved, "%s\n{\n}\n%s", prompts[i], prompts[i]);
        assert_cleans_to(saved.data, saved.length, "\n{\n}\n");
        tc_text_free(&saved);
    }
    CLEANS("Try this:\n\n```json\n[1]\n```\nIt should fit.\n", "\n\n\n[1]\n");
    CLEANS("usd,device\n$ 2.50,T4\n", "usd,device\n$ 2.50,T4\n");
    CLEANS("usd\n$ 2.50\n", "usd\n$ 2.50\n");
    CLEANS("owner,usd\nada@lab.org,$ 2\n", "owner,usd\nada@lab.org,$ 2\n");
    CLEANS("acc@1: 50% done", "acc@1: 50% done");
}

static void append_gzipped(tc_text *out, const char *text) {
    unsigned char packed[128];
    z_stream zlib = {(unsigned char *)text, (uInt)strlen(text), .next_out = packed,
                     .avail_out = sizeof packed};
    assert_int_equal(deflateInit2(&zlib, 6, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY), Z_OK);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    tc_text_append(out, (char *)packed, zlib.total_out);
    deflateEnd(&zlib);
}

TEST(gzip_is_unpacked_whole_or_refused) {
    tc_text joined = {0}, text = {0};
    tc_error err;
    append_gzipped(&joined, "one\r\n");
    size_t first = joined.length;
    append_gzipped(&joined, "two\r\n");
    assert_cleans_to(joined.data, joined.length, "one\ntwo\n");
    for (size_t size = 2; size < joined.length; size++) {
        assert_int_equal(tc_input_clean(&text, joined.data, size, "f", &err),
                         size == first ? TC_OK : TC_BAD_INPUT);
        assert_contains(err.message, "cut off");
    }
    assert_int_equal(tc_input_clean(&text, "PK\3\4....", 8, "prices.xlsx", &err), TC_BAD_INPUT);
    assert_contains(err.message, "save the sheet as CSV");
    tc_text_free(&joined);
    tc_text_free(&text);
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

TEST(dates_are_read_unless_they_are_ambiguous) {
    const char *same[] = {"2026-11-02",       "2026/11/02", "2 Nov 2026",
                          "November 2, 2026", "02.11.2026", "2-Nov-2026"};
    for (size_t i = 0; i < TC_COUNT_OF(same); i++) {
        assert_true(parsed(tc_parse_date, same[i]) == 1793577600); /* date -ud 2026-11-02 +%s */
    }
    const char *bad[] = {"02/11/2026", "02/11/26", "02-11-26", "2026-02-30", "2 Nov 26"};
    for (size_t i = 0; i < TC_COUNT_OF(bad); i++) {
        assert_true(parsed(tc_parse_date, bad[i]) == -1);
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
    assert_ok(tc_json_parse(&value, "[\"a\\udce9\\ud83d\\udc00\\udce9\"]", "f", 1, NULL));
    assert_string_equal(tc_json_get_string(value, "0"), "a\uFFFD\U0001F400\uFFFD");
    json_decref(value);
    tc_error err;
    assert_int_equal(tc_json_parse(&value, "{\n\"a\": [1,", "job.json", 1, &err), TC_BAD_INPUT);
    assert_contains(err.message, "job.json:2");
    assert_contains(err.message, "cut off");
}

TEST(bad_json_is_refused_at_its_place) {
    const char *cases[][2] = {{"{\"a\": 1,\n \"a\": 2}", "f:2:4: not valid JSON (duplicate object key"},
                              {"{'a': 1}", "plain double quotes"},
                              {"{\"é\": “b”}", "f:1:7"},
                              {"[1,024]", "f:1:4"},
                              {"[1e999]", "overflow"},
                              {"[\"C:\\data\"]", "write a backslash"},
                              {"[\"\\u0000\"]", "not valid JSON"},
                              {"[\"\xFF\"]", "save it as UTF-8"},
                              {"[1,,2]", "f:1:4"},
                              {"{} {}", "nothing after it"},
                              {"/* */", "empty"}};
    json_t *value;
    tc_error err;
    for (size_t i = 0; i < TC_COUNT_OF(cases); i++) {
        assert_int_equal(tc_json_parse(&value, cases[i][0], "f", 1, &err), TC_BAD_INPUT);
        assert_contains(err.message, cases[i][1]);
    }
    char text[] =
        "{\"a\": [true, -1.5e-3, \"\\ud83d\\ude00\\n\", null], \"b\": 1000000000000000000000000000000}";
    assert_ok(tc_json_parse(&value, text, "f", 1, NULL));
    assert_string_equal(tc_json_get_string(value, "a.2"), "😀\n");
    assert_near(tc_json_get_number(value, "b"), 1e30, 0);
    json_decref(value);
    for (size_t length = strlen(text) - 1; length > 0; length--) {
        text[length] = '\0';
        assert_int_equal(tc_json_parse(&value, text, "f", 1, &err), TC_BAD_INPUT);
        assert_contains(err.message, "cut off");
    }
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
    const char *tables[] = {"device,usd_hour\nT4,1234.5\n",
                            "Prices, May\n\nDevice;USD hour\n;\nT4;1234,5\n",
                            "device\tusd_hour\n\"T\"\"4\"\t 1.234,5 \n",
                            "device,usd_hour\n\"T4,\nold\",\"$1,234.50\"",
                            "device;usd_hour\u00A0\nT4;1\u202F234,5\n",
                            "| device | usd_hour |\n|---|---|\n| T4 | 1234.5 |\n"};
    for (size_t i = 0; i < TC_COUNT_OF(tables); i++) {
        double price = 0;
        assert_ok(first_price(&price, tables[i], NULL));
        assert_near(price, 1234.5, 0);
    }
}

TEST(dates_and_versions_do_not_decide_the_decimal_mark) {
    double price = 0;
    assert_ok(first_price(&price, "date\tdevice\tusd_hour\n20.07.2026\tT4\t2.500\n", NULL));
    assert_near(price, 2.5, 0);
    assert_ok(first_price(&price, "driver;device;usd_hour\n12.4;T4;2,500\n12.4;L4;0,81\n", NULL));
    assert_near(price, 2.5, 0);
}

TEST(a_doubtful_table_is_refused_with_its_line) {
    double price;
    tc_error err;
    assert_int_equal(first_price(&price, "device;usd_hour\nT4;1,234\n", &err), TC_BAD_INPUT);
    assert_contains(err.message, "prices.csv:2");
    assert_contains(err.message, "decimals or thousands");
    assert_int_equal(first_price(&price, "device;usd_hour\nT4;3.350\n", &err), TC_BAD_INPUT);
    assert_contains(err.message, "the point could mark decimals or thousands");
    assert_int_equal(first_price(&price, "device,usd_hour\n\nT4,0,5\n", &err), TC_BAD_INPUT);
    assert_contains(err.message, "prices.csv:3: 3 cells under 2 headings");
    assert_int_equal(first_price(&price, "device,usd_hour\n\"T4,1\n", &err), TC_BAD_INPUT);
    assert_contains(err.message, "never closed");
    assert_int_equal(first_price(&price, "device,usd_hour\nT4,\"", &err), TC_BAD_INPUT);
    assert_contains(err.message, "never closed");
    assert_int_equal(first_price(&price, "device,usd_hour,count\nT4,1,1\nH100,9", &err), TC_BAD_INPUT);
    assert_contains(err.message, "prices.csv:3: the last row has 2 of 3 cells and looks cut off");
    assert_int_equal(first_price(&price, "device,usd_hour,USD hour\nT4,1,2\n", &err), TC_BAD_INPUT);
    assert_contains(err.message, "columns 2 and 3");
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
                                       cmocka_unit_test(other_encodings_are_refused_by_name),
                                       cmocka_unit_test(dates_are_read_unless_they_are_ambiguous),
                                       cmocka_unit_test(an_odd_byte_is_found_wherever_it_stands),
                                       cmocka_unit_test(a_million_nulls_are_read),
                                       cmocka_unit_test(what_was_pasted_around_a_file_is_dropped),
                                       cmocka_unit_test(gzip_is_unpacked_whole_or_refused),
                                       cmocka_unit_test(bad_json_is_refused_at_its_place),
                                       cmocka_unit_test(dates_and_versions_do_not_decide_the_decimal_mark),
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
