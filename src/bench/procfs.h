/* Linux's process table. Nothing here allocates, so a forked child may use it. */
#ifndef TC_BENCH_PROCFS_H
#define TC_BENCH_PROCFS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Visits every process, in rising order of id. */
void tc_proc_each(void (*visit)(pid_t pid, void *user), void *user);

/* The start of /proc/PID/NAME, as a string. False if the process is gone. */
bool tc_proc_read(char *out, size_t size, pid_t pid, const char *name);

typedef struct tc_proc_origin {
    pid_t parent; /* 0 if the process is gone */
    bool forked;  /* it has run no program of its own, so it may share its parent's heap */
} tc_proc_origin;

tc_proc_origin tc_proc_origin_of(pid_t pid);
tc_proc_origin tc_proc_origin_in(const char *stat); /* from the text of its stat file */

/* The size after a label such as "\nVmRSS:" in status or smaps_rollup, or NaN. */
double tc_proc_bytes_in(const char *text, const char *label);

#endif
