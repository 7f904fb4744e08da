/* One run of a command: its options and arguments, and where its results go. */
#ifndef TC_BASE_CALL_H
#define TC_BASE_CALL_H

#include "base/field.h"
#include "base/session.h"
#include "base/units.h"

struct tc_request {
    const struct tc_command *command;
    json_t *options;   /* in normal form: see base/field.h */
    json_t *job;       /* likewise */
    json_t *arguments; /* an array of byte strings */
    json_t *program;   /* likewise; NULL without `--` */
    bool incomplete;   /* memory ran out where that could not be reported */
};

typedef struct tc_call {
    tc_session *session;
    const tc_request *request;
    tc_result_handler handler;
    void *user;
    bool series; /* set by a command that answers line by line, however few the lines */
} tc_call;

size_t tc_call_argument_count(const tc_call *call);
const char *tc_call_argument(const tc_call *call, size_t index); /* NULL past the last */

/* An option's value; NULL, the fallback or false if it was not given. */
json_t *tc_call_option(const tc_call *call, const char *name);
const char *tc_call_text(const tc_call *call, const char *name);
double tc_call_number(const tc_call *call, const char *name, double fallback);
bool tc_call_switch(const tc_call *call, const char *name);

#endif
