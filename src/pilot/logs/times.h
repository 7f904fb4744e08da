/* Durations and timestamps in the many forms that training scripts print. */
#ifndef TC_PILOT_LOGS_TIMES_H
#define TC_PILOT_LOGS_TIMES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct tc_time_read {
    double seconds;      /* NaN for any other text */
    double resolution_s; /* of its last digit */
} tc_time_read;

/* The seconds in "ms", "min" or "Hours"; NaN for any other word. */
double tc_time_unit_s(const char *word, size_t length);

/* A number, with any commas between thousands. `resolution` is the worth of its last digit. */
double tc_scan_grouped(const char **cursor, double *resolution);

/* "250ms", "1m 23s", "0:01:23" or "2 days, 3:04:05". A bare number is so many `bare_s`, which may be NaN. */
tc_time_read tc_scan_duration(const char **cursor, double bare_s);

/* Turns successive timestamps into seconds that run on past midnight. A zeroed one has read none. */
typedef struct tc_wall_clock {
    bool started;
    double date[3], time_of_day_s, days;
} tc_wall_clock;

/* A time of day, alone or after a date in any order, or the time since 1970 in s, ms, us or ns. */
tc_time_read tc_wall_clock_read(tc_wall_clock *clock, const char *text);

/* The seconds in one unit of a number that could be the time since 1970; else NaN. */
double tc_unix_unit_s(double value);

#endif
