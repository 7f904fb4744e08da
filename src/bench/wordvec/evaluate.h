/* Scoring a file of word vectors, for `wordvec eval` and `bench`. */
#ifndef TC_BENCH_WORDVEC_EVALUATE_H
#define TC_BENCH_WORDVEC_EVALUATE_H

#include "base/call.h"

extern const tc_field tc_wordvec_options[];

/* Whether the call names any test set. */
bool tc_call_has_test_sets(const tc_call *call);

/* Reads the test sets with no vectors, so that a wrong one is known before hours of training. */
tc_status tc_call_check_test_sets(const tc_call *call, tc_error *err);

tc_status tc_call_score_vectors(json_t **out, const tc_call *call, const char *path, tc_error *err);

#endif
