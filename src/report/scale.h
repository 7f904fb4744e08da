/* What the kinds of chart share: scales with round ticks, captions and colours. */
#ifndef TC_REPORT_SCALE_H
#define TC_REPORT_SCALE_H

#include "report/chart.h"

enum { TC_MOST_TICKS = 12, TC_COLOUR_COUNT = 8 };

typedef struct tc_tick {
    double value;
    tc_label label;
} tc_tick;

typedef struct tc_scale {
    tc_axis axis;
    double low, high;
    tc_tick ticks[TC_MOST_TICKS];
    size_t tick_count;
} tc_scale;

/* Start, cover every value, then finish, which adds a margin (a share of the range) and the ticks. */
tc_scale tc_scale_start(tc_axis axis);
void tc_scale_cover(tc_scale *scale, double value);
void tc_scale_finish(tc_scale *scale, double margin);

bool tc_scale_shows(const tc_scale *scale, double value);

/* From 0 at the low end to 100 at the high end. */
double tc_scale_percent(const tc_scale *scale, double value);

/* The ticks' labels along the bottom of an svg element, at `y`. A narrow screen leaves out those that are
 * less than `apart` percent from the last. */
void tc_scale_label_x(tc_text *out, const tc_scale *scale, const char *y, double apart);

tc_label tc_unit_format(tc_unit unit, double value);

/* Opens a figure element. */
void tc_chart_caption(tc_text *out, const char *title);

/* `colour` is a class of the style sheet. */
void tc_chart_legend_entry(tc_text *out, const char *colour, const char *name);
const char *tc_chart_colour(size_t index);

#endif
