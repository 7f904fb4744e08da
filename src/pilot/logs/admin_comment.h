/* The summary that jobstats leaves in Slurm's AdminComment: "JS1:", then gzipped JSON in base64. */
#ifndef TC_PILOT_LOGS_ADMIN_COMMENT_H
#define TC_PILOT_LOGS_ADMIN_COMMENT_H

#include "pilot/observed.h"

/* Adds the detail `admin_comment` and the GPUs' figures. False for any other text. */
bool tc_admin_comment_read(tc_observed *observed, const char *comment);

#endif
