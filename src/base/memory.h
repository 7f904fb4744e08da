/* Arenas, growing arrays and checked sizes. */
#ifndef TC_BASE_MEMORY_H
#define TC_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Many allocations freed at once. A zeroed arena is empty. */
typedef struct tc_arena {
    struct tc_arena_chunk *chunk;
} tc_arena;

/* Zeroed memory, or NULL. */
void *tc_arena_alloc(tc_arena *arena, size_t count, size_t size);
char *tc_arena_copy(tc_arena *arena, const char *text);
char *tc_arena_copy_n(tc_arena *arena, const char *text, size_t length);
void tc_arena_free(tc_arena *arena);

/* Makes room for `needed` items in the malloc'ed array that `items` points to. On failure it is unchanged. */
bool tc_reserve(void *items, size_t *capacity, size_t needed, size_t item_size);

/* The largest count that we accept. Doubles hold every whole number up to it. */
#define TC_MAX_COUNT INT64_C(9007199254740992)

/* False if either is negative or the product is over TC_MAX_COUNT. */
static inline bool tc_multiply(int64_t *product, int64_t a, int64_t b) {
    return a >= 0 && b >= 0 && !__builtin_mul_overflow(a, b, product) && *product <= TC_MAX_COUNT;
}

#endif
