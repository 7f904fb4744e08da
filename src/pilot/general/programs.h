/* What is known of particular programs' logs: the rows of data/log-formats.txt. */
#ifndef TC_PILOT_GENERAL_PROGRAMS_H
#define TC_PILOT_GENERAL_PROGRAMS_H

#include "pilot/general/window.h"

typedef struct tc_program {
    const char *name;     /* NULL if the log is of none */
    const char *patterns; /* each ends with a NUL, and an empty one ends them */
    const char *common;   /* likewise, for every log */
    tc_text file;
} tc_program;

/* Free `file` afterwards, also on failure. */
tc_status tc_program_find(tc_program *out, const tc_window *window, tc_error *err);

#endif
