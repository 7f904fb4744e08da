#include "hardware/terms.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#define LARGEST_FIGURE 1e8 /* in seconds, three years */

enum { MOST_CLOUDS = 1000 };

static const char *named_cell(const tc_csv *csv, size_t row, const char *column) {
    return tc_csv_cell(csv, row, tc_csv_column(csv, column));
}

static tc_status read_figure(double *out, const tc_csv *csv, size_t row, const char *name, tc_error *err) {
    int column;
    TC_TRY(tc_csv_require(&column, csv, name, err));
    TC_TRY(tc_csv_number(out, csv, row, column, err));
    return *out < 0 || *out > LARGEST_FIGURE
               ? tc_bad_input(err, "%s:%zu: %s must be from 0 to %.0f, or empty", csv->name, csv->lines[row],
                              name, LARGEST_FIGURE)
               : TC_OK;
}

static tc_status read_terms(tc_terms *terms, const tc_csv *csv, size_t row, tc_error *err) {
    static const char *const names[] = {"increment_s", "minimum_s", "startup_s", "server_usd_hour"};
    double *figures[] = {&terms->increment_s, &terms->minimum_s, &terms->startup_s, &terms->server_usd_hour};
    for (size_t i = 0; i < TC_COUNT_OF(names); i++) {
        TC_TRY(read_figure(figures[i], csv, row, names[i], err));
    }
    terms->cloud = named_cell(csv, row, "cloud");
    terms->increment_s = fmax(terms->increment_s, 1);
    terms->minimum_s = fmax(terms->minimum_s, 0);
    terms->startup_s = fmax(terms->startup_s, 0);
    return TC_OK;
}

static tc_status load(tc_terms_table *table, tc_error *err) {
    tc_csv *csv = &table->billing;
    TC_TRY(tc_csv_read_data(csv, "prices/billing.csv", (const char *const[]){"cloud", "increment_s", NULL},
                            err));
    if (csv->row_count == 0 || csv->row_count > MOST_CLOUDS) {
        return tc_bad_input(err, "%s must have from 1 to %d rows; change it, or unset TRAINCAST_DATA",
                            csv->name, MOST_CLOUDS);
    }
    if (!(table->rows = tc_arena_alloc(&csv->arena, csv->row_count, sizeof *table->rows))) {
        return tc_no_memory(err);
    }
    for (size_t row = 0; row < csv->row_count; row++) {
        TC_TRY(read_terms(&table->rows[row], csv, row, err));
    }
    return TC_OK;
}

tc_status tc_terms_load(tc_terms_table *out, tc_error *err) {
    *out = (tc_terms_table){0};
    tc_status status = load(out, err);
    if (status != TC_OK) {
        tc_terms_free(out);
    }
    return status;
}

void tc_terms_free(tc_terms_table *table) {
    tc_csv_free(&table->billing);
    tc_csv_free(&table->egress);
    tc_csv_free(&table->continents);
    table->rows = NULL;
}

const tc_terms *tc_terms_of(const tc_terms_table *table, const char *cloud) {
    const tc_terms *terms = table->rows, *last = terms + table->billing.row_count - 1;
    while (terms < last && !(cloud && tc_same_name(terms->cloud, cloud))) {
        terms++;
    }
    return terms;
}

double tc_billed_s(const tc_terms *terms, double work_s) {
    double used_s = ceil((terms->startup_s + work_s) / terms->increment_s) * terms->increment_s;
    return used_s < terms->minimum_s ? terms->minimum_s : used_s;
}

static const char *continent_of(const tc_csv *continents, const char *region) {
    for (size_t row = 0; row < continents->row_count; row++) {
        if (fnmatch(named_cell(continents, row, "region"), region, 0) == 0) {
            return named_cell(continents, row, "continent");
        }
    }
    return "";
}

static bool in_oceania_tariff(const char *region, const char *continent) {
    return strcmp(continent, "oceania") == 0 || strcmp(region, "asia-southeast2") == 0;
}

static size_t find_route(const tc_csv *egress, const char *cloud, const char *from, const char *to) {
    int clouds = tc_csv_column(egress, "cloud"), froms = tc_csv_column(egress, "from"),
        tos = tc_csv_column(egress, "to");
    size_t row = 0;
    while (row < egress->row_count && !(tc_same_name(tc_csv_cell(egress, row, clouds), cloud) &&
                                        strcmp(tc_csv_cell(egress, row, froms), from) == 0 &&
                                        strcmp(tc_csv_cell(egress, row, tos), to) == 0)) {
        row++;
    }
    return row;
}

tc_status tc_egress_usd_gb(double *out, tc_terms_table *table, const char *cloud, const char *from,
                           const char *to, tc_error *err) {
    *out = tc_same_name(from, to) ? 0 : NAN;
    if (*out == 0 || !cloud) {
        return TC_OK;
    }
    if (!table->egress.name) {
        TC_TRY(tc_csv_read_data(&table->egress, "prices/egress.csv",
                                (const char *const[]){"cloud", "usd_gb", NULL}, err));
    }
    if (!table->continents.name) {
        TC_TRY(tc_csv_read_data(&table->continents, "prices/continents.csv",
                                (const char *const[]){"region", "continent", NULL}, err));
    }
    const char *home = continent_of(&table->continents, from), *away = continent_of(&table->continents, to);
    const char *reach = strcmp(home, away) == 0 ? "same continent" : "other continent";
    bool oceania = strcmp(home, away) != 0 && (in_oceania_tariff(from, home) || in_oceania_tariff(to, away));
    /* From the most particular tariff to the most general. */
    const char *routes[][2] = {
        {from, to},
        {home, reach},
        {"any", oceania ? "other continent with Oceania or asia-southeast2 at either end" : reach},
        {"any", "any"}};
    for (size_t i = 0; i < TC_COUNT_OF(routes); i++) {
        size_t row = find_route(&table->egress, cloud, routes[i][0], routes[i][1]);
        if (row < table->egress.row_count) {
            return read_figure(out, &table->egress, row, "usd_gb", err);
        }
    }
    return TC_OK;
}
