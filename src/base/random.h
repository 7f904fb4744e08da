/* Seeded random numbers that are the same on every system (SplitMix64: Steele, Lea and Flood, 2014). */
#ifndef TC_BASE_RANDOM_H
#define TC_BASE_RANDOM_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

/* Start with {seed}. */
typedef struct tc_random {
    uint64_t state;
} tc_random;

static inline uint64_t tc_random_bits(tc_random *random) {
    uint64_t bits = random->state += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
    return bits ^ (bits >> 31);
}

/* In [0, 1). */
static inline double tc_random_uniform(tc_random *random) {
    return (double)(tc_random_bits(random) >> 11) * 0x1p-53;
}

/* From low to high, both included. */
static inline int64_t tc_random_between(tc_random *random, int64_t low, int64_t high) {
    return low + (int64_t)(tc_random_bits(random) % (uint64_t)(high - low + 1));
}

static inline double tc_random_normal(tc_random *random) {
    double radius = sqrt(-2 * log(1 - tc_random_uniform(random)));
    return radius * cos(2 * M_PI * tc_random_uniform(random));
}

/* FNV-1a, for folds and cache keys. Start from TC_HASH_START, or from an earlier hash to extend it. */
#define TC_HASH_START UINT64_C(0xCBF29CE484222325)

static inline uint64_t tc_hash(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001B3);
    }
    return hash;
}

#endif
