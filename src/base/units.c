#include "base/units.h"

#include "base/error.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

/* Reads a decimal number and moves past it and the spaces after it. Hexadecimal, inf and nan are refused. */
static bool take_number(const char **cursor, double *out) {
    char digits[64];
    size_t length = 0;
    const char *start = skip_spaces(*cursor), *at = start;
    for (; *at && length < sizeof digits - 1; at++) {
        bool after_e = at > start && (at[-1] == 'e' || at[-1] == 'E');
        bool sign = (*at == '+' || *at == '-') && (at == start || after_e);
        bool exponent = (*at == 'e' || *at == 'E') && at > start;
        if (is_digit(*at) || *at == '.' || sign || exponent) {
            digits[length++] = *at;
        } else if (*at != '_' || at == start || !is_digit(at[-1]) || !is_digit(at[1])) {
            break;
        }
    }
    digits[length] = '\0';
    char *end;
    *out = strtod(digits, &end);
    *cursor = skip_spaces(at);
    return length > 0 && *end == '\0' && isfinite(*out);
}

/* Nearly every cell of a table is such as 12.5, and strtod was a fifth of an estimate. Up to 15 digits and
 * their power of ten are exact doubles, so one division rounds as it does. */
static bool parse_plain_decimal(const char *text, double *out) {
    double digits = 0, scale = 1;
    int count = 0;
    for (bool point = false; *text; text++) {
        if (is_digit(*text) && count++ < DBL_DIG) {
            digits = 10 * digits + (*text - '0');
            scale *= point ? 10 : 1;
        } else if (*text == '.' && !point) {
            point = true;
        } else {
            return false;
        }
    }
    *out = digits / scale;
    return count > 0;
}

bool tc_parse_number(const char *text, double *out) {
    return parse_plain_decimal(text, out) || (*text && take_number(&text, out) && *text == '\0');
}

bool tc_parse_count(const char *text, double *out) {
    static const char letters[] = "KMBGT";
    static const double scales[] = {1e3, 1e6, 1e9, 1e9, 1e12};
    if (!take_number(&text, out)) {
        return false;
    }
    if (*text == '\0') {
        return true;
    }
    const char *letter = strchr(letters, toupper((unsigned char)*text));
    if (!letter || *skip_spaces(text + 1) != '\0') {
        return false;
    }
    *out *= scales[letter - letters];
    /* 1.001K is 1000.9999999999999 in binary. */
    if (fabs(*out - round(*out)) <= 1e-15 * fabs(*out)) {
        *out = round(*out);
    }
    return isfinite(*out);
}

bool tc_may_group_thousands(const char *text) {
    static const char digits[] = "0123456789";
    text = skip_spaces(text);
    size_t whole = strspn(text, digits);
    return whole >= 1 && whole <= 3 && *text != '0' && text[whole] == '.' &&
           strspn(text + whole + 1, digits) == 3 && *skip_spaces(text + whole + 4) == '\0';
}

/* Slurm's forms: M:S, H:M:S, D-H, D-H:M and D-H:M:S. */
static bool parse_clock(const char *text, double *out) {
    double days = 0, parts[3] = {0};
    bool has_days = strchr(text, '-') != NULL;
    if (has_days && (!take_number(&text, &days) || days < 0 || *text++ != '-')) {
        return false;
    }
    int count = 0;
    for (;; text++) {
        if (count == 3 || !take_number(&text, &parts[count]) || parts[count] < 0 ||
            (count > 0 && parts[count] >= 60)) {
            return false;
        }
        count++;
        if (*text != ':') {
            break;
        }
    }
    bool hours_first = has_days || count == 3;
    *out = hours_first ? days * TC_DAY_S + parts[0] * TC_HOUR_S + parts[1] * 60 + parts[2]
                       : parts[0] * 60 + parts[1];
    return *text == '\0' && isfinite(*out);
}

static double unit_seconds(const char *word, size_t length) {
    static const struct {
        const char *names[5];
        double seconds;
    } units[] = {{{"ms"}, 1e-3},
                 {{"s", "sec", "secs", "second", "seconds"}, 1},
                 {{"m", "min", "mins", "minute", "minutes"}, 60},
                 {{"h", "hr", "hrs", "hour", "hours"}, TC_HOUR_S},
                 {{"d", "day", "days"}, TC_DAY_S},
                 {{"w", "week", "weeks"}, 7 * TC_DAY_S}};
    for (size_t i = 0; i < TC_COUNT_OF(units); i++) {
        for (size_t j = 0; j < TC_COUNT_OF(units[i].names) && units[i].names[j]; j++) {
            if (strlen(units[i].names[j]) == length && strncasecmp(word, units[i].names[j], length) == 0) {
                return units[i].seconds;
            }
        }
    }
    return NAN;
}

bool tc_parse_duration(const char *text, double *out) {
    if (tc_parse_number(text, out)) {
        return true;
    }
    text = skip_spaces(text);
    if (text[strspn(text, "0123456789.:- \t\r\n")] == '\0') {
        return parse_clock(text, out);
    }
    for (*out = 0; *text;) {
        double value;
        if (!take_number(&text, &value)) {
            return false;
        }
        size_t length = 0;
        while (isalpha((unsigned char)text[length])) {
            length++;
        }
        *out += value * unit_seconds(text, length);
        text = skip_spaces(text + length);
    }
    return isfinite(*out);
}

/* 02/11/2026 is not among the forms, since its day and month cannot be told apart. */
bool tc_parse_date(const char *text, double *out) {
    static const char *const forms[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d",  "%d.%m.%Y",
                                        "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"};
    for (size_t i = 0; i < TC_COUNT_OF(forms); i++) {
        struct tm date = {0};
        const char *rest = strptime(skip_spaces(text), forms[i], &date);
        bool four_digit_year = date.tm_year + 1900 >= 1000;
        if (rest && (*rest == '\0' || *rest == 'T' || *rest == ' ') && four_digit_year) {
            int day = date.tm_mday;
            *out = (double)timegm(&date);
            return date.tm_mday == day;
        }
    }
    return false;
}

static const tc_label unknown = {"-"};

static tc_label with_commas(double value, int decimals) {
    tc_label label = {""};
    if (!isfinite(value)) {
        return unknown;
    }
    if (fabs(value) >= 1e18 || decimals > 9) {
        snprintf(label.text, sizeof label.text, "%.3g", value);
        return label;
    }
    char plain[40];
    snprintf(plain, sizeof plain, "%.*f", decimals, value);
    size_t whole = strcspn(plain, "."), length = 0;
    for (size_t i = 0; plain[i]; i++) {
        if (i > 0 && i < whole && (whole - i) % 3 == 0 && plain[i - 1] != '-') {
            label.text[length++] = ',';
        }
        label.text[length++] = plain[i];
    }
    return label;
}

static tc_label affix(const char *before, tc_label number, const char *after) {
    tc_label label;
    snprintf(label.text, sizeof label.text, "%.4s%.40s%.16s", before, number.text, after);
    return strcmp(number.text, unknown.text) == 0 ? unknown : label;
}

tc_label tc_format_number(double value) {
    if (value == 0 || !isfinite(value)) {
        return with_commas(value, 0);
    }
    int decimals = 2 - (int)floor(log10(fabs(value) / 0.9995));
    double step = pow(10, -decimals);
    return decimals >= 0 ? with_commas(value, decimals) : with_commas(round(value / step) * step, 0);
}

tc_label tc_format_integer(double value) {
    return with_commas(value, 0);
}

static tc_label scaled(double value, double base, const char *const *suffixes, size_t count) {
    size_t power = 0;
    for (; power + 1 < count && fabs(value) >= 999.5; power++) {
        value /= base;
    }
    bool whole = power == 0 && value == round(value);
    return affix("", whole ? with_commas(value, 0) : tc_format_number(value), suffixes[power]);
}

tc_label tc_format_count(double value) {
    static const char *const suffixes[] = {"", "K", "M", "B", "T"};
    return scaled(value, 1000, suffixes, TC_COUNT_OF(suffixes));
}

tc_label tc_format_flops(double value) {
    static const char *const suffixes[] = {" FLOP",  " kFLOP", " MFLOP", " GFLOP",
                                           " TFLOP", " PFLOP", " EFLOP"};
    return scaled(value, 1000, suffixes, TC_COUNT_OF(suffixes));
}

tc_label tc_format_bytes(double bytes) {
    static const char *const suffixes[] = {" B", " KiB", " MiB", " GiB"};
    return scaled(bytes, 1024, suffixes, TC_COUNT_OF(suffixes));
}

typedef struct {
    double from_s, seconds;
    const char *suffix;
} time_unit;

static const time_unit *unit_for(double seconds) {
    static const time_unit units[] = {{730 * TC_DAY_S, 365.25 * TC_DAY_S, " years"},
                                      {2 * TC_DAY_S, TC_DAY_S, " days"},
                                      {5400, TC_HOUR_S, " h"},
                                      {100, 60, " min"},
                                      {0.9995, 1, " s"},
                                      {0.9995e-3, 1e-3, " ms"},
                                      {0, 1e-6, " µs"}};
    size_t i = 0;
    while (i + 1 < TC_COUNT_OF(units) && (seconds == 0 ? 1 : fabs(seconds)) < units[i].from_s) {
        i++;
    }
    return &units[i];
}

tc_label tc_format_duration(double seconds) {
    const time_unit *unit = unit_for(seconds);
    return affix("", tc_format_number(seconds / unit->seconds), unit->suffix);
}

tc_label tc_format_duration_range(double low, double middle, double high) {
    const time_unit *unit = unit_for(middle);
    tc_label label;
    snprintf(label.text, sizeof label.text, "%.24s to %.24s%.8s", tc_format_number(low / unit->seconds).text,
             tc_format_number(high / unit->seconds).text, unit->suffix);
    return isfinite(low) && isfinite(high) ? label : unknown;
}

tc_label tc_format_usd(double usd) {
    if (usd > 0 && usd < 0.005) {
        return (tc_label){"<$0.01"};
    }
    return affix("$", with_commas(usd, fabs(usd) < 99.995 ? 2 : 0), "");
}

tc_label tc_format_percent(double fraction) {
    return affix("", with_commas(100 * fraction, fraction != 0 && fabs(fraction) < 0.0995 ? 1 : 0), "%");
}
