/* What the lines add up to: the steady rate, the pauses and how often they come, and the run's length. */
#include "pilot/logs/progress.h"

#include "base/units.h"

#include <math.h>

#define PAUSE_LAP 1.4 /* times the median; anything less stays in the mean */

static double each_s(tc_lap lap) {
    return lap.seconds / lap.count;
}

/* Compiling may outlast the first line, so the slow laps at the start all count as the first. */
static void gather_warm_up(tc_pace *pace, double usual_s) {
    size_t slow = 1;
    while (slow + 1 < pace->count && each_s(pace->laps[slow]) > PAUSE_LAP * usual_s) {
        slow++;
    }
    if (slow > 1) {
        pace->laps[0] = tc_pace_sum(pace, 0, slow);
        for (size_t i = slow; i < pace->count; i++) {
            pace->laps[i - slow + 1] = pace->laps[i];
        }
        pace->count -= slow - 1;
    }
}

/* The lower median, since of two laps the slower may hold a pause. */
static double usual_step_s(const tc_pace *pace) {
    tc_lap last = pace->laps[pace->count - 1];
    return pace->count <= 3 ? fmin(each_s(last), each_s(pace->laps[pace->count - 2])) : tc_pace_median(pace);
}

static tc_pauses remove_pauses(tc_pace *pace) {
    tc_pauses found = {0};
    if (pace->count < 3) {
        return found;
    }
    double usual_s = usual_step_s(pace);
    gather_warm_up(pace, usual_s);
    /* Laps that stay slow to the end are a new pace. */
    size_t end = pace->count;
    while (end > 1 && each_s(pace->laps[end - 1]) > PAUSE_LAP * usual_s) {
        end--;
    }
    end = pace->count - end >= 3 ? end : pace->count;
    double at = pace->laps[0].count;
    for (tc_lap *lap = pace->laps + 1; lap < pace->laps + end; lap++) {
        at += lap->count;
        if (each_s(*lap) > PAUSE_LAP * usual_s) {
            tc_pauses_add(&found, at, lap->seconds - lap->count * usual_s);
            lap->seconds = lap->count * usual_s;
        }
    }
    return found;
}

/* The steps that the pauses stand for. A lone one comes no oftener than the longer stretch beside it. */
static double steps_covered(const tc_pauses *pauses, double steps) {
    if (pauses->count == 1) {
        return fmax(pauses->last_at, steps - pauses->last_at);
    }
    double period = (pauses->last_at - pauses->first_at) / (pauses->count - 1);
    return fmax(pauses->count * period, steps - period);
}

static void set_pauses(tc_observed *out, const tc_progress *p, tc_pauses seen) {
    double steps = fmax(p->steps_run, tc_pace_sum(&out->steps, 0, out->steps.count).count);
    const tc_pauses *used = !p->clocked && p->stated.total_s > seen.total_s ? &p->stated : &seen;
    if (used->count > 0 && steps_covered(used, steps) > 0) {
        out->evaluations = (tc_evaluations){.total_s = used->total_s, .steps = steps_covered(used, steps)};
        tc_observed_set_detail(out, "evaluation_s", tc_json_number(used->total_s / used->count));
        tc_observed_set_detail(out, "evaluation_every",
                               tc_json_number(round(out->evaluations.steps / used->count)));
    }
}

static void count_epochs_of_steps(tc_observed *out, const tc_progress *p) {
    if (p->epoch != floor(p->epoch) || p->first_epoch != floor(p->first_epoch)) {
        double by_ends = (p->step - p->first_step) / (p->epoch - p->first_epoch),
               from_start = p->step / p->epoch;
        bool from_one = p->first_epoch >= 1 && by_ends > 1.2 * from_start;
        out->steps_per_epoch = p->epoch >= 0.05 ? round(from_one ? by_ends : from_start) : NAN;
        out->epochs_seen = out->epochs_done = floor(p->epoch - from_one);
        return;
    }
    if (p->turns == 0) {
        return;
    }
    /* A log that starts late does not show whether epochs count from 0. */
    double done = p->epoch - fmin(1, p->first_epoch);
    double least = p->turn_steps[0] / done, most = p->turn_steps[1] / done;
    double between = (p->turn_steps[1] - p->first_turn_step) / (p->turns - 1);
    bool trusted = p->turns > 1 && (p->first_epoch > 1 || (between >= least && between <= most));
    out->steps_per_epoch = round(trusted ? between : p->from_zero ? most : least);
    bool last_ended = p->step + 1 + p->stride / 2 >= (done + 1) * out->steps_per_epoch;
    out->epochs_seen = p->turns + last_ended;
    out->epochs_done = done + last_ended;
}

static void count_steps(tc_observed *out, const tc_progress *p, json_t *notes) {
    if (p->within_epochs) {
        double in_last = out->unfinished.count > 0 || !(out->epochs_seen > 0) ? p->step + p->from_zero : 0;
        out->steps_seen = in_last + (out->epochs_done > 0 ? out->epochs_done * out->steps_per_epoch : 0);
        out->steps_planned = p->steps_planned;
        return;
    }
    /* 19, 39, 59 count from 0. */
    out->steps_seen = p->step + (p->stride > 1 && fmod(p->step + 1, p->stride) == 0);
    out->resumed_at_step = p->first_step > 2 * p->stride ? p->first_step : NAN;
    out->steps_planned = isnan(p->total) ? p->steps_planned : p->total;
    count_epochs_of_steps(out, p);
    if (p->total > 0 && p->epochs_planned > 0 && (p->turns > 0 || isnan(out->steps_per_epoch)) &&
        !(fabs(p->total / p->epochs_planned - out->steps_per_epoch) > p->stride)) {
        out->steps_per_epoch = round(p->total / p->epochs_planned);
    }
    double step_s = isnan(p->stated_step_s) ? out->step_s : p->stated_step_s;
    if (isnan(out->steps_planned) && isnan(p->epoch) && p->eta_s >= 0 && step_s > 0) {
        out->steps_planned = out->steps_seen + round(p->eta_s / step_s);
        tc_note(notes, "The run's length comes from the log's last ETA, %s.",
                tc_format_duration(p->eta_s).text);
    }
}

static void set_validation(tc_observed *out, double each_epoch_s, double total_s) {
    if (each_epoch_s > 0.005 * tc_pace_steady(&out->epochs).each_s) {
        tc_observed_set_detail(out, "validation_s", tc_json_number(each_epoch_s));
        tc_observed_set_detail(out, "validation_total_s", tc_json_number(total_s));
    }
}

static void set_stated_validation(tc_observed *out, const tc_pauses *stated) {
    /* The pilot may have ended before its last validation did. */
    double epochs =
        stated->count == out->epochs_seen - 1 && stated->count > 1 ? stated->count : out->epochs_seen;
    set_validation(out, stated->total_s / epochs, stated->total_s);
}

static void settle_steps(tc_progress *p, json_t *notes) {
    tc_observed *out = p->by_steps;
    tc_pauses seen = remove_pauses(&out->steps);
    if (tc_pace_is_timed(&out->steps)) {
        out->step_s = tc_pace_steady(&out->steps).each_s;
        out->steps.rounding_s = p->resolution_s / fmax(1, p->steps_run) + p->rounding_s;
    } else {
        tc_pace_free(&out->steps);
    }
    count_steps(out, p, notes);
    if (!tc_pace_is_timed(&out->epochs)) {
        set_pauses(out, p, seen);
    } else if (p->gaps > 0) {
        set_validation(out, p->gaps_s / p->gaps, p->gaps_s / p->gaps * out->epochs_seen);
    } else {
        set_stated_validation(out, &p->stated);
    }
    out->has_untimed_pauses = p->chores > 0 && !p->clocked && seen.count + p->stated.count == 0;
    out->on_one_clock = p->clocked && (p->gaps > 0 || !tc_pace_is_timed(&out->epochs));
}

static double whole_epoch_s(const tc_observed *reading) {
    if (tc_pace_is_timed(&reading->epochs)) {
        return tc_pace_steady(&reading->epochs).each_s +
               json_number_value(json_object_get(reading->details, "validation_s"));
    }
    const tc_evaluations *pauses = &reading->evaluations;
    return reading->steps_per_epoch *
           (reading->step_s + (pauses->steps > 0 ? pauses->total_s / pauses->steps : 0));
}

/* Both kinds of line may time the epochs. The one that sees more of their time is right. */
static bool epoch_lines_lead(const tc_progress *p) {
    const tc_observed *epochs = p->by_epochs, *steps = p->by_steps;
    if (!tc_pace_is_timed(&epochs->epochs)) {
        return !tc_observed_is_timed(steps) && epochs->epochs_seen > 0;
    }
    bool only_first = tc_pace_steady(&epochs->epochs).laps == 0 && steps->on_one_clock && p->gaps > 0;
    double enough = tc_pace_is_timed(&steps->epochs) ? 1.02 : 0.98;
    return !only_first && !(whole_epoch_s(epochs) < enough * whole_epoch_s(steps));
}

/* "Epoch 0/24" is the first of 25, but "Epoch 0/90" of 90. */
static double planned_epochs(const tc_progress *p, const tc_observed *out) {
    bool from_zero = fmin(out->first_epoch, p->first_epoch) == 0 || p->heading == 0;
    double last = fmax(fmax(out->last_epoch, p->epoch), p->heading), planned = p->epochs_planned;
    return planned + (from_zero && (last == planned || (planned > 4 && fmod(planned, 5) == 4)));
}

void tc_progress_finish(tc_progress *p, tc_observed *observed, json_t *notes) {
    tc_progress_close(p);
    tc_observed *epochs = p->by_epochs, *steps = p->by_steps;
    if (p->lines > 0) {
        settle_steps(p, notes);
    }
    steps->steps_per_epoch = isnan(steps->steps_per_epoch) ? p->steps_per_epoch : steps->steps_per_epoch;
    epochs->on_one_clock = p->epochs_clocked;
    if (!p->epochs_clocked && tc_pace_is_timed(&epochs->epochs)) {
        set_stated_validation(epochs, &p->stated);
    }
    if (epoch_lines_lead(p)) {
        tc_pace_free(&steps->epochs);
        json_object_clear(steps->details);
        epochs->unfinished = steps->unfinished;
        tc_observed_merge(observed, epochs);
    } else {
        steps->epochs_seen = fmax(steps->epochs_seen, epochs->epochs_seen);
        steps->epochs_done = fmax(steps->epochs_done, epochs->epochs_done);
    }
    tc_observed_merge(observed, steps);
    observed->steps_planned = isnan(observed->steps_planned) ? p->steps_planned : observed->steps_planned;
    observed->epochs_planned = planned_epochs(p, observed);
    observed->last_at_s = p->watched_s;
    if (p->break_s > 0) {
        tc_note(notes, "The log is silent for %s, which is taken as a wait between two jobs and left out.",
                tc_format_duration(p->break_s).text);
    }
    tc_progress_free(p);
}
