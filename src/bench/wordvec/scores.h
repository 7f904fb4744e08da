/* Scores of word vectors, by the conventions of gensim's evaluate_word_analogies and evaluate_word_pairs. */
#ifndef TC_BENCH_WORDVEC_SCORES_H
#define TC_BENCH_WORDVEC_SCORES_H

#include "bench/wordvec/vectors.h"

typedef struct tc_scoring {
    const tc_vectors *vectors;
    bool unknown_is_wrong; /* otherwise an item with an unknown word is left out */
    json_t *warnings;
} tc_scoring;

/* {correct, answered, questions, accuracy, sections: [{name, and the same four}]} */
tc_status tc_score_analogies(json_t **out, const tc_scoring *scoring, const char *path, tc_error *err);

/* {spearman, pearson, oov_percent, pairs} */
tc_status tc_score_pairs(json_t **out, const tc_scoring *scoring, const char *path, tc_error *err);

#endif
