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

static tc_status read_angle(double *out, const tc_csv *regions, size_t row, const char *name, double most,
                            tc_error *err) {
    int column;
    TC_TRY(tc_csv_require(&column, regions, name, err));
    TC_TRY(tc_csv_number(out, regions, row, column, err));
    if (fabs(*out) > most) {
        return tc_bad_input(err, "%s:%zu: %s must be from %g to %g degrees", regions->name,
                            regions->lines[row], name, -most, most);
    }
    *out *= M_PI / 180;
    return TC_OK;
}

tc_status tc_region_find(tc_region *out, const tc_csv *regions, const char *name, tc_error *err) {
    *out = (tc_region){name, NAN, NAN};
    int column = tc_csv_column(regions, "region");
    for (size_t row = 0; name && row < regions->row_count; row++) {
        if (same_region(tc_csv_cell(regions, row, column), name)) {
            TC_TRY(read_angle(&out->latitude, regions, row, "latitude", 90, err));
            return read_angle(&out->longitude, regions, row, "longitude", 180, err);
        }
    }
    return TC_OK;
}

double tc_round_trip_s(const tc_region *from, const tc_region *to) {
    if (!from->name || !to->name || same_region(from->name, to->name)) {
        return 0;
    }
    double a = from->latitude, b = to->latitude;
    double cosine = sin(a) * sin(b) + cos(a) * cos(b) * cos(from->longitude - to->longitude);
    double distance_m = EARTH_RADIUS_M * acos(fabs(cosine) > 1 ? copysign(1, cosine) : cosine);
    return ROUTERS_S + 2 * DETOUR * distance_m / LIGHT_IN_FIBRE_M_PER_S;
}
