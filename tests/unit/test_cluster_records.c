/* A cluster's forecast uses the stored statistics of the same job, and of no other. */
#include "check.h"

#include "store/opened.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#define JOB                                                                                                  \
    "\"model\": \"resnet32-cifar\", \"strategy\": \"parameter-averaging\", \"averaging_frequency\": 4, "

static double step_s(tc_session *session, const char *job) {
    tc_request *request;
    tc_result *result;
    assert_ok(tc_request_new(&request, "estimate", NULL));
    assert_ok(tc_request_set_json(request, job, NULL));
    assert_ok(tc_run(&result, session, request, NULL));
    double seconds = tc_result_number(result, "step_s");
    tc_result_free(result);
    tc_request_free(request);
    return seconds;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

TEST(a_stored_run_gives_the_step_and_the_link) {
    static const char same[] =
        "{" JOB "\"batch_size\": 16, \"workers\": [{\"device\": \"T4\", \"count\": 4}]}";
    static const char other[] =
        "{" JOB "\"batch_size\": 32, \"workers\": [{\"device\": \"T4\", \"count\": 4}]}";
    static const char timed[] =
        "{" JOB "\"batch_size\": 16, \"workers\": [{\"device\": \"T4\", \"count\": 2, \"step_s\": 7}]}";
    char home[] = "/tmp/traincast-test-XXXXXX";
    tc_session *session;
    json_t *record;
    assert_non_null(mkdtemp(home));
    setenv("TRAINCAST_HOME", home, 1);
    assert_ok(tc_session_new(&session, NULL));
    double other_s = step_s(session, other);

    /* Two workers exchanged the model's 1,857,722 weights in 8 s. */
    assert_ok(tc_json_parse(
        &record,
        "{\"source\": \"averaging\", \"job\": {" JOB "\"batch_size\": 16, \"workers\": ["
        "{\"device\": \"Tesla T4\", \"step_s\": 2}, {\"device\": \"Tesla T4\", \"step_s\": 4}]},"
        "\"measured\": {\"step_s\": 6, \"exchange_s\": 8, \"exchange_bytes\": 7430888}}",
        "the record", 1, NULL));
    assert_ok(tc_session_save_record(session, "averaging", record, NULL));
    assert_near(step_s(session, same), 3 + 1.5 * 8 / 4, 1e-3); /* a ring of four sends 1.5 times as much */
    assert_near(step_s(session, timed), 7 + 8.0 / 4, 1e-3);
    assert_near(step_s(session, other), other_s, 1e-12);

    json_decref(record);
    tc_session_free(session);
    assert_int_equal(nftw(home, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_stored_run_gives_the_step_and_the_link)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
