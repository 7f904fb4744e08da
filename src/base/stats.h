/* Order statistics. */
#ifndef TC_BASE_STATS_H
#define TC_BASE_STATS_H

#include <stddef.h>

void tc_sort(double *values, size_t count);

/* Interpolates between sorted values, as NumPy does. NaN if there are none. */
double tc_quantile(const double *sorted, size_t count, double fraction);

/* Sorts the values. */
double tc_median(double *values, size_t count);

#endif
