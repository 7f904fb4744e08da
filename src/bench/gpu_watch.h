/* Watching a program on a machine that may have GPUs. */
#ifndef TC_BENCH_GPU_WATCH_H
#define TC_BENCH_GPU_WATCH_H

#include "bench/watch.h"

/* As tc_watch. The GPU's memory is the rise, on the fullest visible one, above what was in use before. */
tc_status tc_watch_with_gpus(tc_watched *out, const tc_watch_options *options, tc_error *err);

#endif
