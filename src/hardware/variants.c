#include "hardware/variants.h"

#include "base/notes.h"
#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

enum { MOST_APPLE_GIB = 512 };

/* A slice's name rounds its memory: an eighth of the H200's 141 GB is 1g.18gb. */
static const double ROUNDING = 0.1;

/* From NVIDIA's MIG user guide. Ng has N compute slices, and the memory slices below; 1g also comes with two.
 */
typedef struct {
    const char *model;
    int compute_slices, memory_slices, memory_slices_of[8];
} mig_layout;

#define SEVEN                                                                                                \
    7, 8, {                                                                                                  \
        [1] = 1, [2] = 2, [3] = 4, [4] = 4, [7] = 8                                                          \
    }
#define FOUR                                                                                                 \
    4, 4, {                                                                                                  \
        [1] = 1, [2] = 2, [4] = 4                                                                            \
    }

static const mig_layout layouts[] = {
    {"A100", SEVEN},  {"H100", SEVEN}, {"H200", SEVEN},  {"H800", SEVEN}, {"H20-", SEVEN},
    {"GH200", SEVEN}, {"B200", SEVEN}, {"GB200", SEVEN}, {"A30", FOUR},   {"RTX-PRO-6000", FOUR}};

typedef struct {
    char parent[64];
    int compute;
    double memory_gib;
} mig_name;

/* "NVIDIA A100-SXM4-40GB MIG 3g.20gb", or Slurm's a100_3g.20gb. */
static bool split_slice(mig_name *out, const char *name) {
    const char *mark = strcasestr(name, "g.");
    if (!mark || mark == name || !strchr("1234567", mark[-1]) || !isdigit((unsigned char)mark[2])) {
        return false;
    }
    char *unit;
    out->compute = mark[-1] - '0';
    out->memory_gib = (double)strtol(mark + 2, &unit, 10);
    snprintf(out->parent, sizeof out->parent, "%.*s", (int)(mark - 1 - name), name);
    char *word = strcasestr(out->parent, "mig");
    if (word) {
        *word = '\0';
    }
    return strcasecmp(unit, "gb") == 0 || strcasecmp(unit, "gb+me") == 0;
}

static const mig_layout *layout_of(const tc_device *device) {
    for (size_t i = 0; i < TC_COUNT_OF(layouts); i++) {
        if (tc_starts_with(device->name, layouts[i].model)) {
            return &layouts[i];
        }
    }
    return NULL;
}

/* The share of the card's memory that the slice has, or 0 if the card offers no such slice. */
static double memory_share(const tc_device *device, const mig_name *slice, bool doubled) {
    const mig_layout *layout = layout_of(device);
    if (!layout || (doubled && (slice->compute != 1 || layout->memory_slices != 8))) {
        return 0;
    }
    double share = (doubled ? 2.0 : layout->memory_slices_of[slice->compute]) / layout->memory_slices;
    return fabs(share * device->sheet->memory_gib / slice->memory_gib - 1) < ROUNDING ? share : 0;
}

/* The card that the name gives, or failing that the one of that name with the memory that the slice implies.
 */
static const tc_device *find_parent(double *share, const tc_device_table *table, const mig_name *slice) {
    const tc_device *named = tc_device_table_find(table, slice->parent, NULL);
    bool states_memory = strcasestr(slice->parent, "gb") != NULL;
    for (int doubled = 0; named && doubled < 2; doubled++) {
        if ((*share = memory_share(named, slice, doubled)) > 0) {
            return named;
        }
        for (size_t i = 0; i < table->count && !states_memory; i++) {
            char sized[96];
            snprintf(sized, sizeof sized, "%s %.0fGB", slice->parent, table->devices[i].sheet->memory_gib);
            const tc_device *device = &table->devices[i];
            if ((*share = memory_share(device, slice, doubled)) > 0 &&
                tc_device_table_find(table, sized, NULL) == device) {
                return device;
            }
        }
    }
    return NULL;
}

static tc_status slice_of(json_t **out, const tc_device_table *table, const char *name, const mig_name *slice,
                          json_t *notes, tc_error *err) {
    static const char *const by_compute[] = {"fp64", "fp32", "tf32",          "fp16",
                                             "bf16", "fp8",  "measured_bf16", "tdp_w"};
    double memory;
    const tc_device *card = find_parent(&memory, table, slice);
    if (!card) {
        return tc_bad_input(
            err, "\"%.80s\" is no MIG slice of a known card; name both, as in \"A100 3g.20gb\"", name);
    }
    double compute = (double)slice->compute / layout_of(card)->compute_slices;
    json_t *figures = tc_sheet_to_json(card->sheet);
    *out = json_pack("{ss so ss sn}", "like", card->name, "device",
                     json_sprintf("%s-MIG-%dg.%.0fgb", card->name, slice->compute, slice->memory_gib), "link",
                     "PCIe", "smi_name");
    for (size_t i = 0; i < TC_COUNT_OF(by_compute); i++) {
        tc_json_set_number(*out, by_compute[i], compute * tc_json_get_number(figures, by_compute[i]));
    }
    json_decref(figures);
    tc_json_set_number(*out, "sm_count", floor(compute * card->sheet->sm_count));
    tc_json_set_number(*out, "memory_gib", memory * card->sheet->memory_gib);
    tc_json_set_number(*out, "memory_gb_s", memory * card->sheet->memory_gb_s);
    tc_json_set_number(*out, "l2_mib", memory * card->sheet->l2_mib);
    tc_json_set_number(*out, "link_gb_s", card->host_rate / 1e9);
    tc_json_set_number(*out, "share", compute);
    tc_note(notes,
            "No measurement backs a MIG slice: it is taken as %s of the compute of one %s, and %s of its "
            "bandwidth.",
            tc_format_percent(compute).text, card->name, tc_format_percent(memory).text);
    return *out ? TC_OK : tc_no_memory(err);
}

static bool is_apple(const tc_device *device) {
    return device && device->sheet && device->sheet->vendor && tc_same_name(device->sheet->vendor, "Apple");
}

/* Takes such as "64GB" or "40-core" out of the name. NaN if it is not there. */
static double take_figure(char *name, const char *unit) {
    for (char *at = name; *(at += strcspn(at, DIGITS)); at += strspn(at, DIGITS)) {
        char *after = at + strspn(at, DIGITS);
        after += strspn(after, " -_");
        if (at > name && !isalnum((unsigned char)at[-1]) && strncasecmp(after, unit, strlen(unit)) == 0) {
            double figure = strtod(at, NULL);
            while (isalpha((unsigned char)*after)) {
                after++;
            }
            memset(at, ' ', (size_t)(after - at));
            return figure;
        }
    }
    return NAN;
}

/* A chip's name may have a row for each number of cores, of which the larger comes with more memory. */
static tc_status mac_of(json_t **out, const tc_device_table *table, const char *name, tc_error *err) {
    char chip[64];
    snprintf(chip, sizeof chip, "%s", name);
    double cores = take_figure(chip, "core"), memory_gib = take_figure(chip, "g");
    const tc_device *named = tc_device_table_find(table, chip, NULL), *best = NULL;
    if (!is_apple(named) || (isnan(cores) && isnan(memory_gib))) {
        return TC_OK;
    }
    double best_gib = 0;
    for (size_t i = 0; i < table->count; i++) {
        const tc_device *row = &table->devices[i];
        if (tc_device_table_may_mean(table, chip, row) && (isnan(cores) || cores == row->sheet->sm_count) &&
            (best_gib == 0 || best_gib < memory_gib)) {
            best = row;
            best_gib = row->sheet->memory_gib;
        }
    }
    if (!best) {
        return tc_bad_input(err,
                            "the table has %s only with %.0f GPU cores; give your own figures, as in "
                            "{\"like\": \"%s\", \"fp32\": TFLOPS, \"memory_gb_s\": GB_S}",
                            named->name, named->sheet->sm_count, named->name);
    }
    memory_gib = isnan(memory_gib) ? best->sheet->memory_gib : memory_gib;
    if (memory_gib < 1 || memory_gib > MOST_APPLE_GIB) {
        return tc_bad_input(err, "no Mac has %.0f GB of memory", memory_gib);
    }
    *out = json_pack("{ss so so}", "like", best->name, "device",
                     json_sprintf("%s-%.0fGB", best->name, memory_gib), "memory_gib",
                     tc_json_number(memory_gib));
    return *out ? TC_OK : tc_no_memory(err);
}

tc_status tc_device_variant(json_t **out, const tc_device_table *table, const char *name, json_t *notes,
                            tc_error *err) {
    mig_name slice;
    *out = NULL;
    return split_slice(&slice, name) ? slice_of(out, table, name, &slice, notes, err)
                                     : mac_of(out, table, name, err);
}

void tc_device_note_memory(const tc_device *device, const char *name, json_t *notes) {
    if (notes && is_apple(device) && !strcasestr(name, "gb")) {
        tc_note(notes,
                "%s is taken with %.0f GPU cores and %.0f GB of memory; give another size as in \"%s 16GB\".",
                device->name, device->sheet->sm_count, device->sheet->memory_gib, device->name);
    }
}
