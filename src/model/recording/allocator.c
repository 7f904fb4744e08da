/* PyTorch's caching allocator (c10/cuda/CUDACachingAllocator.cpp), for one stream and its default settings.
 */
#include "model/recording/parts.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIB = 1 << 20,
    LEAST_BLOCK = 512,        /* kMinBlockSize */
    SMALL_SIZE = MIB,         /* kSmallSize: requests up to it have a pool of their own */
    SMALL_SEGMENT = 2 * MIB,  /* kSmallBuffer */
    LARGE_SEGMENT = 20 * MIB, /* kLargeBuffer, which requests under kMinLargeAlloc share */
    SHARING_SIZE = 10 * MIB,
    LARGE_ROUNDING = 2 * MIB, /* kRoundLarge */
    NONE = -1,
};

/* Looks at free blocks and moves of live ones: under a second's worth, and some hundred 8B steps'. */
static const double MOST_WORK = 5e8;
enum { EVENT_WORK = 40, MOST_BLOCKS = 1 << 22 };

/* A part of a segment, between its neighbours. */
typedef struct {
    int64_t size;
    int before, after;
    int slot; /* among its pool's free blocks; NONE while it is in use */
    bool large;
} block;

typedef struct {
    int *items;
    size_t count, capacity;
} numbers;

typedef struct {
    tc_recorded_run *run;
    tc_recorded_memory *result;
    bool frugal; /* it gives back its cache before it would pass its high mark */
    block *blocks;
    size_t block_count, block_capacity;
    numbers spare, pools[2];
    numbers *live; /* for each allocate event, oldest first */
    double held[TC_FOR_COUNT], allocated, reserved, most_reserved;
    double peaks[TC_MOMENT_COUNT];
    uint64_t census; /* a hash of how many blocks of each kind are live */
    double work;
    bool noted_peak, failed;
} allocator;

static void push(allocator *a, numbers *list, int number) {
    a->failed |= list->count == list->capacity &&
                 !tc_reserve(&list->items, &list->capacity, list->count + 1, sizeof number);
    if (!a->failed) {
        list->items[list->count++] = number;
    }
}

static int64_t round_up(int64_t size, int64_t step) {
    return (size + step - 1) / step * step;
}

static int new_block(allocator *a, block made) {
    if (a->spare.count == 0) {
        a->work += a->block_count >= MOST_BLOCKS ? MOST_WORK : 0;
        a->failed |= !tc_reserve(&a->blocks, &a->block_capacity, a->block_count + 1, sizeof made);
        push(a, &a->spare, (int)a->block_count++);
    }
    if (a->failed) {
        return NONE;
    }
    int number = a->spare.items[--a->spare.count];
    a->blocks[number] = made;
    return number;
}

static void cache(allocator *a, int number) {
    numbers *pool = &a->pools[a->blocks[number].large];
    a->blocks[number].slot = (int)pool->count;
    push(a, pool, number);
}

static void uncache(allocator *a, int number) {
    block *taken = &a->blocks[number];
    numbers *pool = &a->pools[taken->large];
    int last = pool->items[taken->slot] = pool->items[--pool->count];
    a->blocks[last].slot = taken->slot;
    taken->slot = NONE;
}

/* Only a segment that is wholly free can go back to the driver. */
static void release_cache(allocator *a) {
    for (numbers *pool = a->pools; pool < a->pools + 2; pool++) {
        for (size_t i = pool->count; i-- > 0; a->work++) {
            int number = pool->items[i];
            if (a->blocks[number].before == NONE && a->blocks[number].after == NONE) {
                a->reserved -= (double)a->blocks[number].size;
                uncache(a, number);
                push(a, &a->spare, number);
            }
        }
    }
}

static int best_fit(allocator *a, int64_t size, bool large) {
    const numbers *pool = &a->pools[large];
    int best = NONE;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < pool->count && least > size; i++, a->work++) {
        int64_t offered = a->blocks[pool->items[i]].size;
        if (offered >= size && offered < least) {
            best = pool->items[i], least = offered;
        }
    }
    return best;
}

static int new_segment(allocator *a, int64_t size, bool large) {
    int64_t whole = !large                ? SMALL_SEGMENT
                    : size < SHARING_SIZE ? LARGE_SEGMENT
                                          : round_up(size, LARGE_ROUNDING);
    if (a->frugal && a->reserved + (double)whole > a->most_reserved) {
        release_cache(a);
    }
    a->reserved += (double)whole;
    a->most_reserved = fmax(a->most_reserved, a->reserved);
    return new_block(a, (block){whole, NONE, NONE, NONE, large});
}

static int take(allocator *a, int64_t size) {
    bool large = size > SMALL_SIZE;
    int number = best_fit(a, size, large);
    if (number != NONE) {
        uncache(a, number);
    } else if ((number = new_segment(a, size, large)) == NONE) {
        return NONE;
    }
    int64_t rest = a->blocks[number].size - size;
    int after = a->blocks[number].after;
    int split =
        rest > (large ? SMALL_SIZE : 0) ? new_block(a, (block){rest, number, after, NONE, large}) : NONE;
    if (split != NONE) {
        a->blocks[number].size = size;
        a->blocks[number].after = split;
        if (after != NONE) {
            a->blocks[after].before = split;
        }
        cache(a, split);
    }
    return number;
}

/* Takes in the next block of its segment. */
static void absorb(allocator *a, int number) {
    block *first = &a->blocks[number], *second = &a->blocks[first->after];
    push(a, &a->spare, first->after);
    first->size += second->size;
    if ((first->after = second->after) != NONE) {
        a->blocks[first->after].before = number;
    }
}

static void give_back(allocator *a, int number) {
    if (a->failed) {
        return;
    }
    int before = a->blocks[number].before, after = a->blocks[number].after;
    if (after != NONE && a->blocks[after].slot != NONE) {
        uncache(a, after);
        absorb(a, number);
    }
    if (before != NONE && a->blocks[before].slot != NONE) {
        absorb(a, before);
    } else {
        cache(a, number);
    }
}

/* The first replay finds the high points, and the second sees who holds the memory at the peak. */
static void charge(allocator *a, tc_recorded_role role, int64_t size) {
    tc_recorded_memory *result = a->result;
    a->held[role] += (double)size;
    a->allocated += (double)size;
    if (a->frugal) {
        for (int i = 0; !a->noted_peak && a->allocated == result->allocated_bytes && i < a->run->event_count;
             i++) {
            a->run->events[i].live_at_peak = (double)a->live[i].count;
        }
        a->noted_peak |= a->allocated == result->allocated_bytes;
        return;
    }
    result->allocated_bytes = fmax(result->allocated_bytes, a->allocated);
    result->most[role] = fmax(result->most[role], a->held[role]);
}

static uint64_t tally(int event) {
    return tc_hash(TC_HASH_START, &event, sizeof event);
}

static void allocate(allocator *a, int event) {
    a->census += tally(event);
    int64_t size = round_up(a->run->events[event].bytes, LEAST_BLOCK);
    push(a, &a->live[event], take(a, size));
    charge(a, a->run->events[event].role, size);
}

static void release(allocator *a, int event, int place) {
    numbers *live = &a->live[event];
    int64_t at = place < 0 ? (int64_t)live->count + place : place;
    if (at < 0 || at >= (int64_t)live->count) {
        a->work = NAN;
        return;
    }
    a->census -= tally(event);
    give_back(a, live->items[at]);
    size_t later = --live->count - (size_t)at;
    memmove(live->items + at, live->items + at + 1, later * sizeof *live->items);
    a->work += (double)later / 16;
    charge(a, a->run->events[event].role, -round_up(a->run->events[event].bytes, LEAST_BLOCK));
}

/* Its outputs are allocated by now. */
static void run_operator(allocator *a, const tc_recorded_event *event) {
    int64_t scratch = round_up((int64_t)fmin(event->op->scratch_bytes, (double)TC_MAX_COUNT), LEAST_BLOCK);
    if (scratch > 0) {
        give_back(a, take(a, scratch));
    }
    charge(a, TC_FOR_ACTIVATIONS, scratch);
    if (!a->frugal && a->allocated > a->peaks[event->phase]) {
        a->peaks[event->phase] = a->allocated;
        memcpy(a->result->moments[event->phase], a->held, sizeof a->held);
    }
    charge(a, TC_FOR_ACTIVATIONS, -scratch);
}

static void happen(allocator *a, int number) {
    const tc_recorded_event *event = &a->run->events[number];
    a->work += EVENT_WORK;
    if (event->kind == TC_EVENT_ALLOCATE) {
        allocate(a, number);
    } else if (event->kind == TC_EVENT_FREE) {
        release(a, event->allocation, event->place);
    } else {
        run_operator(a, event);
    }
}

static bool goes_on(const allocator *a) {
    return !a->failed && a->work < MOST_WORK;
}

/* A loop that has come back to where it was, as micro-batches do, would only do the same again. */
static void play(allocator *a, const tc_recorded_item *items, int count) {
    for (const tc_recorded_item *item = items; item < items + count && goes_on(a); item += 1 + item->span) {
        if (item->span == 0) {
            happen(a, item->event);
        }
        for (int64_t turn = 0; item->span > 0 && turn < item->count && goes_on(a); turn++) {
            double reserved = a->most_reserved;
            uint64_t census = a->census;
            play(a, item + 1, item->span);
            turn = turn > 0 && a->census == census && a->most_reserved == reserved ? item->count : turn;
        }
    }
}

/* So that the step can be played again, though it may have left other tensors than it found. */
static void restore(allocator *a, const size_t *held) {
    for (int i = 0; i < a->run->event_count; i++) {
        while (a->live[i].count > held[i] && goes_on(a)) {
            release(a, i, -1);
        }
    }
    for (int i = 0; i < a->run->event_count; i++) {
        while (a->live[i].count < held[i] && goes_on(a)) {
            allocate(a, i);
        }
    }
}

/* The second step finds the cache as a steady one does. */
static tc_status replay(allocator *a, tc_recorded_list held, tc_recorded_list events, tc_error *err) {
    size_t kinds = (size_t)a->run->event_count, *counts = calloc(kinds + 1, sizeof *counts);
    a->live = calloc(kinds + 1, sizeof *a->live);
    if (!(a->failed = !counts || !a->live)) {
        play(a, held.items, held.count);
        for (size_t i = 0; i < kinds; i++) {
            counts[i] = a->live[i].count;
        }
        play(a, events.items, events.count);
        restore(a, counts);
        play(a, events.items, events.count);
    }
    for (size_t i = 0; a->live && i < kinds; i++) {
        free(a->live[i].items);
    }
    void *owned[] = {counts, a->live, a->blocks, a->spare.items, a->pools[0].items, a->pools[1].items};
    for (size_t i = 0; i < TC_COUNT_OF(owned); i++) {
        free(owned[i]);
    }
    return a->failed        ? tc_no_memory(err)
           : isnan(a->work) ? tc_bad_input(err, "a step frees memory that it does not hold; record it again")
           : !goes_on(a)
               ? tc_bad_input(err,
                              "a step has too many allocations to replay; record one that accumulates less")
               : TC_OK;
}

tc_status tc_replay_step(tc_recorded_memory *out, tc_recorded_run *run, tc_recorded_list held,
                         tc_recorded_list events, tc_error *err) {
    *out = (tc_recorded_memory){0};
    allocator lavish = {run, out}, frugal = {run, out, true};
    TC_TRY(replay(&lavish, held, events, err));
    TC_TRY(replay(&frugal, held, events, err));
    out->reserved_bytes = lavish.most_reserved;
    out->least_reserved_bytes = fmin(frugal.most_reserved, lavish.most_reserved);
    if (run->expandable_segments) { /* whole pages are unmapped, so only each pool's last is wasted */
        out->least_reserved_bytes =
            fmin(out->least_reserved_bytes, out->allocated_bytes + LARGE_SEGMENT + SMALL_SEGMENT);
        out->reserved_bytes = out->least_reserved_bytes;
    }
    return TC_OK;
}
