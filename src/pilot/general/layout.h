/* Which figures of a kind of line count the training, and which time it. */
#ifndef TC_PILOT_GENERAL_LAYOUT_H
#define TC_PILOT_GENERAL_LAYOUT_H

#include "pilot/general/series.h"

enum { TC_MOST_PICKS = 10 };

/* A column, and the name of the pattern's group that takes it. */
typedef struct tc_pick {
    uint64_t key;
    char group[24];
} tc_pick;

typedef struct tc_picks {
    tc_pick at[TC_MOST_PICKS];
    size_t count;
    double each_s; /* of a step, or of an epoch; NaN if they time nothing */
} tc_picks;

typedef enum {
    TC_LINES_OTHER,
    TC_LINES_OF_STEPS,
    TC_LINES_OF_EPOCHS,
    TC_LINES_OF_PAUSES,
    TC_LINES_OF_TIMES
} tc_lines_of;

typedef struct tc_layout {
    const tc_line_kind *kind;
    tc_lines_of tells;
    tc_counts_what counts;
    size_t advances; /* of its counter */
    tc_picks picks;
    tc_picks rival;      /* another reading that disagrees; its count is 0 if there is none */
    double last, stride; /* of its counter */
    double epoch_s;      /* as far as these lines time one */
    bool clocked, by_watch, has_epoch, has_loss;
    const char *assumed; /* a sentence, if the lines left a doubt that is settled by custom */
} tc_layout;

/* What the log's other lines do. */
typedef struct tc_company {
    double epoch_s;   /* time an epoch at this; NaN if they do not */
    bool timed;       /* time the training */
    bool training;    /* count it */
    bool epochs;      /* count several epochs */
    bool first_epoch; /* announce one, at least */
} tc_company;

tc_layout tc_layout_of(tc_line_series *series, tc_company company);

/* The counters of one kind of line. */
typedef struct tc_counters {
    const tc_column *main; /* the finest: steps if there are any, else epochs */
    const tc_column *epoch;
    bool of_epochs, within_epochs;
} tc_counters;

/* Adds to the layout the figures that time the counter. */
void tc_layout_time(tc_layout *layout, tc_line_series *series, const tc_counters *counters);

/* `stem` ends in an underscore if it takes the column's unit. */
void tc_picks_add(tc_picks *picks, const tc_column *column, const char *stem);

/* NOLINTBEGIN(bugprone-macro-parentheses): `column` is a declaration */
#define TC_EACH_COLUMN(column, series)                                                                       \
    for (const tc_column *column = (series)->columns; column < (series)->columns + (series)->count; column++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
