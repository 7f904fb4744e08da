/* Follows the drawings of one bar. It may be filled once an epoch or once a run, so both readings are kept
 * until the log shows which is right. */
#ifndef TC_PILOT_LOGS_BAR_TRACK_H
#define TC_PILOT_LOGS_BAR_TRACK_H

#include "pilot/observed.h"
#include "pilot/logs/bar.h"

/* One filling of the bar. */
typedef struct tc_bar_pass {
    double epoch;       /* NaN if nothing numbers it */
    double start, done; /* at its first and last drawing */
    double elapsed_s, seconds, rounding_s, at_s;
    double jump, jump_s, next_jump; /* its first two advances, which betray a resumed run */
    double lap_done, lap_s;
    double offset_s; /* on its clock when it began, where that runs on from the pass before */
    bool cut;
} tc_bar_pass;

typedef struct tc_bar_track {
    double total;
    bool counts_epochs; /* each unit is one */
    bool numbered;      /* each pass is a numbered epoch */
    bool animated;      /* the log holds more than its last drawings */
    bool restarted;
    bool read_as_passes;
    double base;     /* of the epochs' numbers */
    double passes_s; /* in finished passes */
    tc_bar_pass pass;
    tc_text postfix;
    tc_observed *observed; /* NULL until the first drawing */
} tc_bar_track;

void tc_bar_track_add(tc_bar_track *track, const tc_drawn_bar *bar, double epoch, double at_s);
double tc_bar_track_seconds(const tc_bar_track *track);
double tc_bar_track_passes(const tc_bar_track *track); /* those begun */

/* Leave in `observed` one reading: an epoch a pass, a step a unit, or an epoch a unit. */
void tc_bar_track_as_passes(tc_bar_track *track);
void tc_bar_track_as_steps(tc_bar_track *track);
void tc_bar_track_as_epochs(tc_bar_track *track);

void tc_bar_track_free(tc_bar_track *track);

#endif
