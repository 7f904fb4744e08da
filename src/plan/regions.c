#include "plan/regions.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define EARTH_RADIUS_M 6.371e6
#define LIGHT_IN_FIBRE_M_PER_S 2e8
#define DETOUR 1.6 /* of cables, over the great circle */
#define ROUTERS_S 0.003

tc_status tc_regions_load(tc_csv *out, tc_error *err) {
    static const char *const known[] = {"region", "latitude", "longitude", NULL};
    return tc_csv_read_data(out, "region-places.csv", known, err);
}

/* Without the zone's letter, as in us-east1-b or us-east-1b. */
static size_t region_length(const char *name) {
    size_t length = strlen(name);
    if (length < 4 || !isalpha((unsigned char)name[length - 1])) {
        return length;
    }
    size_t end = length - 1 - (name[length - 2] == '-');
    return isdigit((unsigned char)name[end - 1]) ? end : length;
}

static bool same_region(const char *a, const char *b) {
    return region_length(a) == region_length(b) && strncasecmp(a, b, region_length(a)) == 0;
}

/* In radians. */
static double coordinate(const tc_csv *regions, const char *name, const char *column) {
    double degrees;
    int name_column = tc_csv_column(regions, "region");
    for (size_t row = 0; row < regions->row_count; row++) {
        if (same_region(tc_csv_cell(regions, row, name_column), name) &&
            tc_csv_number(&degrees, regions, row, tc_csv_column(regions, column), NULL) == TC_OK) {
            return degrees * M_PI / 180;
        }
    }
    return NAN;
}

double tc_regions_round_trip_s(const tc_csv *regions, const char *from, const char *to) {
    if (!from || !to || same_region(from, to)) {
        return 0;
    }
    double a = coordinate(regions, from, "latitude"), b = coordinate(regions, to, "latitude");
    double apart = coordinate(regions, from, "longitude") - coordinate(regions, to, "longitude");
    double cosine = sin(a) * sin(b) + cos(a) * cos(b) * cos(apart);
    double distance_m = EARTH_RADIUS_M * acos(cosine > 1 ? 1 : cosine);
    return ROUTERS_S + 2 * DETOUR * distance_m / LIGHT_IN_FIBRE_M_PER_S;
}
