/* The known devices, and the names that people, drivers, Slurm and clouds give them. */
#ifndef TC_HARDWARE_DEVICE_TABLE_H
#define TC_HARDWARE_DEVICE_TABLE_H

#include "hardware/sheet.h"

typedef struct tc_device_table {
    tc_device *devices;
    size_t count;
    struct tc_device_name *names;
    size_t name_count;
    tc_csv rows, aliases;
} tc_device_table;

/* From data/devices.csv and data/device-aliases.csv. */
tc_status tc_device_table_load(tc_device_table *out, tc_error *err);
void tc_device_table_free(tc_device_table *table);

/* The device that a name means, or NULL. Makers' names, letter case and separators do not matter, and the
 * memory and form may come in any order: "nvidia_a100_80gb_pcie". If several parts match, a note says which
 * was taken. */
const tc_device *tc_device_table_find(const tc_device_table *table, const char *name, json_t *notes);

/* Whether the device is the one that the name means, or another part of the same model. */
bool tc_device_table_may_mean(const tc_device_table *table, const char *name, const tc_device *device);

/* As tc_nearest_hint, and never another maker's chip. */
tc_hint tc_device_table_hint(const tc_device_table *table, const char *name);

/* A new array of the device's aliases. */
json_t *tc_device_table_aliases(const tc_device_table *table, const tc_device *device);

#endif
