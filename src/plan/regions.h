/* How far apart cloud regions are. data/region-places.csv puts each at its city, to the nearest degree. */
#ifndef TC_PLAN_REGIONS_H
#define TC_PLAN_REGIONS_H

#include "base/csv.h"

typedef struct tc_region {
    const char *name;           /* NULL if none is given */
    double latitude, longitude; /* in radians; NaN if the place is not known */
} tc_region;

tc_status tc_regions_load(tc_csv *out, tc_error *err);

/* A zone counts as its region. */
tc_status tc_region_find(tc_region *out, const tc_csv *regions, const char *name, tc_error *err);

/* 0 within a region, or if either has no name; NaN if a place is not known. */
double tc_round_trip_s(const tc_region *from, const tc_region *to);

#endif
