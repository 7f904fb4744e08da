/* One self-contained page that loads nothing, follows the reader's light or dark setting and fits a phone.
 * Every function escapes the text that it is given, so none takes markup. Charts are in report/chart.h. */
#ifndef TC_REPORT_HTML_H
#define TC_REPORT_HTML_H

#include "report/page.h"

/* Everything else goes between these two. The title is also the page's first heading. */
void tc_html_begin(tc_text *out, const char *title_format, ...) TC_PRINTF(2, 3);
void tc_html_end(tc_text *out);

/* Safe between tags and in a quoted attribute. NULL appends nothing. */
void tc_html_escape(tc_text *out, const char *text);

void tc_html_heading(tc_text *out, const char *format, ...) TC_PRINTF(2, 3);
void tc_html_paragraph(tc_text *out, const char *format, ...) TC_PRINTF(2, 3);
void tc_html_warning(tc_text *out, const char *format, ...) TC_PRINTF(2, 3);

/* A command or a script, with its line breaks kept. */
void tc_html_code(tc_text *out, const char *text);

/* A heading, which may be NULL, and a bullet for each string. Nothing if the array is empty. */
void tc_html_list(tc_text *out, const char *heading, const json_t *sentences);

/* What goes between these two is shown when the reader opens it. */
void tc_html_fold(tc_text *out, const char *summary);
void tc_html_end_fold(tc_text *out);

/* A result's pressing assumptions, and the rest in a fold. */
void tc_html_assumptions(tc_text *out, const json_t *result);

/* A headline figure: {"Time", tc_format_duration(s), tc_format_duration_range(low, s, high)}. */
typedef struct tc_figure {
    const char *name;
    tc_label value;
    tc_label detail; /* may be empty */
} tc_figure;

/* "LOW to HIGH", or "-" if either is unknown. */
tc_label tc_figure_range(tc_label low, tc_label high);

/* A row of cards. Unknown figures ("-") are left out. */
void tc_html_figures(tc_text *out, const tc_figure *figures, size_t count);

/* The same table that tc_page_table prints, so one function can fill it for both views; frees it. A click on
 * a heading sorts by that column: by value where the cells are those of base/units.h, else by name. */
void tc_html_table(tc_text *out, tc_table *table);

#endif
