#include "pilot/logs/columns.h"

#include "base/scan.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    char *text;
    size_t start, end;
} cell;

/* Cuts the line in place. Gives the number of cells, which may pass the room for them. */
static size_t split_separated(cell *cells, char *line, char separator) {
    size_t count = 0;
    for (char *at = line, ending = separator; ending; count++) {
        while (*at == ' ') {
            at++;
        }
        char *text = at, *close = *at == '"' ? strchr(at + 1, '"') : NULL;
        if (close) {
            text += 1 + strspn(text + 1, " ");
            *close = '\0';
            at = close + 1;
        }
        char *end = strchr(at, separator);
        end = end ? end : at + strlen(at);
        ending = *end;
        at = end + 1;
        for (*end = '\0'; end > text && (end[-1] == ' ' || end[-1] == '\t');) {
            *--end = '\0';
        }
        if (count < TC_MOST_COLUMNS) {
            cells[count] = (cell){text};
        }
    }
    return count;
}

static size_t split_words(cell *cells, char *line) {
    size_t count = 0;
    for (char *at = line; *(at += strspn(at, " \t")); count++) {
        size_t start = (size_t)(at - line), length = strcspn(at, " \t");
        if (count < TC_MOST_COLUMNS) {
            cells[count] = (cell){at, start, start + length};
        }
        at += length;
        if (*at) {
            *at++ = '\0';
        }
    }
    return count;
}

static size_t split(cell *cells, tc_columns *table, const char *line, char separator) {
    tc_text_clear(&table->copy);
    tc_text_puts(&table->copy, line);
    if (table->copy.failed || table->copy.length == 0) {
        return 0;
    }
    return separator == ' ' ? split_words(cells, table->copy.data)
                            : split_separated(cells, table->copy.data, separator);
}

static int find_field(char *heading, const char *const *names) {
    heading[strcspn(heading, "[")] = '\0';
    for (int field = 0; names[field]; field++) {
        for (const char *name = names[field]; *name;) {
            char one[64];
            size_t length = strcspn(name, "|");
            snprintf(one, sizeof one, "%.*s", (int)length, name);
            if (tc_same_name(heading, one)) {
                return field;
            }
            name += length + (name[length] == '|');
        }
    }
    return -1;
}

static size_t count_known(tc_columns *table, const char *line, const char *const *names, char separator) {
    cell cells[TC_MOST_COLUMNS];
    size_t count = split(cells, table, line, separator), known = 0;
    for (size_t i = 0; i < count && count <= TC_MOST_COLUMNS; i++) {
        known += find_field(cells[i].text, names) >= 0;
    }
    return known;
}

static void name_columns(tc_columns *table, const char *line, const char *const *names) {
    cell cells[TC_MOST_COLUMNS];
    int other = 0;
    while (names[other]) {
        other++;
    }
    table->count = split(cells, table, line, table->separator);
    memset(table->has, 0, sizeof table->has);
    for (size_t i = 0; i < table->count; i++) {
        int field = find_field(cells[i].text, names);
        if (field < 0 && !table->has[other] && tc_is_letter(*cells[i].text)) {
            snprintf(table->other_heading, sizeof table->other_heading, "%s", cells[i].text);
            field = other;
        }
        table->column[i].field = field >= 0 && !table->has[field] ? field : -1;
        table->column[i].start = cells[i].start;
        table->column[i].end = cells[i].end;
        if (field >= 0) {
            table->has[field] = true;
        }
    }
}

bool tc_columns_set_header(tc_columns *table, const char *line, const char *const *names, size_t least) {
    /* A program that is run in a loop prints its header every time. */
    if (table->header.length > 0 && strcmp(line, table->header.data) == 0) {
        return true;
    }
    size_t most = 0;
    char best = 0;
    for (const char *separator = "|\t;,^@~:! "; *separator; separator++) {
        size_t known =
            strchr(line, *separator) || *separator == '|' ? count_known(table, line, names, *separator) : 0;
        if (known > most) {
            most = known;
            best = *separator;
        }
    }
    if (most < least) {
        return false;
    }
    tc_text_clear(&table->header);
    tc_text_puts(&table->header, line);
    table->separator = best;
    name_columns(table, line, names);
    return true;
}

/* The column that a word overlaps, or the count if it overlaps none or several. */
static size_t column_under(const tc_columns *table, const cell *word) {
    size_t found = table->count, overlaps = 0;
    for (size_t i = 0; i < table->count; i++) {
        if (word->start < table->column[i].end && word->end > table->column[i].start) {
            found = i;
            overlaps++;
        }
    }
    return overlaps == 1 ? found : table->count;
}

static void set_cell(tc_columns *table, size_t column, char *text) {
    int field = table->column[column].field;
    table->last_field = field;
    if (field < 0) {
        return;
    }
    char *comma = tc_is_digit(*text) ? text + strspn(text, "0123456789") : text;
    if (*comma == ',' && comma > text && tc_is_digit(comma[1]) && !strpbrk(comma + 1, ",.")) {
        *comma = '.';
    }
    table->cells[field] = text;
}

static void clear_cells(tc_columns *table) {
    for (size_t i = 0; i < TC_MOST_FIELDS; i++) {
        table->cells[i] = "";
    }
    table->last_field = -1;
}

/* Cells may be empty, so words go by their place. A cell keeps its first word: "CANCELLED by 1000". */
static bool place_words(tc_columns *table, const cell *words, size_t count) {
    size_t before = table->count;
    for (size_t i = 0; i < count; i++) {
        size_t column = column_under(table, &words[i]);
        bool goes_on =
            i > 0 && words[i].start == words[i - 1].end + 1 && (column == before || column == table->count);
        if (goes_on && tc_is_digit(*words[i - 1].text) && tc_is_digit(*words[i].text)) {
            return false;
        }
        if (!goes_on && (column == table->count || column == before)) {
            return false;
        }
        if (!goes_on) {
            set_cell(table, before = column, words[i].text);
        }
    }
    return true;
}

tc_row_fit tc_columns_split(tc_columns *table, const char *line) {
    cell cells[TC_MOST_COLUMNS];
    size_t count = split(cells, table, line, table->separator);
    clear_cells(table);
    if (!tc_is_digit(*line) && line[strspn(line, "-+=:|,; \t\"")] == '\0') {
        for (size_t i = 0; table->separator == ' ' && count == table->count && i < count; i++) {
            table->column[i].start = cells[i].start;
            table->column[i].end = cells[i].end;
        }
        return TC_ROW_FILLER;
    }
    if (count > TC_MOST_COLUMNS) {
        return TC_ROW_MISFIT;
    }
    if (table->separator == ' ' && place_words(table, cells, count)) {
        return TC_ROW_WHOLE;
    }
    clear_cells(table);
    while (count > table->count && !*cells[count - 1].text) {
        count--;
    }
    for (size_t i = 0; i < count && i < table->count; i++) {
        set_cell(table, i, cells[i].text);
    }
    return count == table->count                             ? TC_ROW_WHOLE
           : count < table->count && table->separator != ' ' ? TC_ROW_SHORT
                                                             : TC_ROW_MISFIT;
}

void tc_columns_free(tc_columns *table) {
    tc_text_free(&table->copy);
    tc_text_free(&table->header);
}
