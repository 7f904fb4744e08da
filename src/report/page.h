/* Text for a terminal: wrapped prose and aligned tables. */
#ifndef TC_REPORT_PAGE_H
#define TC_REPORT_PAGE_H

#include "base/json.h"
#include "base/units.h"

typedef struct tc_page {
    tc_text text;
    int columns;  /* to wrap prose at; 0 wraps nothing */
    bool verbose; /* fold nothing away */
} tc_page;

/* How a command's result is shown. Both work from the JSON alone, so every form tells the same story. */
typedef struct tc_view {
    void (*text)(tc_page *page, const json_t *result); /* NULL prints the JSON */
    void (*html)(tc_text *out, const json_t *result);  /* NULL if there is nothing to draw */
} tc_view;

/* One paragraph. Lines after the first are indented by the width of `lead`. */
void tc_page_line(tc_page *page, const char *lead, const char *format, ...) TC_PRINTF(3, 4);

/* A blank line, a heading, and a bullet for each string. Nothing if the array is empty. */
void tc_page_list(tc_page *page, const char *heading, const json_t *sentences);

/* A result's assumptions: its cautions and the defaults that set the amount of work or, if verbose, all. */
void tc_page_assumptions(tc_page *page, const json_t *result);
bool tc_assumption_is_pressing(const json_t *result, size_t index);

/* Start with {.align = "lrr"}: a letter a column, for left or right. The first row is the heading. */
typedef struct tc_table {
    const char *align;
    tc_text cells; /* each ends in a zero byte */
} tc_table;

void tc_table_cell(tc_table *table, const char *format, ...) TC_PRINTF(2, 3);
void tc_table_label(tc_table *table, tc_label label);
void tc_table_text(tc_table *table, const char *text); /* NULL shows as "-" */

/* Cells from one string, with | between them. */
void tc_table_heading(tc_table *table, const char *headings);

/* Prints the table and frees it. */
void tc_page_table(tc_page *page, tc_table *table);

#endif
