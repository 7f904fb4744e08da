/* Linux's process table. Nothing here allocates, so a forked child may use it. */
#ifndef TC_OBSERVE_PROCFS_H
#define TC_OBSERVE_PROCFS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <time.h>

/* Visits every process, in rising order of id. */
void tc_proc_each(void (*visit)(pid_t pid, void *user), void *user);

/* The start of /proc/PID/NAME, as a string. False if the process is gone. */
bool tc_proc_read(char *out, size_t size, pid_t pid, const char *name);

typedef struct tc_proc_origin {
    pid_t parent; /* 0 if the process is gone */
    bool forked;  /* it has run no program of its own, so it may share its parent's heap */
} tc_proc_origin;

tc_proc_origin tc_proc_origin_of(pid_t pid);

static inline double tc_clock_s(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
