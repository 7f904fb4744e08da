/* Sessions in several threads, which share one store. To see races as well, build with
 * CFLAGS="-fsanitize=thread '-Dtarget_clones(...)=unused'": that sanitizer crashes in a clone's resolver. */
#include "check.h"
#include "sample_calls.h"

#include "store/opened.h"
#include "base/files.h"

#include <pthread.h>

enum { THREADS = 4, CALLS = TC_COUNT_OF(sample_calls), RECORDS_EACH = 3 };

typedef struct {
    size_t number;
    const char *home;
    char *answers[CALLS];
    tc_error err;
    tc_status status;
    transcript scratch;
} worker;

static worker workers[THREADS];

static void in_threads(void *(*work)(void *), const char *home) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i].number = i;
        workers[i].home = home;
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    for (size_t i = 0; i < THREADS; i++) {
        if (workers[i].status != TC_OK) {
            fail_msg("%s", workers[i].err.message);
        }
    }
}

/* Each starts at another command, so that both like and unlike work overlap. */
static void *answer_all(void *user) {
    worker *self = user;
    tc_session *session;
    self->status = tc_session_new(&session, &self->err);
    for (size_t step = 0; step < CALLS && self->status == TC_OK; step++) {
        size_t i = (step + self->number / 2 * 7) % CALLS;
        self->status = run_sample(&self->scratch, session, &sample_calls[i], &self->err);
        self->answers[i] = strdup(self->scratch.text);
    }
    tc_session_free(session);
    return NULL;
}

TEST(threads_answer_as_one_alone_does) {
    static worker alone;
    tc_session *session;
    assert_ok(tc_session_new(&session, NULL));
    assert_ok(run_sample(&alone.scratch, session, &sample_calls[0], NULL));
    tc_session_free(session);
    in_threads(answer_all, *state);
    answer_all(&alone);
    for (size_t i = 0; i < CALLS; i++) {
        for (size_t t = 0; t < THREADS; t++) {
            assert_string_equal(workers[t].answers[i], alone.answers[i]);
            free(workers[t].answers[i]);
        }
        free(alone.answers[i]);
    }
}

static void *write_all(void *user) {
    worker *self = user;
    tc_session *session;
    char path[256], letters[4096];
    snprintf(path, sizeof path, "%s/shared-file", self->home);
    memset(letters, 'a' + (int)self->number, sizeof letters);
    self->status = tc_session_new(&session, &self->err);
    for (int i = 0; i < RECORDS_EACH && self->status == TC_OK; i++) {
        json_t *record =
            json_pack("{s{} s{sisI}}", "job", "measured", "round", i, "thread", (json_int_t)self->number);
        self->status = tc_session_save_record(session, "thread", record, &self->err);
        json_decref(record);
        self->status =
            self->status == TC_OK ? tc_file_write(path, letters, sizeof letters, &self->err) : self->status;
    }
    tc_session_free(session);
    return NULL;
}

TEST(writers_lose_no_record_and_mix_no_file) {
    in_threads(write_all, *state);
    tc_session *session;
    tc_store *store;
    size_t count;
    assert_ok(tc_session_new(&session, NULL));
    assert_ok(tc_session_store(&store, session, NULL));
    assert_ok(tc_store_count(&count, store, &(tc_query){.kind = "thread"}, NULL));
    assert_int_equal(count, THREADS * RECORDS_EACH);
    tc_session_free(session);
    char path[256];
    snprintf(path, sizeof path, "%s/shared-file", (char *)*state);
    tc_bytes file;
    assert_ok(tc_bytes_open(&file, path, NULL));
    assert_int_equal(file.size, 4096);
    assert_memory_equal(file.data, file.data + 1, file.size - 1);
    tc_bytes_close(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_answer_as_one_alone_does),
                                       cmocka_unit_test(writers_lose_no_record_and_mix_no_file)};
    return cmocka_run_group_tests(tests, enter_home, leave_home);
}
