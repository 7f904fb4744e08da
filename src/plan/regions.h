/* How far apart cloud regions are. data/region-places.csv puts each at its city, to the nearest degree. */
#ifndef TC_PLAN_REGIONS_H
#define TC_PLAN_REGIONS_H

#include "base/csv.h"

tc_status tc_regions_load(tc_csv *out, tc_error *err);

/* 0 within a region, or if either name is NULL; NaN if a place is not known. A zone counts as its region. */
double tc_regions_round_trip_s(const tc_csv *regions, const char *from, const char *to);

#endif
