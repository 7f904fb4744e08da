#include "hardware/skypilot_names.h"

#include "base/csv.h"

#include <fnmatch.h>
#include <string.h>

static bool fits(const tc_csv *names, size_t row, const char *column, const char *text) {
    return fnmatch(tc_csv_cell(names, row, tc_csv_column(names, column)), text ? text : "", 0) == 0;
}

/* H100-SXM5-80GB is H100, and RTX-3090-Ti is RTX3090Ti. */
static void append_usual_name(tc_text *out, const char *device) {
    bool joined =
        tc_starts_with(device, "RTX-") || tc_starts_with(device, "GTX-") || tc_starts_with(device, "Titan-");
    for (; *device && (joined || *device != '-'); device++) {
        tc_text_append(out, device, *device != '-');
    }
}

tc_status tc_skypilot_accelerator(tc_text *out, const char *device, const char *cloud, const char *instance,
                                  tc_error *err) {
    if (instance && (tc_starts_with(instance, "tpu-") || tc_starts_with(instance, "a3-mega"))) {
        tc_text_puts(out, *instance == 't' ? instance : "H100-MEGA");
        return TC_OK;
    }
    tc_csv names;
    TC_TRY(tc_csv_read_data(&names, "prices/skypilot-names.csv",
                            (const char *const[]){"device", "accelerator", NULL}, err));
    size_t row = 0;
    while (row < names.row_count &&
           !(fits(&names, row, "cloud", cloud) && fits(&names, row, "device", device))) {
        row++;
    }
    if (row < names.row_count) {
        tc_text_puts(out, tc_csv_cell(&names, row, tc_csv_column(&names, "accelerator")));
    } else {
        append_usual_name(out, device);
    }
    tc_csv_free(&names);
    return out->failed ? tc_no_memory(err) : TC_OK;
}
