/* Whole machines for rent, and the files that list them. */
#ifndef TC_HARDWARE_OFFERS_H
#define TC_HARDWARE_OFFERS_H

#include "hardware/device_table.h"
#include "base/units.h"

enum {
    TC_MOST_OFFERS = 100000,
    TC_MOST_PLACES = 2000,      /* pairs of a cloud and a region */
    TC_LARGEST_MACHINE = 16384, /* in devices; a slice of a TPU pod counts as one machine */
};

/* NULL and NaN mean not stated. A price is never 0. */
typedef struct tc_offer {
    const char *cloud, *region, *instance;
    const tc_device *device;
    double count; /* may be a fraction of one device */
    double vcpus, memory_gib;
    double usd_hour, spot_usd_hour; /* for the whole machine */
    double network_gbps;
    const char *date, *source;
    const char *caveat; /* a sentence to pass on to whoever takes the offer */
} tc_offer;

/* A zeroed list is empty. */
typedef struct tc_offers {
    tc_offer *rows;
    size_t count, capacity;
    bool own; /* the user's, not the built-in list */
    tc_arena strings;
} tc_offers;

typedef struct tc_offer_reader {
    const tc_device_table *known;
    /* For names that the table lacks: the user's own devices. */
    tc_status (*find_other)(const tc_device **out, void *user, const char *name, tc_error *err);
    void *user;
    json_t *warnings;
    bool skips_odd_rows; /* of a catalog that the user cannot mend */
} tc_offer_reader;

/* Appends the offers of a table with our columns, or of a SkyPilot catalog. */
tc_status tc_offers_parse(tc_offers *offers, const char *text, const char *name,
                          const tc_offer_reader *reader, tc_error *err);

/* Adds the cloud and region to `seen`, an object. False if they were there already. */
bool tc_first_at_place(json_t *seen, const char *cloud, const char *region);

/* Refuses a list that is spread over too many clouds and regions. */
tc_status tc_offers_check_places(const tc_offers *offers, tc_error *err);

/* Brings each device's offers together, in their order so far. tc_offers_for needs it. */
tc_status tc_offers_index(tc_offers *offers, tc_error *err);

/* The first of *count offers in a row. */
const tc_offer *tc_offers_for(size_t *count, const tc_offers *offers, const tc_device *device);

void tc_offers_write(tc_text *out, const tc_offers *offers);
void tc_offers_free(tc_offers *offers);

json_t *tc_offer_to_json(const tc_offer *offer);

/* A date as people type it, rewritten as 2026-07-20. */
bool tc_offer_date(tc_label *out, const char *typed);

/* Whether the price is over six months old. */
bool tc_offer_stale(const tc_offer *offer);

bool tc_offer_is_skypilots(const tc_offer *offer);

/* Copies the offer and its strings. */
tc_status tc_offers_append(tc_offers *offers, const tc_offer *offer, tc_error *err);

/* Whether the on-demand price is one that SkyPilot's catalog has had far too low, and that we cannot check.
 */
bool tc_offer_is_doubtful(const tc_offer *offer);

/* For the readers. The offer's strings are copied; an empty one becomes NULL. */
tc_status tc_offers_add(tc_offers *offers, const tc_offer *offer, const tc_csv *csv, size_t row,
                        tc_error *err);
tc_status tc_offer_figure(double *out, const tc_csv *csv, size_t row, int column,
                          tc_error *err); /* 0 is NaN */
tc_status tc_offers_from_skypilot(tc_offers *offers, const tc_csv *csv, const tc_offer_reader *reader,
                                  tc_error *err);

#endif
