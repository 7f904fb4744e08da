#include "hardware/offers.h"

#include "base/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SIX_MONTHS_S (183 * TC_DAY_S)
#define SMALLEST_FIGURE 1e-6
#define LARGEST_FIGURE 1e7

enum {
    CLOUD,
    REGION,
    INSTANCE,
    DEVICE,
    COUNT,
    VCPUS,
    MEMORY,
    USD,
    SPOT_USD,
    NETWORK,
    DATE,
    SOURCE,
    CAVEAT,
    COLUMN_COUNT
};

/* Our name for each column, then others that people use. */
static const char *const column_names[COLUMN_COUNT][4] = {
    {"cloud", "provider"},
    {"region"},
    {"instance", "instance_type"},
    {"device", "gpu"},
    {"count", "gpus", "gpu_count", "num_gpus"},
    {"vcpus"},
    {"memory_gib"},
    {"usd_hour", "usd_per_hour", "price"},
    {"spot_usd_hour", "spot_usd_per_hour", "spot_price"},
    {"network_gbps"},
    {"date"},
    {"source"},
    {"caveat"}};

tc_status tc_offer_figure(double *out, const tc_csv *csv, size_t row, int column, tc_error *err) {
    if (*tc_csv_cell(csv, row, column) == '\0') {
        *out = NAN;
        return TC_OK;
    }
    TC_TRY(tc_csv_number(out, csv, row, column, err));
    if ((*out != 0 && *out < SMALLEST_FIGURE) || *out > LARGEST_FIGURE) {
        return tc_bad_input(err, "%s:%zu: %s is %.80s; it must be from %f to %.0f, or empty", csv->name,
                            csv->lines[row], csv->header[column], tc_csv_cell(csv, row, column),
                            SMALLEST_FIGURE, LARGEST_FIGURE);
    }
    *out = *out > 0 ? *out : NAN;
    return TC_OK;
}

/* Neighbouring rows repeat most of their text. */
static bool keep_text(const char **text, const char *above, tc_arena *arena) {
    if (!*text || **text == '\0') {
        *text = NULL;
        return true;
    }
    *text = above && strcmp(*text, above) == 0 ? above : tc_arena_copy(arena, *text);
    return *text != NULL;
}

tc_status tc_offers_append(tc_offers *offers, const tc_offer *offer, tc_error *err) {
    if (!tc_reserve(&offers->rows, &offers->capacity, offers->count + 1, sizeof *offers->rows)) {
        return tc_no_memory(err);
    }
    static const tc_offer none;
    tc_offer *kept = &offers->rows[offers->count];
    const tc_offer *above = offers->count > 0 ? kept - 1 : &none;
    tc_arena *arena = &offers->strings;
    *kept = *offer;
    if (!keep_text(&kept->cloud, above->cloud, arena) || !keep_text(&kept->region, above->region, arena) ||
        !keep_text(&kept->instance, above->instance, arena) || !keep_text(&kept->date, above->date, arena) ||
        !keep_text(&kept->source, above->source, arena) || !keep_text(&kept->caveat, above->caveat, arena)) {
        return tc_no_memory(err);
    }
    offers->count++;
    return TC_OK;
}

tc_status tc_offers_add(tc_offers *offers, const tc_offer *offer, const tc_csv *csv, size_t row,
                        tc_error *err) {
    if (offers->count == TC_MOST_OFFERS) {
        return tc_bad_input(err,
                            "%s:%zu: the list is over the limit of %s offers; keep those that you could rent",
                            csv->name, csv->lines[row], tc_format_integer(TC_MOST_OFFERS).text);
    }
    if (offer->count > TC_LARGEST_MACHINE) {
        return tc_bad_input(
            err, "%s:%zu: %g devices are over the limit of %s in one machine; give each machine's own count",
            csv->name, csv->lines[row], offer->count, tc_format_integer(TC_LARGEST_MACHINE).text);
    }
    return tc_offers_append(offers, offer, err);
}

static tc_status find_columns(int *columns, const tc_csv *csv, json_t *warnings, tc_error *err) {
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        columns[i] = -1;
        for (size_t j = 0; j < TC_COUNT_OF(column_names[i]) && column_names[i][j] && columns[i] < 0; j++) {
            columns[i] = tc_csv_column(csv, column_names[i][j]);
        }
        if (columns[i] < 0 && (i == DEVICE || i == USD)) {
            return tc_csv_require(&columns[i], csv, column_names[i][0], err);
        }
    }
    for (size_t index = 0; index < csv->column_count; index++) {
        tc_nearest nearest = {.wanted = csv->header[index]};
        bool used = *csv->header[index] == '\0';
        for (size_t i = 0; i < COLUMN_COUNT; i++) {
            used = used || columns[i] == (int)index;
        }
        for (size_t i = 0; !used && i < COLUMN_COUNT; i++) {
            for (size_t j = 0; j < TC_COUNT_OF(column_names[i]) && column_names[i][j]; j++) {
                tc_nearest_offer(&nearest, column_names[i][j]);
            }
        }
        if (!used) {
            tc_note(warnings, "%s: the column \"%.80s\" is not read%s", csv->name, nearest.wanted,
                    tc_nearest_hint(&nearest).text);
        }
    }
    return TC_OK;
}

static tc_status read_device(const tc_device **out, const tc_csv *csv, size_t row, int column,
                             const tc_offer_reader *reader, tc_error *err) {
    const char *name = tc_csv_cell(csv, row, column);
    *out = tc_device_table_find(reader->known, name, reader->warnings);
    tc_status status = *out    ? TC_OK
                       : *name ? reader->find_other(out, reader->user, name, err)
                               : tc_bad_input(err, "the row names no device; add one");
    if (status != TC_OK) {
        tc_error_prefix(err, "%s:%zu", csv->name, csv->lines[row]);
    }
    return status;
}

bool tc_offer_date(tc_label *out, const char *typed) {
    double seconds;
    if (!tc_parse_date(typed, &seconds)) {
        return false;
    }
    time_t moment = (time_t)seconds;
    return strftime(out->text, sizeof out->text, "%Y-%m-%d", gmtime_r(&moment, &(struct tm){0})) > 0;
}

static tc_status read_row(tc_offers *offers, const tc_csv *csv, size_t row, const int *columns,
                          const tc_offer_reader *reader, tc_error *err) {
    tc_offer offer = {.cloud = tc_csv_cell(csv, row, columns[CLOUD]),
                      .region = tc_csv_cell(csv, row, columns[REGION]),
                      .instance = tc_csv_cell(csv, row, columns[INSTANCE]),
                      .date = tc_csv_cell(csv, row, columns[DATE]),
                      .source = tc_csv_cell(csv, row, columns[SOURCE]),
                      .caveat = tc_csv_cell(csv, row, columns[CAVEAT])};
    TC_TRY(read_device(&offer.device, csv, row, columns[DEVICE], reader, err));
    double *figures[] = {&offer.count,    &offer.vcpus,         &offer.memory_gib,
                         &offer.usd_hour, &offer.spot_usd_hour, &offer.network_gbps};
    for (size_t i = 0; i < TC_COUNT_OF(figures); i++) {
        TC_TRY(tc_offer_figure(figures[i], csv, row, columns[COUNT + i], err));
    }
    if (isnan(offer.count) && columns[COUNT] >= 0 && *tc_csv_cell(csv, row, columns[COUNT])) {
        return tc_bad_input(err, "%s:%zu: %s must be the number of devices in the machine, above 0",
                            csv->name, csv->lines[row], csv->header[columns[COUNT]]);
    }
    offer.count = isnan(offer.count) ? 1 : offer.count;
    const char *above = offers->count > 0 ? offers->rows[offers->count - 1].date : NULL;
    tc_label date;
    if (*offer.date && !(above && strcmp(above, offer.date) == 0)) {
        if (!tc_offer_date(&date, offer.date)) {
            return tc_bad_input(err, "%s:%zu: the date is \"%.80s\"; write it as 2026-07-20", csv->name,
                                csv->lines[row], offer.date);
        }
        offer.date = date.text;
    }
    return tc_offers_add(offers, &offer, csv, row, err);
}

static tc_status read_table(tc_offers *offers, const tc_csv *csv, const tc_offer_reader *reader,
                            tc_error *err) {
    int columns[COLUMN_COUNT];
    TC_TRY(find_columns(columns, csv, reader->warnings, err));
    size_t rows = csv->row_count < TC_MOST_OFFERS ? csv->row_count : TC_MOST_OFFERS;
    if (!tc_reserve(&offers->rows, &offers->capacity, offers->count + rows + 1, sizeof *offers->rows)) {
        return tc_no_memory(err);
    }
    for (size_t row = 0; row < csv->row_count; row++) {
        TC_TRY(read_row(offers, csv, row, columns, reader, err));
    }
    return TC_OK;
}

/* Rows of SkyPilot's Azure catalog hold one cell more than its header, whose last column is Generation. */
static tc_status parse_table(tc_csv *out, const char *text, const char *name, tc_error *err) {
    static const char *const header[] = {"device",          "usd_hour", "gpu", "usd_per_hour",
                                         "AcceleratorName", "Price",    NULL};
    const char *last = strstr(text, "Generation"), *separator = last;
    while (separator && separator > text && !strchr(",;\t\n", *separator)) {
        separator--;
    }
    if (!last || !strchr(",;\t", *separator)) {
        return tc_csv_parse(out, text, name, header, err);
    }
    size_t header_length = (size_t)(last - text) + strcspn(last, "\n");
    tc_text widened = {0};
    tc_text_append(&widened, text, header_length);
    tc_text_append(&widened, separator, 1);
    tc_text_puts(&widened, text + header_length);
    tc_status status =
        widened.failed ? tc_no_memory(err) : tc_csv_parse(out, widened.data, name, header, err);
    tc_text_free(&widened);
    return status;
}

tc_status tc_offers_parse(tc_offers *offers, const char *text, const char *name,
                          const tc_offer_reader *reader, tc_error *err) {
    tc_csv csv;
    TC_TRY(parse_table(&csv, text, name, err));
    tc_status status = (tc_csv_column(&csv, "AcceleratorName") >= 0 ? tc_offers_from_skypilot
                                                                    : read_table)(offers, &csv, reader, err);
    tc_csv_free(&csv);
    return status;
}

bool tc_first_at_place(json_t *seen, const char *cloud, const char *region) {
    json_t *regions = json_object_get(seen, cloud ? cloud : "");
    if (json_object_get(regions, region ? region : "")) {
        return false;
    }
    if (!regions && json_object_set_new_nocheck(seen, cloud ? cloud : "", regions = json_object()) != 0) {
        return true;
    }
    json_object_set_new_nocheck(regions, region ? region : "", json_true());
    return true;
}

tc_status tc_offers_check_places(const tc_offers *offers, tc_error *err) {
    json_t *seen = json_object();
    size_t places = 0;
    for (size_t i = 0; seen && i < offers->count && places <= TC_MOST_PLACES; i++) {
        places += tc_first_at_place(seen, offers->rows[i].cloud, offers->rows[i].region);
    }
    json_decref(seen);
    return places > TC_MOST_PLACES
               ? tc_bad_input(
                     err,
                     "the offers are over the limit of %s clouds and regions; keep those that you could use",
                     tc_format_integer(TC_MOST_PLACES).text)
               : TC_OK;
}

typedef struct {
    const tc_device *device;
    size_t row;
} place;

static int compare_places(const void *a, const void *b) {
    const place *left = a, *right = b;
    int order = left->device == right->device ? 0 : strcmp(left->device->name, right->device->name);
    return order ? order : left->row < right->row ? -1 : 1;
}

tc_status tc_offers_index(tc_offers *offers, tc_error *err) {
    place *places = malloc((offers->count + 1) * sizeof *places);
    tc_offer *sorted = malloc((offers->count + 1) * sizeof *sorted);
    if (!places || !sorted) {
        free(places);
        free(sorted);
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < offers->count; i++) {
        places[i] = (place){offers->rows[i].device, i};
    }
    qsort(places, offers->count, sizeof *places, compare_places);
    for (size_t i = 0; i < offers->count; i++) {
        sorted[i] = offers->rows[places[i].row];
    }
    free(places);
    free(offers->rows);
    offers->rows = sorted;
    offers->capacity = offers->count + 1;
    return TC_OK;
}

/* The number of rows whose device sorts before `name`, or not after it. */
static size_t rows_before(const tc_offers *offers, const char *name, bool or_equal) {
    size_t low = 0, high = offers->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(offers->rows[middle].device->name, name);
        if (order < 0 || (or_equal && order == 0)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

const tc_offer *tc_offers_for(size_t *count, const tc_offers *offers, const tc_device *device) {
    size_t first = rows_before(offers, device->name, false);
    *count = rows_before(offers, device->name, true) - first;
    return offers->rows + first;
}

json_t *tc_offer_to_json(const tc_offer *offer) {
    json_t *values[] = {tc_json_string(offer->cloud),         tc_json_string(offer->region),
                        tc_json_string(offer->instance),      tc_json_string(offer->device->name),
                        tc_json_number(offer->count),         tc_json_number(offer->vcpus),
                        tc_json_number(offer->memory_gib),    tc_json_number(offer->usd_hour),
                        tc_json_number(offer->spot_usd_hour), tc_json_number(offer->network_gbps),
                        tc_json_string(offer->date),          tc_json_string(offer->source),
                        tc_json_string(offer->caveat)};
    json_t *object = json_object();
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        json_object_set_new_nocheck(object, column_names[i][0], values[i]);
    }
    json_object_set_new_nocheck(object, "stale",
                                offer->date ? json_boolean(tc_offer_stale(offer)) : json_null());
    return object;
}

void tc_offers_write(tc_text *out, const tc_offers *offers) {
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        tc_text_printf(out, "%s%c", column_names[i][0], i + 1 < COLUMN_COUNT ? ',' : '\n');
    }
    for (size_t row = 0; row < offers->count; row++) {
        json_t *object = tc_offer_to_json(&offers->rows[row]);
        out->failed |= !object;
        for (size_t i = 0; i < COLUMN_COUNT; i++) {
            const json_t *cell = json_object_get(object, column_names[i][0]);
            if (json_is_string(cell)) {
                tc_csv_write_text(out, json_string_value(cell));
            } else if (json_is_number(cell)) {
                tc_json_write(out, cell, 0);
            }
            tc_text_puts(out, i + 1 < COLUMN_COUNT ? "," : "\n");
        }
        json_decref(object);
    }
}

bool tc_offer_stale(const tc_offer *offer) {
    double seconds;
    return offer->date && tc_parse_date(offer->date, &seconds) && (double)time(NULL) - seconds > SIX_MONTHS_S;
}

bool tc_offer_is_skypilots(const tc_offer *offer) {
    return offer->source && strcmp(offer->source, "skypilot") == 0;
}

bool tc_offer_is_doubtful(const tc_offer *offer) {
    return offer->caveat && offer->cloud && strcmp(offer->cloud, "gcp") == 0 && tc_offer_is_skypilots(offer);
}

void tc_offers_free(tc_offers *offers) {
    free(offers->rows);
    tc_arena_free(&offers->strings);
    *offers = (tc_offers){0};
}
