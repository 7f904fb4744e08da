/* Cuts a line of unknown layout into its figures, each with the words that name it. */
#ifndef TC_PILOT_GENERAL_FIGURES_H
#define TC_PILOT_GENERAL_FIGURES_H

#include "base/scan.h"
#include "pilot/pattern.h"

#include <stdint.h>

enum { TC_MOST_FIGURES = 96, TC_NAME_BYTES = 96 };

typedef enum {
    TC_FORM_NUMBER,
    TC_FORM_DURATION, /* with a unit: 250ms, 1m 23s */
    TC_FORM_CLOCK,    /* 0:01:23, which may be a time of day too */
    TC_FORM_STAMP     /* a date and a time */
} tc_figure_form;

typedef struct tc_figure {
    const char *label; /* all since the figure before; in a table, the column's heading */
    const char *label_end;
    const char *start, *end;
    const char *unit_end; /* of "it/s" or "/step" after it */
    double value, resolution;
    tc_figure_form form;
    bool is_total; /* the 90 of 3/90 */
    bool scaled;   /* 1.2k, which is too coarse to count by */
    uint64_t key;  /* the same for the same figure of another line */
} tc_figure;

typedef struct tc_figures {
    const char *text;
    tc_figure at[TC_MOST_FIGURES];
    size_t count;
    uint64_t kind; /* the same for the lines that one print statement writes */
    bool is_chore; /* it seems to tell of validation or saving */
} tc_figures;

extern const char tc_stamp_pattern[];

/* `stamps` is tc_stamp_pattern, compiled. */
void tc_figures_of_line(tc_figures *out, const char *text, tc_pattern *stamps);

/* The mark between the cells, if the line could be a table's header; else 0. A space stands for any blanks.
 */
char tc_header_separator(const char *text);

/* A figure's key is its column, from 0. False if the line is no row of that table. */
bool tc_figures_of_row(tc_figures *out, const char *text, const char *header, char separator,
                       tc_pattern *stamps);

/* Letters of any script, but not the glyphs that bars are drawn with. */
static inline bool tc_is_word_byte(const char *at) {
    return tc_is_letter(*at) || ((unsigned char)*at >= 0xC2 && *at != '\xE2');
}

#endif
