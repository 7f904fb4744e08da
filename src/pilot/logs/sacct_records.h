/* What sacct's records mean, whichever layout they came in. A job's own record gives its state, time and
 * allocation; only its steps' records give memory. Of several jobs, those that the user's other files or
 * --job-id name are read; of those, the largest figures and the worst state are kept. */
#ifndef TC_PILOT_LOGS_SACCT_RECORDS_H
#define TC_PILOT_LOGS_SACCT_RECORDS_H

#include "pilot/logs/format.h"

/* The cells of a record, each as sacct prints it, or empty. */
enum {
    TC_SACCT_ID,
    TC_SACCT_RAW_ID,
    TC_SACCT_NAME,
    TC_SACCT_STATE,
    TC_SACCT_ELAPSED,
    TC_SACCT_RAW_ELAPSED,
    TC_SACCT_START,
    TC_SACCT_END,
    TC_SACCT_LIMIT,
    TC_SACCT_RAW_LIMIT,
    TC_SACCT_CPUS,
    TC_SACCT_ASKED_CPUS,
    TC_SACCT_NODES,
    TC_SACCT_TASKS,
    TC_SACCT_ASKED_MEMORY,
    TC_SACCT_MAX_RSS,
    TC_SACCT_CPU_TIME,
    TC_SACCT_GIVEN,
    TC_SACCT_ASKED,
    TC_SACCT_GRES,
    TC_SACCT_USED_MOST,
    TC_SACCT_USED_TOTAL,
    TC_SACCT_COMMENT,
    TC_SACCT_MINOR,
    TC_SACCT_CELLS
};

typedef struct tc_sacct_records {
    double job_nodes;                 /* of the job whose steps are being read */
    double step_elapsed_s, step_cpus; /* for a listing without the jobs' own records */
    char step_state[32];
    double job_gpus;
    char id[48];                     /* of that job */
    double earlier_s, earlier_cpu_s; /* in its attempts so far */
    bool requeued;                   /* its last attempt was, so another may follow */
    char held_state[32];             /* of that attempt */
    bool meant, any_meant;           /* that job is one that the user named; some job was */
    size_t count;
    bool tasks_assumed;
} tc_sacct_records;

/* `lists_limits` says whether a job's own record would have a time limit. */
void tc_sacct_add(tc_sacct_records *records, tc_reading *reading, const char *const *cells,
                  bool lists_limits);
void tc_sacct_finish(const tc_sacct_records *records, tc_reading *reading);

double tc_sacct_elapsed_s(const char *const *cells);

#endif
