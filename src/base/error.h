/* Failing with a sentence that names the place, the cause and the remedy. */
#ifndef TC_BASE_ERROR_H
#define TC_BASE_ERROR_H

#include "traincast.h"

#define TC_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define TC_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the caller if `call` fails. Only for functions with nothing to free. */
#define TC_TRY(call)                                                                                         \
    do {                                                                                                     \
        tc_status tried_ = (call);                                                                           \
        if (tried_ != TC_OK) {                                                                               \
            return tried_;                                                                                   \
        }                                                                                                    \
    } while (0)

void tc_error_set(tc_error *err, const char *format, ...) TC_PRINTF(2, 3);

/* Also notes it for the whole request: see base/exhaustion.h. */
void tc_error_set_no_memory(tc_error *err);

/* Puts "PLACE: " before the message. */
void tc_error_prefix(tc_error *err, const char *format, ...) TC_PRINTF(2, 3);

/* Macros, so that the analyzer sees which status comes back. */
#define tc_fail(err, status, ...) (tc_error_set((err), __VA_ARGS__), (status))
#define tc_bad_input(err, ...) tc_fail((err), TC_BAD_INPUT, __VA_ARGS__)
#define tc_no_memory(err) (tc_error_set_no_memory(err), TC_NO_MEMORY)

#endif
