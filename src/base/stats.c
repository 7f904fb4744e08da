#include "base/stats.h"

#include <math.h>
#include <stdlib.h>

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void tc_sort(double *values, size_t count) {
    if (count > 1) {
        qsort(values, count, sizeof *values, ascending);
    }
}

double tc_quantile(const double *sorted, size_t count, double fraction) {
    if (count == 0) {
        return NAN;
    }
    double position = fraction * (double)(count - 1);
    size_t below = (size_t)position;
    double share = position - (double)below;
    return share == 0 ? sorted[below] : sorted[below] * (1 - share) + sorted[below + 1] * share;
}

double tc_median(double *values, size_t count) {
    tc_sort(values, count);
    return tc_quantile(values, count, 0.5);
}
