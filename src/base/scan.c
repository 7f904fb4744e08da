#include "base/scan.h"

#include "base/units.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { EXACT_DIGITS = 15, WORD_DIGITS = 19, EXACT_POWER = 22 };

#define MOST_BYTES 0x1p56 /* Slurm marks an unknown size with one near 2^63 or 2^64 */

static const char *add_digits(uint64_t *whole, const char *at) {
    for (uint64_t digit; (digit = (uint64_t)(unsigned char)*at - '0') < 10; at++) {
        *whole = *whole * 10 + digit;
    }
    return at;
}

/* strtod would take most of the time of reading a log. Past 15 digits, the last bit may differ from its. */
double tc_scan_number(const char **cursor) {
    static const double tens[] = {1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                  1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const char *start = *cursor, *first = start + (*start == '-' || *start == '+');
    uint64_t whole = 0;
    const char *at = add_digits(&whole, first);
    long digits = at - first, power = 0;
    if (*at == '.') {
        first = at + 1;
        at = add_digits(&whole, first);
        power = first - at;
        digits -= power;
    }
    if (digits == 0) {
        return NAN;
    }
    if ((*at | 0x20) == 'e' && tc_is_digit(at[1 + (at[1] == '-' || at[1] == '+')])) {
        char *end;
        long exponent = strtol(at + 1, &end, 10);
        power = exponent > 999 || exponent < -999 ? 999 : power + exponent;
        at = end;
    }
    *cursor = at;
    if (digits > WORD_DIGITS || power > EXACT_POWER || power < -EXACT_POWER) {
        double value = strtod(start, NULL);
        return isfinite(value) ? value : NAN;
    }
    double value = power >= 0               ? (double)whole * tens[power]
                   : digits <= EXACT_DIGITS ? (double)whole / tens[-power]
                                            : (double)((long double)whole / tens[-power]);
    return *start == '-' ? -value : value;
}

double tc_scan_clock(const char **cursor) {
    const char *at = *cursor;
    double days = 0, seconds = tc_is_digit(*at) ? tc_scan_number(&at) : NAN;
    bool has_days = *at == '-' && tc_is_digit(at[1]);
    if (has_days) {
        days = seconds;
        at++;
        seconds = tc_scan_number(&at);
    }
    int parts = 1;
    for (; parts < 3 && *at == ':' && tc_is_digit(at[1]) && tc_is_digit(at[2]); parts++) {
        at++;
        seconds = seconds * 60 + tc_scan_number(&at);
    }
    if (parts < 2 + has_days || *at == ':') {
        return NAN;
    }
    *cursor = at;
    return days * TC_DAY_S + seconds;
}

double tc_number_at(const char *text) {
    text = text ? tc_skip_spaces(text) : "";
    return tc_scan_number(&text);
}

double tc_clock_at(const char *text) {
    text = text ? tc_skip_spaces(text) : "";
    return tc_scan_clock(&text);
}

double tc_bytes_at(const char *text, double unit_bytes) {
    static const char letters[] = "bkmgtp";
    text = text ? tc_skip_spaces(text) : "";
    double value = tc_scan_number(&text);
    text = tc_skip_spaces(text);
    const char *letter = tc_is_letter(*text) ? strchr(letters, *text | 0x20) : NULL;
    bool bare = !tc_is_letter(*text) || *text == 'c' || *text == 'n'; /* Slurm's "a core" and "a node" */
    double bytes = round(letter ? ldexp(value, 10 * (int)(letter - letters))
                         : bare ? value * unit_bytes
                                : NAN);
    return bytes >= 0 && bytes < MOST_BYTES ? fabs(bytes) : NAN;
}

double tc_moment_at(const char *text) {
    enum { YEAR, MONTH, DAY, HOUR, MINUTE, SECOND, PARTS };
    static const double least[PARTS] = {1900, 1, 1}, below[PARTS] = {1e4, 13, 32, 25, 60, 62};
    text = text ? tc_skip_spaces(text) : "";
    double parts[PARTS];
    for (int i = YEAR; i < PARTS; i++) {
        parts[i] = tc_is_digit(*text) ? tc_scan_number(&text) : NAN;
        if (i == YEAR && *text != '-' && *text != '/') {
            /* "25 Dec" and "25.12.2026" start with a number too. */
            text += *text == ',' ? 1 + strspn(text + 1, "0123456789") : *text == 's';
            return *tc_skip_spaces(text) ? NAN : parts[YEAR];
        }
        if (!(parts[i] >= least[i] && parts[i] < below[i])) {
            return NAN;
        }
        text += i < SECOND && *text;
    }
    if (*text == ',' && strspn(text + 1, "0123456789") == 3) { /* Python's logging */
        parts[SECOND] += tc_number_at(text + 1) / 1000;
    }
    struct tm date = {
        .tm_year = (int)parts[YEAR] - 1900, .tm_mon = (int)parts[MONTH] - 1, .tm_mday = (int)parts[DAY]};
    return (double)timegm(&date) + parts[HOUR] * TC_HOUR_S + parts[MINUTE] * 60 + parts[SECOND];
}
