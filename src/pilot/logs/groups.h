/* Reads lines by patterns whose groups' names say what each figure is: the user's own, a known program's, and
 * those that the general reader works out. Any other name is a metric. */
#ifndef TC_PILOT_LOGS_GROUPS_H
#define TC_PILOT_LOGS_GROUPS_H

#include "pilot/logs/format.h"
#include "pilot/logs/progress.h"
#include "pilot/logs/times.h"

enum { TC_MOST_GROUPS = 32 };

typedef struct tc_group_use {
    int number, figure; /* the figure is a tc_mark_figure, or -1 for a metric */
    double unit;        /* in seconds or bytes */
    const char *name;
} tc_group_use;

typedef struct tc_line_pattern {
    tc_pattern *compiled;
    tc_group_use uses[TC_MOST_GROUPS];
    size_t use_count;
    bool counts, timed;           /* it has a counter; it has a time */
    char metric[TC_METRIC_BYTES]; /* the name of its group `value`, if that is no group's name */
} tc_line_pattern;

typedef struct tc_groups {
    tc_line_pattern patterns[TC_MOST_PATTERNS];
    size_t count;
    bool users_own;   /* a figure that cannot be read is then an error */
    bool trust_watch; /* over the times that the lines state */
    bool matched;
    tc_pattern *events;
    tc_wall_clock clock;
    tc_progress progress;
    tc_scores scores;
    double gpu_bytes, gpu_reserved_bytes;
} tc_groups;

/* A failure is the reading's. */
tc_groups *tc_groups_new(tc_reading *reading);
tc_line_pattern *tc_groups_add(tc_groups *groups, tc_reading *reading, const char *source);

void tc_groups_read(tc_groups *groups, tc_reading *reading, const tc_log_line *line);

/* Fills the reading's `observed`, and frees the groups, which may be NULL. */
void tc_groups_finish(tc_groups *groups, tc_reading *reading);
void tc_groups_free(tc_groups *groups);

#endif
