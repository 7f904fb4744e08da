/* Word vectors from word2vec's text and binary files and GloVe's, plain or gzipped. */
#ifndef TC_BENCH_WORDVEC_VECTORS_H
#define TC_BENCH_WORDVEC_VECTORS_H

#include "base/json.h"

#include <locale.h>
#include <stdint.h>

#define TC_NO_WORD SIZE_MAX

typedef struct tc_vectors {
    size_t count, size; /* words, and numbers in a vector */
    float *values;      /* row after row, each of length 1 or all zero */
    size_t *spelling;   /* for each row, the first with the same word but for case */
    const char *format;

    size_t values_capacity, spelling_capacity, repeats;
    json_t *exact, *folded; /* jansson's hash tables: a word -> its row */
    bool case_sensitive;
    locale_t unicode;
} tc_vectors;

/* Reads the first `most` distinct words, which trainers put in order of frequency. */
tc_status tc_vectors_read(tc_vectors *out, const char *path, size_t most, bool case_sensitive,
                          json_t *warnings, tc_error *err);
void tc_vectors_free(tc_vectors *vectors);

/* The word's first row, or TC_NO_WORD. */
size_t tc_vectors_find(const tc_vectors *vectors, const char *word);

/* For the readers: room for the next row, or NULL; then the word that keeps it. */
float *tc_vectors_next_row(tc_vectors *vectors);
tc_status tc_vectors_add(tc_vectors *vectors, const char *word, tc_error *err);

#endif
