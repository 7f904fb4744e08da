/* Numbers, clocks and sizes as logs print them. Each gives NaN for any other text, or for NULL. */
#ifndef TC_BASE_SCAN_H
#define TC_BASE_SCAN_H

#include <stdbool.h>

#define TC_MIB 1048576.0

static inline bool tc_is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

static inline bool tc_is_letter(char byte) {
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

static inline const char *tc_skip_spaces(const char *text) {
    while (*text == ' ' || *text == '\t') {
        text++;
    }
    return text;
}

/* These read from *cursor on, and move it past what they took. */
double tc_scan_number(const char **cursor);
double tc_scan_clock(const char **cursor); /* [D-][H:]M:S[.F], in seconds */

/* The same, for what a text starts with. */
double tc_number_at(const char *text);
double tc_clock_at(const char *text);

/* "4224K", "2.10 GB" or "81559 MiB", all in powers of 1,024. A bare number is so many `unit_bytes`. */
double tc_bytes_at(const char *text, double unit_bytes);

/* Seconds since 1970, from themselves or from "2024-06-01 11:27:05.177" with any marks between the parts.
 * The year must come first, since 01/02 could be either month. */
double tc_moment_at(const char *text);

#endif
