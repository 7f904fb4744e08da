/* Names that give a number of devices too. */
#ifndef TC_HARDWARE_DEVICE_COUNTS_H
#define TC_HARDWARE_DEVICE_COUNTS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct tc_counted_device {
    char name[64];
    int64_t count;
} tc_counted_device;

/* Reads SkyPilot's H100:8, Slurm's gpu:a100:4, 8xH100, and a TPU slice such as v5e-256. */
bool tc_device_count_in_name(tc_counted_device *out, const char *text);

#endif
