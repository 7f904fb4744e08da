/* Clocks, in seconds from an arbitrary start. */
#ifndef TC_BASE_CLOCK_H
#define TC_BASE_CLOCK_H

#include <time.h>

static inline double tc_clock_s(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double tc_now_s(void) {
    return tc_clock_s(CLOCK_MONOTONIC);
}

#endif
