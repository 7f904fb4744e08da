/* A word's score is w.b - w.a + w.c, and questions share their words: the usual 19,544 have 905. So each of
 * those is multiplied with the vocabulary once, a twentieth of the products that the questions would take,
 * and a question costs two additions a word. That leaves too little for a BLAS to repay loading it. */
#include "bench/wordvec/search.h"

#include "base/memory.h"

#include <math.h>

#if defined(__x86_64__) && defined(__GLIBC__)
#define WIDEST_LANES __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_LANES
#endif

enum {
    LANES = 8,
    GROUPS = 8,
    BLOCK = LANES * GROUPS, /* words scored together, whose sums stay in registers */
    LEADERS = 5             /* gensim looks at this many, past the question's own rows */
};

typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));
typedef int lane_flags __attribute__((vector_size(LANES * sizeof(int))));

typedef struct {
    size_t slots[3]; /* of a, b and c among the asked words */
    float scores[LEADERS];
    size_t rows[LEADERS];
} leaders;

typedef struct {
    const tc_vectors *vectors;
    size_t *asked, asked_count; /* the rows that questions name, each once */
    float *block;               /* size by BLOCK: the current words, transposed */
    float *products;            /* asked_count by BLOCK */
    leaders *best;              /* for each question */
} search;

static void load_block(search *s, size_t first) {
    const tc_vectors *vectors = s->vectors;
    for (size_t word = 0; word < BLOCK; word++) {
        bool directed = false;
        for (size_t i = 0; first + word < vectors->count && i < vectors->size; i++) {
            s->block[i * BLOCK + word] = vectors->values[(first + word) * vectors->size + i];
            directed |= s->block[i * BLOCK + word] != 0;
        }
        if (!directed) {
            s->block[word] = NAN; /* a zero vector, or the padding after the last word, beats nothing */
        }
    }
}

WIDEST_LANES static void multiply_block(search *s) {
    size_t size = s->vectors->size;
    const lanes *block = (const lanes *)s->block;
    for (size_t slot = 0; slot < s->asked_count; slot++) {
        const float *asked = s->vectors->values + s->asked[slot] * size;
        lanes sums[GROUPS] = {0};
        for (size_t i = 0; i < size; i++) {
#pragma GCC unroll 8
            for (size_t group = 0; group < GROUPS; group++) {
                sums[group] += asked[i] * block[i * GROUPS + group];
            }
        }
#pragma GCC unroll 8
        for (size_t group = 0; group < GROUPS; group++) {
            ((lanes *)s->products)[slot * GROUPS + group] = sums[group];
        }
    }
}

static bool is_given(const tc_analogy *analogy, size_t row) {
    return row == analogy->given[0] || row == analogy->given[1] || row == analogy->given[2];
}

static void offer(leaders *best, size_t row, float score) {
    size_t place = LEADERS - 1;
    for (; place > 0 && score > best->scores[place - 1]; place--) {
        best->scores[place] = best->scores[place - 1];
        best->rows[place] = best->rows[place - 1];
    }
    best->scores[place] = score;
    best->rows[place] = row;
}

WIDEST_LANES static void rank_block(search *s, const tc_analogy *analogies, size_t count, size_t first) {
    for (size_t question = 0; question < count; question++) {
        leaders *best = &s->best[question];
        const float *a = s->products + best->slots[0] * BLOCK, *b = s->products + best->slots[1] * BLOCK,
                    *c = s->products + best->slots[2] * BLOCK;
        lane_flags better = {0};
#pragma GCC unroll 8
        for (size_t group = 0; group < GROUPS; group++) {
            lanes scores = ((const lanes *)b)[group] - ((const lanes *)a)[group] + ((const lanes *)c)[group];
            better |= scores > best->scores[LEADERS - 1];
        }
        int any = 0;
        for (int lane = 0; lane < LANES; lane++) {
            any |= better[lane];
        }
        for (size_t word = 0; any && word < BLOCK; word++) {
            float score = b[word] - a[word] + c[word];
            if (score > best->scores[LEADERS - 1] && !is_given(&analogies[question], first + word)) {
                offer(best, first + word, score);
            }
        }
    }
}

/* The first leader that is not one of the question's words in another case. */
static size_t choose(const leaders *best, const tc_analogy *analogy, const tc_vectors *vectors) {
    size_t answer = TC_NO_WORD;
    for (size_t place = 0; place < LEADERS && best->scores[place] > -INFINITY; place++) {
        answer = vectors->spelling[best->rows[place]];
        if (!is_given(analogy, answer)) {
            break;
        }
    }
    return answer;
}

static bool prepare(search *s, const tc_analogy *analogies, size_t count, tc_arena *arena) {
    size_t *slot_after = tc_arena_alloc(arena, s->vectors->count, sizeof *slot_after); /* 0: not asked */
    s->asked = tc_arena_alloc(arena, 3 * count, sizeof *s->asked);
    s->best = tc_arena_alloc(arena, count, sizeof *s->best);
    if (!slot_after || !s->asked || !s->best) {
        return false;
    }
    for (size_t question = 0; question < count; question++) {
        for (size_t i = 0; i < 3; i++) {
            size_t row = analogies[question].given[i];
            if (slot_after[row] == 0) {
                s->asked[s->asked_count++] = row;
                slot_after[row] = s->asked_count;
            }
            s->best[question].slots[i] = slot_after[row] - 1;
        }
        for (size_t place = 0; place < LEADERS; place++) {
            s->best[question].scores[place] = -INFINITY;
        }
    }
    s->block = tc_arena_alloc(arena, s->vectors->size * BLOCK, sizeof *s->block);
    s->products = tc_arena_alloc(arena, s->asked_count * BLOCK, sizeof *s->products);
    return s->block && s->products;
}

tc_status tc_answer_analogies(tc_analogy *analogies, size_t count, const tc_vectors *vectors, tc_error *err) {
    if (count == 0) {
        return TC_OK;
    }
    tc_arena arena = {0};
    search s = {vectors};
    bool ready = prepare(&s, analogies, count, &arena);
    for (size_t first = 0; ready && first < vectors->count; first += BLOCK) {
        load_block(&s, first);
        multiply_block(&s);
        rank_block(&s, analogies, count, first);
    }
    for (size_t question = 0; ready && question < count; question++) {
        analogies[question].answer = choose(&s.best[question], &analogies[question], vectors);
    }
    tc_arena_free(&arena);
    return ready ? TC_OK : tc_no_memory(err);
}
