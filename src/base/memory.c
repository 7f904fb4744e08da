#include "base/memory.h"

#include "base/exhaustion.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CHUNK_BYTES = 2048, LARGEST_CHUNK_BYTES = 1 << 20 };

struct tc_arena_chunk {
    struct tc_arena_chunk *previous;
    size_t used, capacity;
    alignas(max_align_t) unsigned char bytes[];
};

void *tc_arena_alloc(tc_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) {
        return NULL;
    }
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct tc_arena_chunk *chunk = arena->chunk;
    if (!chunk || chunk->capacity - chunk->used < bytes) {
        size_t capacity = chunk ? 2 * chunk->capacity : FIRST_CHUNK_BYTES;
        capacity = capacity > LARGEST_CHUNK_BYTES ? LARGEST_CHUNK_BYTES : capacity;
        capacity = capacity < bytes ? bytes : capacity;
        chunk = malloc(sizeof *chunk + capacity);
        if (!chunk) {
            tc_exhaustion_note();
            return NULL;
        }
        *chunk = (struct tc_arena_chunk){.previous = arena->chunk, .capacity = capacity};
        arena->chunk = chunk;
    }
    void *memory = memset(chunk->bytes + chunk->used, 0, bytes);
    chunk->used += bytes;
    return memory;
}

char *tc_arena_copy_n(tc_arena *arena, const char *text, size_t length) {
    char *copy = tc_arena_alloc(arena, length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

char *tc_arena_copy(tc_arena *arena, const char *text) {
    return tc_arena_copy_n(arena, text, strlen(text));
}

void tc_arena_free(tc_arena *arena) {
    while (arena->chunk) {
        struct tc_arena_chunk *previous = arena->chunk->previous;
        free(arena->chunk);
        arena->chunk = previous;
    }
}

bool tc_reserve(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity) {
        return true;
    }
    size_t wanted = *capacity < 8 ? 16 : 2 * *capacity;
    wanted = wanted < needed ? needed : wanted;
    size_t bytes;
    if (__builtin_mul_overflow(wanted, item_size, &bytes)) {
        return false;
    }
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = realloc(memory, bytes);
    if (!memory) {
        tc_exhaustion_note();
        return false;
    }
    memcpy(items, &memory, sizeof memory);
    *capacity = wanted;
    return true;
}
