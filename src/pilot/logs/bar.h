/* One drawing of a tqdm bar: "Epoch 2:  25%|██▌   | 3/12 [00:01<00:02,  3.23it/s, loss=2.82]". */
#ifndef TC_PILOT_LOGS_BAR_H
#define TC_PILOT_LOGS_BAR_H

#include <stdbool.h>
#include <stddef.h>

typedef struct tc_drawn_bar {
    const char *label;
    size_t label_length;
    double done, total;           /* the total is NaN if the bar has none */
    double elapsed_s;             /* rounded down to a second */
    double each_s, each_rounding; /* from the rate, or NaN; the share of it that rounding may hide */
    bool counts_bytes;
    const char *postfix;
    size_t postfix_length;
    bool cut; /* the closing bracket is missing */
} tc_drawn_bar;

/* Finds the next drawing from *cursor on, and moves past it. */
bool tc_bar_scan(tc_drawn_bar *out, const char **cursor);

/* The seconds that `steps` took, from the rate where that is finer and agrees with the clock. */
double tc_bar_seconds(const tc_drawn_bar *bar, double steps, double *rounding_s);

#endif
