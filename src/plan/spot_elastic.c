/* A cluster whose workers come and go one by one, while the rest train on. */
#include "plan/spot_run.h"

#include <stdlib.h>

typedef struct {
    double *granted_s; /* when each worker got its machine, or will; it works a restart later */
    size_t count;
    double change_s; /* when the supply next changes */
    double revocations;
} fleet;

/* A trace says how many machines there are; the newest go first. */
static void follow_trace(fleet *f, tc_supply *supply, double now_s) {
    const tc_spot_trace *trace = supply->trace;
    while (supply->lap_s + trace->steps[supply->index + 1].time_s <= now_s) {
        if (++supply->index + 1 == trace->step_count) {
            supply->index = 0;
            supply->lap_s += trace->length_s;
        }
    }
    for (size_t i = 0; i < f->count; i++) {
        bool there = i < trace->steps[supply->index].instances;
        f->revocations += !there && isfinite(f->granted_s[i]);
        f->granted_s[i] = there ? fmin(f->granted_s[i], now_s) : INFINITY;
    }
    f->change_s = supply->lap_s + trace->steps[supply->index + 1].time_s;
}

/* Bursts come as often as the whole group is interrupted, and each takes so many workers that one machine's
 * rate of loss is kept. Those that go together come back together. */
static void suffer_burst(fleet *f, tc_supply *supply, double now_s) {
    double mean_size = pow(f->count, 1 - supply->zone->burst_exponent);
    double chance = f->count > 1 ? (mean_size - 1) / (f->count - 1) : 0;
    double back_s = now_s + tc_mixture_draw(&supply->zone->wait, &supply->random);
    size_t first = (size_t)tc_random_between(&supply->random, 0, (int64_t)f->count - 1);
    for (size_t i = 0; i < f->count; i++) {
        if ((i == first || tc_random_uniform(&supply->random) < chance) && f->granted_s[i] <= now_s) {
            f->granted_s[i] = back_s;
            f->revocations++;
        }
    }
    f->change_s = now_s + tc_mixture_draw(&supply->life, &supply->random);
}

typedef struct {
    size_t held, working;
    double until_s;
} census;

static census count_workers(const fleet *f, double restart_s, double now_s) {
    census now = {.until_s = f->change_s};
    for (size_t i = 0; i < f->count; i++) {
        double granted_s = f->granted_s[i], ready_s = granted_s + restart_s;
        now.held += granted_s <= now_s;
        now.working += ready_s <= now_s;
        now.until_s = fmin(now.until_s, granted_s > now_s ? granted_s : ready_s > now_s ? ready_s : INFINITY);
    }
    return now;
}

static void run(tc_spot_result *out, fleet *f, const tc_spot_job *job, const tc_elastic *elastic,
                tc_supply *supply) {
    double now_s = 0, left_s = job->work_s, paused_until_s = 0, moved_at_s = 0;
    size_t was_working = 0;
    while (left_s > 0) {
        if (++supply->events >= supply->most_events ||
            (supply->trace && now_s - moved_at_s > 2 * supply->trace->length_s + job->restart_s)) {
            now_s = INFINITY;
            break;
        }
        if (f->change_s <= now_s) {
            (supply->trace ? follow_trace : suffer_burst)(f, supply, now_s);
        }
        census now = count_workers(f, job->restart_s, now_s);
        if (now.working != was_working && was_working > 0) {
            paused_until_s = now_s + elastic->pause_s;
        }
        was_working = now.working;
        bool paused = paused_until_s > now_s;
        double speed = paused ? 0 : elastic->speed[now.working];
        double until_s = paused ? fmin(now.until_s, paused_until_s) : now.until_s;
        double work_s = fmin(left_s, speed * (until_s - now_s));
        until_s = work_s == left_s ? now_s + left_s / speed : until_s;
        double length_s = until_s - now_s, waiting_s = fmax(0, 1 - elastic->speed[now.held]) * length_s;
        out->spot_s += length_s * now.held / f->count;
        out->part_s[TC_SPENT_SPOT_WORK] += work_s;
        out->part_s[TC_SPENT_WAITING] += waiting_s;
        out->part_s[TC_SPENT_RESTARTS] += fmax(0, length_s - work_s - waiting_s);
        left_s -= work_s;
        now_s = until_s;
        moved_at_s = work_s > 0 ? now_s : moved_at_s;
    }
    out->total_s = now_s;
    out->revocations = f->revocations;
}

tc_status tc_spot_run_elastic(tc_spot_result *out, const tc_spot_job *job, const tc_elastic *elastic,
                              tc_supply *supply, tc_error *err) {
    fleet f = {.count = (size_t)job->machines, .change_s = supply->trace ? 0 : supply->window.end_s};
    f.granted_s = calloc(f.count, sizeof *f.granted_s);
    if (!f.granted_s) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; supply->trace && i < f.count; i++) {
        f.granted_s[i] = INFINITY;
    }
    supply->index = 0; /* here it counts steps, not windows */
    *out = (tc_spot_result){0};
    run(out, &f, job, elastic, supply);
    free(f.granted_s);
    return TC_OK;
}
