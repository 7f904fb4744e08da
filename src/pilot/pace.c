#include "pilot/pace.h"

#include "base/exhaustion.h"
#include "base/memory.h"
#include "base/stats.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_LAPS = 16385 }; /* the first, and pairs */
#define SETTLED_SHARE 0.05

static void join_neighbours(tc_pace *pace) {
    for (size_t i = 1; 2 * i < pace->count; i++) {
        pace->laps[i] = tc_pace_sum(pace, 2 * i - 1, 2 * i + 1);
    }
    pace->count = pace->count / 2 + 1;
    pace->joined++;
}

void tc_pace_add(tc_pace *pace, double count, double seconds) {
    if (!(count > 0) || seconds < 0 || (pace->count > 0 && isnan(seconds))) {
        return;
    }
    if (pace->room == 0 && pace->count == MOST_LAPS) {
        join_neighbours(pace);
    }
    if (pace->room == 0 && tc_reserve(&pace->laps, &pace->capacity, pace->count + 1, sizeof(tc_lap))) {
        pace->laps[pace->count++] = (tc_lap){0};
        pace->room = (size_t)1 << pace->joined;
    }
    if (pace->room > 0) {
        pace->room--;
        pace->laps[pace->count - 1].count += count;
        pace->laps[pace->count - 1].seconds += seconds;
    }
}

void tc_pace_free(tc_pace *pace) {
    free(pace->laps);
    *pace = (tc_pace){0};
}

bool tc_pace_is_timed(const tc_pace *pace) {
    return pace->count > 0 && !isnan(pace->laps[pace->count - 1].seconds);
}

tc_lap tc_pace_sum(const tc_pace *pace, size_t from, size_t to) {
    tc_lap sum = {0};
    for (size_t i = from; i < to; i++) {
        if (!isnan(pace->laps[i].seconds)) {
            sum.count += pace->laps[i].count;
            sum.seconds += pace->laps[i].seconds;
        }
    }
    return sum;
}

static double each_s(tc_lap lap) {
    return lap.seconds / lap.count;
}

double tc_pace_median(const tc_pace *pace) {
    double *values = tc_calloc(pace->count + 1, sizeof *values);
    size_t count = 0;
    for (size_t i = 0; values && i < pace->count; i++) {
        values[count] = each_s(pace->laps[i]);
        count += !isnan(values[count]);
    }
    double median = count > 0 ? tc_median(values, count) : NAN;
    free(values);
    return median;
}

double tc_pace_remove_pauses(tc_pace *pace, double most_s) {
    double usual_s = most_s > 0 ? tc_pace_median(pace) : NAN, removed_s = 0;
    for (size_t i = 1; i < pace->count; i++) {
        tc_lap *lap = &pace->laps[i];
        if (each_s(*lap) > 1.5 * usual_s) {
            double pause_s = fmin(lap->seconds - lap->count * usual_s, most_s - removed_s);
            lap->seconds -= pause_s;
            removed_s += pause_s;
        }
    }
    return removed_s;
}

json_t *tc_pace_to_json(const tc_pace *pace) {
    if (!tc_pace_is_timed(pace)) {
        return json_null();
    }
    json_t *list = json_array();
    for (size_t i = 0; i < pace->count; i++) {
        json_array_append_new(list, tc_json_number(round(each_s(pace->laps[i]) * 1e7) / 1e7));
    }
    return list;
}

tc_steady tc_pace_steady(const tc_pace *pace) {
    if (pace->count < 2) {
        double only = each_s(tc_pace_sum(pace, 0, pace->count));
        return (tc_steady){only, only, NAN};
    }
    size_t laps = pace->count - 1, middle = 1 + laps / 2;
    tc_lap all = tc_pace_sum(pace, 1, pace->count);
    tc_steady steady = {each_s(all), each_s(tc_pace_sum(pace, middle, pace->count)), .laps = laps};
    double squares = 0;
    for (size_t i = 1; i < pace->count; i++) {
        squares += pace->laps[i].count * pow(each_s(pace->laps[i]) - steady.each_s, 2);
    }
    steady.spread = laps < 2 ? NAN : sqrt(squares / all.count * laps / (laps - 1)) / steady.each_s;
    steady.warm_up_s = fmax(0, pace->laps[0].seconds - pace->laps[0].count * steady.each_s);
    double drift = fabs(steady.recent_s - each_s(tc_pace_sum(pace, 1, middle)));
    steady.settled = drift <= fmax(SETTLED_SHARE * steady.each_s, pace->rounding_s);
    return steady;
}
