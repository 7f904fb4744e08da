/* The best value of each metric that a log prints, and which metric to judge the run by. */
#ifndef TC_PILOT_SCORES_H
#define TC_PILOT_SCORES_H

#include "base/json.h"

enum { TC_MOST_METRICS = 48, TC_METRIC_BYTES = 80 };

typedef struct tc_score {
    double value, epoch, step;
} tc_score;

typedef struct tc_metric {
    char name[TC_METRIC_BYTES];
    size_t length, digits; /* of the name; of the last value as printed */
    tc_score first, last, lowest, highest;
    bool chosen; /* the trainer itself goes by it */
} tc_metric;

/* A zeroed set is empty. */
typedef struct tc_scores {
    tc_metric metrics[TC_MOST_METRICS];
    size_t count;
} tc_scores;

tc_metric tc_metric_named(const char *name, size_t length);

/* Finds or adds the metric. NULL if there is no room. */
tc_metric *tc_scores_metric(tc_scores *scores, const char *name, size_t length);
void tc_metric_add(tc_metric *metric, tc_score score);
void tc_scores_add(tc_scores *scores, const char *name, tc_score score);

/* Adds every NAME: VALUE, NAME=VALUE and 'NAME': 'VALUE' of the text. If it may be cut off, a value at its
 * very end counts only if it is as long as the one before it was. */
void tc_scores_read(tc_scores *scores, const char *text, bool may_be_cut, double epoch, double step);

void tc_scores_merge(tc_scores *into, const tc_scores *other);

/* How telling a metric of this name is; 0 if it is no score. */
int tc_metric_rank(const char *name);

/* The metric named `wanted`, or if that is NULL, the most telling: validation before training, and an
 * accuracy before a loss. NULL if there is none. */
const tc_metric *tc_scores_judge(const tc_scores *scores, const char *wanted);

/* Sets `best` and `last`: each {metric, value} with the epoch and step that are known, or null. */
void tc_metric_to_json(json_t *object, const tc_metric *metric);

#endif
