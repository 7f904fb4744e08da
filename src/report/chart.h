/* SVG charts for a page of report/html.h. Start each struct zeroed and set what you need. Text is escaped,
 * and whatever is unknown (NaN), or not positive on a log axis, is left out. */
#ifndef TC_REPORT_CHART_H
#define TC_REPORT_CHART_H

#include "report/html.h"

/* Decides where the ticks fall and how values read. Values are in seconds, bytes, dollars and fractions. */
typedef enum { TC_UNIT_NUMBER, TC_UNIT_SECONDS, TC_UNIT_BYTES, TC_UNIT_USD, TC_UNIT_FRACTION } tc_unit;

typedef struct tc_axis {
    const char *title;
    tc_unit unit;
    bool log;
    bool from_zero;
    bool whole; /* it counts things, so no tick falls between two of them */
} tc_axis;

/* A dashed line across a chart. */
typedef struct tc_rule {
    const char *label;
    double at;
    bool horizontal; /* at a value of y; otherwise of x */
    bool limit;      /* drawn in red: a deadline, a budget, a capacity */
} tc_rule;

/* ---- Scatter and line charts ---- */

typedef struct tc_point {
    double x, y;
    double x_low, x_high, y_low, y_high; /* an interval is drawn where high is above low */
    const char *label;                   /* shown under the pointer, with the values */
} tc_point;

typedef enum { TC_DOTS, TC_LINE, TC_LINE_AND_DOTS } tc_mark;

typedef struct tc_series {
    const char *name; /* for the legend; NULL for no entry */
    const tc_point *points;
    size_t count;
    tc_mark mark;
    bool faint;    /* grey, as a background for the others */
    bool labelled; /* labels are written beside the points, where there is room */
} tc_series;

typedef struct tc_chart {
    const char *title;
    tc_axis x, y;
    const tc_series *series; /* later ones are drawn on top */
    size_t series_count;
    const tc_rule *rules;
    size_t rule_count;
    bool diagonal; /* both axes get one range, and the line y = x */
} tc_chart;

/* Draws nothing if no point can be shown. */
void tc_chart_plot(tc_text *out, const tc_chart *chart);

/* ---- Histograms ---- */

typedef struct tc_histogram {
    const char *title;
    tc_axis x;            /* never log */
    double low, high;     /* the outer edges of the bins, which are equally wide */
    const double *counts; /* drawn as shares of their sum */
    size_t bin_count;
    const tc_rule *rules;
    size_t rule_count;
} tc_histogram;

void tc_chart_histogram(tc_text *out, const tc_histogram *histogram);

/* ---- Bars and timelines ---- */

typedef struct tc_bar {
    const char *name;
    double value;
    double low, high; /* an interval is drawn where high is above low */
} tc_bar;

typedef struct tc_bars {
    const char *title;
    tc_unit unit;
    const tc_bar *bars;
    size_t count;
    bool shares;  /* the bars are parts of a whole: each shows its share, and tiny ones are left out */
    double limit; /* if positive, a red line with this label */
    const char *limit_label;
} tc_bars;

void tc_chart_bars(tc_text *out, const tc_bars *bars);

typedef struct tc_stretch {
    size_t lane, kind; /* indexes into the timeline's names */
    double start, end;
} tc_stretch;

/* A row for each lane, such as a worker, coloured by what it was doing. Stacked bars are timelines too. */
typedef struct tc_timeline {
    const char *title;
    tc_unit unit;
    const char *const *lanes, *const *kinds;
    size_t lane_count, kind_count;
    const tc_stretch *stretches;
    size_t stretch_count;
} tc_timeline;

void tc_chart_timeline(tc_text *out, const tc_timeline *timeline);

#endif
