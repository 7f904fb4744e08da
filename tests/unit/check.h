/* cmocka, with the headers that it needs first and a few more assertions. */
#ifndef TC_TESTS_CHECK_H
#define TC_TESTS_CHECK_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "traincast.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static inline void check_near(double actual, double expected, double share, const char *file, int line) {
    if (!(fabs(actual - expected) <= share * fabs(expected))) {
        print_error("%.12g is not within %g of %.12g\n", actual, share, expected);
        _fail(file, line);
    }
}

static inline void check_contains(const char *text, const char *part, const char *file, int line) {
    if (!text || !strstr(text, part)) {
        print_error("\"%s\" lacks \"%s\"\n", text ? text : "(null)", part);
        _fail(file, line);
    }
}

/* `share` is relative. */
#define assert_near(actual, expected, share) check_near((actual), (expected), (share), __FILE__, __LINE__)
#define assert_contains(text, part) check_contains((text), (part), __FILE__, __LINE__)
#define assert_ok(call) assert_int_equal((call), TC_OK)

#endif
