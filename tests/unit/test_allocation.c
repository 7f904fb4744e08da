/* Fails allocations: ours and SQLite's. A command must then give its whole answer or say that
 * memory ran out, and its session must stay sound. Crashes end the test, and the sanitizers find leaks.
 *
 * Each chain of callers is failed once. A seeded sample of them runs; ALLOCATION_TRIALS=all tries them all,
 * and ALLOCATION_CALL=N only those of one command. */
#include "check.h"
#include "sample_calls.h"

#include "base/random.h"

#include <errno.h>
#include <execinfo.h>
#include <sqlite3.h>

enum { FRAMES = 11, SLOTS = 1 << 17, USUAL_TRIALS = 10 };

static struct {
    size_t count, fail_at; /* from 1; 0 fails none */
    bool persists, surveying;
    uint64_t chains[SLOTS];
    size_t firsts[SLOTS], first_count; /* the allocations whose chain was new */
} heap;

static void survey(void) {
    void *frames[FRAMES];
    int depth = backtrace(frames, FRAMES);
    uint64_t chain = tc_hash(TC_HASH_START, (const void *)frames, (size_t)depth * sizeof *frames) | 1;
    size_t slot = (chain >> 8) % SLOTS;
    while (heap.chains[slot] && heap.chains[slot] != chain) {
        slot = (slot + 1) % SLOTS;
    }
    if (!heap.chains[slot]) {
        heap.chains[slot] = chain;
        heap.firsts[heap.first_count++] = heap.count;
    }
}

static bool fails(void) {
    heap.count++;
    if (heap.surveying) {
        survey();
    }
    bool failing =
        heap.fail_at > 0 && (heap.persists ? heap.count >= heap.fail_at : heap.count == heap.fail_at);
    errno = failing ? ENOMEM : errno;
    return failing;
}

/* The linker sends the library's calls here: see cmake/parts/tests.cmake. */
#define WRAP(type, name, parameters, arguments)                                                              \
    type real_##name parameters __asm__("__real_" #name);                                                    \
    type failing_##name parameters __asm__("__wrap_" #name);                                                 \
    type failing_##name parameters {                                                                         \
        return fails() ? NULL : real_##name arguments;                                                       \
    }

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(char *, strdup, (const char *text), (text))
WRAP(char *, strndup, (const char *text, size_t length), (text, length))

static sqlite3_mem_methods sqlite_heap;

static void *sqlite_malloc(int size) {
    return fails() ? NULL : sqlite_heap.xMalloc(size);
}

static void *sqlite_realloc(void *old, int size) {
    return fails() ? NULL : sqlite_heap.xRealloc(old, size);
}

__attribute__((constructor)) static void replace_allocators(void) {
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_heap);
    sqlite3_mem_methods methods = sqlite_heap;
    methods.xMalloc = sqlite_malloc;
    methods.xRealloc = sqlite_realloc;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &methods);
}

static transcript expected, got;

static tc_status run_afresh(transcript *out, const sample_call *call, size_t fail_at, tc_error *err) {
    tc_session *session;
    assert_ok(tc_session_new(&session, NULL));
    heap.count = 0;
    heap.fail_at = fail_at;
    tc_status status = run_sample(out, session, call, err);
    heap.fail_at = 0;
    if (fail_at > 0 && !heap.persists) {
        static transcript again;
        assert_ok(run_sample(&again, session, call, NULL));
        assert_string_equal(again.text, expected.text);
    }
    tc_session_free(session);
    return status;
}

static void try_failure(const sample_call *call, size_t at, bool persists) {
    tc_error err = {""};
    heap.persists = persists;
    tc_status status = run_afresh(&got, call, at, &err);
    /* Results that came before the failure are whole too. */
    bool sound = status == TC_OK
                     ? strcmp(got.text, expected.text) == 0
                     : status == TC_NO_MEMORY && strncmp(got.text, expected.text, got.length) == 0;
    if (!sound) {
        fail_msg("%s %s, failing allocation %zu: status %d, %s", call->command, call->keys, at, status,
                 err.message);
    }
}

TEST(a_command_answers_whole_or_not_at_all) {
    const char *only = getenv("ALLOCATION_CALL");
    bool all = getenv("ALLOCATION_TRIALS") != NULL;
    tc_random random = {1};
    tc_error err;
    assert_ok(run_afresh(&expected, &sample_calls[0], 0, &err));
    for (size_t i = 0; i < TC_COUNT_OF(sample_calls); i++) {
        if (only && strtoul(only, NULL, 10) != i) {
            continue;
        }
        heap.first_count = 0;
        heap.surveying = true;
        if (run_afresh(&expected, &sample_calls[i], 0, &err) != TC_OK) {
            fail_msg("%s: %s", sample_calls[i].command, err.message);
        }
        heap.surveying = false;
        assert_true(heap.first_count > 0);
        for (size_t trial = 0; heap.first_count > 0 && trial < (all ? 2 * heap.first_count : USUAL_TRIALS);
             trial++) {
            size_t pick = all ? trial / 2 : tc_random_bits(&random) % heap.first_count;
            try_failure(&sample_calls[i], heap.firsts[pick], trial % 2 == 1);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_command_answers_whole_or_not_at_all)};
    return cmocka_run_group_tests(tests, enter_home, leave_home);
}
