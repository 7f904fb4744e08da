#include "hardware/device_counts.h"

#include "base/error.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
enum { MOST_DIGITS = 7 };

/* The number in a slice's name counts TensorCores, of which some chips have two. From MaxText's
 * accelerator_to_spec_map.py, and for v3 and v5litepod from SkyPilot's GCP catalog. */
static const struct {
    const char *prefix, *device;
    int cores;
} slices[] = {{"v3-", "TPU-v3", 2},         {"v4-", "TPU-v4", 2},   {"v5e-", "TPU-v5e", 1},
              {"v5litepod-", "TPU-v5e", 1}, {"v5p-", "TPU-v5p", 2}, {"v6e-", "TPU-v6e", 1},
              {"tpu7x-", "TPU-v7", 2},      {"v7x-", "TPU-v7", 2}};

/* 0 unless the text is a number and nothing else. */
static int64_t whole_number(const char *text) {
    size_t digits = strspn(text, DIGITS);
    return digits <= MOST_DIGITS && text[digits] == '\0' ? strtol(text, NULL, 10) : 0;
}

static bool counted(tc_counted_device *out, const char *name, size_t length, int64_t count) {
    snprintf(out->name, sizeof out->name, "%.*s", (int)length, name);
    out->count = count;
    return count > 0 && length > 0;
}

static bool read_slice(tc_counted_device *out, const char *text) {
    text += strncasecmp(text, "tpu-", 4) == 0 || strncasecmp(text, "tpu ", 4) == 0 ? 4 : 0;
    for (size_t i = 0; i < TC_COUNT_OF(slices); i++) {
        size_t length = strlen(slices[i].prefix);
        if (strncasecmp(text, slices[i].prefix, length) == 0) {
            int64_t cores = whole_number(text + length);
            return cores % slices[i].cores == 0 &&
                   counted(out, slices[i].device, strlen(slices[i].device), cores / slices[i].cores);
        }
    }
    return false;
}

bool tc_device_count_in_name(tc_counted_device *out, const char *text) {
    bool list_or_file = strpbrk(text, ",/") || strstr(text, ".csv") || strstr(text, ".json");
    if (list_or_file || strlen(text) >= sizeof out->name) {
        return false;
    }
    const char *colon = strrchr(text, ':');
    if (colon) {
        bool names_a_part = strncmp(text, "gpu:", 4) != 0 || colon > text + 3; /* Slurm's gpu:4090 */
        return names_a_part && counted(out, text, (size_t)(colon - text), whole_number(colon + 1));
    }
    size_t digits = strspn(text, DIGITS);
    const char *times = text + digits + strspn(text + digits, " ");
    if (digits > 0 && digits <= MOST_DIGITS && tolower((unsigned char)*times) == 'x') {
        const char *name = times + 1 + strspn(times + 1, " ");
        return counted(out, name, strlen(name), strtol(text, NULL, 10));
    }
    return read_slice(out, text);
}
