/* Numbers as people type and read them. NaN stands for unknown throughout the library. */
#ifndef TC_BASE_UNITS_H
#define TC_BASE_UNITS_H

#include <stdbool.h>

#define TC_GIB 1073741824.0
#define TC_HOUR_S 3600.0
#define TC_DAY_S 86400.0

/* Each takes the whole text, spaces aside, and gives a finite value or false. */
bool tc_parse_number(const char *text, double *out);   /* 0.5, 2e12, 1_000 */
bool tc_parse_count(const char *text, double *out);    /* also 1.28M, with K, M, B, G or T */
bool tc_parse_duration(const char *text, double *out); /* seconds, from 30, 90m, 1h30m, 2d or 1-02:00:00 */
bool tc_parse_date(const char *text, double *out); /* seconds since 1970, from 2026-07-20 or 20 Jul 2026 */

/* Returned by value, so that several fit in one printf: tc_format_bytes(size).text. Unknown is "-". */
typedef struct tc_label {
    char text[64];
} tc_label;

tc_label tc_format_number(double value);     /* three significant digits, no exponent: 0.0123, 12,300 */
tc_label tc_format_integer(double value);    /* 25,557,032 */
tc_label tc_format_count(double value);      /* 25.6M */
tc_label tc_format_flops(double value);      /* 8.18 GFLOP */
tc_label tc_format_bytes(double bytes);      /* 12.3 GiB */
tc_label tc_format_duration(double seconds); /* 3.21 h */
tc_label tc_format_usd(double usd);          /* $12.34, $1,234 */
tc_label tc_format_percent(double fraction); /* 12%, 4.5% */

/* "2.71 to 3.90 h", in the unit that tc_format_duration picks for `middle`. */
tc_label tc_format_duration_range(double low, double middle, double high);

/* As "50.000" does, which is 50 to some readers and 50,000 to others. */
bool tc_may_group_thousands(const char *text);

#endif
