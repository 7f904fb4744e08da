#include "base/error.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tc_error_set(tc_error *err, const char *format, ...) {
    if (!err) {
        return;
    }
    /* Formatted aside: an argument may be the old message. */
    tc_error next;
    va_list args;
    va_start(args, format);
    vsnprintf(next.message, sizeof next.message, format, args);
    va_end(args);
    size_t length = strlen(next.message);
    tc_utf8_repair(next.message, length);
    memcpy(err->message, next.message, length + 1);
}

void tc_error_prefix(tc_error *err, const char *format, ...) {
    if (!err) {
        return;
    }
    char place[512];
    va_list args;
    va_start(args, format);
    vsnprintf(place, sizeof place, format, args);
    va_end(args);
    tc_error_set(err, "%s: %s", place, err->message);
}
