/* a is to b as c is to which word? The one nearest to b - a + c (Mikolov, Yih and Zweig, 2013). */
#ifndef TC_BENCH_WORDVEC_SEARCH_H
#define TC_BENCH_WORDVEC_SEARCH_H

#include "bench/wordvec/vectors.h"

typedef struct tc_analogy {
    size_t given[3]; /* the rows of a, b and c */
    size_t answer;   /* filled in, as tc_vectors_find would give it; TC_NO_WORD if there is none */
    size_t expected, section;
} tc_analogy;

tc_status tc_answer_analogies(tc_analogy *analogies, size_t count, const tc_vectors *vectors, tc_error *err);

#endif
