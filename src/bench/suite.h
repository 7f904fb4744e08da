/* A suite: named trainers whose commands share parameters. docs/bench.md describes the file. */
#ifndef TC_BENCH_SUITE_H
#define TC_BENCH_SUITE_H

#include "base/json.h"

/* Checks a suite, and applies `settings`, an array of "NAME=VALUE", to its parameters. */
tc_status tc_suite_prepare(json_t *suite, const json_t *settings, tc_error *err);

/* A copy of a trainer with every {name} replaced from `values`. Its `command` and `requires` become arrays of
 * words, and its `environment` an array of "NAME=VALUE". */
tc_status tc_suite_expand(json_t **out, const json_t *trainer, json_t *values, tc_error *err);

#endif
