/* The time that other bars, such as validation's, take between the passes of one bar. */
#ifndef TC_PILOT_LOGS_BAR_GAPS_H
#define TC_PILOT_LOGS_BAR_GAPS_H

#include "pilot/logs/bar.h"

enum { TC_MOST_BARS = 16 };

/* One for each bar of a log. A zeroed one has not been drawn. */
typedef struct tc_bar_gaps {
    double passes, spent_s; /* its own, in all */
    double done, seconds;   /* at its last drawing */
    bool animated;
    /* Of each other bar's time: how much is accounted for, and how much this one's clock missed. */
    double seen_s[TC_MOST_BARS], missed_s[TC_MOST_BARS];
} tc_bar_gaps;

/* Gives place `at` to a new bar. */
void tc_bar_gaps_reset(tc_bar_gaps all[TC_MOST_BARS], size_t at);

/* `switched`: the drawing before this one was another bar's. */
void tc_bar_gaps_add(tc_bar_gaps all[TC_MOST_BARS], size_t at, const tc_drawn_bar *bar, bool switched);

#endif
