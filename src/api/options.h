/* Finds commands and their options by name. */
#ifndef TC_API_OPTIONS_H
#define TC_API_OPTIONS_H

#include "api/command.h"

tc_status tc_command_find(const tc_command **out, const char *name, tc_error *err);

typedef enum { TC_OWN_OPTION, TC_JOB_KEY, TC_SHORTHAND } tc_option_kind;

/* `key` may be an alias. */
tc_status tc_command_field(const tc_field **out, tc_option_kind *kind, const tc_command *command,
                           const char *key, tc_error *err);

#endif
