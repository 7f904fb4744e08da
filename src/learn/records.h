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
    double memory_spread; /* the standard deviation of its logarithm */
    double fullness;      /* needed over capacity */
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

/* The kinds of job that are scored apart. The names are in the same order, and end with NULL. */
typedef enum {
    TC_FINE_TUNING,
    TC_IMAGE_MODELS,
    TC_PRE_TRAINING,
    TC_ON_AMD,
    TC_ON_TPU_OR_APPLE,
    TC_ON_GAUDI,
    TC_NO_KIND
} tc_job_kind;
extern const char *const tc_job_kind_names[];

/* One file of measurements. data/sources.csv describes those behind the shipped calibration. */
typedef struct tc_record_source {
    const char *name;
    size_t team;        /* the first source of the same people or script: they are left out together */
    double time_weight; /* below 1 where much of the job was inferred */
    bool single_node;   /* whole steps on one node */
    bool language;      /* its language models' times count towards that summary */
    bool described;     /* if so, and only then, the next two hold */
    bool whole_steps;   /* not lone layers or whole runs */
    bool fine_tunes, pre_trains;
    size_t skipped; /* records whose job cannot be forecast */
} tc_record_source;

typedef struct tc_records {
    tc_record *rows;
    size_t count;
    tc_record_source *sources;
    size_t source_count;
    double prior_width; /* multiplies the spread of every prior */
} tc_records;

/* Reads a record's `measured` and `tags`. */
tc_status tc_record_parse(tc_record *record, const json_t *line, tc_error *err);

/* Where a tag stands for a setting, gives the record's job that key. */
void tc_record_state_tags(json_t *line);

/* Gives each source what data/sources.csv says of it. */
tc_status tc_describe_sources(tc_records *records, tc_error *err);

tc_job_kind tc_kind_of_job(const tc_records *records, const tc_record *record);

/* With a NULL calibration, the record's own. `step` is the record's, lowered before, or NULL. */
tc_status tc_record_time(tc_outcome *outcome, const tc_record *record, const tc_step *step,
                         const tc_calibration *calibration, tc_error *err);
tc_status tc_record_memory(tc_outcome *outcome, const tc_record *record, const tc_step *step,
                           const tc_calibration *calibration, tc_error *err);

#endif
