#include "hardware/sheet.h"

#include "base/field.h"
#include "base/units.h"

#include <math.h>
#include <string.h>

enum { MOST_SHEETS = 1000, ONE_EDIT = 3 /* as tc_nearest counts */ };

#define TEXT(name)                                                                                           \
    { {#name}, TC_FIELD_TEXT, .offset = offsetof(tc_sheet, name) }
#define FIGURE(name, largest)                                                                                \
    { {#name}, TC_FIELD_NUMBER, .most = (largest), .offset = offsetof(tc_sheet, name) }
#define RATE(name)                                                                                           \
    { {#name}, TC_FIELD_NUMBER, true, 1e6, offsetof(tc_sheet, name) }

/* The limits catch a figure given in bytes, hertz or FLOPs. */
static const tc_field columns[] = {TEXT(device),
                                   TEXT(smi_name),
                                   TEXT(vendor),
                                   TEXT(architecture),
                                   FIGURE(sm_count, 1e6),
                                   FIGURE(boost_mhz, 1e5),
                                   RATE(fp64),
                                   FIGURE(fp32, 1e6),
                                   RATE(tf32),
                                   RATE(fp16),
                                   RATE(bf16),
                                   RATE(fp8),
                                   FIGURE(memory_gib, 1e6),
                                   FIGURE(memory_gb_s, 1e8),
                                   FIGURE(l2_mib, 1e5),
                                   TEXT(link),
                                   FIGURE(link_gb_s, 1e6),
                                   FIGURE(tdp_w, 1e6),
                                   FIGURE(measured_bf16, 1e6),
                                   FIGURE(share, 1),
                                   TEXT(memory_type),
                                   TEXT(segment),
                                   TEXT(source),
                                   TEXT(derived),
                                   {{0}}};

const char *const tc_sheet_header[] = {"device", "memory_gib", "memory_gb_s", "fp32", "architecture", NULL};

static const char **text_of(const tc_sheet *sheet, const tc_field *column) {
    return (const char **)((const char *)sheet + column->offset);
}

static double *figure_of(const tc_sheet *sheet, const tc_field *column) {
    return (double *)((const char *)sheet + column->offset);
}

tc_sheet tc_sheet_blank(void) {
    tc_sheet sheet = {0};
    for (const tc_field *column = columns; column->info.name; column++) {
        if (column->type == TC_FIELD_NUMBER) {
            *figure_of(&sheet, column) = NAN;
        }
    }
    return sheet;
}

static tc_status read_cell(tc_sheet *sheet, const tc_field *column, const tc_csv *csv, size_t row, int index,
                           tc_error *err) {
    const char *cell = tc_csv_cell(csv, row, index);
    if (*cell == '\0') {
        return TC_OK;
    }
    if (column->type == TC_FIELD_TEXT) {
        *text_of(sheet, column) = cell;
        return TC_OK;
    }
    double *figure = figure_of(sheet, column);
    TC_TRY(tc_csv_number(figure, csv, row, index, err));
    if (*figure < (column->zero_allowed ? 0 : 1e-12) || *figure > column->most) {
        return tc_bad_input(err, "%s:%zu: %s is %.80s; it must be above 0 and at most %.0f, or empty",
                            csv->name, csv->lines[row], column->info.name, cell, column->most);
    }
    return TC_OK;
}

tc_status tc_sheets_check_count(size_t count, const char *file, tc_error *err) {
    return count > MOST_SHEETS
               ? tc_bad_input(err, "%s is over the limit of %s devices; keep those that you use", file,
                              tc_format_integer(MOST_SHEETS).text)
               : TC_OK;
}

static bool resembles(const char *heading, const tc_field *column) {
    tc_nearest nearest = {.wanted = heading};
    tc_nearest_offer(&nearest, column->info.name);
    return column->type == TC_FIELD_NUMBER &&
           (strcasestr(heading, column->info.name) || nearest.distance <= ONE_EDIT);
}

/* A sheet may carry columns of the user's own, but one such as "fp16 (TFLOPS)" was meant for us: passing over
 * it would take the tensor cores away. */
static tc_status check_near_misses(const tc_csv *csv, tc_error *err) {
    for (size_t i = 0; i < csv->column_count; i++) {
        const char *heading = csv->header[i];
        const tc_field *column = columns;
        while (column->info.name && !tc_same_name(heading, column->info.name)) {
            column++;
        }
        for (column = column->info.name ? NULL : columns; column && column->info.name; column++) {
            if (resembles(heading, column) && tc_csv_column(csv, column->info.name) < 0) {
                return tc_bad_input(
                    err, "%s: the column \"%.80s\" is not read; name it %s if it is that, or remove it",
                    csv->name, heading, column->info.name);
            }
        }
    }
    return TC_OK;
}

tc_status tc_sheets_from_csv(tc_sheet **out, tc_csv *csv, tc_error *err) {
    TC_TRY(tc_sheets_check_count(csv->row_count, csv->name, err));
    tc_sheet *sheets = *out = tc_arena_alloc(&csv->arena, csv->row_count + 1, sizeof *sheets);
    if (!sheets) {
        return tc_no_memory(err);
    }
    TC_TRY(check_near_misses(csv, err));
    const tc_sheet blank = tc_sheet_blank();
    for (size_t row = 0; row < csv->row_count; row++) {
        sheets[row] = blank;
    }
    for (const tc_field *column = columns; column->info.name; column++) {
        int index = tc_csv_column(csv, column->info.name);
        index = index < 0 && column == columns ? tc_csv_column(csv, "name") : index;
        for (size_t row = 0; row < csv->row_count; row++) {
            TC_TRY(read_cell(&sheets[row], column, csv, row, index, err));
        }
    }
    return TC_OK;
}

static tc_status update_key(tc_sheet *sheet, json_t *object, void *entry, tc_error *err) {
    const char *key = json_object_iter_key(entry);
    const tc_field *column = tc_field_find(columns, strcmp(key, "name") == 0 ? "device" : key);
    if (!column) {
        tc_nearest nearest = {.wanted = key};
        tc_field_offer_names(&nearest, columns);
        tc_nearest_offer(&nearest, "like");
        return tc_bad_input(err, "a device has no key \"%.80s\"; the nearest is \"%s\"%s", key, nearest.best,
                            tc_starts_with(nearest.best, "memory_g")
                                ? " (memory_gib is the size, memory_gb_s the bandwidth)"
                                : "");
    }
    json_t *value = json_object_iter_value(entry);
    if (!json_is_null(value)) {
        TC_TRY(tc_field_normalize(&value, column, value, err));
        json_object_iter_set_new(object, entry, value);
    }
    if (column->type == TC_FIELD_TEXT) {
        *text_of(sheet, column) = json_string_value(value);
    } else {
        *figure_of(sheet, column) = json_is_null(value) ? NAN : json_number_value(value);
    }
    return TC_OK;
}

tc_status tc_sheet_update(tc_sheet *sheet, json_t *object, tc_error *err) {
    for (void *entry = json_object_iter(object); entry; entry = json_object_iter_next(object, entry)) {
        TC_TRY(update_key(sheet, object, entry, err));
    }
    return TC_OK;
}

json_t *tc_sheet_to_json(const tc_sheet *sheet) {
    json_t *object = json_object();
    for (const tc_field *column = columns; column->info.name; column++) {
        if (column->type == TC_FIELD_TEXT) {
            tc_json_set_string(object, column->info.name, *text_of(sheet, column));
        } else {
            tc_json_set_number(object, column->info.name, *figure_of(sheet, column));
        }
    }
    return object;
}
