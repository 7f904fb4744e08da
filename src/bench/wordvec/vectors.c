/* The table of words and their rows. */
#include "bench/wordvec/vectors.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

/* Capitals that are longer than their letter, which towupper cannot give and Python's upper() does. */
static const char *long_capital(uint32_t letter) {
    static const char *const ligatures[] = {"FF", "FI", "FL", "FFI", "FFL", "ST", "ST"};
    return letter == 0xDF ? "SS" : letter >= 0xFB00 && letter <= 0xFB06 ? ligatures[letter - 0xFB00] : NULL;
}

static void append_capital(tc_text *out, const char *bytes, size_t length, locale_t unicode) {
    uint32_t letter = (unsigned char)bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        letter = letter << 6 | ((unsigned char)bytes[i] & 0x3FU);
    }
    char capital[4];
    if (long_capital(letter)) {
        tc_text_puts(out, long_capital(letter));
    } else {
        tc_text_append(out, capital, tc_utf8_encode(capital, unicode ? towupper_l(letter, unicode) : letter));
    }
}

static tc_text fold(const tc_vectors *vectors, const char *word) {
    tc_text key = {0};
    for (size_t left = strlen(word), length; left > 0; word += length, left -= length) {
        length = vectors->case_sensitive ? 1 : tc_utf8_next(word, left);
        if (length > 1) {
            append_capital(&key, word, length, vectors->unicode);
        } else {
            bool small = !vectors->case_sensitive && *word >= 'a' && *word <= 'z';
            tc_text_repeat(&key, (char)(small ? *word - 'a' + 'A' : *word), length = 1);
        }
    }
    return key;
}

size_t tc_vectors_find(const tc_vectors *vectors, const char *word) {
    tc_text key = fold(vectors, word);
    const json_t *row = json_object_get(vectors->folded, tc_text_string(&key));
    tc_text_free(&key);
    return row ? (size_t)json_integer_value(row) : TC_NO_WORD;
}

float *tc_vectors_next_row(tc_vectors *vectors) {
    size_t rows = vectors->count + 1;
    bool room =
        tc_reserve(&vectors->values, &vectors->values_capacity, rows * vectors->size, sizeof(float)) &&
        tc_reserve(&vectors->spelling, &vectors->spelling_capacity, rows, sizeof(size_t));
    return room ? vectors->values + vectors->count * vectors->size : NULL;
}

static bool normalize(float *row, size_t size) {
    double squares = 0;
    for (size_t i = 0; i < size; i++) {
        squares += (double)row[i] * row[i];
    }
    double scale = squares > 0 ? 1 / sqrt(squares) : 0;
    for (size_t i = 0; i < size; i++) {
        row[i] = (float)(row[i] * scale);
    }
    return isfinite(squares);
}

tc_status tc_vectors_add(tc_vectors *vectors, const char *word, tc_error *err) {
    if (json_object_get(vectors->exact, word)) {
        vectors->repeats++;
        return TC_OK;
    }
    if (!normalize(vectors->values + vectors->count * vectors->size, vectors->size)) {
        return tc_bad_input(err, "the vector of '%s' is not finite: its training may have diverged", word);
    }
    tc_text key = fold(vectors, word);
    json_t *first = json_object_get(vectors->folded, tc_text_string(&key));
    bool failed = key.failed || json_object_set_nocheck(vectors->exact, word, json_true()) != 0;
    if (!first) {
        first = json_integer((json_int_t)vectors->count);
        failed |= json_object_set_new_nocheck(vectors->folded, tc_text_string(&key), first) != 0;
    }
    tc_text_free(&key);
    if (failed) {
        return tc_no_memory(err);
    }
    vectors->spelling[vectors->count++] = (size_t)json_integer_value(first);
    return TC_OK;
}

void tc_vectors_free(tc_vectors *vectors) {
    free(vectors->values);
    free(vectors->spelling);
    json_decref(vectors->exact);
    json_decref(vectors->folded);
    if (vectors->unicode) {
        freelocale(vectors->unicode);
    }
    *vectors = (tc_vectors){0};
}
