#include "base/environment.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool is_overridden(const char *setting, const char *const *additions) {
    size_t length = strcspn(setting, "=") + 1;
    while (additions && *additions && strncmp(*additions, setting, length) != 0) {
        additions++;
    }
    return additions && *additions;
}

const char **tc_environment_with(const char *const *additions) {
    extern char **environ; /* no standard header declares it */
    size_t ours = 0, added = 0, count = 0;
    while (environ && environ[ours]) {
        ours++;
    }
    while (additions && additions[added]) {
        added++;
    }
    const char **merged = calloc(ours + added + 1, sizeof *merged);
    for (size_t i = 0; merged && i < ours + added; i++) {
        if (i >= ours || !is_overridden(environ[i], additions)) {
            merged[count++] = i < ours ? environ[i] : additions[i - ours];
        }
    }
    return merged;
}
