/* Reads training logs and schedulers' reports, telling each by its content, and merges what they say. */
#ifndef TC_PILOT_LOGS_H
#define TC_PILOT_LOGS_H

#include "pilot/observed.h"

typedef struct tc_logs tc_logs;

/* What the user asked for. Each may be NULL. */
typedef struct tc_log_wishes {
    const json_t *patterns; /* an array */
    const char *metric;
    const json_t *job_ids; /* an object whose keys are the jobs that may be meant, where files list several */
} tc_log_wishes;

/* A kept log has this before each line, with the seconds since the program started. */
#define TC_LOG_STAMP "[+%.3fs] "

/* What `asked` points to, and `notes`, must outlive the reader. */
tc_status tc_logs_new(tc_logs **out, tc_log_wishes asked, json_t *notes, tc_error *err);
void tc_logs_free(tc_logs *logs);

/* A file, or the TensorBoard event files below a folder. */
tc_status tc_logs_read_path(tc_logs *logs, const char *path, tc_error *err);

/* For text that arrives in pieces; `at_s` is when, or NaN. A failure is kept until tc_logs_end. */
bool tc_logs_begin(tc_logs *logs, const char *name); /* false if it has failed already */
void tc_logs_feed(tc_logs *logs, const char *bytes, size_t size, double at_s);
tc_status tc_logs_end(tc_logs *logs, tc_error *err);

/* [{file, formats, empty}] for all that was read. */
json_t *tc_logs_sources(const tc_logs *logs);

/* Whether a file that was read is the scheduler's report of a job that is meant. */
bool tc_logs_report_meant_job(const tc_logs *logs);

/* Merges everything into `into`, whose own figures are trusted most. */
void tc_logs_merge(tc_logs *logs, tc_observed *into);

#endif
