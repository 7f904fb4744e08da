/* Parts that are a row of the table with other figures: MIG slices, and Macs with other memory. */
#ifndef TC_HARDWARE_VARIANTS_H
#define TC_HARDWARE_VARIANTS_H

#include "hardware/device_table.h"

/* *out is a new object such as {"like": "M4-Max-40", "memory_gib": 64}, or NULL if the name is no variant. */
tc_status tc_device_variant(json_t **out, const tc_device_table *table, const char *name, json_t *notes,
                            tc_error *err);

/* Says which memory a Mac's name was taken to mean, if it gave none. */
void tc_device_note_memory(const tc_device *device, const char *name, json_t *notes);

#endif
