#include "bench/wordvec/scores.h"

#include "base/memory.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* People's score, and the vectors' cosine. */
enum { GOLD, MODEL };

typedef struct {
    double value[2];
} pair;

typedef struct {
    pair *pairs;
    size_t count, capacity;
    size_t read, unknown, bad_lines, first_bad_line;
} pair_set;

static char *unquote(char *field) {
    field = tc_trim(field);
    size_t length = strlen(field);
    if (length >= 2 && field[0] == '"' && field[length - 1] == '"') {
        field[length - 1] = '\0';
        field++;
    }
    return field;
}

/* Two words and a score, between the first kind of separator that the line has. */
static bool split(char *line, char *words[2], double *score) {
    const char *separator = strchr(line, '\t') ? "\t" : strchr(line, ';') ? ";" : " ";
    const char *comma = strchr(line, ',');
    if (*separator == ' ' && comma && strchr(comma + 1, ',')) {
        separator = ",";
    }
    char *rest, *fields[4];
    for (size_t i = 0; i < 4; i++) {
        fields[i] = strtok_r(i ? NULL : line, separator, &rest);
    }
    if (!fields[0] || !fields[1] || !fields[2] || fields[3]) {
        return false;
    }
    words[0] = unquote(fields[0]);
    words[1] = unquote(fields[1]);
    char *decimal_comma = strchr(fields[2], ',');
    if (decimal_comma) {
        *decimal_comma = '.';
    }
    return tc_parse_number(unquote(fields[2]), score);
}

static double cosine(const tc_vectors *vectors, size_t a, size_t b) {
    double sum = 0;
    for (size_t i = 0; i < vectors->size; i++) {
        sum += (double)vectors->values[a * vectors->size + i] * vectors->values[b * vectors->size + i];
    }
    return a == b ? round(sum) : sum; /* so that pairs of one word tie */
}

static tc_status read_set(pair_set *set, const tc_scoring *scoring, tc_lines *lines, tc_error *err) {
    for (char *line, *words[2];;) {
        TC_TRY(tc_lines_next(lines, &line, err));
        if (!line) {
            return TC_OK;
        }
        double score;
        line = tc_trim(line);
        if (*line == '#' || !line[strspn(line, ",; \t")]) {
            continue;
        }
        if (!split(line, words, &score)) {
            set->first_bad_line = set->bad_lines++ ? set->first_bad_line : tc_lines_number(lines);
            continue;
        }
        size_t a = tc_vectors_find(scoring->vectors, words[0]),
               b = tc_vectors_find(scoring->vectors, words[1]);
        bool known = a != TC_NO_WORD && b != TC_NO_WORD;
        set->read++;
        set->unknown += !known;
        if (!tc_reserve(&set->pairs, &set->capacity, set->count + 1, sizeof *set->pairs)) {
            return tc_no_memory(err);
        }
        if (known || scoring->unknown_is_wrong) {
            set->pairs[set->count++] = (pair){{score, known ? cosine(scoring->vectors, a, b) : 0}};
        }
    }
}

/* Pearson's. NaN if either side is constant. */
static double correlation(const pair *pairs, size_t count) {
    double mean[2] = {0}, squares[2] = {0}, product = 0;
    bool varies[2] = {false};
    for (size_t i = 0; i < count; i++) {
        for (int side = GOLD; side <= MODEL; side++) {
            mean[side] += pairs[i].value[side] / (double)count;
            varies[side] |= pairs[i].value[side] != pairs[0].value[side];
        }
    }
    for (size_t i = 0; i < count; i++) {
        double gold = pairs[i].value[GOLD] - mean[GOLD], model = pairs[i].value[MODEL] - mean[MODEL];
        squares[GOLD] += gold * gold;
        squares[MODEL] += model * model;
        product += gold * model;
    }
    return varies[GOLD] && varies[MODEL] ? product / sqrt(squares[GOLD] * squares[MODEL]) : NAN;
}

static int by_first_value(const void *left, const void *right) {
    double a = ((const pair *)left)->value[0], b = ((const pair *)right)->value[0];
    return (a > b) - (a < b);
}

/* Replaces the first values by their ranks, ties by the mean of theirs, and swaps the sides. */
static void rank_and_swap(pair *pairs, size_t count) {
    if (count > 0) {
        qsort(pairs, count, sizeof *pairs, by_first_value);
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && pairs[end].value[0] == pairs[first].value[0]) {
            end++;
        }
        for (size_t i = first; i < end; i++) {
            pairs[i] = (pair){{pairs[i].value[1], (double)(first + 1 + end) / 2}};
        }
    }
}

tc_status tc_score_pairs(json_t **out, const tc_scoring *scoring, const char *path, tc_error *err) {
    tc_lines *lines;
    pair_set set = {0};
    TC_TRY(tc_lines_open(&lines, path, err));
    tc_status status = read_set(&set, scoring, lines, err);
    tc_lines_close(lines);
    if (status == TC_OK && set.read == 0) {
        status =
            tc_bad_input(err, "%s holds no word pairs: expected three columns, as in 'tiger cat 7.35'", path);
    }
    if (status == TC_OK) {
        double pearson = correlation(set.pairs, set.count);
        rank_and_swap(set.pairs, set.count);
        rank_and_swap(set.pairs, set.count);
        *out = json_object();
        tc_json_set_number(*out, "spearman", correlation(set.pairs, set.count));
        tc_json_set_number(*out, "pearson", pearson);
        tc_json_set_number(*out, "oov_percent", 100 * (double)set.unknown / (double)set.read);
        tc_json_set_number(*out, "pairs", (double)set.read);
    }
    if (status == TC_OK && set.bad_lines) {
        tc_note(scoring->warnings, "%s:%zu: left out lines that are not two words and a score (%zu in all)",
                path, set.first_bad_line, set.bad_lines);
    }
    free(set.pairs);
    return status;
}
