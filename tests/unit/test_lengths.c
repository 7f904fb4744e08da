/* Padded lengths against batches that are really drawn, and what packing must keep. */
#include "check.h"

#include "base/random.h"
#include "job/lengths.h"

#include <stdlib.h>

enum { ROWS = 600, EPOCHS = 400 };

static tc_census make_census(tc_sample_size *sizes, tc_random *random) {
    for (size_t i = 0; i < ROWS; i++) {
        sizes[i] = (tc_sample_size){.first = 1 + (uint32_t)exp(5 + 0.8 * tc_random_normal(random))};
    }
    return (tc_census){.sizes = sizes, .count = ROWS, .samples = ROWS};
}

static int descending(const void *a, const void *b) {
    return (int)*(const uint32_t *)b - (int)*(const uint32_t *)a;
}

/* Shuffles, sorts within groups, and pads each batch. */
static double drawn_mean(const tc_lengths *lengths, const tc_job *job, size_t batch, size_t group,
                         tc_random *random) {
    uint32_t order[ROWS];
    double tokens = 0;
    memcpy(order, lengths->sorted, sizeof order);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        for (int64_t i = ROWS - 1; i > 0; i--) {
            int64_t j = tc_random_between(random, 0, i);
            uint32_t kept = order[i];
            order[i] = order[j];
            order[j] = kept;
        }
        for (size_t at = 0; at < ROWS; at += group) {
            qsort(order + at, ROWS - at < group ? ROWS - at : group, sizeof *order, descending);
        }
        for (size_t at = 0; at < ROWS; at += batch) {
            size_t size = ROWS - at < batch ? ROWS - at : batch;
            tokens += (double)size * (double)tc_padded_length(job, order[at]);
        }
    }
    return tokens / (ROWS * EPOCHS);
}

TEST(padding_is_that_of_drawn_batches) {
    tc_random random = {15};
    tc_sample_size sizes[ROWS];
    tc_census census = make_census(sizes, &random);
    tc_lengths lengths;
    assert_ok(tc_lengths_make(&lengths, &census, &(tc_job){0}, 700, NULL));
    const size_t batches[] = {1, 2, 7, 64, 1000};
    for (size_t i = 0; i < 2 * TC_COUNT_OF(batches); i++) {
        size_t batch = batches[i / 2];
        tc_job job = {.pad_to_multiple_of = i % 2 ? 64 : 0};
        assert_near(tc_lengths_padding(&lengths, &job, (int64_t)batch).mean,
                    drawn_mean(&lengths, &job, batch, batch, &random), 0.005);
    }
    /* 600 / (4 x 10) is 15 steps in a group, and 600 / (4 x 50) is 3. */
    tc_job grouping = {.group_by_length = true, .grad_accum = 2};
    assert_near(tc_lengths_padding(&lengths, &grouping, 5).mean,
                drawn_mean(&lengths, &grouping, 5, 150, &random), 0.01);
    assert_near(tc_lengths_padding(&lengths, &grouping, 25).mean,
                drawn_mean(&lengths, &grouping, 25, 150, &random), 0.01);
    tc_lengths_free(&lengths);
}

TEST(packing_keeps_every_token) {
    tc_random random = {16};
    for (int round = 0; round < 40; round++) {
        tc_sample_size sizes[ROWS];
        tc_census census = make_census(sizes, &random);
        tc_job job = {.packing = round % 4 > 0, .split_long = round % 2 == 0};
        int64_t limit = tc_random_between(&random, 20, 3000);
        double expected = 0, found = 0;
        for (size_t i = 0; i < ROWS; i++) {
            expected += job.split_long ? sizes[i].first : fmin(sizes[i].first, (double)limit);
        }
        tc_lengths lengths;
        assert_ok(tc_lengths_make(&lengths, &census, &job, limit, NULL));
        for (size_t i = 0; i < lengths.count; i++) {
            assert_in_range(lengths.sorted[i], 1, limit);
            found += lengths.sorted[i];
        }
        assert_true(found == expected && lengths.tokens == expected);
        tc_lengths_free(&lengths);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(padding_is_that_of_drawn_batches),
                                       cmocka_unit_test(packing_keeps_every_token)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
