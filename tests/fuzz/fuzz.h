/* What fuzz targets share. Each tests/fuzz/fuzz_NAME.c defines the function below. scripts/fuzz runs it under
 * libFuzzer, and `make test` on each file of tests/fuzz/inputs/NAME. */
#ifndef TC_TESTS_FUZZ_H
#define TC_TESTS_FUZZ_H

#include "traincast.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The bytes with a NUL after them. They last until the next call. */
char *fuzz_text(const uint8_t *data, size_t size);

/* Saves the bytes as `name` in the working folder, which is a scratch one and holds TRAINCAST_HOME. */
const char *fuzz_file(const char *name, const uint8_t *data, size_t size);

/* Runs a command and renders its result in every form. Each word is "--KEY=VALUE" or an argument. All calls
 * share a session; those of fuzz_run_afresh have their own, for files that a session reads only once. */
#define fuzz_run(command, ...) fuzz_run_words(true, (command), (const char *const[]){__VA_ARGS__, NULL})
#define fuzz_run_afresh(command, ...)                                                                        \
    fuzz_run_words(false, (command), (const char *const[]){__VA_ARGS__, NULL})
tc_status fuzz_run_words(bool shares_session, const char *command, const char *const *words);

/* Aborts, which is how a target reports a wrong result. */
#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *what, const char *file, int line);

#endif
