#include "pilot/general/survey.h"

#include "pilot/general/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PAUSES = 4, MOST_METRICS = 3 };

#define DISAGREE 1.5

typedef struct {
    char name[TC_METRIC_BYTES];
    int rank;
    tc_text pattern;
} metric;

typedef struct {
    const tc_window *window;
    const char *wanted;
    tc_line_series series;
    tc_layout layouts[TC_MOST_KINDS];
    metric metrics[MOST_METRICS];
} surveyor;

static bool is_timed(const tc_layout *layout) {
    return layout && layout->picks.each_s > 0;
}

static double merit(const tc_layout *layout) {
    double rank = 8 * is_timed(layout) + 4 * !layout->kind->is_chore + 2 * (layout->advances > 0) +
                  (layout->counts != TC_COUNTS_UNNAMED);
    /* Of a heading and a summary of the same epochs, the summary. */
    return rank * TC_MOST_ROWS * 2 + (double)layout->advances + 1.5 * (layout->rival.count == 0) +
           (strcmp(layout->picks.at[0].group, "begun_epoch") != 0) * 1.25;
}

static const tc_layout *best_of(const surveyor *all, tc_lines_of tells, const tc_layout *apart_from) {
    const tc_layout *best = NULL;
    for (const tc_layout *layout = all->layouts; layout < all->layouts + all->window->kind_count; layout++) {
        bool serves = layout->tells == tells && layout != apart_from &&
                      (layout->advances > 0 || is_timed(layout) || layout->kind->header);
        best = serves && (!best || merit(layout) > merit(best)) ? layout : best;
    }
    return best;
}

static void offer_metrics(surveyor *all) {
    TC_EACH_COLUMN(column, &all->series) {
        const tc_meaning *meaning = &column->meaning;
        metric one = {0};
        snprintf(one.name, sizeof one.name, "%.*s", (int)(meaning->name_end - meaning->name), meaning->name);
        one.rank = all->wanted && tc_same_name(one.name, all->wanted) ? 1000 : tc_metric_rank(one.name);
        metric *least = all->metrics;
        for (metric *kept = all->metrics; kept < all->metrics + MOST_METRICS; kept++) {
            one.rank = strcmp(kept->name, one.name) == 0 ? 0 : one.rank;
            least = kept->rank < least->rank ? kept : least;
        }
        if (one.rank > least->rank && column->form == TC_FORM_NUMBER && !meaning->times &&
            column->rises + column->falls + (all->series.rows < 2) + meaning->is_loss > 0) {
            tc_text_free(&least->pattern);
            tc_write_metric_pattern(&one.pattern, all->series.kind, column);
            *least = one;
        }
    }
}

/* Lines without a loss count the training's steps only if they get as far as those with one. */
static void drop_strangers(surveyor *all) {
    const tc_layout *trains = NULL;
    tc_layout *end = all->layouts + all->window->kind_count;
    for (const tc_layout *layout = all->layouts; layout < end; layout++) {
        bool may = layout->tells == TC_LINES_OF_STEPS && layout->has_loss && !layout->kind->is_chore;
        trains = may && layout->advances > (trains ? trains->advances : 1) ? layout : trains;
    }
    for (tc_layout *layout = all->layouts; trains && layout < end; layout++) {
        if (layout->tells == TC_LINES_OF_STEPS && !layout->has_loss &&
            fabs(layout->last - trains->last) > 2 * fmax(trains->stride, layout->stride)) {
            layout->tells = TC_LINES_OTHER;
        }
    }
}

/* The lines that count epochs are found first, since they tell how to read the others. */
static void lay_out(surveyor *all) {
    const tc_window *window = all->window;
    for (size_t i = 0; i < window->kind_count; i++) {
        tc_series_load(&all->series, window, &window->kinds[i]);
        all->layouts[i] = tc_layout_of(&all->series, (tc_company){0});
        if (all->layouts[i].tells != TC_LINES_OTHER || window->kinds[i].count > 1) {
            offer_metrics(all);
        }
    }
    drop_strangers(all);
    const tc_layout *steps = best_of(all, TC_LINES_OF_STEPS, NULL),
                    *epochs = best_of(all, TC_LINES_OF_EPOCHS, NULL);
    tc_company company = {NAN, .epochs = epochs && epochs->advances > 0};
    for (size_t i = 0; i < window->kind_count; i++) {
        const tc_layout *layout = &all->layouts[i];
        bool counts = layout->tells == TC_LINES_OF_STEPS || layout->tells == TC_LINES_OF_EPOCHS;
        company.training |= counts && !layout->kind->is_chore && (layout->advances > 0 || is_timed(layout));
        company.timed |= counts && !layout->kind->is_chore && is_timed(layout);
        company.epoch_s =
            counts && !layout->kind->is_chore ? fmax(company.epoch_s, layout->epoch_s) : company.epoch_s;
        company.first_epoch |=
            layout->tells == TC_LINES_OF_EPOCHS && strcmp(layout->picks.at[0].group, "begun_epoch") == 0;
    }
    for (size_t i = 0; i < window->kind_count; i++) {
        if ((window->kinds[i].is_chore && company.training) ||
            (&all->layouts[i] == steps && !steps->has_epoch)) {
            tc_series_load(&all->series, window, &window->kinds[i]);
            all->layouts[i] = tc_layout_of(&all->series, company);
        }
    }
}

static bool add_pattern(json_t *list, const surveyor *all, const tc_layout *layout, const tc_picks *picks) {
    tc_text pattern = {0};
    bool written = tc_write_pattern(&pattern, all->window, layout->kind, picks);
    if (written) {
        json_array_append_new(list, tc_json_string(tc_text_string(&pattern)));
    }
    tc_text_free(&pattern);
    return written;
}

static void add_reading(tc_survey *out, const surveyor *all, const tc_layout *layout, const tc_picks *picks) {
    json_t *list = json_array();
    if (add_pattern(list, all, layout, picks)) {
        json_array_append_new(out->readings,
                              json_pack("{sOso}", "pattern", json_array_get(list, 0),
                                        layout->tells == TC_LINES_OF_STEPS ? "step_s" : "epoch_s",
                                        tc_json_number(picks->each_s)));
    }
    json_decref(list);
}

/* Two kinds of line that count steps at different paces are two trainings, or one is not what it seems. */
static bool find_rivals(tc_survey *out, const surveyor *all, const tc_layout *main) {
    const tc_layout *other = best_of(all, main->tells, main);
    bool disagrees = main->tells == TC_LINES_OF_STEPS && is_timed(other) && !other->kind->is_chore &&
                     other->counts == main->counts && 2 * other->advances >= main->advances &&
                     other->advances > 1 &&
                     fabs(log(other->picks.each_s / main->picks.each_s)) > log(DISAGREE);
    if (main->rival.count > 0 || disagrees) {
        add_reading(out, all, main, &main->picks);
        add_reading(out, all, main->rival.count > 0 ? main : other,
                    main->rival.count > 0 ? &main->rival : &other->picks);
    }
    return main->rival.count > 0 || disagrees;
}

static void use(tc_survey *out, const surveyor *all, const tc_layout *layout) {
    if (layout && add_pattern(out->patterns, all, layout, &layout->picks)) {
        out->timed = out->timed || (is_timed(layout) && layout->tells != TC_LINES_OF_PAUSES);
        out->by_watch = out->by_watch || layout->by_watch;
        if (layout->assumed) {
            tc_note(out->assumed, "%s", layout->assumed);
        }
    }
}

/* A line with a time but no counter belongs to the epochs if it comes once with each. */
static const tc_layout *time_of_epochs(const surveyor *all, const tc_layout *epochs, const tc_layout *steps) {
    const tc_layout *found = NULL;
    for (const tc_layout *layout = all->layouts; layout < all->layouts + all->window->kind_count; layout++) {
        size_t count = layout->kind->count, wanted = epochs->kind->count;
        bool in_step =
            count > 1 && (count == wanted || count + 1 == wanted) && layout->kind->last > epochs->kind->first;
        bool with_steps = steps && count + 1 >= steps->kind->count && count > epochs->advances + 1;
        if (layout->tells == TC_LINES_OF_TIMES && in_step && !with_steps &&
            (!found || layout->picks.each_s > found->picks.each_s)) {
            found = layout;
        }
    }
    return found;
}

static void choose(tc_survey *out, const surveyor *all) {
    const tc_layout *steps = best_of(all, TC_LINES_OF_STEPS, NULL),
                    *epochs = best_of(all, TC_LINES_OF_EPOCHS, NULL);
    const tc_layout *times = epochs && !is_timed(epochs) ? time_of_epochs(all, epochs, steps) : NULL;
    bool sure_epochs = (is_timed(epochs) && epochs->rival.count == 0) || times;
    if (steps && sure_epochs && (steps->rival.count > 0 || !is_timed(steps) || steps->advances == 0)) {
        steps = NULL;
    }
    epochs = is_timed(steps) && epochs && epochs->rival.count > 0 ? NULL : epochs;
    const tc_layout *main = is_timed(steps) || !epochs ? steps : epochs;
    if (!main || find_rivals(out, all, main)) {
        return;
    }
    use(out, all, steps);
    if (steps && !steps->has_epoch && !epochs) {
        for (const tc_layout *layout = all->layouts; layout < all->layouts + all->window->kind_count;
             layout++) {
            epochs = layout->tells == TC_LINES_OF_EPOCHS && layout->kind->first < steps->kind->first &&
                             strcmp(layout->picks.at[0].group, "begun_epoch") == 0
                         ? layout
                         : epochs;
        }
    }
    use(out, all, steps && steps->has_epoch && !is_timed(epochs) && !times ? NULL : epochs);
    use(out, all, times);
    size_t pauses = 0;
    for (const tc_layout *layout = all->layouts; layout < all->layouts + all->window->kind_count; layout++) {
        /* One that comes only after the last progress is a final test. */
        bool recurs = layout->kind->first < main->kind->last || (epochs && epochs->advances == 0);
        if (layout->tells == TC_LINES_OF_PAUSES && out->timed && !main->clocked && recurs &&
            pauses++ < MOST_PAUSES) {
            use(out, all, layout);
        }
    }
}

tc_status tc_survey_window(tc_survey *out, const tc_window *window, const char *wanted, tc_error *err) {
    *out = (tc_survey){json_array(), json_array(), json_object(), json_array()};
    surveyor *all = calloc(1, sizeof *all);
    if (!all) {
        return tc_no_memory(err);
    }
    all->window = window;
    all->wanted = wanted;
    lay_out(all);
    choose(out, all);
    for (metric *kept = all->metrics; kept < all->metrics + MOST_METRICS; kept++) {
        if (kept->rank > 0) {
            tc_json_set_string(out->metrics, kept->name, tc_text_string(&kept->pattern));
        }
        tc_text_free(&kept->pattern);
    }
    free(all);
    return TC_OK;
}

void tc_survey_free(tc_survey *survey) {
    json_decref(survey->patterns);
    json_decref(survey->readings);
    json_decref(survey->metrics);
    json_decref(survey->assumed);
    *survey = (tc_survey){0};
}
