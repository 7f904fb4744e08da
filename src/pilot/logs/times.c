#include "pilot/logs/times.h"

#include "base/error.h"
#include "base/scan.h"
#include "base/units.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#define YEAR_2001_S 1e9
#define YEAR_2096_S 4e9
#define MOST_SETBACK_S 3900.0 /* summer time's end, or a rank that printed late */

double tc_time_unit_s(const char *word, size_t length) {
    static const struct {
        char name[13];
        double seconds;
    } units[] = {
        {"s", 1},       {"ms", 1e-3},        {"sec", 1},          {"secs", 1},      {"second", 1},
        {"seconds", 1}, {"msec", 1e-3},      {"msecs", 1e-3},     {"millis", 1e-3}, {"milliseconds", 1e-3},
        {"us", 1e-6},   {"\xC2\xB5s", 1e-6}, {"\xCE\xBCs", 1e-6}, {"usec", 1e-6},   {"ns", 1e-9},
        {"m", 60},      {"min", 60},         {"mins", 60},        {"minute", 60},   {"minutes", 60},
        {"h", 3600},    {"hr", 3600},        {"hrs", 3600},       {"hour", 3600},   {"hours", 3600},
        {"d", 86400},   {"day", 86400},      {"days", 86400}};
    if (length == 0 || length >= sizeof units[0].name || (length == 1 && *word < 'a')) {
        return NAN; /* "5M" is a count */
    }
    for (size_t i = 0; i < TC_COUNT_OF(units); i++) {
        const char *name = units[i].name;
        if ((*name | 0x20) == (*word | 0x20) && !name[length] && strncasecmp(name, word, length) == 0) {
            return units[i].seconds;
        }
    }
    return NAN;
}

static bool starts_thousands(const char *at) {
    return *at == ',' && tc_is_digit(at[1]) && tc_is_digit(at[2]) && tc_is_digit(at[3]) &&
           !tc_is_digit(at[4]);
}

static double last_digit(const char *start, const char *end) {
    const char *point = memchr(start, '.', (size_t)(end - start));
    double worth = 1;
    while (point && ++point < end && tc_is_digit(*point)) {
        worth /= 10;
    }
    return worth;
}

double tc_scan_grouped(const char **cursor, double *resolution) {
    const char *start = *cursor;
    double value = tc_scan_number(cursor);
    bool may_group = *cursor - start <= 3 && value >= 1 && value == floor(value) && *start != '0';
    while (may_group && starts_thousands(*cursor)) {
        ++*cursor;
        value = value * 1000 + tc_scan_number(cursor);
    }
    *resolution = last_digit(start, *cursor);
    return value;
}

/* What follows a decimal comma. */
static double scan_fraction(const char **cursor, double *resolution) {
    double digits = 0;
    if (**cursor != ',' || !tc_is_digit((*cursor)[1])) {
        return 0;
    }
    for (++*cursor; tc_is_digit(**cursor) && *resolution > 1e-18; ++*cursor) {
        digits = digits * 10 + (**cursor - '0');
        *resolution /= 10;
    }
    return digits * *resolution;
}

/* A word before a colon or an equals sign names the next figure. */
static double scan_unit(const char **cursor) {
    const char *word = *cursor + (**cursor == ' '), *end = word;
    end += *end == '\xC2' || *end == '\xCE' ? 1 + (end[1] != '\0') : 0;
    while (tc_is_letter(*end)) {
        end++;
    }
    bool names_next = *end == '_' || (word > *cursor && (*end == '=' || (*end == ':' && end[1] != ' ')));
    double unit_s = names_next ? NAN : tc_time_unit_s(word, (size_t)(end - word));
    *cursor = isnan(unit_s) ? *cursor : end;
    return unit_s;
}

tc_time_read tc_scan_duration(const char **cursor, double bare_s) {
    tc_time_read sum = {NAN, NAN};
    double above_s = INFINITY;
    for (const char *at = *cursor; tc_is_digit(*at) || (*at == '.' && isnan(sum.seconds));) {
        const char *start = at;
        double resolution, value = above_s >= TC_DAY_S ? tc_scan_clock(&at) : NAN;
        if (!isnan(value)) {
            *cursor = at;
            return (tc_time_read){fmax(0, sum.seconds) + value, last_digit(start, at)};
        }
        value = tc_scan_grouped(&at, &resolution);
        value += resolution == 1 ? scan_fraction(&at, &resolution) : 0;
        double unit_s = scan_unit(&at);
        unit_s = isnan(unit_s) && isnan(sum.seconds) ? bare_s : unit_s;
        if (!(unit_s < above_s) || isnan(value)) {
            break;
        }
        sum = (tc_time_read){fmax(0, sum.seconds) + value * unit_s, resolution * unit_s};
        *cursor = at;
        above_s = unit_s;
        at += unit_s == TC_DAY_S && *at == ',';
        at += *at == ' ' || *at == ':';
        at += *at == ' ';
        if (unit_s < 60) {
            break;
        }
    }
    return sum;
}

double tc_unix_unit_s(double value) {
    static const double units_s[] = {1, 1e-3, 1e-6, 1e-9};
    for (size_t i = 0; i < TC_COUNT_OF(units_s); i++) {
        if (value * units_s[i] >= YEAR_2001_S && value * units_s[i] < YEAR_2096_S) {
            return units_s[i];
        }
    }
    return NAN;
}

/* Counted in years that start in March, so that the leap day comes last. */
static double day_number(const double date[3]) {
    double year = date[0] - (date[1] < 3), month = date[1] + (date[1] < 3 ? 9 : -3);
    return 365 * year + floor(year / 4) - floor(year / 100) + floor(year / 400) +
           floor((153 * month + 2) / 5) + date[2];
}

/* 01/02 could be in either month, but the part that changes from line to line is the day. */
static double days_passed(const tc_wall_clock *clock, const double date[3], double moved_s) {
    double changed = 0, by = 0;
    for (int i = 0; i < 3; i++) {
        changed += date[i] != clock->date[i];
        by += date[i] - clock->date[i];
    }
    if (changed == 1 && fabs(by) < 27) {
        return by;
    }
    if (moved_s > TC_DAY_S - 60 && (changed > 0 || date[0] == 0)) {
        return -1;
    }
    bool one_oclock = floor(clock->time_of_day_s / TC_HOUR_S) == 12 &&
                      floor((clock->time_of_day_s + moved_s) / TC_HOUR_S) == 1;
    return changed > 0 ? 1 : one_oclock ? 0.5 : moved_s < -MOST_SETBACK_S && date[0] == 0;
}

static tc_time_read scan_time_of_day(const char *at) {
    const char *start = at;
    double seconds = tc_scan_clock(&at), resolution = last_digit(start, at);
    if (at - start <= (long)strlen("23:59")) {
        seconds *= 60;
        resolution = 60;
    } else if (resolution == 1) {
        seconds += scan_fraction(&at, &resolution);
    }
    at = tc_skip_spaces(at);
    if (((*at | 0x20) == 'a' || (*at | 0x20) == 'p') && (at[1] | 0x20) == 'm') {
        seconds = fmod(seconds, 12 * TC_HOUR_S) + ((*at | 0x20) == 'p' ? 12 * TC_HOUR_S : 0);
    }
    return (tc_time_read){seconds, resolution};
}

tc_time_read tc_wall_clock_read(tc_wall_clock *clock, const char *text) {
    double date[3] = {0};
    size_t parts = 0;
    const char *at = text;
    if (!strchr(text, ':')) {
        tc_time_read read = tc_scan_duration(&at, 1);
        double unit_s = *at ? NAN : fmin(1, tc_unix_unit_s(read.seconds));
        return (tc_time_read){*at ? NAN : read.seconds * unit_s, read.resolution_s * unit_s};
    }
    while (*at) {
        const char *start = at;
        double number = 0;
        while (tc_is_digit(*at)) {
            number = number * 10 + (*at++ - '0');
        }
        if (*at == ':' && at > start && at - start <= 2) {
            at = start;
            break;
        }
        if (at > start && parts < 3) {
            date[parts++] = number;
        }
        at += at == start;
    }
    tc_time_read read = scan_time_of_day(at);
    if (isnan(read.seconds)) {
        return read;
    }
    if (parts == 3 && date[0] > 1900) {
        clock->days = day_number(date) - day_number((const double[]){1970, 1, 1});
    } else if (clock->started) {
        clock->days += days_passed(clock, date, read.seconds - clock->time_of_day_s);
    }
    clock->started = true;
    clock->time_of_day_s = read.seconds;
    memcpy(clock->date, date, sizeof date);
    read.seconds += clock->days * TC_DAY_S;
    return read;
}
