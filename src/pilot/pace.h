/* How long each stretch of a run took, in bounded memory. */
#ifndef TC_PILOT_PACE_H
#define TC_PILOT_PACE_H

#include "base/json.h"

/* So many epochs or steps in so many seconds. */
typedef struct tc_lap {
    double count, seconds;
} tc_lap;

/* A zeroed pace is empty. Past some thousands of laps, neighbours are joined; the first never is. */
typedef struct tc_pace {
    tc_lap *laps;
    size_t count, capacity;
    size_t joined, room; /* how often neighbours were; laps that the last may still take in */
    double rounding_s;   /* the most that the log's rounding hides of one epoch or step */
} tc_pace;

/* Only the first lap may be of unknown length; later ones like it are left out. */
void tc_pace_add(tc_pace *pace, double count, double seconds);
void tc_pace_free(tc_pace *pace);

bool tc_pace_is_timed(const tc_pace *pace);
tc_lap tc_pace_sum(const tc_pace *pace, size_t from, size_t to);

/* Takes up to `most_s` out of the laps that stand out, after the first. Returns how much it took. */
double tc_pace_remove_pauses(tc_pace *pace, double most_s);

/* These are for one epoch or step. */
double tc_pace_median(const tc_pace *pace);
json_t *tc_pace_to_json(const tc_pace *pace); /* null if untimed */

/* The first lap holds compiling and cold caches, so it is left out if there are others. */
typedef struct tc_steady {
    double each_s;
    double recent_s;  /* in the later half */
    double spread;    /* the laps' standard deviation over their mean; NaN with fewer than two */
    double warm_up_s; /* what the first lap took beyond the steady rate */
    size_t laps;
    bool settled; /* the two halves agree */
} tc_steady;

tc_steady tc_pace_steady(const tc_pace *pace);

#endif
