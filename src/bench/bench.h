/* Runs one trainer of `bench`: its check, its warm-up and its repeats. */
#ifndef TC_BENCH_BENCH_H
#define TC_BENCH_BENCH_H

#include "base/call.h"

/* `trainer` is as tc_suite_expand gives it. One that is missing, fails or is interrupted is a result, whose
 * `status` says so. */
tc_status tc_bench_trainer(json_t **out, const tc_call *call, const json_t *trainer, tc_error *err);

#endif
