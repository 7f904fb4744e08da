#include "base/exhaustion.h"

#include <jansson.h>
#include <stdlib.h>

static _Thread_local bool exhausted;
static json_malloc_t hosts_malloc;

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

static void *watched_malloc(size_t size) {
    void *memory = hosts_malloc(size);
    if (!memory) {
        exhausted = true;
    }
    return memory;
}

/* The same allocator still does the work, so a program that uses jansson itself sees no change. */
__attribute__((constructor)) static void watch_jansson(void) {
    json_free_t release;
    json_get_alloc_funcs(&hosts_malloc, &release);
    json_set_alloc_funcs(watched_malloc, release);
}

__attribute__((destructor)) static void leave_jansson(void) {
    json_malloc_t allocate;
    json_free_t release;
    json_get_alloc_funcs(&allocate, &release);
    json_set_alloc_funcs(allocate == watched_malloc ? hosts_malloc : allocate, release);
}
