/* How long spot machines last and how long a replacement takes, zone by zone: data/spot-rates.csv. */
#ifndef TC_ESTIMATE_SPOT_RATES_H
#define TC_ESTIMATE_SPOT_RATES_H

#include "base/csv.h"
#include "base/json.h"
#include "base/random.h"

/* A duration drawn from one of two exponentials. Many short ones among a few long ones make bursts. */
typedef struct tc_mixture {
    double short_share;
    double mean_s[2]; /* short, long */
} tc_mixture;

double tc_mixture_mean(const tc_mixture *mixture);
double tc_mixture_draw(const tc_mixture *mixture, tc_random *random);

/* The same shape with another mean. */
tc_mixture tc_mixture_with_mean(tc_mixture mixture, double mean_s);

/* NULL and 0 are unknown. */
typedef struct tc_spot_place {
    const char *cloud, *region, *device;
    double devices_per_machine;
} tc_spot_place;

typedef struct tc_spot_zone {
    tc_spot_place place;
    tc_mixture life, wait; /* of one machine */
    double burst_exponent; /* N machines are interrupted N to this power times as often as one */
} tc_spot_zone;

/* The time until the first of so many machines is lost. */
tc_mixture tc_spot_group_life(const tc_spot_zone *zone, double machines);

enum { TC_MOST_SPOT_ZONES = 128 };

typedef struct tc_spot_zones {
    tc_spot_zone zones[TC_MOST_SPOT_ZONES];
    size_t count;
} tc_spot_zones;

typedef struct tc_spot_rates {
    tc_spot_zones all;
    tc_csv table; /* holds the names */
} tc_spot_rates;

tc_status tc_spot_rates_load(tc_spot_rates *out, tc_error *err);
void tc_spot_rates_free(tc_spot_rates *rates);

/* The zones most like `place`, at least one: by cloud, then device, then size of machine, then region. */
void tc_spot_rates_match(tc_spot_zones *out, const tc_spot_rates *rates, const tc_spot_place *place,
                         json_t *notes);

#endif
