/* What the words beside a figure say that it is. */
#ifndef TC_PILOT_GENERAL_NAMES_H
#define TC_PILOT_GENERAL_NAMES_H

#include "pilot/general/figures.h"

/* Of several counters of steps, the later is nearer to the optimizer's own. */
typedef enum {
    TC_COUNTS_NOTHING,
    TC_COUNTS_EPOCHS,
    TC_COUNTS_UNNAMED, /* known only by how it behaves */
    TC_COUNTS_BATCHES,
    TC_COUNTS_ITERATIONS,
    TC_COUNTS_STEPS,
    TC_COUNTS_UPDATES /* through the whole run */
} tc_counts_what;

typedef enum {
    TC_TIMES_NOTHING,
    TC_TIMES_SOMETHING, /* "time: 0.5": a step, the lines' interval, or all so far */
    TC_TIMES_ALL,       /* elapsed, wall, total */
    TC_TIMES_STEP,
    TC_TIMES_EPOCH,
    TC_TIMES_LAP,
    TC_TIMES_PAUSE,
    TC_TIMES_PART, /* loading, the forward pass */
    TC_TIMES_LEFT,
    TC_TIMES_STEP_RATE,
    TC_TIMES_WORK_RATE
} tc_times_what;

typedef enum { TC_WORK_NONE, TC_WORK_TOKENS, TC_WORK_SAMPLES } tc_work;

typedef struct tc_meaning {
    tc_counts_what counts;
    tc_counts_what per; /* which counter a step's time or rate goes by */
    tc_times_what times;
    tc_work work;
    double unit_s; /* NaN if neither the name nor the figure gives one */
    bool named, averaged, is_loss, is_speed, is_total_steps;
    const char *name, *name_end; /* within the label */
} tc_meaning;

/* `after` is the text that follows the figure, which names it if nothing before does: "100 steps". */
tc_meaning tc_meaning_of(const tc_figure *figure, const char *after);

tc_counts_what tc_counter_word(const char *word, size_t length);
bool tc_label_ends_in_counter(const char *label, const char *end);
bool tc_heading_counts(const char *heading, const char *end);

/* Of validation, testing or saving. */
bool tc_is_chore_word(const char *word);
bool tc_tells_of_chore(const char *line, const char *end);

/* Of work on the data, which may count batches too. */
bool tc_tells_of_preparing(const char *line, const char *end);

#endif
