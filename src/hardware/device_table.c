#include "hardware/device_table.h"

#include "base/field.h"
#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 63, MOST_ALIASES = 4000 };

typedef enum { ANY_FORM, PCIE, SXM, NVL } form;

/* "NVIDIA A100 80GB PCIe" is the model "a100" with 80 GiB, in the form PCIE. */
typedef struct {
    char model[LONGEST_NAME + 1];
    double memory_gib;
    form form;
} name_parts;

typedef struct tc_device_name {
    const char *text;
    const tc_device *device;
    enum { OURS, DRIVERS, ALIAS } kind;
    name_parts parts;
} device_name;

static void add_word(name_parts *parts, const char *word) {
    static const char *const noise[] = {"nvidia", "tesla",  "geforce", "amd", "instinct", "google", "apple",
                                        "intel",  "habana", "radeon",  "gpu", "gres",     "gb",     "gib"};
    for (size_t i = 0; i < TC_COUNT_OF(noise); i++) {
        if (strcmp(word, noise[i]) == 0) {
            return;
        }
    }
    size_t digits = strspn(word, "0123456789"), length = strlen(parts->model);
    const char *unit = word + digits;
    bool bare = *unit == '\0' && digits == 2 && strpbrk(parts->model, "0123456789"); /* Slurm's a100_80 */
    if (digits > 0 &&
        (bare || strcmp(unit, "g") == 0 || strcmp(unit, "gb") == 0 || strcmp(unit, "gib") == 0)) {
        parts->memory_gib = (double)strtol(word, NULL, 10);
    } else if (strcmp(word, "pcie") == 0 || strcmp(word, "pci") == 0) {
        parts->form = PCIE;
    } else if (tc_starts_with(word, "sxm")) {
        parts->form = SXM;
    } else if (strcmp(word, "nvl") == 0) {
        parts->form = NVL;
    } else if (!tc_starts_with(word, "hbm")) {
        memcpy(parts->model + length, word, strlen(word) + 1);
    }
}

/* Words are no longer together than the name, so they fit. */
static name_parts split_name(const char *name) {
    name_parts parts = {0};
    char word[LONGEST_NAME + 1];
    for (size_t i = 0, length = 0, end = strnlen(name, LONGEST_NAME); i <= end; i++) {
        if (i < end && isalnum((unsigned char)name[i])) {
            word[length++] = (char)tolower((unsigned char)name[i]);
        } else if (length > 0) {
            word[length] = '\0';
            add_word(&parts, word);
            length = 0;
        }
    }
    return parts;
}

static void add_name(tc_device_table *table, const char *text, const tc_device *device, int kind) {
    name_parts parts = split_name(text);
    parts.memory_gib = device->sheet->memory_gib;
    parts.form = kind != OURS     ? table->names[device - table->devices].parts.form
                 : parts.form     ? parts.form
                 : device->fabric ? SXM
                                  : PCIE;
    table->names[table->name_count++] = (device_name){text, device, kind, parts};
}

static const tc_device *find_exact(const tc_device_table *table, const char *name) {
    for (size_t i = 0; i < table->count; i++) {
        if (*table->devices[i].name == *name && strcmp(table->devices[i].name, name) == 0) {
            return &table->devices[i];
        }
    }
    return NULL;
}

static void add_names(tc_device_table *table) {
    for (size_t i = 0; i < table->count; i++) {
        add_name(table, table->devices[i].name, &table->devices[i], OURS);
    }
    for (size_t i = 0; i < table->count; i++) {
        if (table->devices[i].sheet->smi_name) {
            add_name(table, table->devices[i].sheet->smi_name, &table->devices[i], DRIVERS);
        }
    }
    int alias = tc_csv_column(&table->aliases, "alias"), target = tc_csv_column(&table->aliases, "device");
    for (size_t row = 0; row < table->aliases.row_count; row++) {
        /* The user's own table may lack the device. */
        const tc_device *device = find_exact(table, tc_csv_cell(&table->aliases, row, target));
        if (device) {
            add_name(table, tc_csv_cell(&table->aliases, row, alias), device, ALIAS);
        }
    }
}

static tc_status add_device(tc_device_table *table, const tc_sheet *sheet, tc_error *err) {
    if (sheet->device && find_exact(table, sheet->device)) {
        return tc_bad_input(err, "%.80s is listed twice; give each part a name of its own", sheet->device);
    }
    return tc_device_from_sheet(&table->devices[table->count], sheet, NULL, err);
}

static tc_status load(tc_device_table *table, tc_error *err) {
    TC_TRY(tc_csv_read_data(&table->rows, "devices.csv", tc_sheet_header, err));
    TC_TRY(tc_csv_read_data(&table->aliases, "device-aliases.csv",
                            (const char *const[]){"alias", "device", NULL}, err));
    size_t count = table->rows.row_count;
    if (count == 0) {
        return tc_bad_input(err, "devices.csv lists no device; add one, or unset TRAINCAST_DATA");
    }
    if (table->aliases.row_count > MOST_ALIASES) {
        return tc_bad_input(err, "device-aliases.csv is over the limit of %s rows; keep those that you use",
                            tc_format_integer(MOST_ALIASES).text);
    }
    tc_arena *arena = &table->rows.arena;
    tc_sheet *sheets;
    TC_TRY(tc_sheets_from_csv(&sheets, &table->rows, err));
    table->devices = tc_arena_alloc(arena, count, sizeof *table->devices);
    table->names = tc_arena_alloc(arena, 2 * count + table->aliases.row_count, sizeof *table->names);
    if (!table->devices || !table->names) {
        return tc_no_memory(err);
    }
    for (; table->count < count; table->count++) {
        if (add_device(table, &sheets[table->count], err) != TC_OK) {
            tc_error_prefix(err, "%s:%zu", table->rows.name, table->rows.lines[table->count]);
            return TC_BAD_INPUT;
        }
    }
    add_names(table);
    return TC_OK;
}

tc_status tc_device_table_load(tc_device_table *out, tc_error *err) {
    *out = (tc_device_table){0};
    tc_status status = load(out, err);
    if (status != TC_OK) {
        tc_device_table_free(out);
    }
    return status;
}

void tc_device_table_free(tc_device_table *table) {
    tc_csv_free(&table->rows);
    tc_csv_free(&table->aliases);
    *table = (tc_device_table){0};
}

static bool matches(const device_name *name, const name_parts *wanted) {
    return strcmp(name->parts.model, wanted->model) == 0 &&
           (wanted->form == ANY_FORM || wanted->form == name->parts.form) &&
           (wanted->memory_gib == 0 || fabs(wanted->memory_gib - name->parts.memory_gib) <= 1);
}

/* A bare name means what it does in most clouds: the SXM part, with the least memory. */
static bool more_usual(const tc_device *device, const tc_device *than) {
    return !than ||
           (device->fabric != than->fabric ? device->fabric : device->memory_bytes < than->memory_bytes);
}

static void note_others(const tc_device_table *table, const char *typed, const name_parts *wanted,
                        const tc_device *taken, json_t *notes) {
    tc_text others = {0};
    for (size_t i = 0; i < table->count; i++) {
        if (table->names[i].device != taken && matches(&table->names[i], wanted)) {
            tc_text_printf(&others, "%s%s", others.length ? ", " : "", table->names[i].text);
        }
    }
    if (others.length > 0) {
        tc_note(notes, "%s was taken as %s; it could also mean %s.", typed, taken->name,
                tc_text_string(&others));
    }
    tc_text_free(&others);
}

const tc_device *tc_device_table_find(const tc_device_table *table, const char *name, json_t *notes) {
    const tc_device *best = find_exact(table, name);
    if (best || strlen(name) > LONGEST_NAME) {
        return best;
    }
    name_parts wanted = split_name(name);
    for (const device_name *known = table->names; known < table->names + table->name_count; known++) {
        if (strcmp(known->parts.model, wanted.model) != 0) {
            continue;
        }
        if (tc_same_name(known->text, name)) {
            if (known->kind != ALIAS) {
                return known->device;
            }
            best = known->device;
            break;
        }
        best = matches(known, &wanted) && more_usual(known->device, best) ? known->device : best;
    }
    if (best && notes) {
        note_others(table, name, &wanted, best, notes);
    }
    return best;
}

bool tc_device_table_may_mean(const tc_device_table *table, const char *name, const tc_device *device) {
    const device_name *own = &table->names[device - table->devices];
    const tc_device *named = tc_device_table_find(table, name, NULL);
    bool is_full_name = named && tc_same_name(named->name, name);
    return named == device || (!is_full_name && strcmp(split_name(name).model, own->parts.model) == 0);
}

/* Makers' names are a letter or two apart, as MI60 and M60 or RX and RTX are, so a short series must agree.
 */
static bool same_series(const char *a, const char *b) {
    enum { LONG_SERIES = 4 };
    size_t length = strcspn(a, "0123456789"), other = strcspn(b, "0123456789");
    return (length >= LONG_SERIES && other >= LONG_SERIES) || (length == other && strncmp(a, b, length) == 0);
}

tc_hint tc_device_table_hint(const tc_device_table *table, const char *name) {
    name_parts wanted = split_name(name);
    for (char *at = wanted.model + 1; at[-1] && *at; at++) {
        *at = *at == 'o' && isdigit((unsigned char)at[-1]) ? '0' : *at;
    }
    const tc_device *best = NULL;
    size_t least = SIZE_MAX;
    for (const device_name *known = table->names; known < table->names + table->name_count; known++) {
        tc_nearest nearest = {.wanted = wanted.model};
        tc_nearest_offer(&nearest, known->parts.model);
        if (tc_nearest_likely(&nearest) && same_series(wanted.model, known->parts.model) &&
            (nearest.distance < least || (nearest.distance == least && more_usual(known->device, best)))) {
            best = known->device;
            least = nearest.distance;
        }
    }
    tc_hint hint = {""};
    if (best) {
        snprintf(hint.text, sizeof hint.text, "; the nearest is %s", best->name);
    }
    return hint;
}

json_t *tc_device_table_aliases(const tc_device_table *table, const tc_device *device) {
    json_t *aliases = json_array();
    for (const device_name *known = table->names; known < table->names + table->name_count; known++) {
        if (known->kind == ALIAS && known->device == device) {
            json_array_append_new(aliases, tc_json_string(known->text));
        }
    }
    return aliases;
}
