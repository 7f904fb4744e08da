/* Aligned tables. On a narrow terminal their cells wrap. If that is not enough, a short table is cut into
 * several that repeat its first column, and any other gives each row several lines. */
#include "base/utf8.h"
#include "report/page.h"

#include <string.h>

enum {
    MOST_COLUMNS = 64,
    MOST_ROWS_IN_PARTS = 12,
    GAP = 2,
    NARROWEST_TEXT = 14,
    NARROWEST_PAGE = 20,
    WIDE_PAGE = 110
};

typedef struct {
    const char *align, *first, *end;
    size_t count;
    size_t width[MOST_COLUMNS];
    size_t least[MOST_COLUMNS]; /* that splits no word or figure */
} layout;

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t longest_word(const char *cell) {
    size_t longest = 0;
    for (size_t length; *cell; cell += length + (cell[length] == ' ')) {
        length = strcspn(cell, " ");
        longest = larger(longest, tc_utf8_width(cell, length));
    }
    return longest;
}

static void measure(layout *table) {
    size_t index = 0;
    for (const char *cell = table->first; cell < table->end; cell += strlen(cell) + 1, index++) {
        size_t column = index % table->count, width = tc_utf8_width(cell, strlen(cell));
        size_t whole = index < table->count          ? 0
                       : table->align[column] == 'r' ? width
                                                     : smaller(width, NARROWEST_TEXT);
        table->width[column] = larger(table->width[column], width);
        table->least[column] = larger(table->least[column], larger(whole, longest_word(cell)));
    }
}

/* The bytes of the cell's next line, which ends at a space if it can. */
static size_t line_length(const char *cell, size_t width) {
    size_t length = 0, space = 0;
    for (size_t used = 0; cell[length] && used < width; used++) {
        do {
            length++;
        } while (((unsigned char)cell[length] & 0xC0) == 0x80);
        space = cell[length] == ' ' ? length : space;
    }
    return cell[length] && space > 0 ? space : length;
}

/* Writes a line of each cell, and moves past it. Returns whether any has more. */
static bool write_line(tc_text *out, const layout *table, const char **cells, size_t from, size_t to) {
    bool more = false;
    for (size_t column = 0; column < to; column = column == 0 ? from : column + 1) {
        const char *cell = cells[column];
        size_t length = line_length(cell, table->width[column]);
        size_t padding = table->width[column] - smaller(tc_utf8_width(cell, length), table->width[column]);
        bool right = table->align[column] == 'r';
        tc_text_repeat(out, ' ', GAP + (right ? padding : 0));
        tc_text_append(out, cell, length);
        tc_text_repeat(out, ' ', right ? 0 : padding);
        cells[column] += length + strspn(cell + length, " ");
        more = more || *cells[column];
    }
    while (out->length > 0 && out->data[out->length - 1] == ' ') {
        out->length--;
    }
    tc_text_puts(out, "\n");
    return more;
}

/* For each row, the first column beside those of each part. Part N runs from cuts[N] up to cuts[N + 1]. */
static void write_rows(tc_text *out, const layout *table, const size_t *cuts, size_t parts) {
    for (const char *cell = table->first; cell < table->end;) {
        const char *cells[MOST_COLUMNS];
        for (size_t column = 0; column < MOST_COLUMNS; column++) {
            cells[column] = column < table->count && cell < table->end ? cell : "";
            cell += cells[column] == cell ? strlen(cell) + 1 : 0;
        }
        for (size_t part = 0; part < parts;) {
            part += !write_line(out, table, cells, cuts[part], cuts[part + 1]);
        }
    }
}

static size_t total(const size_t *widths, size_t count) {
    size_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += GAP + widths[i];
    }
    return sum;
}

/* Takes from whichever column has the most to spare. */
static void squeeze(layout *table, size_t room) {
    for (size_t i = 0; i < table->count; i++) {
        table->width[i] = smaller(table->width[i], room);
    }
    while (total(table->width, table->count) > room) {
        size_t best = 0;
        for (size_t i = 1; i < table->count; i++) {
            best = table->width[i] - table->least[i] > table->width[best] - table->least[best] ? i : best;
        }
        table->width[best]--;
    }
}

/* Whether a reader can match the rows of separate parts by their first cells. */
static bool has_few_distinct_rows(const layout *table) {
    const char *names[MOST_ROWS_IN_PARTS];
    size_t index = 0, rows = 0;
    for (const char *cell = table->first; cell < table->end; cell += strlen(cell) + 1) {
        if (index++ % table->count != 0) {
            continue;
        }
        size_t same = 0;
        while (same < rows && strcmp(names[same], cell) != 0) {
            same++;
        }
        if (same < rows || rows == MOST_ROWS_IN_PARTS) {
            return false;
        }
        names[rows++] = cell;
    }
    return true;
}

static void write_in_parts(tc_text *out, layout *table, size_t room) {
    table->width[0] = smaller(table->width[0], table->count > 1 ? room / 2 - GAP : room - GAP);
    size_t rest = room - GAP - table->width[0], cuts[MOST_COLUMNS + 1] = {1}, parts = 1;
    for (size_t column = 1, used = 0; column < table->count; used += GAP + table->width[column++]) {
        table->width[column] = smaller(table->width[column], rest - GAP);
        if (used + GAP + table->width[column] > rest) {
            cuts[parts++] = column;
            used = 0;
        }
    }
    cuts[parts] = table->count;
    if (!has_few_distinct_rows(table)) {
        write_rows(out, table, cuts, parts);
        return;
    }
    for (size_t part = 0; part < parts; part++) {
        tc_text_puts(out, part > 0 ? "\n" : "");
        write_rows(out, table, cuts + part, 1);
    }
}

void tc_page_table(tc_page *page, tc_table *table) {
    const char *first = tc_text_string(&table->cells);
    layout shape = {table->align, first, first + table->cells.length, strnlen(table->align, MOST_COLUMNS)};
    page->text.failed |= table->cells.failed;
    measure(&shape);
    /* A wide page may be a pipe, whose reader wants a row on each line. */
    bool narrow = page->columns > 0 && page->columns < WIDE_PAGE;
    size_t room = narrow ? larger((size_t)page->columns, NARROWEST_PAGE) : SIZE_MAX;
    if (total(shape.least, shape.count) <= room) {
        squeeze(&shape, room);
        write_rows(&page->text, &shape, (const size_t[]){1, shape.count}, 1);
    } else {
        write_in_parts(&page->text, &shape, room);
    }
    tc_text_free(&table->cells);
}
