/* Follows a run's counters and clocks from line to line, whatever the layout that they came in. */
#ifndef TC_PILOT_LOGS_PROGRESS_H
#define TC_PILOT_LOGS_PROGRESS_H

#include "pilot/observed.h"

/* What a line may say. docs/pilot.md explains the groups of the same names. */
typedef enum {
    TC_MARK_EPOCH,
    TC_MARK_BEGUN_EPOCH,
    TC_MARK_EPOCHS,
    TC_MARK_STEP,
    TC_MARK_STEPS,
    TC_MARK_BATCH,
    TC_MARK_BATCHES,
    TC_MARK_STEPS_DONE,
    TC_MARK_WORK,
    TC_MARK_PAUSE_STEPS,
    TC_MARK_PAUSE_LAST,
    TC_MARK_STEP_RATE,
    TC_MARK_WORK_RATE,
    TC_MARK_GPU,
    TC_MARK_GPU_RESERVED,
    TC_MARK_TIME,
    TC_MARK_ELAPSED, /* from here on, durations */
    TC_MARK_EPOCH_ELAPSED,
    TC_MARK_EPOCH_S,
    TC_MARK_STEP_S,
    TC_MARK_AVG_STEP_S,
    TC_MARK_RUNNING_STEP_S,
    TC_MARK_LAP_S,
    TC_MARK_WORK_S,
    TC_MARK_PAUSE_S,
    TC_MARK_ETA,
    TC_MARK_FIGURES
} tc_mark_figure;

enum { TC_MOST_PATTERNS = 32 };

typedef struct tc_mark {
    double figure[TC_MARK_FIGURES]; /* NaN where the line is silent */
    double resolution_s;            /* of its clock */
    double rounding_s;              /* the most that a stated step or lap may be off */
    double watched_s;               /* when it was printed, or NaN */
    size_t pattern;
} tc_mark;

/* Pauses for evaluation or saving, and where among the steps they fell. */
typedef struct tc_pauses {
    double count, total_s, first_at, last_at;
} tc_pauses;

typedef struct tc_progress {
    /* Between two lines of progress: */
    bool saw_chore, saw_restart;
    double pending_s[TC_MOST_PATTERNS]; /* the pause that each pattern last told of */
    bool pause_pending;

    tc_observed *by_steps; /* what the lines with a step or a batch say */
    double lines, first_step, step, stride, epoch, total, clock_s, work, usual_s, eta_s, stated_step_s;
    double chores, slow_lines, steps_run, resolution_s, rounding_s;
    bool within_epochs, from_zero, reached_total, clocked, was_slow, superseded;
    tc_lap open, in_epoch;
    double gaps, gaps_s;                   /* between epochs, on a clock */
    double first_epoch, turns;             /* of an epoch beside a step that runs on */
    double first_turn_step, turn_steps[2]; /* the steps around its last change */

    tc_observed *by_epochs; /* and the lines with only an epoch */
    tc_epoch current;
    bool current_ended, epochs_clocked;
    double heading, counted_epoch, counted_steps, steps_per_epoch;

    tc_pauses stated;
    double epochs_planned, steps_planned, watched_s;
    bool restarted;
    double break_s; /* the longest gap that was taken for a wait between two jobs */
} tc_progress;

bool tc_progress_init(tc_progress *progress); /* false without memory */
void tc_progress_add(tc_progress *progress, const tc_mark *mark);

/* Moves the reading into `observed`, and frees the rest. */
void tc_progress_finish(tc_progress *progress, tc_observed *observed, json_t *notes);
void tc_progress_free(tc_progress *progress);

/* For progress_result.c: what is still open at the log's end. */
void tc_progress_close(tc_progress *progress);
void tc_pauses_add(tc_pauses *pauses, double at, double seconds);

#endif
