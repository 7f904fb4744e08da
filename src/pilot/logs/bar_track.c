#include "pilot/logs/bar_track.h"

#include <math.h>

#define LAP_S 10.0 /* the bar's clock shows whole seconds, so shorter laps would be mostly noise */

static void read_postfix(tc_bar_track *track, double epoch, double step) {
    tc_scores_read(&track->observed->scores, tc_text_string(&track->postfix), track->pass.cut, epoch, step);
}

/* A resumed run draws 0, and then the steps that it skipped together with its first real one. */
static bool skipped_ahead(const tc_bar_pass *pass) {
    double first_rate = pass->jump / pass->jump_s;
    double later_rate = (pass->done - pass->jump) / fmax(0.1, pass->seconds - pass->jump_s);
    return pass->start == 0 && pass->next_jump > 0 && pass->jump >= 3 * pass->next_jump &&
           first_rate > (pass->jump_s > 0.2 ? 1.25 : 20) * later_rate;
}

/* Within an epoch the first drawing may also come late, so only a leap far beyond the later rate counts. */
static double steps_run(const tc_bar_pass *pass) {
    bool leapt = skipped_ahead(pass) && pass->jump * (pass->seconds - pass->jump_s) >
                                            3 * (pass->done - pass->jump) * (pass->jump_s + pass->rounding_s);
    return pass->done - (leapt ? pass->jump - 1 : pass->start);
}

/* A bar with leave=False is wiped just before it is full. */
static void end_pass(tc_bar_track *track, bool another_follows) {
    tc_bar_pass *pass = &track->pass;
    tc_observed *observed = track->observed;
    double total = isnan(track->total) && another_follows ? pass->done : track->total;
    double whole_s = pass->seconds * total / steps_run(pass);
    bool nearly = pass->done >= total / 2 && whole_s * (1 - pass->done / total) <= fmax(2, 0.1 * whole_s);
    if (pass->done > 0 && (pass->done >= total || (another_follows && nearly))) {
        double number = isnan(pass->epoch) ? fmax(0, observed->last_epoch) + 1 : pass->epoch;
        tc_epoch epoch = {number, track->base, whole_s, pass->rounding_s, pass->at_s};
        track->restarted = tc_observed_add_epoch(observed, epoch) || track->restarted;
        observed->steps_per_epoch = total;
        track->passes_s += pass->seconds;
        read_postfix(track, number, NAN);
    } else if (pass->done > pass->start && pass->seconds > 0) {
        observed->unfinished = (tc_lap){steps_run(pass), pass->seconds};
    }
}

/* A first drawing that is far along tells by its rate how many of its steps the clock has seen. */
static double steps_before(const tc_drawn_bar *bar) {
    if (isnan(bar->each_s)) {
        return bar->elapsed_s == 0 ? bar->done : 0;
    }
    bool resumed = bar->elapsed_s > 2 && bar->done * bar->each_s > 2 * (bar->elapsed_s + 1);
    return resumed ? fmin(bar->done - 1, round(bar->done - (bar->elapsed_s + 0.5) / bar->each_s)) : 0;
}

static void begin_pass(tc_bar_track *track, const tc_drawn_bar *bar, double epoch) {
    bool runs_on =
        track->pass.elapsed_s >= 2 && bar->elapsed_s >= track->pass.elapsed_s && bar->done < track->total / 4;
    double start = runs_on ? 0 : steps_before(bar), offset_s = runs_on ? track->pass.elapsed_s : 0;
    track->pass = (tc_bar_pass){epoch, start, start, .lap_done = start, .offset_s = offset_s};
    tc_pace_free(&track->observed->steps);
}

static double pass_seconds(const tc_bar_pass *pass, const tc_drawn_bar *bar, double *rounding_s) {
    *rounding_s = 1;
    return pass->offset_s > 0 ? fmax(0, bar->elapsed_s - pass->offset_s)
                              : tc_bar_seconds(bar, bar->done - pass->start, rounding_s);
}

static bool is_new_pass(const tc_bar_track *track, const tc_drawn_bar *bar, double epoch) {
    const tc_bar_pass *pass = &track->pass;
    bool renumbered = epoch > pass->epoch || epoch < pass->epoch;
    if (bar->done < pass->done) {
        return renumbered || (bar->done <= pass->done / 2 &&
                              (bar->elapsed_s <= pass->elapsed_s || pass->done >= track->total));
    }
    if (pass->done >= track->total) {
        return renumbered || (!track->animated && isnan(epoch));
    }
    return renumbered && bar->done == pass->done && pass->done == 0;
}

static void add_lap(tc_bar_track *track) {
    tc_bar_pass *pass = &track->pass;
    tc_pace_add(&track->observed->steps, pass->done - pass->lap_done, fmax(0, pass->seconds - pass->lap_s));
    pass->lap_done = pass->done;
    pass->lap_s = pass->seconds;
}

static void advance(tc_bar_track *track, const tc_drawn_bar *bar, double seconds) {
    tc_bar_pass *pass = &track->pass;
    double gain = bar->done - pass->done;
    pass->done = bar->done;
    pass->seconds = seconds;
    if (gain <= 0) {
        return;
    }
    bool first = pass->jump == 0;
    if (first) {
        pass->jump = gain;
        pass->jump_s = seconds;
    } else if (pass->next_jump == 0) {
        pass->next_jump = gain;
    }
    if (first || track->counts_epochs || seconds - pass->lap_s >= LAP_S) {
        add_lap(track);
    }
}

void tc_bar_track_add(tc_bar_track *track, const tc_drawn_bar *bar, double epoch, double at_s) {
    tc_bar_pass *pass = &track->pass;
    if (!track->observed) {
        if (!(track->observed = tc_observed_new())) {
            return;
        }
        track->numbered = !isnan(epoch);
        begin_pass(track, bar, epoch);
    }
    double rounding_s, seconds = pass_seconds(pass, bar, &rounding_s);
    if (epoch + 1 == pass->epoch && pass->done < track->total / 2 && bar->done > track->total / 2) {
        return; /* another rank is still ending the last epoch */
    }
    if (is_new_pass(track, bar, epoch)) {
        end_pass(track, true);
        begin_pass(track, bar, epoch);
        seconds = pass_seconds(pass, bar, &rounding_s);
    } else if (bar->done < pass->done) {
        return;
    } else if (epoch > pass->epoch) {
        /* The label moves on while the bar goes on filling. */
        track->numbered = false;
        track->counts_epochs = fabs(epoch - bar->done) <= 1;
        pass->epoch = epoch;
    }
    track->animated = track->animated || !(bar->done >= track->total);
    advance(track, bar, seconds);
    pass->elapsed_s = bar->elapsed_s;
    pass->rounding_s = rounding_s;
    pass->at_s = at_s;
    pass->cut = bar->cut;
    tc_text_clear(&track->postfix);
    tc_text_append(&track->postfix, bar->postfix, bar->postfix_length);
    if (track->counts_epochs && bar->done > 0) {
        read_postfix(track, bar->done, NAN);
    }
}

double tc_bar_track_seconds(const tc_bar_track *track) {
    return track->passes_s + track->pass.seconds;
}

double tc_bar_track_passes(const tc_bar_track *track) {
    return fmax(0, track->observed->epochs_seen) + (track->pass.done > 0);
}

/* Where only full bars are kept, a clock that runs on shows as 60, 120 and 180 s. */
static void undo_running_clock(tc_bar_track *track) {
    tc_pace *epochs = &track->observed->epochs;
    tc_lap *laps = epochs->laps;
    bool runs_on =
        epochs->count >= 3 && !track->animated && !epochs->joined && isnan(track->observed->last_at_s);
    for (size_t i = 1; runs_on && i < epochs->count; i++) {
        double gain_s = laps[i].seconds - laps[i - 1].seconds, second_s = laps[1].seconds - laps[0].seconds;
        runs_on = gain_s > laps[0].seconds / 2 && fabs(gain_s - second_s) <= second_s / 4;
    }
    for (size_t i = epochs->count; runs_on && --i > 0;) {
        laps[i].seconds -= laps[i - 1].seconds;
    }
}

void tc_bar_track_as_passes(tc_bar_track *track) {
    track->read_as_passes = true;
    end_pass(track, false);
    undo_running_clock(track);
    track->observed->on_one_clock = track->observed->epochs_seen > 1 && !isnan(track->observed->last_at_s);
    tc_pace_free(&track->observed->steps);
    track->observed->epochs_seen = fmax(0, track->observed->epochs_seen);
    track->observed->steps_per_epoch = isnan(track->total) ? track->observed->steps_per_epoch : track->total;
}

/* What is left over joins the last lap, unless that is the first. */
static void close_laps(tc_bar_track *track) {
    tc_pace *steps = &track->observed->steps;
    const tc_bar_pass *pass = &track->pass;
    if (steps->count > 1) {
        steps->laps[steps->count - 1].count += pass->done - pass->lap_done;
        steps->laps[steps->count - 1].seconds += fmax(0, pass->seconds - pass->lap_s);
    } else {
        add_lap(track);
    }
    steps->rounding_s = pass->rounding_s / fmax(1, pass->done - pass->start - pass->jump);
}

static tc_pace take_laps(tc_bar_track *track) {
    close_laps(track);
    tc_pace laps = track->observed->steps;
    track->observed->steps = (tc_pace){0};
    return laps;
}

void tc_bar_track_as_steps(tc_bar_track *track) {
    const tc_bar_pass *pass = &track->pass;
    tc_observed *observed = track->observed;
    tc_pace laps = take_laps(track);
    tc_observed_restart(observed);
    observed->steps = laps;
    observed->steps_per_epoch = NAN;
    observed->on_one_clock = true;
    observed->steps_seen = pass->done;
    observed->steps_planned = track->total;
    observed->total_s = pass->seconds > 0 ? pass->seconds : NAN;
    observed->last_at_s = pass->at_s;
    if (skipped_ahead(pass) && laps.count > 0) {
        observed->resumed_at_step = pass->jump - 1;
        laps.laps[0].count = 1;
    } else if (pass->start > 0) {
        observed->resumed_at_step = pass->start;
    }
    read_postfix(track, NAN, pass->done);
}

void tc_bar_track_as_epochs(tc_bar_track *track) {
    const tc_bar_pass *pass = &track->pass;
    tc_observed *observed = track->observed;
    tc_pace_free(&observed->epochs);
    observed->epochs = take_laps(track);
    observed->on_one_clock = true;
    observed->epochs_seen = pass->done - pass->start;
    observed->first_epoch = pass->start + 1;
    observed->epochs_done = observed->last_epoch = pass->done;
    observed->epochs_planned = track->total;
    observed->last_at_s = pass->at_s;
}

void tc_bar_track_free(tc_bar_track *track) {
    tc_observed_free(track->observed);
    tc_text_free(&track->postfix);
    *track = (tc_bar_track){0};
}
