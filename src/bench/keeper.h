/* A process between us and a watched program. It adopts the program's orphans, so that none escapes being
 * counted, and kills them all when its socket closes, which also happens if we are killed. */
#ifndef TC_BENCH_KEEPER_H
#define TC_BENCH_KEEPER_H

#include "bench/watch.h"

#include <signal.h>
#include <sys/types.h>

typedef struct tc_keeper {
    pid_t pid;
    int socket; /* gives a tc_keeper_news when the program ends, and another when all is over */
} tc_keeper;

typedef struct tc_keeper_news {
    int start_errno, wait_status;
    bool bad_folder;
    double wall_s, user_s, system_s;
    double largest_process_bytes; /* the kernel's own high-water mark; 0 if it cannot be trusted */
} tc_keeper_news;

/* The program writes to `output`, and starts with `mask` as its blocked signals. */
tc_status tc_keeper_start(tc_keeper *out, const tc_watch_options *options, int output, const sigset_t *mask,
                          tc_error *err);

/* Kills what is left and waits for it. False if the keeper was itself killed. */
bool tc_keeper_finish(tc_keeper_news *out, tc_keeper *keeper);

#endif
