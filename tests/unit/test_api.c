/* The public functions, as a C program uses them. */
#include "check.h"
#include "sample_calls.h"

static tc_status run(tc_result **out, const char *command, const char *keys, tc_error *err) {
    tc_session *session;
    tc_request *request;
    assert_ok(tc_session_new(&session, NULL));
    assert_ok(tc_request_new(&request, command, NULL));
    assert_ok(tc_request_set_json(request, keys, NULL));
    tc_status status = tc_run(out, session, request, err);
    tc_request_free(request);
    tc_session_free(session);
    return status;
}

TEST(a_result_outlives_its_session) {
    tc_result *result;
    assert_ok(
        run(&result, "estimate", "{\"model\": \"alexnet\", \"device\": \"T4\", \"steps\": null}", NULL));
    assert_string_equal(tc_result_string(result, "job.device"), "T4");
    assert_near(tc_result_number(result, "fits"), 1, 0);
    assert_true(isnan(tc_result_number(result, "total_s")) && isnan(tc_result_number(result, "no.such.key")));
    assert_null(tc_result_string(result, "step_s"));
    assert_contains(tc_result_text(result, 0), "alexnet on 1 x T4");
    assert_contains(tc_result_html(result), "</html>");
    tc_result_free(result);
}

TEST(a_mistyped_path_is_told_from_an_unknown_value) {
    tc_result *result;
    double number;
    const char *text;
    size_t length;
    assert_ok(run(&result, "estimate", "{\"model\": \"alexnet\", \"device\": \"T4,L4\"}", NULL));
    assert_ok(tc_result_get_length(&length, result, "estimates", NULL));
    assert_int_equal(length, 2);
    assert_ok(tc_result_get_number(&number, result, "estimates.0.total_s", NULL));
    assert_true(isnan(number));
    assert_int_equal(tc_result_get_number(&number, result, "estimates.0.totl_s", NULL), TC_NOT_FOUND);
    assert_int_equal(tc_result_get_string(&text, result, "estimates.2.device", NULL), TC_NOT_FOUND);
    assert_int_equal(tc_result_get_string(&text, result, "estimates.0.step_s", NULL), TC_BAD_INPUT);
    assert_int_equal(tc_result_get_length(&length, result, "", NULL), TC_BAD_INPUT);
    tc_result_free(result);
}

TEST(keys_are_set_from_numbers) {
    tc_session *session;
    tc_request *request;
    tc_result *result;
    assert_ok(tc_session_new(&session, NULL));
    assert_ok(tc_request_new(&request, "estimate", NULL));
    assert_ok(tc_request_set_json(request, "{\"model\": \"alexnet\", \"gpu\": \"T4\"}", NULL));
    assert_ok(tc_request_set_integer(request, "samples", 5000000000, NULL));
    assert_ok(tc_request_set_number(request, "epochs", 0.1, NULL));
    assert_int_equal(tc_request_set_number(request, "batch_size", 1.5, NULL), TC_BAD_INPUT);
    assert_int_equal(tc_request_set_number(request, "epochs", NAN, NULL), TC_BAD_INPUT);
    assert_ok(tc_run(&result, session, request, NULL));
    assert_near(tc_result_number(result, "job.samples"), 5e9, 0);
    assert_near(tc_result_number(result, "job.epochs"), 0.1, 0);
    assert_string_equal(tc_option_find("estimate", "tp")->name, "tensor_parallel");
    assert_string_equal(tc_option_alias(tc_option_find("plan", "tensor_parallel"), 0), "tp");
    assert_null(tc_option_find("db list", "tp"));
    tc_result_free(result);
    tc_request_free(request);
    tc_session_free(session);
}

TEST(a_series_is_an_array_however_short) {
    tc_result *result;
    assert_int_equal(run(&result, "generate", "{}", NULL), TC_BAD_USAGE);
    assert_null(result);
    assert_ok(run(&result, "db export", "{}", NULL));
    assert_string_equal(tc_result_json(result), "[]");
    assert_null(tc_result_html(result));
    tc_result_free(result);
}

TEST(a_failed_series_keeps_its_good_results) {
    tc_result *result;
    tc_error err;
    assert_int_equal(run(&result, "describe", "{\"jobs\": \"tests/fuzz/inputs/jobs/lines\"}", &err),
                     TC_BAD_INPUT);
    assert_contains(err.message, "1 of 3 jobs failed");
    assert_near(tc_result_number(result, "0.params"), (32 + 1) * 64, 0);
    assert_contains(tc_result_string(result, "2.error"), "lines:4");
    assert_contains(tc_result_text(result, 80), "Error: ");
    tc_result_free(result);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_result_outlives_its_session),
                                       cmocka_unit_test(a_mistyped_path_is_told_from_an_unknown_value),
                                       cmocka_unit_test(keys_are_set_from_numbers),
                                       cmocka_unit_test(a_series_is_an_array_however_short),
                                       cmocka_unit_test(a_failed_series_keeps_its_good_results)};
    return cmocka_run_group_tests(tests, enter_home, leave_home);
}
