/* Published or stored measurements, each beside the scenario that forecasts it. */
#ifndef TC_LEARN_RECORDS_H
#define TC_LEARN_RECORDS_H

#include "cost/forecast.h"

typedef enum { TC_ALLOCATED, TC_RESERVED, TC_WHOLE_DEVICE } tc_memory_kind;

/* What a record's time is of. Only steps are fitted. */
typedef enum { TC_TIMED_STEP, TC_TIMED_RUN, TC_TIMED_DEVICE_HOURS } tc_timed;

/* The forecast of what a record measured. */
typedef struct tc_outcome {
    double time, time_low, time_high;
    double memory_bytes;
    double fullness; /* needed over capacity */
    tc_time detail;
} tc_outcome;

typedef struct tc_record {
    const char *id;
    size_t source;
    tc_scenario scenario; /* without a graph, `fixed` is its forecast */
    tc_outcome fixed;
    tc_timed timed;
    double time, memory_bytes; /* NaN where not measured */
    tc_memory_kind memory_kind;
    bool out_of_memory;
    bool ran; /* a whole job that fitted */

    bool extrapolated; /* worked out by its source from another run */
} tc_record;

/* One laboratory. data/sources.csv describes those behind the shipped calibration. */
typedef struct tc_laboratory {
    const char *name;
    double time_weight; /* below 1 where much of the job was inferred */
    bool single_node;   /* whole steps on one machine */
    bool language;      /* its language models' times count towards that summary */
    size_t skipped;     /* records whose job cannot be forecast */
} tc_laboratory;

typedef struct tc_records {
    tc_record *rows;
    size_t count;
    tc_laboratory *sources;
    size_t source_count;
    double prior_width; /* multiplies the spread of every prior */
} tc_records;

/* Reads a record's `measured` and `tags`. */
tc_status tc_record_parse(tc_record *record, const json_t *line, tc_error *err);

/* Where a tag stands for a setting, gives the record's job that key. */
void tc_record_state_tags(json_t *line);

/* With a NULL calibration, the record's own. */
tc_status tc_record_time(tc_outcome *outcome, const tc_record *record, const tc_calibration *calibration,
                         tc_error *err);
tc_status tc_record_memory(tc_outcome *outcome, const tc_record *record, const tc_calibration *calibration,
                           tc_error *err);

#endif
