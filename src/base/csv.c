#include "base/csv.h"

#include "base/data.h"
#include "base/input.h"
#include "base/pasted.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { TITLE_ROWS = 40, LONGEST_HEADER = 1 << 20, MAX_COLUMNS = 4096, MAX_CELLS = 32000000 };

#define NO_BREAK_SPACE "\xC2\xA0"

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

/* Spreadsheets and web pages pad cells with no-break spaces too. */
static char *trim_cell(char *cell) {
    for (cell = tc_trim(cell); tc_starts_with(cell, NO_BREAK_SPACE);) {
        cell = tc_trim(cell + strlen(NO_BREAK_SPACE));
    }
    for (size_t length = strlen(cell); length >= 2 && strcmp(cell + length - 2, NO_BREAK_SPACE) == 0;) {
        for (length -= 2; length > 0 && cell[length - 1] == ' ';) {
            length--;
        }
        cell[length] = '\0';
    }
    return cell;
}

static bool may_pad(char byte) {
    return (unsigned char)byte <= ' ' || (unsigned char)byte >= 0x80;
}

static void scan_row(scanner *scan) {
    const char stops[] = {scan->separator, '\n', '\0'};
    scan->count = scan->filled = 0;
    for (char ending = scan->separator; ending == scan->separator;) {
        while (*scan->at == ' ') {
            scan->at++;
        }
        char *cell = scan->at, *end = *cell == '"' ? scan_quoted(scan) : cell;
        size_t length = strcspn(scan->at, stops);
        if (end != scan->at) {
            memmove(end, scan->at, length);
        }
        end += length;
        scan->at += length;
        ending = *scan->at;
        scan->at += ending != '\0';
        scan->ended = ending == '\n';
        *end = '\0';
        cell = *cell && (may_pad(*cell) || may_pad(end[-1])) ? trim_cell(cell) : cell;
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
    size_t all = 0;
    while (known[all]) {
        all++;
    }
    for (size_t number = 1; *line && number <= TITLE_ROWS && best < all; number++) {
        size_t length = strcspn(line, "\n");
        for (const char *separator = ",;\t|"; *separator && length > 0; separator++) {
            if (*separator != ',' && !memchr(line, *separator, length)) {
                continue;
            }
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
    bool error =
        *first == '#' && (strcmp(first, "#N/A") == 0 || fnmatch("#[A-Z][A-Z][A-Z]*[!?]", first, 0) == 0);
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

void tc_csv_write_text(tc_text *out, const char *text) {
    bool quoted = *text == '#' || strpbrk(text, ",;\"\n\r\t");
    tc_text_puts(out, quoted ? "\"" : "");
    tc_text_puts(out, *text && strchr("=+-@\t\r", *text) ? "'" : "");
    for (; *text; text++) {
        tc_text_append(out, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    }
    tc_text_puts(out, quoted ? "\"" : "");
}
