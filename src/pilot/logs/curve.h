/* One of TensorBoard's series: values with their steps and wall-clock times. */
#ifndef TC_PILOT_LOGS_CURVE_H
#define TC_PILOT_LOGS_CURVE_H

#include "pilot/observed.h"

enum { TC_MOST_CURVES = 128 };

typedef struct tc_curve {
    char name[TC_METRIC_BYTES];
    double points, first_step, last_step, first_at_s, last_at_s;
    bool went_back;
    tc_pace pace;
    tc_metric metric;
} tc_curve;

typedef struct tc_curves {
    tc_curve curves[TC_MOST_CURVES];
    size_t count;
} tc_curves;

/* The latest curve of this name, or a new one. NULL if there is no room. */
tc_curve *tc_curves_find(tc_curves *all, const char *name, size_t length, bool anew);
void tc_curves_free(tc_curves *all);

void tc_curve_add(tc_curve *curve, double at_s, double step, tc_score score);
double tc_curve_seconds(const tc_curve *curve); /* from its first point to its last */

/* Moves the curve's timing into `observed`, as steps. */
void tc_curve_give_steps(tc_curve *curve, tc_observed *observed);

#endif
