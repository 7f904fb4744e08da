/* Picks the figure that times a counter. A clock sees everything, so it comes first; a stated duration or
 * rate serves without one. Two that cannot both be right are kept as rivals. */
#include "pilot/general/layout.h"

#include <string.h>

#define LEAST_TICKS 20.0 /* that a clock must span, to be read within 5% */
#define DISAGREE 1.5     /* the ratio of two readings of the same thing */
#define UNEXPLAINED 3.0  /* a clock may run this far beyond a step's own time, for loading and logging */
#define SHORTEST_INTERVAL_S 1.0 /* people log every so many steps so as not to get several lines a second */
#define LONGEST_BARE_STEP_S 60.0

typedef struct {
    const tc_column *column, *work;
    const char *stem;
    double each_s;
    bool sure; /* its name and unit say what it is */
} reading;

static double unit_s(const tc_column *column) {
    return isnan(column->meaning.unit_s) ? 1 : column->meaning.unit_s;
}

static bool is_usable(const tc_line_series *series, const tc_column *column, const tc_column *counter) {
    return !column->is_beside && column->most > 0 &&
           (3 * column->present >= counter->present || (series->kind->header && column->present > 1));
}

/* Whether a time is all so far. Three epochs of 60, 61 and 62 s rise too, but not by their own size. */
static bool runs_on(const tc_column *column, const tc_gain *gain, const tc_counters *counters) {
    tc_times_what times = column->meaning.times;
    bool may = times == TC_TIMES_ALL || times == TC_TIMES_SOMETHING || times == TC_TIMES_LAP ||
               (times == TC_TIMES_EPOCH && !counters->of_epochs);
    if (!may || gain->rises == 0 || 10 * gain->falls > gain->rises) {
        return false;
    }
    double done = fmax(counters->main->stride, counters->main->most + counters->of_epochs);
    bool in_proportion = gain->sum / gain->units * done > 0.3 * column->most;
    bool steady = gain->stretches >= 8 && gain->rises == gain->stretches;
    bool time_of_day =
        column->form == TC_FORM_CLOCK && gain->stretches > 1 && gain->rises == gain->stretches &&
        (steady ||
         (gain->sum > 10 * (double)gain->rises && fabs(gain->median * gain->units / gain->sum - 1) < 0.1));
    if (time_of_day) {
        return true;
    }
    return times == TC_TIMES_ALL
               ? in_proportion || steady || gain->rises >= 5
               : (in_proportion && (gain->stretches > 1 || column->last > 1.5 * column->first) &&
                  (gain->median > 0.5 * gain->sum / gain->units || gain->stretches > 4)) ||
                     (steady && column->resolution * 50 < gain->median * counters->main->stride);
}

static reading as_clock(tc_line_series *series, const tc_column *column, const tc_counters *counters) {
    tc_gain gain = tc_column_gain(series, column, counters->main);
    bool is_clock = column->is_wall_clock ? column->meaning.times != TC_TIMES_LEFT && gain.rises > gain.falls
                                          : runs_on(column, &gain, counters);
    if (!is_clock) {
        return (reading){.each_s = NAN};
    }
    bool coarse = gain.median * counters->main->stride < 5 * column->resolution;
    bool restarts = counters->within_epochs && !column->is_wall_clock &&
                    (column->meaning.times == TC_TIMES_EPOCH ||
                     (column->falls > 0 && column->falls >= counters->main->falls));
    bool of_day =
        column->may_be_of_day && column->meaning.times == TC_TIMES_SOMETHING && column->first > gain.sum * 2;
    return (reading){column, NULL,
                     column->is_wall_clock || of_day ? "time"
                     : restarts                      ? "epoch_elapsed_"
                                                     : "elapsed_",
                     (coarse ? gain.sum / gain.units : gain.median) * unit_s(column),
                     gain.sum >= LEAST_TICKS * column->resolution};
}

/* The counter of the same line that a figure goes by, if that is not the main one. */
static const tc_column *other_counter(const tc_line_series *series, const tc_column *column,
                                      const tc_column *main) {
    const tc_meaning *meaning = &column->meaning;
    TC_EACH_COLUMN(other, series) {
        bool counts_it =
            meaning->times == TC_TIMES_WORK_RATE
                ? other->meaning.work == meaning->work && !other->meaning.times
                : meaning->per > TC_COUNTS_UNNAMED && other->meaning.counts == meaning->per &&
                      (other->stride != main->stride || main->meaning.counts == TC_COUNTS_EPOCHS);
        if (other != main && counts_it && other->whole && other->rises > 0 && other->falls <= main->falls) {
            return other;
        }
    }
    return NULL;
}

static reading as_stated(tc_line_series *series, const tc_column *column, const tc_counters *counters) {
    const tc_meaning *meaning = &column->meaning;
    const tc_column *work = other_counter(series, column, counters->main);
    double value = tc_column_median(series, column), seconds = value * unit_s(column);
    double work_each = work ? tc_column_gain(series, work, counters->main).median : 1;
    bool has_unit = !isnan(meaning->unit_s);
    if (meaning->times == TC_TIMES_STEP_RATE || meaning->times == TC_TIMES_WORK_RATE) {
        bool serves = !counters->of_epochs && (work || meaning->times == TC_TIMES_STEP_RATE) && value > 0;
        return (reading){serves ? column : NULL, work, work ? "work_per_" : "steps_per_",
                         work_each * unit_s(column) / value, true};
    }
    if (meaning->times == TC_TIMES_STEP && (work || !counters->of_epochs)) {
        return (reading){column, counters->of_epochs ? NULL : work,
                         work                ? "work_"
                         : meaning->averaged ? "avg_step_"
                                             : "step_",
                         work_each * seconds, has_unit};
    }
    if (counters->of_epochs && (meaning->times == TC_TIMES_EPOCH ||
                                (meaning->times == TC_TIMES_STEP && !meaning->per && !meaning->averaged))) {
        return (reading){column, NULL, "epoch_", seconds, true};
    }
    if (meaning->times == TC_TIMES_LAP) {
        return (reading){column, NULL, "lap_", seconds / fmax(1, counters->main->stride), has_unit};
    }
    return (reading){.each_s = NAN};
}

static void take(tc_picks *picks, reading chosen, const tc_counters *counters) {
    const tc_column *mean = chosen.column->beside;
    if (mean && counters->within_epochs && strcmp(chosen.stem, "step_") == 0 && unit_s(chosen.column) == 1) {
        tc_picks_add(picks, mean, "running_step_");
    } else {
        tc_picks_add(picks, chosen.column, chosen.stem);
    }
    tc_picks_add(picks, chosen.work, "work");
    picks->each_s = chosen.each_s;
}

static void set_rivals(tc_layout *layout, reading one, reading other, const tc_counters *counters) {
    layout->rival = layout->picks;
    take(&layout->rival, other, counters);
    take(&layout->picks, one, counters);
}

static const tc_column *find_times(const tc_line_series *series, tc_times_what times) {
    TC_EACH_COLUMN(column, series) {
        if (column->meaning.times == times && !column->is_wall_clock && !column->is_beside &&
            column->most > 0) {
            return column;
        }
    }
    return NULL;
}

static double eta_step_s(tc_line_series *series, const tc_counters *counters) {
    const tc_column *eta = find_times(series, TC_TIMES_LEFT), *step = counters->main;
    if (!eta) {
        return NAN;
    }
    return unit_s(eta) * (step->total && !counters->epoch ? eta->first / (step->total->first - step->first)
                                                          : -tc_column_gain(series, eta, step).median);
}

static bool agree(double a, double b, double ratio) {
    return a <= ratio * b && b <= ratio * a;
}

/* "time: 0.5" beside every tenth step may be that of one step or of the ten. */
static void settle_bare(tc_layout *layout, tc_line_series *series, const tc_column *column,
                        const tc_counters *counters) {
    double seconds = tc_column_median(series, column) * unit_s(column),
           stride = fmax(1, counters->main->stride);
    reading one = {column, NULL, counters->of_epochs ? "epoch_" : "step_", seconds};
    reading all = {column, NULL, "lap_", seconds / stride};
    double by_eta_s = eta_step_s(series, counters);
    /* nanoGPT's habit: "time 200ms" or "dt: 200ms". */
    const char *name = column->meaning.name;
    bool in_ms = (column->in_ms || column->meaning.unit_s == 1e-3) && !tc_starts_with(name, "took") &&
                 !tc_starts_with(name, "dur");
    bool says_all = column->meaning.times == TC_TIMES_ALL;
    /* A first line after only one step shows which it is, unless warming up made it slow. */
    double first_s = counters->main->first <= 1 && stride >= 5 ? column->first * unit_s(column) : NAN;
    if (stride == 1 || agree(by_eta_s, one.each_s, DISAGREE) ||
        (agree(first_s, one.each_s, 1.1) && !says_all)) {
        take(&layout->picks, one, counters);
    } else if (agree(by_eta_s, all.each_s, DISAGREE) || first_s < one.each_s / 2 || says_all) {
        take(&layout->picks, all, counters);
    } else if (!counters->of_epochs && (in_ms || seconds < SHORTEST_INTERVAL_S || column->beside)) {
        take(&layout->picks, one, counters);
        layout->assumed =
            "The time on each line is taken as that of one step, not of all since the line before.";
    } else {
        set_rivals(layout, one, all, counters);
    }
}

/* A step of "250" is more likely in ms than in s, but nothing says so. */
static void doubt_unit(tc_layout *layout, const tc_column *column) {
    tc_picks *picks = &layout->picks;
    if (!isnan(column->meaning.unit_s) || layout->rival.count > 0 || !(picks->each_s > LONGEST_BARE_STEP_S)) {
        return;
    }
    layout->rival = *picks;
    layout->rival.each_s /= 1000;
    for (tc_pick *pick = layout->rival.at; pick < layout->rival.at + layout->rival.count; pick++) {
        if (pick->key == column->key && tc_ends_with(pick->group, "_s")) {
            memcpy(pick->group + strlen(pick->group) - 1, "ms", sizeof "ms");
        }
    }
}

typedef struct {
    reading clock, other_clock, stated, other_stated;
    const tc_column *bare;
} candidates;

/* Of two clocks that agree, the finer; else the one that sees more time. */
static bool is_better_clock(reading a, reading b) {
    if (!b.column || a.sure != b.sure) {
        return !b.column || a.sure;
    }
    double a_tick = a.column->resolution * unit_s(a.column), b_tick = b.column->resolution * unit_s(b.column);
    bool fine = fmax(a_tick, b_tick) <= 1 && a.each_s * 100 > a_tick;
    if (agree(a.each_s, b.each_s, DISAGREE) && a.column->is_wall_clock != b.column->is_wall_clock && fine) {
        return a.column->is_wall_clock;
    }
    return agree(a.each_s, b.each_s, 1.02) && a_tick != b_tick ? a_tick < b_tick : a.each_s > b.each_s;
}

static void keep_two(reading *best, reading *second, reading one, bool better) {
    *second = better ? *best : second->column ? *second : one;
    *best = better ? one : *best;
}

static candidates gather(tc_line_series *series, const tc_counters *counters) {
    candidates found = {0};
    double bare_s = 0;
    TC_EACH_COLUMN(column, series) {
        tc_times_what times = column->meaning.times;
        if ((!times && !column->is_wall_clock) || !is_usable(series, column, counters->main)) {
            continue;
        }
        reading one = as_clock(series, column, counters);
        if (one.column) {
            keep_two(&found.clock, &found.other_clock, one, is_better_clock(one, found.clock));
        } else if (column->is_wall_clock || (column->leads && column->form == TC_FORM_CLOCK)) {
            continue;
        } else if ((one = as_stated(series, column, counters)).column) {
            keep_two(&found.stated, &found.other_stated, one,
                     !found.stated.column || one.each_s > 1.02 * found.stated.each_s);
        } else if ((times == TC_TIMES_SOMETHING || times == TC_TIMES_ALL) &&
                   tc_column_median(series, column) * unit_s(column) > bare_s &&
                   !(column->meaning.name_end - column->meaning.name == 1 && isnan(column->meaning.unit_s))) {
            found.bare = column;
            bare_s = tc_column_median(series, column) * unit_s(column);
        }
    }
    return found;
}

static bool contradicts(reading clock, reading other, const tc_counters *counters) {
    return other.column && other.sure &&
           (other.each_s > DISAGREE * clock.each_s ||
            (!counters->of_epochs && other.each_s * UNEXPLAINED < clock.each_s));
}

static void time_by_statement(tc_layout *layout, tc_line_series *series, const candidates *found,
                              const tc_counters *counters) {
    reading stated = found->stated, other = found->other_stated;
    if (stated.column && other.column && other.sure && !counters->of_epochs &&
        !agree(stated.each_s, other.each_s, DISAGREE)) {
        set_rivals(layout, stated, other, counters);
    } else if (stated.column &&
               !(counters->of_epochs && found->bare &&
                 found->bare->first * unit_s(found->bare) > stated.column->first * unit_s(stated.column))) {
        take(&layout->picks, stated, counters);
    } else if (found->bare) {
        settle_bare(layout, series, found->bare, counters);
    } else if (!counters->of_epochs && !counters->epoch && counters->main->total &&
               eta_step_s(series, counters) > 0) {
        tc_picks_add(&layout->picks, find_times(series, TC_TIMES_LEFT), "eta_");
        layout->picks.each_s = eta_step_s(series, counters);
    }
    const tc_column *used = stated.column ? stated.column : found->bare;
    if (used && !counters->of_epochs) {
        doubt_unit(layout, used);
    }
    /* An epoch's own time holds its validation if it is called the epoch's or the total. */
    const tc_column *pause = find_times(series, TC_TIMES_PAUSE);
    if (used && pause && (!counters->of_epochs || (!stated.column && used->meaning.times != TC_TIMES_ALL))) {
        tc_picks_add(&layout->picks, pause->present == used->present ? pause : NULL, "pause_");
    }
}

void tc_layout_time(tc_layout *layout, tc_line_series *series, const tc_counters *counters) {
    candidates found = gather(series, counters);
    reading clock = found.clock;
    tc_layout by_lines = *layout;
    if (clock.sure && contradicts(clock, found.stated, counters)) {
        set_rivals(&by_lines, clock, found.stated, counters);
    } else if (clock.sure && contradicts(clock, found.other_clock, counters)) {
        set_rivals(&by_lines, clock, found.other_clock, counters);
    } else if (clock.sure) {
        take(&by_lines.picks, clock, counters);
        by_lines.clocked = strcmp(clock.stem, "epoch_elapsed_") != 0;
        if (counters->of_epochs && found.stated.column && !found.stated.work) {
            tc_picks_add(&by_lines.picks, found.stated.column, found.stated.stem);
        }
    } else {
        time_by_statement(&by_lines, series, &found, counters);
    }
    if (!counters->of_epochs && !counters->epoch && !counters->main->total && !isnan(by_lines.picks.each_s)) {
        const tc_column *eta = find_times(series, TC_TIMES_LEFT);
        tc_picks_add(&by_lines.picks,
                     eta && 2 * eta->present > counters->main->present && eta->falls > eta->rises ? eta
                                                                                                  : NULL,
                     "eta_");
    }
    /* Our own clock is the best, unless the lines came in a burst, as from cat or a buffer. */
    tc_gain watched =
        series->watch ? tc_column_gain(series, series->watch, counters->main) : (tc_gain){.median = NAN};
    double least_s = fmin(by_lines.picks.each_s, by_lines.rival.count ? by_lines.rival.each_s : NAN);
    double watched_s = watched.sum / watched.units;
    if (watched_s > 0 && !(watched_s * DISAGREE < least_s)) {
        layout->picks.each_s = watched_s;
        layout->clocked = layout->by_watch = true;
    } else {
        *layout = by_lines;
    }
}
