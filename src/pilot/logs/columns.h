/* A table within a stream of lines: separated by any usual mark, or lined up with blanks. base/csv.h reads
 * whole files, which a log that grows for days does not allow. */
#ifndef TC_PILOT_LOGS_COLUMNS_H
#define TC_PILOT_LOGS_COLUMNS_H

#include "base/text.h"

enum { TC_MOST_COLUMNS = 256, TC_MOST_FIELDS = 32 };

typedef struct tc_columns {
    char separator; /* a space for a table that is lined up */
    size_t count;
    struct {
        int field; /* or -1 */
        size_t start, end;
    } column[TC_MOST_COLUMNS];
    bool has[TC_MOST_FIELDS];
    char other_heading[64];            /* of the first unknown column, which is the field after the named */
    const char *cells[TC_MOST_FIELDS]; /* of the last row, by field; never NULL */
    int last_field;                    /* of that row's last cell, or -1 */
    tc_text copy, header;
} tc_columns;

/* `names` ends with NULL, and each holds the headings of one field, with | between them. A unit in brackets
 * is passed over. The table changes only if the line has at least `least` of the fields. */
bool tc_columns_set_header(tc_columns *table, const char *line, const char *const *names, size_t least);

typedef enum { TC_ROW_WHOLE, TC_ROW_SHORT, TC_ROW_MISFIT, TC_ROW_FILLER } tc_row_fit;

/* Decimal commas become points where commas do not separate. */
tc_row_fit tc_columns_split(tc_columns *table, const char *line);

void tc_columns_free(tc_columns *table);

#endif
