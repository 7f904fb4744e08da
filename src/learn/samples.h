/* The store's timed jobs, sorted by what they can teach about. */
#ifndef TC_LEARN_SAMPLES_H
#define TC_LEARN_SAMPLES_H

#include "learn/learned.h"
#include "learn/fitting.h"

/* One device under one framework. */
typedef struct tc_sample_set {
    tc_subject subject;
    const char *device; /* for people */
    bool local;         /* for one kind of machine, and not for a named device everywhere */
    tc_sample *samples;
    size_t count, capacity;
    size_t outliers;      /* more samples, which follow those and teach nothing */
    double busy_slowdown; /* see learn/screening.h */
} tc_sample_set;

/* Start with the first four, of which only the session is needed. */
typedef struct tc_samples {
    tc_session *session;
    const char *hardware; /* whose local records to take, in place of this machine's */
    tc_framework framework;
    const char *subject; /* the only set that is wanted, without warnings */

    tc_sample_set *sets; /* local ones first, then the largest */
    size_t set_count, set_capacity;
    size_t elsewhere; /* records of other machines' CPUs */
    json_t *records, *graph_keys;
    tc_graph **graphs;
    size_t graph_count, graph_capacity;
    tc_arena arena;
} tc_samples;

/* Warns of the records that it cannot use. Free the samples even if it fails. */
tc_status tc_samples_load(tc_samples *samples, tc_error *err);
void tc_samples_free(tc_samples *samples);

#endif
