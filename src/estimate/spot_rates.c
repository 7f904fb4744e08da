#include "estimate/spot_rates.h"

#include "base/units.h"

enum { LIKE_REGION = 1, LIKE_SIZE = 2, LIKE_DEVICE = 4, LIKE_CLOUD = 8 };

double tc_mixture_mean(const tc_mixture *mixture) {
    return mixture->short_share * mixture->mean_s[0] + (1 - mixture->short_share) * mixture->mean_s[1];
}

double tc_mixture_draw(const tc_mixture *mixture, tc_random *random) {
    double mean_s = mixture->mean_s[tc_random_uniform(random) >= mixture->short_share];
    return -mean_s * log(1 - tc_random_uniform(random));
}

static tc_mixture scaled(tc_mixture mixture, double factor) {
    return (tc_mixture){mixture.short_share, {mixture.mean_s[0] * factor, mixture.mean_s[1] * factor}};
}

tc_mixture tc_mixture_with_mean(tc_mixture mixture, double mean_s) {
    return scaled(mixture, mean_s / tc_mixture_mean(&mixture));
}

tc_mixture tc_spot_group_life(const tc_spot_zone *zone, double machines) {
    return scaled(zone->life, pow(machines, -zone->burst_exponent));
}

static tc_status read_zone(tc_spot_zone *zone, const tc_csv *csv, size_t row, tc_error *err) {
    const struct {
        const char *name;
        double *value, least, most;
    } columns[] = {{"life_short_share", &zone->life.short_share, 0, 1},
                   {"life_short_s", &zone->life.mean_s[0], 1, 1e12},
                   {"life_long_s", &zone->life.mean_s[1], 1, 1e12},
                   {"wait_short_share", &zone->wait.short_share, 0, 1},
                   {"wait_short_s", &zone->wait.mean_s[0], 1, 1e12},
                   {"wait_long_s", &zone->wait.mean_s[1], 1, 1e12},
                   {"burst_exponent", &zone->burst_exponent, 0, 1}};
    for (size_t i = 0; i < TC_COUNT_OF(columns); i++) {
        int column;
        TC_TRY(tc_csv_require(&column, csv, columns[i].name, err));
        TC_TRY(tc_csv_number(columns[i].value, csv, row, column, err));
        if (!(*columns[i].value >= columns[i].least && *columns[i].value <= columns[i].most)) {
            return tc_bad_input(err, "%s:%zu: %s must be from %g to %g", csv->name, csv->lines[row],
                                columns[i].name, columns[i].least, columns[i].most);
        }
    }
    zone->place.cloud = tc_csv_cell(csv, row, tc_csv_column(csv, "cloud"));
    zone->place.region = tc_csv_cell(csv, row, tc_csv_column(csv, "region"));
    zone->place.device = tc_csv_cell(csv, row, tc_csv_column(csv, "device"));
    return tc_csv_number(&zone->place.devices_per_machine, csv, row,
                         tc_csv_column(csv, "devices_per_machine"), err);
}

tc_status tc_spot_rates_load(tc_spot_rates *out, tc_error *err) {
    static const char *const known[] = {"cloud", "region", "device", "life_short_s", "life_long_s", NULL};
    tc_csv *csv = &out->table;
    TC_TRY(tc_csv_read_data(csv, "spot-rates.csv", known, err));
    tc_status status = TC_OK;
    if (csv->row_count == 0 || csv->row_count > TC_MOST_SPOT_ZONES) {
        status = tc_bad_input(err, "%s must have from 1 to %d rows", csv->name, TC_MOST_SPOT_ZONES);
    }
    for (size_t row = 0; row < csv->row_count && status == TC_OK; row++) {
        status = read_zone(&out->all.zones[row], csv, row, err);
    }
    out->all.count = csv->row_count;
    if (status != TC_OK) {
        tc_csv_free(csv);
    }
    return status;
}

void tc_spot_rates_free(tc_spot_rates *rates) {
    tc_csv_free(&rates->table);
}

static bool same(const char *ours, const char *wanted) {
    return wanted && tc_same_name(ours, wanted);
}

/* A record of another cloud says nothing more for having the same device, and so on down. */
static int likeness(const tc_spot_place *ours, const tc_spot_place *wanted) {
    if (!same(ours->cloud, wanted->cloud)) {
        return 0;
    }
    if (!same(ours->device, wanted->device)) {
        return LIKE_CLOUD;
    }
    bool like_size = wanted->devices_per_machine > 0 && ours->devices_per_machine > 0 &&
                     (ours->devices_per_machine > 4) == (wanted->devices_per_machine > 4);
    return LIKE_CLOUD | LIKE_DEVICE | (like_size ? LIKE_SIZE : 0) |
           (same(ours->region, wanted->region) ? LIKE_REGION : 0);
}

static void note_match(json_t *notes, const tc_spot_zones *zones, int like) {
    const tc_spot_place *place = &zones->zones[0].place;
    double shortest_s = INFINITY, longest_s = 0;
    for (size_t i = 0; i < zones->count; i++) {
        shortest_s = fmin(shortest_s, tc_mixture_mean(&zones->zones[i].life));
        longest_s = fmax(longest_s, tc_mixture_mean(&zones->zones[i].life));
    }
    tc_note(notes,
            "Revocations follow %zu record%s of %s on %s%s%s, where a machine lasted %s%s%s on average. The "
            "built-in "
            "records date from 2019 to 2023; your own trace is a better guide.",
            zones->count, zones->count == 1 ? "" : "s", like & LIKE_DEVICE ? place->device : "various GPUs",
            like & LIKE_CLOUD ? place->cloud : "aws and gcp", like & LIKE_REGION ? " in " : "",
            like & LIKE_REGION ? place->region : "", tc_format_duration(shortest_s).text,
            zones->count == 1 ? "" : " to ", zones->count == 1 ? "" : tc_format_duration(longest_s).text);
}

void tc_spot_rates_match(tc_spot_zones *out, const tc_spot_rates *rates, const tc_spot_place *place,
                         json_t *notes) {
    int best = 0;
    out->count = 0;
    for (size_t i = 0; i < rates->all.count; i++) {
        int like = likeness(&rates->all.zones[i].place, place);
        if (like > best) {
            best = like;
            out->count = 0;
        }
        if (like == best) {
            out->zones[out->count++] = rates->all.zones[i];
        }
    }
    if (notes) {
        note_match(notes, out, best);
    }
}
