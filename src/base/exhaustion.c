#include "base/exhaustion.h"

#include <stdlib.h>

static _Thread_local bool exhausted;

void tc_exhaustion_note(void) {
    exhausted = true;
}

void *tc_calloc(size_t count, size_t size) {
    void *memory = calloc(count, size);
    exhausted |= !memory;
    return memory;
}

tc_status tc_exhaustion_check(tc_error *err) {
    return exhausted ? tc_no_memory(err) : TC_OK;
}

bool tc_exhaustion_reset(void) {
    bool before = exhausted;
    exhausted = false;
    return before;
}

void tc_exhaustion_restore(bool state) {
    exhausted = state;
}

void tc_error_set_no_memory(tc_error *err) {
    exhausted = true;
    tc_error_set(err, "out of memory");
}
