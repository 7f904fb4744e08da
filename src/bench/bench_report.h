/* The report of `bench`. docs/bench.md lists its keys. */
#ifndef TC_BENCH_BENCH_REPORT_H
#define TC_BENCH_BENCH_REPORT_H

#include "base/json.h"
#include "bench/watch.h"

enum { TC_BENCH_VERSION = 1 };

/* A result whose every figure is still unknown. */
json_t *tc_bench_result(const char *name, const char *status);

/* Sets a result's figures from its runs, of which there is at least one. `usd_hour` may be NaN. */
tc_status tc_bench_summarize(json_t *result, const tc_watched *runs, size_t count, double usd_hour,
                             tc_error *err);

/* The limits of a suite, and so of its report. */
tc_status tc_bench_check_size(const json_t *trainers, const json_t *parameters, tc_error *err);

/* Reads one of our reports, or one of manneshiva/benchmark-word2vec-frameworks in our form. */
tc_status tc_bench_read(json_t **out, const char *path, tc_error *err);

/* Replaces no file but an earlier report. */
tc_status tc_bench_write(const json_t *report, const char *path, tc_error *err);

#endif
