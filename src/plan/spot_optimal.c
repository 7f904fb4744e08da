/* The cheapest schedule for a supply that is known in advance.
 *
 * A schedule takes some spot windows whole, and between them either idles or makes one start on demand, which
 * can be cut to any length. Its cost follows from its spot work and its starts, and it meets the deadline if
 * the time that it wastes fits in the slack. So we carry, from window to window, the schedules that no other
 * beats in both waste and saving. */
#include "plan/spot_run.h"

#include <stdlib.h>

/* A longer front is thinned, after which the schedule still meets the deadline but may cost a little more. */
enum { LONGEST_FRONT = 256 };

#define ROUNDING_S 1e-7

typedef struct {
    double wasted_s; /* idle, starting or saving */
    double saving;   /* against doing all the work on demand, in seconds of on-demand machines */
    double spot_work_s, spot_starts, on_demand_starts;
    double spot_end_s;    /* of its last window */
    double last_wasted_s; /* the waste up to its last start, if that was on demand; else negative */
} schedule;

/* Sorted by waste, and so by saving. */
typedef struct {
    schedule items[2 * LONGEST_FRONT];
    size_t count;
} front;

typedef struct {
    double start_s; /* the cost in time of a start and of the checkpoint that ends it */
    double slack_s, price_ratio;
    front off, on; /* the schedules that have no on-demand machines now, and those that have */
    front taken, merged;
} search;

static void keep(front *to, const schedule *item, double slack_s) {
    const schedule *last = to->count > 0 ? &to->items[to->count - 1] : NULL;
    if (item->wasted_s <= slack_s && (!last || item->saving > last->saving + ROUNDING_S)) {
        to->count -= last && item->wasted_s < last->wasted_s + ROUNDING_S;
        to->items[to->count++] = *item;
    }
}

/* `to` may be one of the others. */
static void merge(search *s, front *to, const front *a, const front *b) {
    front *all = &s->merged;
    all->count = 0;
    for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
        bool first = j == b->count || (i < a->count && a->items[i].wasted_s <= b->items[j].wasted_s);
        keep(all, first ? &a->items[i++] : &b->items[j++], s->slack_s);
    }
    to->count = all->count < LONGEST_FRONT ? all->count : LONGEST_FRONT;
    for (size_t i = 0; i < to->count; i++) {
        to->items[i] =
            all->items[all->count > LONGEST_FRONT ? i * (all->count - 1) / (LONGEST_FRONT - 1) : i];
    }
}

static void idle(search *s, double length_s) {
    for (size_t i = 0; i < s->off.count; i++) {
        s->off.items[i].wasted_s += length_s;
    }
}

static void cross_gap(search *s, double length_s) {
    s->taken.count = s->off.count;
    for (size_t i = 0; i < s->off.count; i++) {
        schedule *item = &s->taken.items[i];
        *item = s->off.items[i];
        item->last_wasted_s = item->wasted_s += s->start_s;
        item->saving -= s->start_s;
        item->on_demand_starts++;
    }
    merge(s, &s->on, &s->on, &s->taken);
    idle(s, length_s);
}

static void take_window(schedule *item, const search *s, tc_spot_window window) {
    double work_s = window.end_s - window.start_s - s->start_s;
    item->wasted_s += s->start_s;
    item->saving += (1 - s->price_ratio) * work_s - s->price_ratio * s->start_s;
    item->spot_work_s += work_s;
    item->spot_starts++;
    item->spot_end_s = fmax(item->spot_end_s, window.end_s);
    item->last_wasted_s = -1;
}

static void cross_window(search *s, tc_spot_window window) {
    merge(s, &s->taken, &s->off, &s->on);
    for (size_t i = 0; i < s->taken.count; i++) {
        take_window(&s->taken.items[i], s, window);
    }
    idle(s, window.end_s - window.start_s);
    merge(s, &s->off, &s->off, &s->taken);
}

/* The last machines need write no checkpoint. */
static tc_spot_result describe(const schedule *item, const tc_spot_job *job) {
    double start_s = job->restart_s + job->checkpoint_s, spot_work_s = fmin(item->spot_work_s, job->work_s);
    double on_demand_work_s = item->on_demand_starts > 0 ? job->work_s - spot_work_s : 0;
    double starts = item->spot_starts + item->on_demand_starts;
    double end_s = fmax(item->spot_end_s, item->last_wasted_s >= 0 ? job->work_s + item->last_wasted_s : 0);
    bool ends_on_spot = end_s == item->spot_end_s;
    return (tc_spot_result){.total_s = end_s - job->checkpoint_s,
                            .part_s = {[TC_SPENT_SPOT_WORK] = spot_work_s,
                                       [TC_SPENT_ON_DEMAND_WORK] = on_demand_work_s,
                                       [TC_SPENT_CHECKPOINTS] = (starts - 1) * job->checkpoint_s,
                                       [TC_SPENT_RESTARTS] = starts * job->restart_s,
                                       [TC_SPENT_WAITING] = fmax(0, end_s - job->work_s - starts * start_s)},
                            .spot_s =
                                spot_work_s + item->spot_starts * start_s - ends_on_spot * job->checkpoint_s,
                            .on_demand_s = on_demand_work_s + item->on_demand_starts * start_s -
                                           !ends_on_spot * job->checkpoint_s,
                            .revocations = item->spot_starts - ends_on_spot};
}

static void offer(tc_spot_result *best, const schedule *item, const tc_spot_job *job, double price_ratio) {
    tc_spot_result outcome = describe(item, job);
    if (outcome.on_demand_s + price_ratio * outcome.spot_s < best->on_demand_s + price_ratio * best->spot_s) {
        *best = outcome;
    }
}

static int longest_first(const void *a, const void *b) {
    const tc_spot_window *left = a, *right = b;
    double longer = (right->end_s - right->start_s) - (left->end_s - left->start_s);
    double later = longer != 0 ? longer : left->start_s - right->start_s;
    return (later > 0) - (later < 0);
}

/* If the windows hold all the work, the longest ones need the fewest starts. Reorders them. */
static void offer_spot_alone(tc_spot_result *best, const search *s, const tc_spot_job *job,
                             tc_spot_window *windows, size_t count) {
    schedule item = {0};
    qsort(windows, count, sizeof *windows, longest_first);
    for (size_t i = 0; i < count; i++) {
        double enough_s = windows[i].start_s + s->start_s + job->work_s - item.spot_work_s;
        take_window(&item, s, (tc_spot_window){windows[i].start_s, fmin(windows[i].end_s, enough_s)});
        if (enough_s <= windows[i].end_s) {
            offer(best, &item, job, s->price_ratio);
            return;
        }
    }
}

tc_status tc_spot_run_optimal(tc_spot_result *out, const tc_spot_job *job, double deadline_s,
                              double price_ratio, tc_supply *supply, tc_error *err) {
    *out = tc_spot_run(job, TC_POLICY_ON_DEMAND, deadline_s, supply);
    search *s = malloc(sizeof *s);
    if (!s) {
        return tc_no_memory(err);
    }
    double horizon_s = deadline_s + job->checkpoint_s, now_s = 0;
    s->start_s = job->restart_s + job->checkpoint_s;
    s->slack_s = horizon_s - job->work_s;
    s->price_ratio = price_ratio;
    s->off.items[0] = (schedule){.last_wasted_s = -1};
    s->off.count = 1;
    s->on.count = 0;
    tc_spot_window *windows = NULL, window;
    size_t count = 0, capacity = 0;
    tc_status status = TC_OK;
    for (double seen_s = 0; seen_s < horizon_s && status == TC_OK; seen_s = window.end_s) {
        window = tc_supply_window(supply, seen_s);
        window = (tc_spot_window){fmax(0, window.start_s), fmin(window.end_s, horizon_s)};
        if (window.end_s - window.start_s <= s->start_s) {
            continue;
        }
        if (!tc_reserve(&windows, &capacity, count + 1, sizeof window)) {
            status = tc_no_memory(err);
            break;
        }
        windows[count++] = window;
        cross_gap(s, window.start_s - now_s);
        cross_window(s, window);
        now_s = window.end_s;
    }
    cross_gap(s, horizon_s - now_s);
    merge(s, &s->taken, &s->off, &s->on);
    for (const schedule *item = s->taken.items; item < s->taken.items + s->taken.count; item++) {
        if (item->spot_work_s < job->work_s) {
            offer(out, item, job, price_ratio);
        }
    }
    if (count > 0) {
        offer_spot_alone(out, s, job, windows, count);
    }
    free(windows);
    free(s);
    return status;
}
