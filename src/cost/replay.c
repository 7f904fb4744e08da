#include "cost/replay.h"

#include <math.h>

double tc_replay_repeats(const tc_replay *replay, const tc_run_of *run) {
    bool piles_up = run->pass == TC_FORWARD && run->section <= TC_BODY &&
                    !replay->step->phases.items[run->phase].resident;
    return run->repeat * replay->stage->share[run->section] * (piles_up ? replay->stage->in_flight : 1);
}

/* Each repeat of a run adds the same, so the peak is in its first or its last. */
tc_moment tc_replay_peak(const tc_replay *replay, double *phase_bytes) {
    const tc_step *step = replay->step;
    tc_moment peak = {0};
    double lasting = 0, passing = 0;
    for (size_t r = 0; r < step->memory_runs.count; r++) {
        const tc_run_of *run = &step->memory_runs.items[r];
        double repeats = tc_replay_repeats(replay, run), net = 0, net_lasting = 0, most = -INFINITY;
        size_t most_at = run->first;
        passing = r > 0 && run[-1].phase != run->phase ? 0 : passing;
        if (repeats <= 0 || run->count == 0) {
            continue;
        }
        for (size_t i = run->first; i < run->first + run->count; i++) {
            const tc_allocation *a = &step->allocations.items[i];
            double bytes = tc_allocation_bytes(a, replay->batch) * replay->weight[a->holds];
            if (net + bytes > most) {
                most = net + bytes;
                most_at = i;
            }
            bytes = a->brief ? 0 : bytes;
            net += bytes;
            net_lasting += tc_lasts(a->holds) ? bytes : 0;
        }
        double before = net > 0 ? repeats - 1 : 0, bytes = lasting + passing + before * net + most;
        peak = bytes > peak.bytes ? (tc_moment){bytes, r, most_at, before} : peak;
        if (phase_bytes) {
            phase_bytes[run->phase] = fmax(phase_bytes[run->phase], bytes);
        }
        lasting += repeats * net_lasting;
        passing += repeats * (net - net_lasting);
    }
    return peak;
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
