/* The lengths of a data set's samples, and of the batches that a trainer makes of them. */
#ifndef TC_JOB_LENGTHS_H
#define TC_JOB_LENGTHS_H

#include "job/job.h"

/* In tokens. `first` includes the prompt; `second` is a pair's other sequence, or a decoder's target. */
typedef struct tc_sample_size {
    uint32_t prompt, first, second;
} tc_sample_size;

/* What reading a data set found. */
typedef struct tc_census {
    tc_sample_size *sizes; /* `count` that stand for all, in the file's order; then some of the longest */
    size_t count, longest_count;
    double samples;    /* to train on */
    double evaluated;  /* held out, or in files of their own */
    bool has_targets;  /* `second` is a decoder's */
    bool masks_prompt; /* the loss covers only what follows the prompt */
    json_t *facts;     /* layout, tokenizer, rows and notes */
} tc_census;

/* What to count in each row. */
typedef enum {
    TC_WANT_COUNT, /* nothing: the model takes no text */
    TC_WANT_SEQUENCE,
    TC_WANT_PAIR,
    TC_WANT_UNPAIRED,
    TC_WANT_PROMPT,
    TC_WANT_SOURCE_TARGET
} tc_census_want;

/* The longest sequence of a batch, over the batches of an epoch. */
typedef struct tc_padding {
    double mean, variance;
    double target_mean; /* of a decoder's targets; else 0 */
} tc_padding;

enum { TC_PADDINGS_KEPT = 64 };

/* The sequences that a job trains on, once its samples are cut, dropped or packed. */
typedef struct tc_lengths {
    uint32_t *sorted, *targets; /* `count` of each, ascending; `targets` may be NULL */
    size_t count;
    double sequences; /* in an epoch; a pair counts once */
    int64_t longest, longest_target;
    double tokens;                   /* in an epoch, without padding */
    double scored_share;             /* of those, the share that the loss covers */
    double cut_share, dropped_share; /* of the samples */
    double lost_share;               /* of their tokens */
    struct {
        int64_t key[4];
        tc_padding padding;
    } kept[TC_PADDINGS_KEPT];
    size_t kept_count;
} tc_lengths;

/* `limit` is 0 for none. */
tc_status tc_lengths_make(tc_lengths *out, const tc_census *census, const tc_job *job, int64_t limit,
                          tc_error *err);
void tc_lengths_free(tc_lengths *lengths);

/* For batches of `batch` sequences, under the job's padding and grouping. Remembers its answers. */
tc_padding tc_lengths_padding(tc_lengths *lengths, const tc_job *job, int64_t batch);

/* What a batch whose longest sequence has this length is padded to. */
int64_t tc_padded_length(const tc_job *job, int64_t length);

/* The samples' quantiles and histogram, before they are cut. */
json_t *tc_census_to_json(const tc_census *census);

#endif
