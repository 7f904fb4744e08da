/* A command is one row. The file src/api/commands/NAME.c defines tc_command_NAME, and the build lists it in
 * tc_commands; flags, help, the C functions and Python all follow from the row. */
#ifndef TC_API_COMMAND_H
#define TC_API_COMMAND_H

#include "base/call.h"
#include "report/page.h"

#define TC_ANY_NUMBER (-1)

typedef struct tc_command {
    tc_command_info info; /* a name of two words, such as "db export", is a subcommand */
    int least_arguments, most_arguments;
    const tc_field *options[6]; /* tables, so that commands can share some; an option hides a job key */
    bool takes_job;             /* MODEL, the job keys, `job` and `from` */
    bool takes_jobs;            /* `jobs` too */
    bool runs_program;          /* what follows `--` is another program, not arguments */
    tc_view view;               /* with an `html` function, the command takes that option */
    tc_status (*run)(tc_call *call, tc_error *err);
} tc_command;

extern const tc_command *const tc_commands[]; /* ends with NULL */

/* Hands a result to the caller, and takes over the reference. NULL is reported as a lack of memory. */
tc_status tc_call_emit(tc_call *call, json_t *result, tc_error *err);
tc_status tc_call_emit_as(tc_call *call, json_t *result, const tc_view *view, tc_error *err);

#endif
