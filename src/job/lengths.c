#include "job/lengths.h"

#include "base/random.h"

#include <stdlib.h>
#include <string.h>

static uint32_t larger(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

static uint32_t within(uint32_t length, int64_t limit) {
    return limit > 0 && length > limit ? (uint32_t)limit : length;
}

static int ascending(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void sort(uint32_t *lengths, size_t count) {
    qsort(lengths, count, sizeof *lengths, ascending);
}

static uint32_t length_of(const tc_census *census, tc_sample_size size) {
    return census->has_targets ? size.first : larger(size.first, size.second);
}

/* As TRL filters: a reward model's long pairs, and samples of which only prompt would be left. */
static bool is_dropped(const tc_census *census, const tc_job *job, tc_sample_size size, int64_t limit) {
    uint32_t length = length_of(census, size);
    if (limit == 0 || length <= limit || job->split_long) {
        return length == 0;
    }
    bool drops_long = job->drop_long || (job->objective == TC_REWARD && !TC_JOB_STATES(job, drop_long));
    return drops_long ||
           (census->masks_prompt && size.prompt >= limit && !job->packing && job->objective != TC_ORPO);
}

/* Best fit in decreasing order, 1,000 samples at a time, as TRL's pack_dataset does. Returns the number of
 * sequences, whose lengths replace the samples'. */
static size_t pack(uint32_t *lengths, size_t count, uint32_t limit) {
    enum { GROUP = 1000 };
    size_t packed = 0;
    for (size_t start = 0; start < count; start += GROUP) {
        size_t size = count - start < GROUP ? count - start : GROUP, bins = 0;
        uint32_t room[GROUP]; /* ascending */
        sort(lengths + start, size);
        for (size_t i = start + size; i-- > start;) {
            size_t at = 0;
            for (size_t end = bins; at < end;) {
                size_t middle = (at + end) / 2;
                if (room[middle] < lengths[i]) {
                    at = middle + 1;
                } else {
                    end = middle;
                }
            }
            uint32_t left = (at < bins ? room[at] : limit) - lengths[i];
            bins += at == bins;
            for (; at > 0 && room[at - 1] > left; at--) {
                room[at] = room[at - 1];
            }
            room[at] = left;
        }
        for (size_t i = 0; i < bins; i++) {
            lengths[packed++] = limit - room[i];
        }
    }
    return packed;
}

/* A long sample's pieces: those of `limit` tokens, and the rest. */
static size_t count_pieces(const tc_census *census, const tc_job *job, int64_t limit) {
    size_t count = census->count;
    for (size_t i = 0; job->split_long && limit > 0 && i < census->count; i++) {
        count += census->sizes[i].first / (size_t)limit;
    }
    return count;
}

static void keep_samples(tc_lengths *out, const tc_census *census, const tc_job *job, int64_t limit) {
    double given = 0, prompts = 0;
    for (size_t i = 0; i < census->count; i++) {
        tc_sample_size size = census->sizes[i];
        uint32_t length = length_of(census, size), other = census->has_targets ? 0 : size.second;
        given += (double)size.first + other;
        if (is_dropped(census, job, size, limit)) {
            out->dropped_share++;
            continue;
        }
        for (; job->split_long && limit > 0 && size.first > limit; size.first -= (uint32_t)limit) {
            out->tokens += (double)limit;
            out->sorted[out->count++] = (uint32_t)limit;
        }
        length = job->split_long ? length_of(census, size) : length;
        out->cut_share += within(length, limit) < length;
        out->tokens += (double)within(size.first, limit) + within(other, limit);
        prompts += (other ? 2.0 : 1.0) * within(size.prompt, limit);
        if (out->targets) {
            out->targets[out->count] = within(larger(1, size.second), job->model_args.decoder_seq_len);
        }
        out->sorted[out->count++] = within(length, limit);
    }
    out->scored_share = census->masks_prompt && out->tokens > 0 ? 1 - prompts / out->tokens : 1;
    out->lost_share = 1 - out->tokens / fmax(1, given);
    out->cut_share /= (double)census->count;
    out->dropped_share /= (double)census->count;
}

static void find_longest(tc_lengths *out, const tc_census *census, const tc_job *job, int64_t limit) {
    uint32_t longest = out->sorted[out->count - 1], target = out->targets ? out->targets[out->count - 1] : 0;
    for (size_t i = census->count; i < census->count + census->longest_count; i++) {
        tc_sample_size size = census->sizes[i];
        /* Where the long are dropped, one that was not counted may lie just under the limit. */
        longest = larger(longest, within(length_of(census, size), limit));
        target = out->targets ? larger(target, within(size.second, job->model_args.decoder_seq_len)) : 0;
    }
    out->longest = longest;
    out->longest_target = target;
}

tc_status tc_lengths_make(tc_lengths *out, const tc_census *census, const tc_job *job, int64_t limit,
                          tc_error *err) {
    enum { MOST_PIECES = 1 << 26 };
    size_t most = 1 + count_pieces(census, job, limit);
    if (most > MOST_PIECES) {
        return tc_bad_input(err, "split_long would make over %d pieces; raise seq_len", MOST_PIECES);
    }
    *out = (tc_lengths){.sorted = malloc(most * sizeof(uint32_t)),
                        .targets = census->has_targets ? malloc(most * sizeof(uint32_t)) : NULL};
    if (!out->sorted || (census->has_targets && !out->targets)) {
        tc_lengths_free(out);
        return tc_no_memory(err);
    }
    keep_samples(out, census, job, limit);
    if (out->count == 0) {
        tc_lengths_free(out);
        return tc_bad_input(err,
                            "every sample is empty, or is dropped for being over %lld tokens; raise seq_len",
                            (long long)limit);
    }
    if (job->packing && job->split_long) { /* one stream of tokens, cut at the limit */
        out->count = (size_t)ceil(out->tokens / (double)limit);
        for (size_t i = 0; i < out->count; i++) {
            out->sorted[i] = (uint32_t)fmin((double)limit, out->tokens - (double)i * (double)limit);
        }
    } else if (job->packing) {
        out->count = pack(out->sorted, out->count, (uint32_t)limit);
    }
    sort(out->sorted, out->count);
    if (out->targets) {
        sort(out->targets, out->count);
    }
    find_longest(out, census, job, limit);
    double scale = census->samples / (double)census->count;
    out->sequences = fmax(1, round((double)out->count * scale));
    out->tokens *= scale;
    return TC_OK;
}

void tc_lengths_free(tc_lengths *lengths) {
    free(lengths->sorted);
    free(lengths->targets);
    lengths->sorted = lengths->targets = NULL;
}

int64_t tc_padded_length(const tc_job *job, int64_t length) {
    int64_t unit = job->pad_to_multiple_of > 0 ? job->pad_to_multiple_of : 1;
    return (length + unit - 1) / unit * unit;
}

/* Sums over batches. */
typedef struct {
    double weight, sum, squares;
} moments;

static void add(moments *to, double length, double weight) {
    to->weight += weight;
    to->sum += weight * length;
    to->squares += weight * length * length;
}

/* The longest of `batch` draws without replacement is among the k shortest of N with probability
 * C(k, batch) / C(N, batch). */
static void add_shuffled(moments *to, const tc_lengths *lengths, const uint32_t *sorted, const tc_job *job,
                         double batch, double weight) {
    double all = lengths->sequences, whole = lgamma(all + 1) - lgamma(all - batch + 1), below = 0;
    for (size_t i = 0; i < lengths->count && weight > 0; i++) {
        if (i + 1 == lengths->count || sorted[i + 1] > sorted[i]) {
            double k = all * (double)(i + 1) / (double)lengths->count;
            double up_to = k < batch ? 0 : exp(lgamma(k + 1) - lgamma(k - batch + 1) - whole);
            add(to, (double)tc_padded_length(job, sorted[i]), weight * (up_to - below));
            below = up_to;
        }
    }
}

static moments shuffled(const tc_lengths *lengths, const uint32_t *sorted, const tc_job *job, double batch) {
    moments sum = {0};
    double rest = fmod(lengths->sequences, batch);
    if (lengths->sequences >= batch) {
        add_shuffled(&sum, lengths, sorted, job, batch, lengths->sequences - rest);
    }
    add_shuffled(&sum, lengths, sorted, job, rest, rest);
    return sum;
}

/* transformers' LengthGroupedSampler sorts within groups of up to 50 steps. The sample at rank r of a group
 * of n lies, on average, at the quantile (n - r) / (n + 1); the group's longest is taken exactly. */
static moments grouped(const tc_lengths *lengths, const tc_job *job, double batch) {
    enum { MOST_STEPS = 50, LEAST_GROUPS = 4, MOST_POINTS = 4096 };
    double step = batch * fmax(1, (double)job->grad_accum);
    double steps = fmax(1, fmin(MOST_STEPS, floor(lengths->sequences / (LEAST_GROUPS * step))));
    double group = fmin(lengths->sequences, steps * step), batches = ceil(group / batch);
    double stride = ceil(batches / MOST_POINTS);
    moments sum = {0};
    add_shuffled(&sum, lengths, lengths->sorted, job, group, 1);
    for (int64_t i = 1; (double)i < batches; i += (int64_t)stride) {
        double quantile = (group - (double)i * batch) / (group + 1);
        uint32_t length = lengths->sorted[(size_t)(quantile * (double)lengths->count)];
        add(&sum, (double)tc_padded_length(job, length), stride);
    }
    return sum;
}

static tc_padding work_out_padding(const tc_lengths *lengths, const tc_job *job, double batch) {
    /* A packed batch is flattened, unless its sequences are padded to the limit. */
    bool flat = job->padding_free || (job->packing && !TC_JOB_STATES(job, padding_free));
    moments sum = flat                                ? shuffled(lengths, lengths->sorted, &(tc_job){0}, 1)
                  : job->group_by_length && batch > 1 ? grouped(lengths, job, batch)
                                                      : shuffled(lengths, lengths->sorted, job, batch);
    tc_padding padding = {.mean = sum.sum / sum.weight};
    padding.variance = fmax(0, sum.squares / sum.weight - padding.mean * padding.mean);
    if (lengths->targets) {
        sum = shuffled(lengths, lengths->targets, job, batch);
        padding.target_mean = sum.sum / sum.weight;
    }
    return padding;
}

tc_padding tc_lengths_padding(tc_lengths *lengths, const tc_job *job, int64_t batch) {
    const int64_t key[] = {batch, job->group_by_length ? 1 + job->grad_accum : 0, job->pad_to_multiple_of,
                           job->padding_free + TC_JOB_STATES(job, padding_free)};
    for (size_t i = 0; i < lengths->kept_count && i < TC_PADDINGS_KEPT; i++) {
        if (memcmp(lengths->kept[i].key, key, sizeof key) == 0) {
            return lengths->kept[i].padding;
        }
    }
    size_t slot = lengths->kept_count++ % TC_PADDINGS_KEPT;
    memcpy(lengths->kept[slot].key, key, sizeof key);
    return lengths->kept[slot].padding = work_out_padding(lengths, job, (double)batch);
}

/* Bins end at powers of two, which is how people choose a limit. */
static json_t *histogram(const uint32_t *sorted, size_t count, uint32_t longest, double scale) {
    json_t *bins = json_array();
    uint64_t top = 16;
    while (top < sorted[count / 100]) {
        top *= 2;
    }
    for (size_t at = 0, from = 0; from < longest; from = top, top *= 2) {
        size_t start = at;
        while (at < count && sorted[at] <= top) {
            at++;
        }
        double samples = fmax(top >= longest, round((double)(at - start) * scale));
        json_array_append_new(
            bins, json_pack("{s:I, s:o}", "up_to", (json_int_t)top, "samples", tc_json_number(samples)));
    }
    return bins;
}

json_t *tc_census_to_json(const tc_census *census) {
    uint32_t *sorted = malloc(census->count * sizeof *sorted), longest = 0;
    if (!sorted) {
        return NULL;
    }
    double sum = 0;
    for (size_t i = 0; i < census->count + census->longest_count; i++) {
        uint32_t length = length_of(census, census->sizes[i]);
        longest = larger(longest, length);
        if (i < census->count) {
            sum += sorted[i] = length;
        }
    }
    sort(sorted, census->count);
    uint32_t median = sorted[census->count / 2], high = sorted[census->count * 99 / 100];
    json_t *object = json_pack(
        "{s:o, s:I, s:I, s:I, s:o}", "mean_len", tc_json_number(sum / (double)census->count), "median_len",
        (json_int_t)median, "p99_len", (json_int_t)high, "longest_len", (json_int_t)longest, "histogram",
        histogram(sorted, census->count, longest, census->samples / (double)census->count));
    free(sorted);
    return object;
}
