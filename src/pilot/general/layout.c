#include "pilot/general/layout.h"

#include <stdio.h>
#include <string.h>

static const char *unit_name(double unit_s) {
    return unit_s == 1e-9    ? "ns"
           : unit_s == 1e-6  ? "us"
           : unit_s == 1e-3  ? "ms"
           : unit_s == 60    ? "min"
           : unit_s == 3600  ? "h"
           : unit_s == 86400 ? "d"
                             : "s";
}

void tc_picks_add(tc_picks *picks, const tc_column *column, const char *stem) {
    for (size_t i = 0; column && i < picks->count; i++) {
        column = picks->at[i].key == column->key ? NULL : column;
    }
    if (column && picks->count < TC_MOST_PICKS) {
        tc_pick *pick = &picks->at[picks->count++];
        pick->key = column->key;
        snprintf(pick->group, sizeof pick->group, "%s%s", stem,
                 tc_ends_with(stem, "_") ? unit_name(column->meaning.unit_s) : "");
    }
}

static bool is_common(const tc_line_series *series, const tc_column *column) {
    return 2 * column->present >= series->rows || (series->kind->header && column->present > 1);
}

/* Ranks that print out of turn make it fall as often as it rises. */
static bool behaves_as_counter(const tc_column *column) {
    bool may_be_thousands = fabs(column->resolution - 0.001) < 1e-9; /* 2.000, as much of Europe writes it */
    if (!column->whole || may_be_thousands || column->rises == 0 || column->is_wall_clock ||
        column->falls > column->rises + 1) {
        return false;
    }
    if (column->meaning.counts == TC_COUNTS_UNNAMED) {
        return column->rises >= (column->total ? 2 : 3) && column->regularity >= 0.6 &&
               (column->total || 2 * column->falls <= column->rises);
    }
    return column->regularity >= 0.4 || 10 * column->falls <= column->rises;
}

static const tc_column *find_named_epoch(const tc_line_series *series) {
    TC_EACH_COLUMN(column, series) {
        if (column->meaning.counts == TC_COUNTS_EPOCHS && is_common(series, column) &&
            column->falls <= column->rises) {
            return column;
        }
    }
    return NULL;
}

/* The 3 of "[3, 200]" rises by one just where the 200 starts over. */
static const tc_column *find_unnamed_epoch(const tc_line_series *series, const tc_column *step) {
    TC_EACH_COLUMN(column, series) {
        if (column != step && column->meaning.counts == TC_COUNTS_UNNAMED && column->whole &&
            column->stride == 1 && column->falls == 0 && column->rises == step->falls &&
            tc_column_turns(series, step, column, false) == column->rises) {
            return column;
        }
    }
    return NULL;
}

static bool has_loss(const tc_line_series *series) {
    TC_EACH_COLUMN(column, series) {
        if (column->meaning.is_loss) {
            return true;
        }
    }
    return false;
}

/* A loss by another name: it has many decimals, and wanders or falls. */
static bool has_measure(const tc_line_series *series) {
    TC_EACH_COLUMN(column, series) {
        if (column->form == TC_FORM_NUMBER && !column->meaning.times && !column->is_wall_clock &&
            column->resolution < 0.005 && 4 * column->falls > series->rows) {
            return true;
        }
    }
    return has_loss(series);
}

/* A nameless number that rises may count files or requests, so it needs a loss or an epoch beside it. */
static int rank_as_step(const tc_line_series *series, const tc_column *column, const tc_column *epoch) {
    tc_counts_what counts = column->meaning.counts;
    bool alone = series->rows == 1 && counts > TC_COUNTS_UNNAMED && column->whole && has_loss(series);
    if (counts <= TC_COUNTS_EPOCHS || !is_common(series, column) || !(behaves_as_counter(column) || alone) ||
        (counts == TC_COUNTS_UNNAMED && !epoch && !has_measure(series) && !series->watch)) {
        return 0;
    }
    if ((counts == TC_COUNTS_UNNAMED && epoch && epoch->rises >= column->rises) ||
        (column->after_preparing && !epoch && !has_loss(series))) {
        return 0;
    }
    return 2 * (int)counts + (column->total != NULL);
}

static tc_counters find_counters(const tc_line_series *series) {
    tc_counters found = {.epoch = find_named_epoch(series)};
    int best = 0;
    TC_EACH_COLUMN(column, series) {
        int rank = rank_as_step(series, column, found.epoch);
        /* Of two alike, the one that rises oftener, and then the slower: the other counts its samples. */
        if (rank > best || (rank == best && rank > 0 &&
                            (column->rises > found.main->rises + column->falls ||
                             (column->rises == found.main->rises && column->stride < found.main->stride)))) {
            best = rank;
            found.main = column;
        }
    }
    /* An equally fast counter within the epoch also tells the epoch's length. */
    TC_EACH_COLUMN(column, series) {
        if (found.main && found.epoch && !found.main->total && column->total &&
            column->stride == found.main->stride && rank_as_step(series, column, found.epoch) > 0) {
            found.main = column;
        }
    }
    found.epoch = found.epoch || !found.main ? found.epoch : find_unnamed_epoch(series, found.main);
    return found;
}

static bool counts_within_epochs(tc_layout *layout, const tc_line_series *series, const tc_counters *found,
                                 tc_company company) {
    const tc_column *step = found->main, *epoch = found->epoch;
    if (epoch && (epoch->rises > 0 || !epoch->whole)) {
        return 2 * tc_column_turns(series, step, epoch, false) > epoch->rises;
    }
    bool fills = step->total && step->most + step->stride > step->total->last;
    if (step->falls > 0 && 2 * step->falls <= step->rises && !epoch && (fills || company.epochs)) {
        return true;
    }
    if (step->meaning.counts == TC_COUNTS_UPDATES || !step->total) {
        return false;
    }
    if (epoch && step->meaning.counts > TC_COUNTS_BATCHES) {
        layout->assumed = "No epoch ends in the log, so the total beside its steps is taken as one epoch's.";
    }
    return epoch || step->meaning.counts == TC_COUNTS_BATCHES || (company.first_epoch && !company.epochs);
}

static void pick_steps(tc_layout *layout, const tc_line_series *series, const tc_counters *found) {
    const tc_column *total = found->main->total;
    TC_EACH_COLUMN(column, series) {
        bool constant = column->rises + column->falls == 0 && column->last >= found->main->most;
        total =
            !total && !found->within_epochs && column->meaning.is_total_steps && constant ? column : total;
    }
    tc_picks_add(&layout->picks, found->epoch, "epoch");
    tc_picks_add(&layout->picks, found->epoch ? found->epoch->total : NULL, "epochs");
    tc_picks_add(&layout->picks, found->main, found->within_epochs ? "batch" : "step");
    tc_picks_add(&layout->picks, total, found->within_epochs ? "batches" : "steps");
}

/* With nothing after its number, a line announces the epoch. */
static bool announces(const tc_line_series *series, const tc_column *epoch) {
    TC_EACH_COLUMN(column, series) {
        if (column > epoch && !column->is_total && !column->is_wall_clock &&
            (column->meaning.times || column->meaning.is_loss)) {
            return false;
        }
    }
    for (const char *const *word = (const char *const[]){"finish", "done", "complete", "end", NULL}; *word;
         word++) {
        if (strcasestr(epoch->meaning.name, *word)) {
            return false;
        }
    }
    return !has_loss(series) && !series->kind->header &&
           series->count <= (size_t)(epoch - series->columns) + 3;
}

/* Lines without a counter may still time a pause, or the epoch that another line numbers. */
static void pick_loose_time(tc_layout *layout, tc_line_series *series, const tc_column *batches) {
    const tc_column *found = NULL;
    bool chore = series->kind->is_chore;
    TC_EACH_COLUMN(column, series) {
        tc_times_what times = column->meaning.times;
        bool fits = times == TC_TIMES_SOMETHING || times == TC_TIMES_ALL || times == TC_TIMES_EPOCH ||
                    times == TC_TIMES_PAUSE || (times == TC_TIMES_STEP && batches);
        bool runs_on = column->falls == 0 && column->rises > 1 && column->last > 2 * column->first;
        if (fits && !column->is_wall_clock && !column->is_beside && !runs_on &&
            !(column->leads && column->form == TC_FORM_CLOCK) &&
            (!found || times == TC_TIMES_PAUSE || times == TC_TIMES_EPOCH)) {
            found = column;
        }
    }
    if (found) {
        chore = chore || found->meaning.times == TC_TIMES_PAUSE;
        layout->tells = chore ? TC_LINES_OF_PAUSES : TC_LINES_OF_TIMES;
        layout->picks = (tc_picks){.each_s = tc_column_median(series, found)};
        tc_picks_add(&layout->picks, batches, "pause_steps");
        tc_picks_add(&layout->picks, batches && found->beside ? found->beside : found,
                     chore ? "pause_" : "epoch_");
    }
}

static tc_layout as_pause(tc_line_series *series, const tc_column *epoch) {
    tc_layout layout = {series->kind, .picks.each_s = NAN};
    const tc_column *batches = NULL;
    TC_EACH_COLUMN(column, series) {
        bool per_batch = column->total && column != epoch && (column->falls > 0 || column->rises == 0) &&
                         column->first < column->total->first;
        batches = per_batch ? column->total : batches;
    }
    pick_loose_time(&layout, series, batches);
    return layout;
}

/* "Epoch 3 val_acc 0.8 time 60s" may time the validation or the whole epoch. "Validation of epoch 3" cannot.
 */
static bool is_pause(const tc_layout *layout, const tc_counters *found, tc_company company) {
    if (found->main->after_chore || !found->of_epochs) {
        return company.training || (found->main->after_chore && !layout->clocked);
    }
    return company.timed && !layout->clocked && !(layout->picks.each_s > 0.9 * company.epoch_s);
}

tc_layout tc_layout_of(tc_line_series *series, tc_company company) {
    tc_layout layout = {series->kind, .picks.each_s = NAN, .has_loss = has_loss(series)};
    tc_counters found = find_counters(series);
    const tc_column *step = found.main, *epoch = found.epoch;
    if (epoch && epoch->whole && (!step || (epoch->rises > 0 && epoch->rises >= step->rises))) {
        found = (tc_counters){epoch, epoch, .of_epochs = true};
        tc_picks_add(&layout.picks, epoch, announces(series, epoch) ? "begun_epoch" : "epoch");
        tc_picks_add(&layout.picks, epoch->total, "epochs");
        tc_picks_add(&layout.picks, step && step->falls <= epoch->falls ? step : NULL, "steps_done");
    } else if (step) {
        found.within_epochs = counts_within_epochs(&layout, series, &found, company);
        pick_steps(&layout, series, &found);
    } else if (series->kind->is_chore) {
        return as_pause(series, epoch);
    } else {
        pick_loose_time(&layout, series, NULL);
        return layout;
    }
    layout.tells = found.of_epochs ? TC_LINES_OF_EPOCHS : TC_LINES_OF_STEPS;
    layout.counts = found.main->meaning.counts;
    layout.advances = found.main->rises;
    layout.last = found.main->most;
    layout.stride = found.main->stride;
    layout.has_epoch = epoch != NULL;
    tc_layout_time(&layout, series, &found);
    double length = found.main->total ? found.main->total->last : found.main->most;
    layout.epoch_s = layout.picks.each_s * (found.of_epochs ? 1 : found.within_epochs ? length : NAN);
    return series->kind->is_chore && is_pause(&layout, &found, company) ? as_pause(series, epoch) : layout;
}
