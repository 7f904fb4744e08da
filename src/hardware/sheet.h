/* A device's data sheet: a row of data/devices.csv, or the user's own. */
#ifndef TC_HARDWARE_SHEET_H
#define TC_HARDWARE_SHEET_H

#include "base/csv.h"
#include "hardware/device.h"

/* The table's columns, in its units. NULL and NaN mean not stated. */
typedef struct tc_sheet {
    const char *device, *smi_name, *vendor, *architecture, *link, *memory_type, *segment, *source, *derived;
    double sm_count, boost_mhz, fp64, fp32, tf32, fp16, bf16, fp8;
    double memory_gib, memory_gb_s, l2_mib, link_gb_s, tdp_w, measured_bf16;
    double share; /* of a card's multiprocessors, for a MIG slice, whose other figures are already its own */
} tc_sheet;

/* For tc_csv_read. */
extern const char *const tc_sheet_header[];

tc_sheet tc_sheet_blank(void);

/* Refuses a file of too many devices. */
tc_status tc_sheets_check_count(size_t count, const char *file, tc_error *err);

/* One sheet for each row, which the table owns. */
tc_status tc_sheets_from_csv(tc_sheet **out, tc_csv *csv, tc_error *err);

/* Overwrites the figures that `object` states; null clears one. Strings are borrowed from the object. */
tc_status tc_sheet_update(tc_sheet *sheet, json_t *object, tc_error *err);

json_t *tc_sheet_to_json(const tc_sheet *sheet);

/* Works out or assumes what the sheet leaves out, and says so in `notes`. The sheet must outlive the device.
 */
tc_status tc_device_from_sheet(tc_device *out, const tc_sheet *sheet, json_t *notes, tc_error *err);

#endif
