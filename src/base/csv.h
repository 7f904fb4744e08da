/* Tables as people and spreadsheets save them: any usual separator, title and empty rows, decimal commas. */
#ifndef TC_BASE_CSV_H
#define TC_BASE_CSV_H

#include "base/memory.h"
#include "base/text.h"

typedef struct tc_csv {
    const char *name; /* for messages */
    char separator;
    size_t column_count, row_count;
    const char **header;
    const char **cells; /* row after row, trimmed and never NULL */
    size_t *lines;      /* where each row starts in the file */
    tc_arena arena;
} tc_csv;

/* `known` lists column names and ends with NULL. The header is the first row with the most of them, so
 * titles above it are passed over. Names match as in tc_same_name. */
tc_status tc_csv_parse(tc_csv *out, const char *text, const char *name, const char *const *known,
                       tc_error *err);
tc_status tc_csv_read(tc_csv *out, const char *path, const char *const *known, tc_error *err);
tc_status tc_csv_read_data(tc_csv *out, const char *name, const char *const *known, tc_error *err);
void tc_csv_free(tc_csv *csv);

/* -1 if there is no such column, whose cells then read as empty. */
int tc_csv_column(const tc_csv *csv, const char *name);
tc_status tc_csv_require(int *column, const tc_csv *csv, const char *name, tc_error *err);

const char *tc_csv_cell(const tc_csv *csv, size_t row, int column);

/* An empty cell, "-", "N/A" and the like give NaN. A leading $ is dropped. A comma that could mark either
 * decimals or thousands is an error. */
tc_status tc_csv_number(double *out, const tc_csv *csv, size_t row, int column, tc_error *err);

/* Appends one cell, quoted where needed. Text that a spreadsheet would run as a formula gets a leading '. */
void tc_csv_write_text(tc_text *out, const char *text);

#endif
