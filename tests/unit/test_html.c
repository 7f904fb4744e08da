/* The page kit: text stays text, and no value can break a chart. */
#include "check.h"

#include "base/random.h"
#include "report/scale.h"

static const char hostile[] = "<img src=x onerror='a()'>\"&";

TEST(text_is_escaped_wherever_it_goes) {
    tc_text out = {0};
    json_t *sentences = json_pack("[s]", hostile);
    const char *const names[] = {hostile};
    tc_table table = {.align = "l"};
    tc_table_heading(&table, hostile);
    tc_table_text(&table, hostile);
    tc_rule rule = {hostile, 1};
    tc_series series = {hostile, &(tc_point){1, 2, .label = hostile}, 1, .labelled = true};
    tc_html_begin(&out, "%s", hostile);
    tc_html_heading(&out, "%s", hostile);
    tc_html_paragraph(&out, "%s", hostile);
    tc_html_warning(&out, "%s", hostile);
    tc_html_code(&out, hostile);
    tc_html_list(&out, hostile, sentences);
    tc_html_figures(&out, &(tc_figure){hostile, {"<img>"}, {"<img>"}}, 1);
    tc_html_table(&out, &table);
    tc_chart_plot(&out, &(tc_chart){hostile, {hostile}, {hostile}, &series, 1, &rule, 1});
    tc_chart_histogram(&out, &(tc_histogram){hostile, {hostile}, 0, 1, &(double){1}, 1, &rule, 1});
    tc_chart_bars(&out, &(tc_bars){hostile, TC_UNIT_USD, &(tc_bar){hostile, 1}, 1, false, 2, hostile});
    tc_chart_timeline(
        &out, &(tc_timeline){hostile, TC_UNIT_SECONDS, names, names, 1, 1, &(tc_stretch){0, 0, 0, 1}, 1});
    tc_html_end(&out);
    assert_false(out.failed);
    assert_contains(out.data, "&#60;img src=x onerror=&#39;a()&#39;&#62;&#34;&#38;");
    assert_null(strstr(out.data, "<img"));
    json_decref(sentences);
    tc_text_free(&out);
}

TEST(odd_values_leave_no_nan_in_a_chart) {
    const double odd[] = {0, -1, 1e-300, 1e300, NAN, INFINITY, 7, 7};
    for (size_t i = 0; i < TC_COUNT_OF(odd) * TC_COUNT_OF(odd) * 2; i++) {
        double a = odd[i % TC_COUNT_OF(odd)], b = odd[i / TC_COUNT_OF(odd) % TC_COUNT_OF(odd)];
        tc_axis axis = {.unit = (tc_unit)(i % 5), .log = i >= TC_COUNT_OF(odd) * TC_COUNT_OF(odd)};
        tc_point points[] = {{a, b, a, b, b, a}, {b, b}};
        tc_text out = {0};
        tc_chart_plot(&out, &(tc_chart){NULL, axis, axis, &(tc_series){NULL, points, 2, TC_LINE_AND_DOTS}, 1,
                                        &(tc_rule){"", a}, 1, true});
        tc_chart_bars(&out, &(tc_bars){NULL, axis.unit, &(tc_bar){"", a, a, b}, 1, true, b});
        tc_chart_histogram(&out, &(tc_histogram){NULL, {0}, a, b, &(double){1}, 1});
        assert_null(strstr(tc_text_string(&out), "nan"));
        assert_null(strstr(tc_text_string(&out), "inf"));
        tc_text_free(&out);
    }
}

TEST(every_scale_has_a_few_rising_ticks) {
    tc_random random = {3};
    for (int trial = 0; trial < 20000; trial++) {
        tc_scale scale = tc_scale_start((tc_axis){.unit = (tc_unit)(trial % 5), .log = trial % 2});
        double low = pow(10, 14 * tc_random_uniform(&random) - 5);
        tc_scale_cover(&scale, low);
        tc_scale_cover(&scale, low * pow(10, 7 * pow(tc_random_uniform(&random), 3)));
        tc_scale_finish(&scale, 0.05);
        assert_in_range(scale.tick_count, 2, TC_MOST_TICKS);
        for (size_t i = 1; i < scale.tick_count; i++) {
            assert_true(scale.ticks[i].value > scale.ticks[i - 1].value);
            assert_string_not_equal(scale.ticks[i].label.text, scale.ticks[i - 1].label.text);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(text_is_escaped_wherever_it_goes),
                                       cmocka_unit_test(odd_values_leave_no_nan_in_a_chart),
                                       cmocka_unit_test(every_scale_has_a_few_rising_ticks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
