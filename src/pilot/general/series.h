/* The figures of one kind of line as columns, and how each behaves from line to line. */
#ifndef TC_PILOT_GENERAL_SERIES_H
#define TC_PILOT_GENERAL_SERIES_H

#include "pilot/general/names.h"
#include "pilot/general/window.h"

typedef struct tc_column {
    uint64_t key;
    tc_meaning meaning;
    tc_figure_form form;
    struct tc_column *total;           /* the 90 of this one's 3/90 */
    struct tc_column *beside;          /* the 0.26 of this one's "0.25 (0.26)" */
    bool after_chore, after_preparing; /* such a word comes before it on the line */
    bool is_total, is_beside, leads;   /* the last: no word comes before it */
    bool whole, is_wall_clock;         /* the last: its values are seconds on one */
    bool in_ms, may_be_of_day;
    double resolution;
    size_t present, rises, falls; /* rows that have it; and in which it is over or under the one before */
    double stride, regularity;    /* the median rise; the share of rises that equal it */
    double first, last, most;
    double values[TC_MOST_ROWS]; /* NaN where a row lacks it */
} tc_column;

typedef struct tc_series_of_lines {
    const tc_line_kind *kind;

    size_t rows, count;
    tc_column columns[TC_MOST_FIGURES + 1];
    tc_column *watch; /* when each line was printed; NULL unless traincast ran the program */
    double scratch[TC_MOST_ROWS];
} tc_line_series;

void tc_series_load(tc_line_series *out, const tc_window *window, const tc_line_kind *kind);

double tc_column_median(tc_line_series *series, const tc_column *column);

/* Over the stretches in which `counter` rises: the median gain of `column` for each unit of it, and the sum.
 */
typedef struct tc_gain {
    double median, sum, units;
    size_t stretches, rises, falls; /* of the column, among the stretches */
} tc_gain;

tc_gain tc_column_gain(tc_line_series *series, const tc_column *column, const tc_column *counter);

/* In how many rows `counter` falls, or for `rising` rises, while `other` rises. */
size_t tc_column_turns(const tc_line_series *series, const tc_column *counter, const tc_column *other,
                       bool rising);

#endif
