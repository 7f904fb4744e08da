#include "cost/replay.h"

#include <math.h>
#include <string.h>

static double repeats_on(const tc_step *step, const tc_stage *stage, const tc_run_of *run) {
    bool piles_up =
        run->pass == TC_FORWARD && run->section <= TC_BODY && !step->phases.items[run->phase].resident;
    return run->repeat * stage->share[run->section] * (piles_up ? stage->in_flight : 1);
}

double tc_replay_repeats(const tc_replay *replay, const tc_run_of *run) {
    return repeats_on(replay->step, replay->stage, run);
}

/* Two weightings go through the allocations together, for the price of one. */
typedef double pair __attribute__((vector_size(2 * sizeof(double))));

/* One repeat of a run, which is the same on every stage. */
typedef struct {
    pair net, net_lasting, most;
    size_t most_at; /* under the first weighting */
} run_sums;

typedef struct {
    double lasting, passing;
} held;

static run_sums sum_run(const tc_replay *replay, const tc_run_of *run, const pair *weights) {
    run_sums sums = {.most = {-INFINITY, -INFINITY}, .most_at = run->first};
    for (size_t i = run->first; i < run->first + run->count; i++) {
        const tc_allocation *a = &replay->step->allocations.items[i];
        pair bytes = tc_allocation_bytes(a, replay->batch) * weights[a->holds], level = sums.net + bytes;
        sums.most_at = level[0] > sums.most[0] ? i : sums.most_at;
        sums.most = (pair){level[0] > sums.most[0] ? level[0] : sums.most[0],
                           level[1] > sums.most[1] ? level[1] : sums.most[1]};
        if (!a->brief) {
            sums.net = level;
            if (tc_lasts(a->holds)) {
                sums.net_lasting += bytes;
            }
        }
    }
    return sums;
}

/* Each repeat of a run adds the same, so its peak is in the first or the last. */
static tc_moment go_through(held *so_far, const run_sums *sums, int weighting, double repeats, size_t run) {
    double net = sums->net[weighting], before = net > 0 ? repeats - 1 : 0;
    tc_moment peak = {so_far->lasting + so_far->passing + before * net + sums->most[weighting], run,
                      sums->most_at, before};
    so_far->lasting += repeats * sums->net_lasting[weighting];
    so_far->passing += repeats * (net - sums->net_lasting[weighting]);
    return peak;
}

static void find_peaks(tc_stage_peak *out, int stages, const tc_replay *first, const double *other_weight,
                       double *phase_bytes) {
    const tc_step *step = first->step;
    pair weights[TC_HOLDS_KIND_COUNT];
    for (int i = 0; i < TC_HOLDS_KIND_COUNT; i++) {
        weights[i] = (pair){first->weight[i], other_weight[i]};
    }
    held so_far[TC_MOST_STAGES][2] = {0};
    memset(out, 0, (size_t)stages * sizeof *out);
    for (size_t r = 0; r < step->memory_runs.count; r++) {
        const tc_run_of *run = &step->memory_runs.items[r];
        run_sums sums = sum_run(first, run, weights);
        for (int stage = 0; stage < stages; stage++) {
            held *both = so_far[stage];
            if (r > 0 && run[-1].phase != run->phase) {
                both[0].passing = both[1].passing = 0;
            }
            double repeats = run->count > 0 ? repeats_on(step, first->stage + stage, run) : 0;
            if (repeats <= 0) {
                continue;
            }
            tc_moment peak = go_through(&both[0], &sums, 0, repeats, r);
            double other = go_through(&both[1], &sums, 1, repeats, r).bytes;
            if (peak.bytes > out[stage].moment.bytes) {
                out[stage].moment = peak;
            }
            out[stage].other_bytes = other > out[stage].other_bytes ? other : out[stage].other_bytes;
            if (phase_bytes) {
                phase_bytes[run->phase] = fmax(phase_bytes[run->phase], peak.bytes);
            }
        }
    }
}

tc_moment tc_replay_peak(const tc_replay *replay, double *phase_bytes) {
    tc_stage_peak peak;
    find_peaks(&peak, 1, replay, replay->weight, phase_bytes);
    return peak.moment;
}

void tc_replay_stages(tc_stage_peak out[TC_MOST_STAGES], const tc_replay *first, const double *other_weight) {
    find_peaks(out, first->step->stage_count, first, other_weight, NULL);
}

void tc_replay_to(const tc_replay *replay, const tc_moment *moment, tc_holding_visitor *visit, void *user) {
    const tc_step *step = replay->step;
    for (size_t r = 0; r <= moment->run && r < step->memory_runs.count; r++) {
        const tc_run_of *run = &step->memory_runs.items[r];
        double repeats = r == moment->run ? moment->before : tc_replay_repeats(replay, run);
        bool present = run->phase == step->memory_runs.items[moment->run].phase;
        for (size_t i = run->first; i < run->first + run->count; i++) {
            const tc_allocation *a = &step->allocations.items[i];
            double times = a->brief ? i == moment->at : repeats + (r == moment->run && i <= moment->at);
            if (times != 0 && (present || tc_lasts(a->holds))) {
                visit(a, times * tc_allocation_bytes(a, replay->batch), user);
            }
        }
    }
}
