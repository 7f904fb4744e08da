#include "pilot/logs/curve.h"

#include <math.h>
#include <string.h>

tc_curve *tc_curves_find(tc_curves *all, const char *name, size_t length, bool anew) {
    length = length < TC_METRIC_BYTES ? length : TC_METRIC_BYTES - 1;
    for (size_t i = all->count; !anew && i-- > 0;) {
        if (strncmp(all->curves[i].name, name, length) == 0 && all->curves[i].name[length] == '\0') {
            return &all->curves[i];
        }
    }
    if (all->count == TC_MOST_CURVES) {
        return NULL;
    }
    tc_curve *curve = &all->curves[all->count++];
    memcpy(curve->name, name, length);
    curve->metric = tc_metric_named(name, length);
    return curve;
}

void tc_curves_free(tc_curves *all) {
    for (size_t i = 0; i < all->count; i++) {
        tc_pace_free(&all->curves[i].pace);
    }
}

void tc_curve_add(tc_curve *curve, double at_s, double step, tc_score score) {
    tc_metric_add(&curve->metric, score);
    if (curve->points++ == 0) {
        curve->first_step = step;
        curve->first_at_s = at_s;
    } else if (step == curve->last_step) {
        return;
    } else {
        curve->went_back = curve->went_back || step < curve->last_step;
        tc_pace_add(&curve->pace, step - curve->last_step, at_s - curve->last_at_s);
    }
    curve->last_step = step;
    curve->last_at_s = at_s;
}

double tc_curve_seconds(const tc_curve *curve) {
    return curve->last_at_s > curve->first_at_s ? round((curve->last_at_s - curve->first_at_s) * 1e6) / 1e6
                                                : NAN;
}

void tc_curve_give_steps(tc_curve *curve, tc_observed *observed) {
    observed->on_one_clock = !curve->went_back;
    observed->log_lines = curve->points;
    observed->steps_seen = curve->last_step;
    /* Where steps start over, with each epoch or after a restart, only the laps between are timed. */
    observed->steps_run = curve->went_back ? NAN : curve->last_step - curve->first_step;
    observed->total_s = curve->went_back ? NAN : tc_curve_seconds(curve);
    observed->steps = curve->pace;
    curve->pace = (tc_pace){0};
}
