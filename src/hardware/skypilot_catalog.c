/* SkyPilot's catalogs, as they are. docs/prices.md lists their traps and what is done about each. */
#include "hardware/offers.h"
#include "hardware/skypilot_names.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNPRICED_TPU_USD 700.0 /* what the catalog holds where Google lists no price */

enum { INSTANCE, ACCELERATOR, COUNT, VCPUS, MEMORY, PRICE, SPOT_PRICE, REGION, ZONE, GPU_INFO, COLUMN_COUNT };

static const char *const column_names[COLUMN_COUNT] = {
    "InstanceType", "AcceleratorName", "AcceleratorCount", "vCPUs",  "MemoryGiB", "Price",
    "SpotPrice",    "Region",          "AvailabilityZone", "GpuInfo"};

typedef struct {
    const tc_csv *csv;
    int columns[COLUMN_COUNT];
    const tc_offer_reader *reader;
    tc_csv parts, hosts,
        retired; /* our tables: which part a name hides, which host GCP gives it, what is gone */
    char file_cloud[64];
    const tc_sky_cloud *named_cloud; /* if file_cloud is one of SkyPilot's */
    tc_offers *offers;
    json_t *offer_at, *host_at; /* positions among the offers and the rows, by key_of */
    json_t *network_of;         /* the rates of the built-in offers, likewise */
    json_t *usd_of;             /* and their prices on GCP: by region, and the least of any */
    tc_text key;
    json_t *unknown; /* accelerators that we have no figures for, as keys */
    size_t hostless;
} catalog;

static const char *cell(const catalog *in, size_t row, int column) {
    return tc_csv_cell(in->csv, row, in->columns[column]);
}

static bool fits(const char *pattern, const char *text) {
    return fnmatch(pattern, text, 0) == 0;
}

/* It lasts until the next call. */
static const char *key_of(catalog *in, const char *a, const char *b, const char *c) {
    tc_text_clear(&in->key);
    tc_text_printf(&in->key, "%s\r%s\r%s", a, b, c);
    return tc_text_string(&in->key);
}

static bool remember(json_t *index, const char *key, double value) {
    return json_object_set_new_nocheck(index, key, json_real(value)) == 0;
}

static double recall(const json_t *index, const char *key) {
    const json_t *value = json_object_get(index, key);
    return value ? json_real_value(value) : NAN;
}

/* Hyperbolic's instances are named as Vast's are. */
static bool named_as_on_vast(const char *instance) {
    return fits("[0-9]*x-*-[0-9]*-[0-9]*", instance);
}

static bool is_vast(const tc_offer *offer) {
    return strcmp(offer->cloud, "vast") == 0 && named_as_on_vast(offer->instance);
}

/* SkyPilot keeps each catalog as CLOUD/vms.csv; people copy it to CLOUD.csv. */
static void cloud_from_path(char *out, size_t size, const char *path) {
    const char *slash = strrchr(path, '/'), *start = slash ? slash + 1 : path;
    if (slash && tc_starts_with(start, "vms.")) {
        for (start = slash; start > path && start[-1] != '/';) {
            start--;
        }
    }
    snprintf(out, size, "%.*s", (int)strcspn(start, "./"), start);
}

static const char *cloud_of(const catalog *in, const char *instance) {
    static const char *const patterns[][2] = {{"", "gcp"},
                                              {"Standard_*", "azure"},
                                              {"gpu_[0-9]*x_*", "lambda"},
                                              {"*_SECURE", "runpod"},
                                              {"[gp]*[0-9]*.*large", "aws"},
                                              {"[gp]*[0-9]*.metal", "aws"}};
    if (in->named_cloud) {
        return in->named_cloud->name;
    }
    for (size_t i = 0; i < TC_COUNT_OF(patterns); i++) {
        if (fits(patterns[i][0], instance)) {
            return patterns[i][1];
        }
    }
    return named_as_on_vast(instance) ? "vast" : in->file_cloud;
}

/* tpu-v5p-8 is a slice of 8 cores, on 4 chips. */
static const tc_device *find_tpu(const catalog *in, const char *name, double *count) {
    const char *size = strrchr(name, '-');
    char chip[64];
    snprintf(chip, sizeof chip, "%.*s", (int)(size - name), name);
    bool two_cores = strcmp(chip, "tpu-v4") == 0 || strcmp(chip, "tpu-v5p") == 0;
    *count *= (double)strtol(size + 1, NULL, 10) / (two_cores ? 2 : 1);
    return *count > 0 ? tc_device_table_find(in->reader->known, chip, NULL) : NULL;
}

/* Vast cuts AcceleratorName short (RTX4070 for a 4070 Ti Super), so the instance's name, as in
 * 4x-RTX_4070S_Ti-32-65536, gives the part. Its memory is that of all the GPUs. */
static const tc_device *find_on_vast(const catalog *in, size_t row, double count, char *name, size_t size) {
    const char *part = strchr(cell(in, row, INSTANCE), '-') + 1,
               *stated = strstr(cell(in, row, GPU_INFO), "SizeInMiB':");
    int length = (int)strcspn(part, "-");
    snprintf(name, size, "%.*s", length, part);
    const tc_device *device = tc_device_table_find(in->reader->known, name, NULL);
    double gib = stated ? (double)strtol(strchr(stated, ':') + 1, NULL, 10) / 1024 / count : NAN;
    if (device && fabs(gib / device->sheet->memory_gib - 1) > 0.1) {
        snprintf(name, size, "%.*s %.0fGB", length, part, gib);
        return tc_device_table_find(in->reader->known, name, NULL);
    }
    return device;
}

static const tc_device *find_part(const catalog *in, const char *instance, const char *accelerator) {
    for (size_t row = 0; row < in->parts.row_count; row++) {
        if (strcmp(tc_csv_cell(&in->parts, row, 1), accelerator) == 0 &&
            fnmatch(tc_csv_cell(&in->parts, row, 0), instance, FNM_CASEFOLD) == 0) {
            return tc_device_table_find(in->reader->known, tc_csv_cell(&in->parts, row, 2), NULL);
        }
    }
    return tc_device_table_find(in->reader->known, accelerator, NULL);
}

static void identify(catalog *in, size_t row, tc_offer *offer) {
    const char *accelerator = cell(in, row, ACCELERATOR);
    char name[96];
    snprintf(name, sizeof name, "%s", accelerator);
    offer->device = fits("tpu-*-[0-9]*", accelerator) ? find_tpu(in, accelerator, &offer->count)
                    : is_vast(offer)                  ? find_on_vast(in, row, offer->count, name, sizeof name)
                                                      : find_part(in, offer->instance, accelerator);
    if (!offer->device) {
        json_object_set_new_nocheck(in->unknown, name, json_true());
    }
}

static tc_status read_figures(tc_offer *offer, const catalog *in, size_t row, tc_error *err) {
    double *figures[] = {&offer->count, &offer->vcpus, &offer->memory_gib, &offer->usd_hour,
                         &offer->spot_usd_hour};
    for (size_t i = 0; i < TC_COUNT_OF(figures); i++) {
        TC_TRY(tc_offer_figure(figures[i], in->csv, row, in->columns[COUNT + i], err));
    }
    return TC_OK;
}

static bool is_retired(const catalog *in, const tc_offer *offer) {
    for (size_t row = 0; row < in->retired.row_count; row++) {
        if (strcmp(tc_csv_cell(&in->retired, row, 0), offer->cloud) == 0 &&
            fits(tc_csv_cell(&in->retired, row, 1), offer->instance)) {
            return true;
        }
    }
    return false;
}

/* The catalog's on-demand prices for GCP's A100 and later GPUs are too low in many regions, by up to half. */
static void check_against_list(catalog *in, tc_offer *offer) {
    double listed = recall(in->usd_of, key_of(in, offer->instance, offer->region, ""));
    if (isnan(listed)) {
        listed = recall(in->usd_of, key_of(in, offer->instance, "", ""));
        offer->caveat =
            "SkyPilot's on-demand prices for GCP's A100 and later GPUs are too low in many regions, by "
            "up to half, and traincast has no list price for this one; check Google's own.";
    }
    offer->usd_hour = offer->usd_hour < listed ? listed : offer->usd_hour;
}

/* A region's zones become one offer, at the lowest of their prices. */
static tc_status add(catalog *in, size_t row, tc_offer offer, tc_error *err) {
    offer.network_gbps = recall(in->network_of, key_of(in, offer.cloud, offer.instance, ""));
    key_of(in, offer.instance, offer.region, offer.device->name);
    tc_text_printf(&in->key, "\r%g", offer.count);
    double position = recall(in->offer_at, tc_text_string(&in->key));
    if (isnan(position)) {
        return remember(in->offer_at, tc_text_string(&in->key), (double)in->offers->count)
                   ? tc_offers_add(in->offers, &offer, in->csv, row, err)
                   : tc_no_memory(err);
    }
    tc_offer *known = &in->offers->rows[(size_t)position];
    known->usd_hour = fmin(known->usd_hour, offer.usd_hour);
    known->spot_usd_hour = fmin(known->spot_usd_hour, offer.spot_usd_hour);
    return TC_OK;
}

/* GCP prices accelerators apart from the hosts that they need. */
static tc_status add_with_hosts(catalog *in, size_t row, const tc_offer *accelerators, tc_error *err) {
    const char *accelerator = cell(in, row, ACCELERATOR);
    bool hosted = false;
    for (size_t rule = 0; rule < in->hosts.row_count; rule++) {
        const char *name = tc_csv_cell(&in->hosts, rule, 2);
        if (strcmp(tc_csv_cell(&in->hosts, rule, 0), accelerator) != 0 ||
            (double)strtol(tc_csv_cell(&in->hosts, rule, 1), NULL, 10) != accelerators->count) {
            continue;
        }
        double host_row = recall(in->host_at, key_of(in, name, cell(in, row, REGION), cell(in, row, ZONE)));
        if (isnan(host_row)) {
            continue;
        }
        tc_offer offer = *accelerators;
        TC_TRY(read_figures(&offer, in, (size_t)host_row, err));
        char attached[128];
        snprintf(attached, sizeof attached, "%s+%.0fx%s", name, accelerators->count, accelerator);
        bool general_host = tc_starts_with(name, "n1-");
        offer.instance = general_host ? attached : name;
        offer.count = accelerators->count;
        offer.usd_hour += accelerators->usd_hour;
        offer.spot_usd_hour += accelerators->spot_usd_hour;
        if (name[0] == 'a') {
            check_against_list(in, &offer);
        }
        TC_TRY(add(in, row, offer, err));
        hosted = true;
    }
    in->hostless += !hosted;
    return TC_OK;
}

static tc_status read_row(catalog *in, size_t row, tc_error *err) {
    tc_offer offer = {
        .instance = cell(in, row, INSTANCE), .region = cell(in, row, REGION), .source = "skypilot"};
    offer.cloud = cloud_of(in, offer.instance);
    TC_TRY(read_figures(&offer, in, row, err));
    if (is_retired(in, &offer) || (isnan(offer.count) && in->reader->skips_odd_rows)) {
        return TC_OK;
    }
    if (isnan(offer.count)) {
        return tc_bad_input(err, "%s:%zu: AcceleratorCount must be above 0 where there is an AcceleratorName",
                            in->csv->name, in->csv->lines[row]);
    }
    identify(in, row, &offer);
    if (!offer.device) {
        return TC_OK;
    }
    if (offer.device->vendor == TC_VENDOR_GOOGLE) {
        offer.instance = cell(in, row, ACCELERATOR);
        offer.usd_hour = offer.usd_hour == UNPRICED_TPU_USD ? NAN : offer.usd_hour;
        offer.spot_usd_hour = offer.spot_usd_hour == UNPRICED_TPU_USD ? NAN : offer.spot_usd_hour;
    }
    if (is_vast(&offer)) {
        offer.caveat = "Vast's offers are single machines that come and go; this one may be gone.";
    } else if (strcmp(offer.cloud, "lambda") == 0) {
        offer.caveat = "Lambda's catalog lists every machine in every region, in stock or not.";
    }
    return *offer.instance ? add(in, row, offer, err) : add_with_hosts(in, row, &offer, err);
}

static void warn_of_skipped(const catalog *in) {
    tc_text names = {0};
    for (void *at = json_object_iter(in->unknown); at; at = json_object_iter_next(in->unknown, at)) {
        tc_text_printf(&names, "%s%s", names.length ? ", " : "", json_object_iter_key(at));
    }
    if (names.length > 0) {
        tc_note(in->reader->warnings, "%s: left out accelerators that traincast has no figures for: %s",
                in->csv->name, tc_text_string(&names));
    }
    if (in->hostless > 0) {
        tc_note(in->reader->warnings,
                "%s: left out %zu rows of accelerators whose zone lists no host for them", in->csv->name,
                in->hostless);
    }
    tc_text_free(&names);
}

static tc_status read_rule_table(tc_csv *out, const char *name, const char *const *columns, tc_error *err) {
    TC_TRY(tc_csv_read_data(out, name, columns, err));
    for (int i = 0; columns[i]; i++) {
        if (tc_csv_column(out, columns[i]) != i) {
            return tc_bad_input(err, "%s: column %d must be %s", name, i + 1, columns[i]);
        }
    }
    return TC_OK;
}

static tc_status index_hosts(catalog *in, tc_error *err) {
    for (size_t row = in->csv->row_count; row-- > 0;) {
        if (!*cell(in, row, ACCELERATOR) &&
            !remember(in->host_at,
                      key_of(in, cell(in, row, INSTANCE), cell(in, row, REGION), cell(in, row, ZONE)),
                      (double)row)) {
            return tc_no_memory(err);
        }
    }
    return TC_OK;
}

static tc_status index_list_price(catalog *in, const tc_csv *ours, size_t row, const char *instance,
                                  tc_error *err) {
    double usd;
    TC_TRY(tc_offer_figure(&usd, ours, row, tc_csv_column(ours, "usd_hour"), err));
    double least = fmin(usd, recall(in->usd_of, key_of(in, instance, "", "")));
    bool kept =
        isnan(usd) ||
        (remember(in->usd_of, tc_text_string(&in->key), least) &&
         remember(in->usd_of, key_of(in, instance, tc_csv_cell(ours, row, tc_csv_column(ours, "region")), ""),
                  usd));
    return kept ? TC_OK : tc_no_memory(err);
}

/* Catalogs state no network rates, but an instance's does not change with its price. */
static tc_status index_built_in(catalog *in, tc_error *err) {
    tc_csv ours;
    TC_TRY(
        tc_csv_read_data(&ours, "prices/offers.csv", (const char *const[]){"device", "usd_hour", NULL}, err));
    int clouds = tc_csv_column(&ours, "cloud"), instances = tc_csv_column(&ours, "instance"),
        rates = tc_csv_column(&ours, "network_gbps");
    tc_status status = TC_OK;
    for (size_t row = 0; row < ours.row_count && status == TC_OK; row++) {
        double gbps;
        status = tc_offer_figure(&gbps, &ours, row, rates, err);
        if (status == TC_OK && gbps > 0 &&
            !remember(in->network_of,
                      key_of(in, tc_csv_cell(&ours, row, clouds), tc_csv_cell(&ours, row, instances), ""),
                      gbps)) {
            status = tc_no_memory(err);
        }
        if (status == TC_OK && strcmp(tc_csv_cell(&ours, row, clouds), "gcp") == 0) {
            status = index_list_price(in, &ours, row, tc_csv_cell(&ours, row, instances), err);
        }
    }
    tc_csv_free(&ours);
    return status;
}

static tc_status read_catalog(catalog *in, tc_error *err) {
    for (int i = 0; i < COLUMN_COUNT; i++) {
        in->columns[i] = tc_csv_column(in->csv, column_names[i]);
        if (i == INSTANCE || i == COUNT || i == PRICE) {
            TC_TRY(tc_csv_require(&in->columns[i], in->csv, column_names[i], err));
        }
    }
    TC_TRY(read_rule_table(&in->parts, "prices/skypilot-parts.csv",
                           (const char *const[]){"instance", "accelerator", "device", NULL}, err));
    TC_TRY(read_rule_table(&in->hosts, "prices/gcp-hosts.csv",
                           (const char *const[]){"accelerator", "count", "host", NULL}, err));
    TC_TRY(index_hosts(in, err));
    TC_TRY(read_rule_table(&in->retired, "prices/retired.csv",
                           (const char *const[]){"cloud", "instance", NULL}, err));
    TC_TRY(index_built_in(in, err));
    for (size_t row = 0; row < in->csv->row_count; row++) {
        if (*cell(in, row, ACCELERATOR)) {
            TC_TRY(read_row(in, row, err));
        }
    }
    warn_of_skipped(in);
    return in->key.failed ? tc_no_memory(err) : TC_OK;
}

tc_status tc_offers_from_skypilot(tc_offers *offers, const tc_csv *csv, const tc_offer_reader *reader,
                                  tc_error *err) {
    catalog in = {.csv = csv,
                  .reader = reader,
                  .offers = offers,
                  .offer_at = json_object(),
                  .host_at = json_object(),
                  .network_of = json_object(),
                  .usd_of = json_object(),
                  .unknown = json_object()};
    cloud_from_path(in.file_cloud, sizeof in.file_cloud, csv->name);
    in.named_cloud = tc_skypilot_cloud(in.file_cloud);
    tc_status status = in.unknown ? read_catalog(&in, err) : tc_no_memory(err);
    tc_csv_free(&in.parts);
    tc_csv_free(&in.hosts);
    tc_text_free(&in.key);
    json_decref(in.offer_at);
    json_decref(in.host_at);
    json_decref(in.network_of);
    json_decref(in.usd_of);
    json_decref(in.unknown);
    tc_csv_free(&in.retired);
    return status;
}
