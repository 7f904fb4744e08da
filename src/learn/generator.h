/* Random training jobs, to measure a machine with. docs/measure.md gives each family's ranges. */
#ifndef TC_LEARN_GENERATOR_H
#define TC_LEARN_GENERATOR_H

#include "base/field.h"
#include "base/random.h"
#include "learn/family.h"

extern const tc_field tc_generator_options[];

typedef enum {
    TC_BOUND_LAYERS,
    TC_BOUND_UNITS,
    TC_BOUND_INPUTS,
    TC_BOUND_BATCH,
    TC_BOUND_SIDE,
    TC_BOUND_FILTERS,
    TC_BOUND_KERNEL,
    TC_BOUND_STRIDE,
    TC_BOUND_DENSE_LAYERS,
    TC_BOUND_SEQ_LEN,
    TC_BOUND_HEADS,
    TC_BOUND_VOCAB,
    TC_BOUND_COUNT
} tc_bound;

typedef struct tc_range {
    int64_t low, high;
} tc_range;

typedef struct tc_generator {
    tc_family family;
    const char *framework;
    tc_range bounds[TC_BOUND_COUNT];
    json_t *lists; /* an array of names for each option that is a list */
    double pool_share, max_flops, max_params;
    tc_random random;
    size_t *cells, cell_count, next_cell; /* classic: the grid, shuffled */
} tc_generator;

/* `options` holds keys of tc_generator_options in normal form, and must outlive the generator. */
tc_status tc_generator_start(tc_generator *out, tc_family family, const json_t *options, tc_error *err);
void tc_generator_free(tc_generator *generator);

/* A new job. A `reach` below 1 pulls every upper bound towards the lower, to get under a cap on cost. */
json_t *tc_generator_draw(tc_generator *generator, double reach);

#endif
