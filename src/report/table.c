/* Aligned tables. On a narrow terminal their cells wrap, and if that is not enough they are cut into several
 * that repeat the first column. */
#include "base/utf8.h"
#include "report/page.h"

#include <string.h>

enum { MOST_COLUMNS = 64, GAP = 2, NARROWEST_TEXT = 14, NARROWEST_PAGE = 20, WIDE_PAGE = 110 };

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

/* The first column, and those from `from` up to `to`. */
static void write_rows(tc_text *out, const layout *table, size_t from, size_t to) {
    for (const char *cell = table->first; cell < table->end;) {
        const char *cells[MOST_COLUMNS];
        for (size_t column = 0; column < MOST_COLUMNS; column++) {
            cells[column] = column < table->count && cell < table->end ? cell : "";
            cell += cells[column] == cell ? strlen(cell) + 1 : 0;
        }
        while (write_line(out, table, cells, from, to)) {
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

static void write_in_parts(tc_text *out, layout *table, size_t room) {
    table->width[0] = smaller(table->width[0], table->count > 1 ? room / 2 - GAP : room - GAP);
    size_t rest = room - GAP - table->width[0], from = 1;
    do {
        size_t to = from;
        for (size_t used = 0; to < table->count; used += GAP + table->width[to++]) {
            table->width[to] = smaller(table->width[to], rest - GAP);
            if (used + GAP + table->width[to] > rest) {
                break;
            }
        }
        tc_text_puts(out, from > 1 ? "\n" : "");
        write_rows(out, table, from, to);
        from = to;
    } while (from < table->count);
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
        write_rows(&page->text, &shape, 1, shape.count);
    } else {
        write_in_parts(&page->text, &shape, room);
    }
    tc_text_free(&table->cells);
}
