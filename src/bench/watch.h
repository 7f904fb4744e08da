/* Runs a program and measures it together with everything that it starts. Linux only. */
#ifndef TC_BENCH_WATCH_H
#define TC_BENCH_WATCH_H

#include "base/error.h"

/* Only `argv` is required. The program reads nothing: its standard input is /dev/null. */
typedef struct tc_watch_options {
    const char *const *argv;        /* ends with NULL; found through PATH, without a shell */
    const char *const *environment; /* NAME=VALUE additions, ending with NULL */
    const char *folder;
    double limit_s; /* 0 for none */

    /* Gets both output streams as they arrive, with the seconds since the start. Without it they go to
     * `output_descriptor`, or nowhere if that is 0. */
    void (*on_output)(const char *bytes, size_t size, double at_s, void *user);
    int output_descriptor;
    bool terminal; /* with on_output: the streams are a pseudo-terminal, on which programs draw their bars */
    void *user;

    /* The GPU memory that the program holds now, or NaN. Asked a few times a second; bench/gpu_watch.h sets
     * it. */
    double (*gpu_bytes)(void *gpus);
    void *gpus;
} tc_watch_options;

typedef struct tc_watched {
    double wall_s, user_s, system_s;
    double peak_memory_bytes; /* resident in the whole tree at one moment, shared pages counted once */
    double peak_gpu_bytes;    /* NaN if unknown */
    double gpu_utilization;   /* from 0 to 1; likewise */
    double gpus_used;         /* the most at one moment */
    int exit_status;          /* as a shell gives it: 128 plus the signal, if one ended the program */
    int signal;               /* or 0 */
    bool timed_out;
    bool interrupted; /* by Ctrl-C, SIGTERM or SIGHUP, which this call consumed: the caller should stop */
} tc_watched;

/* TC_BAD_INPUT if the program cannot be started; one that fails is a result. No descendant outlives the
 * call, nor this process if it is killed. */
tc_status tc_watch(tc_watched *out, const tc_watch_options *options, tc_error *err);

#endif
