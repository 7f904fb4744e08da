#include "base/csv.h"

#include "base/data.h"
#include "base/input.h"
#include "base/pasted.h"
#include "base/units.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { TITLE_ROWS = 40, LONGEST_HEADER = 1 << 20, MAX_COLUMNS = 4096, MAX_CELLS = 32000000 };

/* One row at a time, cut in place from a writable copy of the text. */
typedef struct {
    char *at;
    size_t line;
    char separator;
    const char *cells[MAX_COLUMNS];
    size_t count;  /* of cells */
    size_t filled; /* up to the last that is not empty */
    bool open_quote, too_wide;
    bool ended; /* with a newline */
} scanner;

static char *scan_quoted(scanner *scan) {
    char *out = scan->at++;
    for (;; scan->at++) {
        scan->open_quote = *scan->at == '\0';
        if (scan->open_quote || (*scan->at == '"' && *++scan->at != '"')) {
            return out;
        }
        scan->line += *scan->at == '\n';
        *out++ = *scan->at;
    }
}

static void scan_row(scanner *scan) {
    scan->count = scan->filled = 0;
    for (char ending = scan->separator; ending == scan->separator;) {
        while (*scan->at == ' ') {
            scan->at++;
        }
        char *cell = scan->at, *end = *cell == '"' ? scan_quoted(scan) : cell;
        while (*scan->at && *scan->at != '\n' && *scan->at != scan->separator) {
            *end++ = *scan->at++;
        }
        ending = *scan->at;
        scan->at += ending != '\0';
        scan->ended = ending == '\n';
        *end = '\0';
        cell =
            *cell && (*cell == ' ' || *cell == '\t' || (unsigned char)end[-1] <= ' ') ? tc_trim(cell) : cell;
        if (scan->count < MAX_COLUMNS) {
            scan->cells[scan->count++] = cell;
            scan->filled = *cell ? scan->count : scan->filled;
        } else {
            scan->too_wide |= *cell != '\0';
        }
    }
    scan->line++;
}

static size_t known_in_row(const scanner *scan, const char *const *known) {
    size_t found = 0;
    for (; *known; known++) {
        size_t i = 0;
        while (i < scan->count && !tc_same_name(scan->cells[i], *known)) {
            i++;
        }
        found += i < scan->count;
    }
    return found;
}

static tc_status find_header(scanner *scan, const char **text, const char *name, const char *const *known,
                             tc_error *err) {
    size_t best = 0, best_line = 0;
    char best_separator = ',';
    tc_text copy = {0};
    const char *line = *text;
    for (size_t number = 1; *line && number <= TITLE_ROWS; number++) {
        size_t length = strcspn(line, "\n");
        for (const char *separator = ",;\t|"; *separator && length > 0; separator++) {
            tc_text_clear(&copy);
            tc_text_append(&copy, line, length < LONGEST_HEADER ? length : LONGEST_HEADER);
            if (copy.failed) {
                tc_text_free(&copy);
                return tc_no_memory(err);
            }
            scan->at = copy.data;
            scan->separator = *separator;
            scan_row(scan);
            size_t found = known_in_row(scan, known);
            if (found > best) {
                best = found, best_line = number, best_separator = *separator, *text = line;
            }
        }
        line += length + (line[length] == '\n');
    }
    tc_text_free(&copy);
    scan->separator = best_separator;
    scan->line = best_line;
    scan->open_quote = scan->too_wide = false;
    if (best == 0) {
        return tc_bad_input(err, "%s: no header row with columns such as %s%s%s; save it as CSV with one",
                            name, known[0], known[1] ? " and " : "", known[1] ? known[1] : "");
    }
    return TC_OK;
}

/* Empty rows, comments, Markdown's rules, and the header again where files were joined. */
static bool is_filler(const tc_csv *csv, const scanner *scan, bool quoted) {
    bool rule = scan->filled > 1, header = scan->filled > 0;
    for (size_t i = 0; i < scan->filled && (rule || header); i++) {
        const char *cell = scan->cells[i];
        rule = rule && (*cell == '\0' || (strstr(cell, "--") && cell[strspn(cell, "-:")] == '\0'));
        header = header && i < csv->column_count && strcmp(cell, csv->header[i]) == 0;
    }
    /* A spreadsheet's #N/A or #DIV/0! is a value that is missing, and its row no comment. */
    const char *first = scan->cells[0];
    bool error = strcmp(first, "#N/A") == 0 || fnmatch("#[A-Z][A-Z][A-Z]*[!?]", first, 0) == 0;
    bool comment = *first == '#' && (!(quoted || error) || scan->filled == 1);
    bool pasted = scan->count == 1 && tc_is_pasted_line(scan->cells[0]);
    return scan->filled == 0 || comment || pasted || rule || header;
}

static tc_status next_row(scanner *scan, const char *name, tc_error *err) {
    size_t line = scan->line;
    scan_row(scan);
    if (scan->open_quote) {
        return tc_bad_input(
            err, "%s:%zu: a quote is never closed; close it, or if the file is cut off, copy it again", name,
            line);
    }
    return scan->too_wide
               ? tc_bad_input(err, "%s:%zu: the row is over the limit of 4,096 columns", name, line)
               : TC_OK;
}

/* Short rows are filled up, so a small file could stand for a great many cells. */
static tc_status check_size(const tc_csv *csv, const char *rows, tc_error *err) {
    for (size_t cells = 0; (rows = strchr(rows, '\n')); rows++) {
        if ((cells += csv->column_count) > MAX_CELLS) {
            return tc_bad_input(err, "%s: the table is over the limit of 32,000,000 cells; split it up",
                                csv->name);
        }
    }
    return TC_OK;
}

static tc_status check_headings(const tc_csv *csv, const char *const *known, tc_error *err) {
    for (; *known; known++) {
        int first = tc_csv_column(csv, *known);
        for (size_t i = (size_t)first + 1; first >= 0 && i < csv->column_count; i++) {
            if (tc_same_name(csv->header[i], *known)) {
                return tc_bad_input(err, "%s: columns %d and %zu are both headed %s; keep one", csv->name,
                                    first + 1, i + 1, *known);
            }
        }
    }
    return TC_OK;
}

static tc_status read_rows(tc_csv *csv, scanner *scan, tc_error *err) {
    size_t cell_capacity = 0, line_capacity = 0, columns = csv->column_count;
    for (bool all_full = true; *scan->at;) {
        size_t line = scan->line;
        bool quoted = *scan->at == '"';
        TC_TRY(next_row(scan, csv->name, err));
        if (is_filler(csv, scan, quoted)) {
            continue;
        }
        if (scan->count < columns && !scan->ended && all_full && csv->row_count > 0) {
            return tc_bad_input(
                err, "%s:%zu: the last row has %zu of %zu cells and looks cut off; complete it, or remove it",
                csv->name, line, scan->count, columns);
        }
        all_full = all_full && scan->count >= columns;
        if (scan->filled > columns) {
            return tc_bad_input(err,
                                "%s:%zu: %zu cells under %zu headings; quote any cell that holds a '%c', or "
                                "write decimals with a point",
                                csv->name, line, scan->filled, columns, csv->separator);
        }
        if (!tc_reserve(&csv->cells, &cell_capacity, (csv->row_count + 1) * columns, sizeof *csv->cells) ||
            !tc_reserve(&csv->lines, &line_capacity, csv->row_count + 1, sizeof *csv->lines)) {
            return tc_no_memory(err);
        }
        for (size_t i = 0; i < columns; i++) {
            csv->cells[csv->row_count * columns + i] = i < scan->count ? scan->cells[i] : "";
        }
        csv->lines[csv->row_count++] = line;
    }
    return TC_OK;
}

static tc_status parse_into(tc_csv *csv, scanner *scan, const char *text, const char *name,
                            const char *const *known, tc_error *err) {
    TC_TRY(find_header(scan, &text, name, known, err));
    csv->separator = scan->separator;
    if (!(csv->name = tc_arena_copy(&csv->arena, name)) || !(scan->at = tc_arena_copy(&csv->arena, text))) {
        return tc_no_memory(err);
    }
    TC_TRY(next_row(scan, name, err));
    csv->column_count = scan->count;
    if (!(csv->header = tc_arena_alloc(&csv->arena, scan->count, sizeof *csv->header))) {
        return tc_no_memory(err);
    }
    memcpy(csv->header, scan->cells, scan->count * sizeof *csv->header);
    TC_TRY(check_headings(csv, known, err));
    TC_TRY(check_size(csv, scan->at, err));
    return read_rows(csv, scan, err);
}

tc_status tc_csv_parse(tc_csv *out, const char *text, const char *name, const char *const *known,
                       tc_error *err) {
    *out = (tc_csv){0};
    scanner *scan = calloc(1, sizeof *scan);
    tc_status status = scan ? parse_into(out, scan, text, name, known, err) : tc_no_memory(err);
    free(scan);
    if (status != TC_OK) {
        tc_csv_free(out);
    }
    return status;
}

static tc_status read_with(tc_status (*read)(tc_text *, const char *, tc_error *), tc_csv *out,
                           const char *name, const char *const *known, tc_error *err) {
    tc_text text = {0};
    *out = (tc_csv){0};
    tc_status status = read(&text, name, err);
    if (status == TC_OK) {
        status = tc_csv_parse(out, tc_text_string(&text), name, known, err);
    }
    tc_text_free(&text);
    return status;
}

tc_status tc_csv_read(tc_csv *out, const char *path, const char *const *known, tc_error *err) {
    return read_with(tc_input_read, out, path, known, err);
}

tc_status tc_csv_read_data(tc_csv *out, const char *name, const char *const *known, tc_error *err) {
    return read_with(tc_data_read, out, name, known, err);
}

void tc_csv_free(tc_csv *csv) {
    free(csv->cells);
    free(csv->lines);
    tc_arena_free(&csv->arena);
    *csv = (tc_csv){0};
}

int tc_csv_column(const tc_csv *csv, const char *name) {
    for (size_t i = 0; i < csv->column_count; i++) {
        if (tc_same_name(csv->header[i], name)) {
            return (int)i;
        }
    }
    return -1;
}

tc_status tc_csv_require(int *column, const tc_csv *csv, const char *name, tc_error *err) {
    *column = tc_csv_column(csv, name);
    return *column >= 0 ? TC_OK : tc_bad_input(err, "%s: there is no column %s; add it", csv->name, name);
}

const char *tc_csv_cell(const tc_csv *csv, size_t row, int column) {
    return column < 0 ? "" : csv->cells[row * csv->column_count + (size_t)column];
}

static bool is_blank(const char *cell) {
    static const char *const words[] = {"", "-", "n/a", "na", "#n/a", "[n/a]", "nan", "null", "none"};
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

tc_status tc_csv_number(double *out, const tc_csv *csv, size_t row, int column, tc_error *err) {
    const char *cell = tc_csv_cell(csv, row, column);
    if (csv->separator == ',' && tc_parse_number(cell, out)) {
        return TC_OK;
    }
    if (is_blank(cell)) {
        *out = NAN;
        return TC_OK;
    }
    char mark = proven_mark(cell);
    if (!mark && strpbrk(cell, ",.")) {
        mark = mark_nearby(csv, row, column);
    }
    if (!mark && strchr(cell, ',') && parse_with_mark(cell, ',', out)) {
        return tc_bad_input(err,
                            "%s:%zu: in %s \"%s\", the comma could mark decimals or thousands; write it "
                            "with a decimal point and no comma",
                            csv->name, csv->lines[row], csv->header[column], cell);
    }
    if (!parse_with_mark(cell, mark ? mark : '.', out)) {
        return tc_bad_input(err, "%s:%zu: %s is \"%.80s\"; write a plain number, or leave it empty",
                            csv->name, csv->lines[row], csv->header[column], cell);
    }
    return TC_OK;
}

void tc_csv_write_text(tc_text *out, const char *text) {
    bool quoted = *text == '#' || strpbrk(text, ",;\"\n\r\t");
    tc_text_puts(out, quoted ? "\"" : "");
    tc_text_puts(out, *text && strchr("=+-@\t\r", *text) ? "'" : "");
    for (; *text; text++) {
        tc_text_append(out, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    }
    tc_text_puts(out, quoted ? "\"" : "");
}
