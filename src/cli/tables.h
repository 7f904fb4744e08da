/* Looks things up in the library's tables of commands and options. */
#ifndef TC_CLI_TABLES_H
#define TC_CLI_TABLES_H

#include "traincast.h"

typedef struct name_text {
    char text[128];
} name_text;

const tc_command_info *find_command(const char *name);

/* The command of two words, such as "db export". `second` may be NULL. */
const tc_command_info *find_subcommand(const char *first, const char *second);
bool has_subcommands(const char *name);

/* "--batch-size=8" gives "batch_size", and "batch_size" gives "--batch-size". */
name_text key_of_flag(const char *flag);
name_text flag_of_key(const char *key);

/* The options that every command takes, and the library never sees. Ends with a zeroed row. */
extern const tc_option_info common_options[];

#endif
