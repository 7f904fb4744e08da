/* Which readings to believe, where several formats or files tell of the same thing. */
#ifndef TC_PILOT_LOGS_MERGE_H
#define TC_PILOT_LOGS_MERGE_H

#include "pilot/logs/format.h"

enum {
#define FORMAT(name) TC_FORMAT_##name,
#include "pilot/logs/formats.def"
#undef FORMAT
};

/* One format's reading of one file. */
typedef struct tc_finding {
    tc_observed *observed;
    size_t format, source;
    bool last_resort;
} tc_finding;

typedef struct tc_findings {
    tc_finding *items;
    size_t count, capacity;
    json_t *sources;
} tc_findings;

/* Of two finished readings of one file, clears the name of the one that is not to be used. */
void tc_choose_last_resort(tc_reading *general, tc_reading *bars);

bool tc_findings_report_meant_job(const tc_findings *found, const tc_log_wishes *asked);
void tc_findings_merge(tc_findings *found, const tc_log_wishes *asked, tc_observed *into, json_t *notes);

#endif
