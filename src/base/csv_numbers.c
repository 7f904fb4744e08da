/* A cell's number, whichever marks its spreadsheet uses. */
#include "base/csv.h"
#include "base/units.h"

#include <math.h>
#include <string.h>
#include <strings.h>

static bool is_blank(const char *cell) {
    static const char *const words[] = {"-", "n/a", "na", "#n/a", "[n/a]", "nan", "null", "none"};
    for (size_t i = 0; i < TC_COUNT_OF(words); i++) {
        if (strcasecmp(cell, words[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* Whether the mark at `at` could separate thousands, as in 1,234 but not in 0,234 or 1,23. */
static bool could_group(const char *cell, const char *at) {
    size_t before = 0;
    while (at - before > cell && at[-1 - (ptrdiff_t)before] >= '0' && at[-1 - (ptrdiff_t)before] <= '9') {
        before++;
    }
    bool first =
        at - before == cell || at[-1 - (ptrdiff_t)before] == '-' || at[-1 - (ptrdiff_t)before] == '$';
    return strspn(at + 1, "0123456789") == 3 && before >= 1 && before <= 3 &&
           !(first && *(at - before) == '0');
}

/* The decimal mark that the cell proves, or 0. */
static char proven_mark(const char *cell) {
    const char *comma = strrchr(cell, ','), *point = strrchr(cell, '.');
    if (cell[strspn(cell, "0123456789,.eE+-$ '")] != '\0' || (!comma && !point)) {
        return 0;
    }
    if (comma && point) {
        return comma > point ? ',' : '.';
    }
    const char *mark = comma ? comma : point;
    if (strchr(cell, *mark) != mark) {
        /* 1.234.567 proves a decimal comma; the date 20.07.2026 proves nothing. */
        return could_group(cell, mark) && could_group(cell, strchr(cell, *mark)) ? comma ? '.' : ',' : 0;
    }
    return could_group(cell, mark) ? 0 : *mark;
}

static char mark_within(const tc_csv *csv, size_t row, int column, int columns_around) {
    enum { ROWS_AROUND = 50 };
    int first = column > columns_around ? column - columns_around : 0;
    for (size_t step = 0; step <= 2 * ROWS_AROUND; step++) {
        size_t other = step % 2 ? row + (step + 1) / 2 : row - step / 2;
        for (int i = first;
             other < csv->row_count && i <= column + columns_around && (size_t)i < csv->column_count; i++) {
            char mark = proven_mark(tc_csv_cell(csv, other, i));
            if (mark) {
                return mark;
            }
        }
    }
    return 0;
}

/* The nearest cells settle a doubtful one. Its own column comes first, since another may hold versions. */
static char mark_nearby(const tc_csv *csv, size_t row, int column) {
    enum { COLUMNS_AROUND = 32 };
    char mark = mark_within(csv, row, column, 0);
    return mark ? mark : mark_within(csv, row, column, COLUMNS_AROUND);
}

static bool parse_with_mark(const char *cell, char mark, double *out) {
    char digits[64];
    size_t length = 0;
    for (const char *at = cell; *at; at++) {
        if (length + 1 == sizeof digits) {
            return false;
        }
        if (*at == mark) {
            digits[length++] = '.';
        } else if (*at == '$' || (*at == ' ' && (at[1] == '$' || at[-1] == '$'))) {
            continue;
        } else if (!strchr(",.' ", *at)) {
            digits[length++] = *at;
        } else if (!could_group(cell, at)) {
            return false;
        }
    }
    digits[length] = '\0';
    return tc_parse_number(digits, out);
}

/* French spreadsheets group thousands with a no-break space, and Swedish ones write a true minus sign. */
static tc_label in_ascii(const char *cell) {
    static const char *const signs[][2] = {{"\xC2\xA0", " "}, {"\xE2\x80\xAF", " "}, {"\xE2\x88\x92", "-"}};
    tc_label ascii = {""};
    for (size_t length = 0; *cell && length + 1 < sizeof ascii.text; length++) {
        size_t i = 0;
        while (i < TC_COUNT_OF(signs) && !tc_starts_with(cell, signs[i][0])) {
            i++;
        }
        ascii.text[length] = *(i < TC_COUNT_OF(signs) ? signs[i][1] : cell);
        cell += i < TC_COUNT_OF(signs) ? strlen(signs[i][0]) : 1;
    }
    return *cell ? (tc_label){"?"} : ascii;
}

tc_status tc_csv_number(double *out, const tc_csv *csv, size_t row, int column, tc_error *err) {
    const char *cell = tc_csv_cell(csv, row, column);
    if (csv->separator == ',' && tc_parse_number(cell, out)) {
        return TC_OK;
    }
    if (*cell == '\0' || is_blank(cell)) {
        *out = NAN;
        return TC_OK;
    }
    tc_label ascii = in_ascii(cell);
    char mark = proven_mark(ascii.text);
    if (!mark && strpbrk(cell, ",.")) {
        mark = mark_nearby(csv, row, column);
    }
    /* Semicolons are the separator of countries that write 3.350 for 3350. */
    bool doubtful = strchr(cell, ',') ? parse_with_mark(ascii.text, ',', out)
                                      : csv->separator == ';' && tc_may_group_thousands(cell);
    if (!mark && doubtful) {
        return tc_bad_input(
            err,
            "%s:%zu: in %s \"%s\", the %s could mark decimals or thousands; write it without a "
            "thousands mark, or with one more decimal",
            csv->name, csv->lines[row], csv->header[column], cell, strchr(cell, ',') ? "comma" : "point");
    }
    if (!parse_with_mark(ascii.text, mark ? mark : '.', out)) {
        return tc_bad_input(err, "%s:%zu: %s is \"%.80s\"; write a plain number, or leave it empty",
                            csv->name, csv->lines[row], csv->header[column], cell);
    }
    return TC_OK;
}
