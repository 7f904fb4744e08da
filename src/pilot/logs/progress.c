#include "pilot/logs/progress.h"

#include <math.h>
#include <string.h>

#define TICKS_IN_A_LAP 8.0 /* of a coarse clock; shorter laps would be mostly its rounding */
#define SLOW_STEP 3.0      /* times the usual one */
#define COMMON_SHARE 0.15  /* slow samples that are commoner stand for their neighbours too */
#define LEAST_BREAK_S                                                                                        \
    600.0 /* a silent gap this long, and BREAK_LAPS times the usual, is a wait in the queue */
#define BREAK_LAPS 30.0
#define STRAGGLER_S 5.0 /* how late a rank may print */

#define FIGURE(name) (mark->figure[TC_MARK_##name])
#define HAS(name) (!isnan(FIGURE(name)))

static double first_of(double a, double b) {
    return isnan(a) ? b : a;
}

bool tc_progress_init(tc_progress *p) {
    *p = (tc_progress){.by_steps = tc_observed_new(), .by_epochs = tc_observed_new()};
    p->first_step = p->step = p->stride = p->epoch = p->total = p->clock_s = p->work = p->usual_s = NAN;
    p->eta_s = p->stated_step_s = p->first_epoch = p->heading = p->counted_epoch = p->counted_steps = NAN;
    p->steps_per_epoch = p->epochs_planned = p->steps_planned = p->watched_s = NAN;
    p->current = (tc_epoch){NAN, 1, NAN, 0, NAN};
    return p->by_steps && p->by_epochs;
}

void tc_progress_free(tc_progress *p) {
    tc_observed_free(p->by_steps);
    tc_observed_free(p->by_epochs);
    p->by_steps = p->by_epochs = NULL;
}

void tc_pauses_add(tc_pauses *pauses, double at, double seconds) {
    pauses->first_at = pauses->count++ == 0 ? at : pauses->first_at;
    pauses->last_at = at;
    pauses->total_s += seconds;
}

/* One before any progress is part of the set-up. */
static void take_pending_pause(tc_progress *p) {
    double seconds = 0;
    for (size_t i = 0; p->pause_pending && i < TC_MOST_PATTERNS; i++) {
        seconds += p->pending_s[i];
        p->pending_s[i] = 0;
    }
    p->pause_pending = false;
    if (seconds > 0 && (p->lines > 0 || !isnan(p->current.number))) {
        tc_pauses_add(&p->stated, p->steps_run, seconds);
    }
}

static double clock_of(const tc_mark *mark) {
    return first_of(FIGURE(ELAPSED), FIGURE(TIME));
}

static void commit_epoch(tc_progress *p) {
    if (p->current_ended) {
        p->epochs_clocked = p->epochs_clocked || p->current.at_s > p->by_epochs->last_at_s;
        p->restarted = tc_observed_add_epoch(p->by_epochs, p->current) || p->restarted;
    }
}

static void count_steps_of_epoch(tc_progress *p, double number, double steps) {
    double each = (steps - p->counted_steps) / (number - p->counted_epoch);
    if (isnan(p->counted_steps) || !(each > 0)) {
        p->counted_epoch = number;
        p->counted_steps = steps;
        each = number <= 1 && p->current_ended ? steps : NAN;
    }
    p->steps_per_epoch = each > 0 ? round(each) : p->steps_per_epoch;
}

static void take_epoch(tc_progress *p, const tc_mark *mark) {
    tc_epoch *now = &p->current;
    bool begun = HAS(BEGUN_EPOCH);
    double number = floor(first_of(FIGURE(EPOCH), FIGURE(BEGUN_EPOCH))), at_s = clock_of(mark);
    if (isnan(number)) {
        number = isnan(now->seconds) || !isnan(p->heading) ? first_of(now->number, 1) : now->number + 1;
    }
    if (number + 1 == now->number && !p->saw_restart && !(at_s - now->at_s > STRAGGLER_S)) {
        return;
    }
    double span = fmax(1, number - now->number);
    bool fresh = number != now->number, broken = p->saw_restart || number < now->number;
    if (fresh) {
        take_pending_pause(p);
        now->at_s = begun && !broken ? at_s : now->at_s;
        p->current_ended = p->current_ended || (begun && !broken && !isnan(now->number));
        commit_epoch(p);
        if (begun || broken) {
            p->by_epochs->last_at_s = begun ? at_s : NAN;
        }
        *now = (tc_epoch){number, 1, NAN, 0, NAN};
        p->current_ended = false;
        p->saw_restart = p->saw_restart && p->lines > 0 && !broken;
    }
    p->heading = begun ? number : p->heading;
    p->current_ended = p->current_ended || !begun;
    now->at_s = begun ? now->at_s : fmax(now->at_s, at_s);
    now->seconds = first_of(FIGURE(EPOCH_S), first_of(FIGURE(LAP_S) / span, now->seconds));
    /* A clock that counts from the start times the first epoch too. */
    if (!(p->by_epochs->epochs_seen > 0) && number <= 1 && !begun) {
        now->seconds = first_of(now->seconds, FIGURE(ELAPSED));
    }
    if (fresh && (HAS(STEPS_DONE) || (p->lines > 0 && !p->within_epochs))) {
        count_steps_of_epoch(p, number, first_of(FIGURE(STEPS_DONE), p->step));
    }
    now->seconds = first_of(now->seconds, FIGURE(WORK_S) * p->steps_per_epoch);
}

static void flush_lap(tc_progress *p) {
    tc_pace_add(&p->by_steps->steps, p->open.count, p->open.seconds);
    p->open = (tc_lap){0};
}

/* A run that starts again replaces the one before, once it has something to show. */
static void add_lap(tc_progress *p, double count, double seconds) {
    if (!(count > 0 && seconds >= 0 && isfinite(seconds))) {
        return;
    }
    if (p->superseded) {
        tc_observed_restart(p->by_steps);
        p->stated = (tc_pauses){0};
        p->steps_run = p->gaps = p->gaps_s = 0;
        p->superseded = false;
        p->restarted = true;
    }
    p->steps_run += count;
    p->in_epoch = (tc_lap){p->in_epoch.count + count, p->in_epoch.seconds + seconds};
    p->open = (tc_lap){p->open.count + count, p->open.seconds + seconds};
    if (p->open.seconds >= TICKS_IN_A_LAP * p->resolution_s) {
        p->usual_s = p->was_slow ? p->usual_s : p->open.seconds / p->open.count;
        flush_lap(p);
    }
}

/* The time of the one step that was printed stands for the others, unless it held an evaluation. */
static double sampled_seconds(tc_progress *p, double count, double step_s) {
    bool slow = step_s > SLOW_STEP * p->usual_s;
    bool common = p->was_slow || p->slow_lines > fmax(2, COMMON_SHARE * p->lines);
    p->slow_lines += slow;
    p->was_slow = slow && (p->saw_chore || !common);
    return p->was_slow ? step_s + (count - 1) * p->usual_s : count * step_s;
}

static double stated_seconds(tc_progress *p, const tc_mark *mark, double count) {
    double work = FIGURE(WORK) - p->work, left = FIGURE(STEPS) - FIGURE(STEP);
    return HAS(LAP_S)        ? FIGURE(LAP_S)
           : HAS(STEP_S)     ? sampled_seconds(p, count, FIGURE(STEP_S))
           : HAS(AVG_STEP_S) ? count * FIGURE(AVG_STEP_S)
           : HAS(STEP_RATE)  ? count / FIGURE(STEP_RATE)
           : HAS(WORK_S)     ? work * FIGURE(WORK_S)
           : HAS(WORK_RATE)  ? work / FIGURE(WORK_RATE)
           : left > 0        ? count * FIGURE(ETA) / left
                             : NAN;
}

static double epoch_length(const tc_progress *p) {
    return fmax(p->total, p->step + p->from_zero);
}

static double usual_in_epoch(const tc_progress *p) {
    return fmin(p->usual_s, p->in_epoch.seconds / p->in_epoch.count);
}

static void end_epoch(tc_progress *p) {
    tc_observed *observed = p->by_steps;
    double untimed = fmax(0, epoch_length(p) - p->in_epoch.count);
    double seconds = p->in_epoch.count > 0 ? p->in_epoch.seconds + untimed * usual_in_epoch(p) : NAN;
    double number = first_of(p->epoch, fmax(0, observed->last_epoch) + 1);
    tc_pace steps = observed->steps; /* they outlast a restart of the epochs */
    observed->steps = (tc_pace){0};
    p->restarted = tc_observed_add_epoch(observed, (tc_epoch){number, 1, seconds, 0, NAN}) || p->restarted;
    observed->steps = steps;
    observed->steps_per_epoch = epoch_length(p);
}

/* The first line of a run or of an epoch times only what it says itself. */
static void begin_stretch(tc_progress *p, const tc_mark *mark, double step, double in_epoch_s, bool of_run) {
    double done = step + p->from_zero, before = p->steps_run;
    if (!isnan(in_epoch_s)) {
        add_lap(p, done, in_epoch_s);
    } else if (isnan(clock_of(mark)) && !HAS(LAP_S)) {
        add_lap(p, 1, stated_seconds(p, mark, 1));
    }
    if (of_run && p->steps_run == before && p->by_steps->steps.count == 0) {
        tc_pace_add(&p->by_steps->steps, 1, NAN);
    }
}

static void turn_epoch(tc_progress *p, double step, double clock_s) {
    double unseen = epoch_length(p) - p->step + step;
    double gap_s = clock_s - p->clock_s - unseen * usual_in_epoch(p);
    if (clock_s >= p->clock_s && !isnan(gap_s) && !p->saw_restart) {
        p->gaps++;
        p->gaps_s += gap_s;
    }
    p->within_epochs = true;
    end_epoch(p);
    p->in_epoch = (tc_lap){0};
}

/* Beside a step that runs on, an epoch's number tells how many steps it has. */
static void note_turn(tc_progress *p, double step, double epoch) {
    if (p->turns == 0) {
        p->first_turn_step = step;
    }
    p->turns += floor(epoch) - floor(p->epoch);
    p->turn_steps[0] = p->step;
    p->turn_steps[1] = step;
}

static void advance(tc_progress *p, const tc_mark *mark, double count, double clock_s) {
    double seconds = isnan(clock_s) ? stated_seconds(p, mark, count) : clock_s - p->clock_s;
    bool waited = !isnan(clock_s) && !p->saw_chore && seconds > LEAST_BREAK_S &&
                  seconds > BREAK_LAPS * count * p->usual_s;
    p->break_s = waited ? fmax(p->break_s, seconds) : p->break_s;
    p->stride = p->lines < 3 ? count : fmax(p->stride, count);
    if (!waited && !(p->saw_restart && !(seconds < SLOW_STEP * count * p->usual_s))) {
        add_lap(p, count, seconds);
    }
}

static void take_step(tc_progress *p, const tc_mark *mark) {
    double step = first_of(FIGURE(BATCH), first_of(FIGURE(STEP), fmax(0, p->step) + 1));
    double epoch = first_of(FIGURE(EPOCH), p->heading), wall_s = clock_of(mark);
    /* A bar goes from 0 to its total, and an index stops one short. */
    p->reached_total = p->reached_total || step == FIGURE(BATCHES);
    p->from_zero = (p->from_zero || step == 0) && !p->reached_total;
    p->within_epochs = p->within_epochs || HAS(BATCH);
    double in_epoch_s = first_of(FIGURE(EPOCH_ELAPSED), FIGURE(RUNNING_STEP_S) * (step + p->from_zero));
    in_epoch_s = isnan(wall_s) ? in_epoch_s : NAN;
    double clock_s = first_of(wall_s, in_epoch_s);
    bool later_epoch = epoch > p->epoch, unnumbered = isnan(epoch) && p->within_epochs;
    bool turns = later_epoch ? p->within_epochs || step < p->step
                             : unnumbered && step < p->step / 2 && !p->saw_restart;
    bool behind = !turns && (step <= p->step || epoch < p->epoch);
    bool repeats = step == p->step && !(epoch < p->epoch);
    bool straggles = isnan(wall_s)
                         ? p->step - step <= p->stride && step > p->first_step
                         : wall_s - p->clock_s < STRAGGLER_S && !(HAS(ELAPSED) && step <= p->first_step);
    if (behind && (repeats || straggles) && !p->saw_restart) {
        return;
    }
    take_pending_pause(p);
    p->resolution_s = isnan(clock_s) || HAS(RUNNING_STEP_S) ? 0 : mark->resolution_s;
    p->clocked = !isnan(wall_s);
    /* Trailing zeros may be left out, so the finest line tells. */
    double rounding_s = p->clocked ? 0 : mark->rounding_s / (HAS(LAP_S) ? fmax(1, p->stride) : 1);
    p->rounding_s = p->lines == 0 ? rounding_s : fmin(p->rounding_s, rounding_s);
    if (p->lines == 0 || behind) {
        p->superseded = behind && step <= p->first_step && !(epoch > p->first_epoch);
        p->open = p->in_epoch = (tc_lap){0};
        p->first_step = fmin(p->first_step, step);
        p->first_epoch = fmin(p->first_epoch, epoch);
        p->turns = 0;
        if (p->lines == 0 || p->superseded) {
            begin_stretch(p, mark, step, in_epoch_s, true);
        }
    } else if (turns) {
        turn_epoch(p, step, wall_s);
        begin_stretch(p, mark, step, in_epoch_s, false);
    } else {
        advance(p, mark, step - p->step, clock_s);
        if (floor(epoch) > floor(p->epoch)) {
            note_turn(p, step, epoch);
        }
    }
    p->chores += p->saw_chore && p->lines > 0;
    p->lines++;
    p->step = step, p->epoch = epoch, p->clock_s = clock_s, p->work = FIGURE(WORK), p->eta_s = FIGURE(ETA);
    p->total = first_of(FIGURE(BATCHES), first_of(FIGURE(STEPS), p->total));
    p->stated_step_s = first_of(FIGURE(STEP_S), FIGURE(AVG_STEP_S));
    p->saw_chore = p->saw_restart = false;
}

void tc_progress_add(tc_progress *p, const tc_mark *mark) {
    bool steps = HAS(STEP) || HAS(BATCH) || HAS(STEP_S);
    bool epochs = HAS(EPOCH_S) || HAS(BEGUN_EPOCH) || (HAS(EPOCH) && !steps);
    if (epochs) {
        take_epoch(p, mark);
    }
    if (steps) {
        take_step(p, mark);
    } else {
        p->steps_planned = first_of(FIGURE(STEPS), p->steps_planned);
    }
    if (HAS(PAUSE_S)) {
        double batches = first_of(FIGURE(PAUSE_STEPS), first_of(FIGURE(PAUSE_LAST) + 1, 1));
        p->pending_s[mark->pattern] = FIGURE(PAUSE_S) * batches;
        p->pause_pending = p->saw_chore = true;
    }
    p->epochs_planned = first_of(FIGURE(EPOCHS), p->epochs_planned);
    p->watched_s = steps || epochs ? mark->watched_s : p->watched_s;
}

void tc_progress_close(tc_progress *p) {
    take_pending_pause(p);
    commit_epoch(p);
    tc_pace *steps = &p->by_steps->steps;
    if (steps->count > 1) {
        steps->laps[steps->count - 1].count += p->open.count;
        steps->laps[steps->count - 1].seconds += p->open.seconds;
    } else {
        flush_lap(p);
    }
    if (!p->within_epochs || p->lines == 0) {
        return;
    }
    double length = first_of(p->total, p->by_steps->steps_per_epoch);
    if (p->step + p->from_zero + fmax(1, p->stride) > length) {
        end_epoch(p);
    } else if (p->in_epoch.seconds > 0) {
        p->by_steps->unfinished = p->in_epoch;
    }
    p->by_steps->steps_per_epoch = fmax(length, p->by_steps->steps_per_epoch);
}
