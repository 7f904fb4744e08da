/* A command is one row. The file src/api/commands/NAME.c defines tc_command_NAME, and the build lists it in
 * tc_commands; flags, help, the C functions and Python all follow from the row. */
#ifndef TC_API_COMMAND_H
#define TC_API_COMMAND_H

#include "api/session.h"
#include "base/field.h"
#include "report/page.h"

#define TC_ANY_NUMBER (-1)

typedef struct tc_call tc_call;

typedef struct tc_command {
    tc_command_info info; /* a name of two words, such as "db export", is a subcommand */
    int least_arguments, most_arguments;
    const tc_field *options[4]; /* tables, so that commands can share some; an option hides a job key */
    bool takes_job;             /* MODEL, the job keys, `job` and `from` */
    bool takes_jobs;            /* `jobs` too */
    bool runs_program;          /* what follows `--` is another program, not arguments */
    tc_view view;               /* with an `html` function, the command takes that option */
    tc_status (*run)(tc_call *call, tc_error *err);
} tc_command;

extern const tc_command *const tc_commands[]; /* ends with NULL */

struct tc_request {
    const tc_command *command;
    json_t *options;   /* in normal form: see base/field.h */
    json_t *job;       /* likewise */
    json_t *arguments; /* an array of byte strings */
    json_t *program;   /* likewise; NULL without `--` */
    bool incomplete;   /* memory ran out where that could not be reported */
};

struct tc_call {
    tc_session *session;
    const tc_request *request;
    tc_result_handler handler;
    void *user;
    bool series; /* set by a command that answers line by line, however few the lines */
};

size_t tc_call_argument_count(const tc_call *call);
const char *tc_call_argument(const tc_call *call, size_t index); /* NULL past the last */

/* An option's value; NULL, the fallback or false if it was not given. */
json_t *tc_call_option(const tc_call *call, const char *name);
const char *tc_call_text(const tc_call *call, const char *name);
double tc_call_number(const tc_call *call, const char *name, double fallback);
bool tc_call_switch(const tc_call *call, const char *name);

/* Hands a result to the caller, and takes over the reference. NULL is reported as a lack of memory. */
tc_status tc_call_emit(tc_call *call, json_t *result, tc_error *err);
tc_status tc_call_emit_as(tc_call *call, json_t *result, const tc_view *view, tc_error *err);

#endif
