/* Help, from the library's tables of commands and options. */
#ifndef TC_CLI_HELP_H
#define TC_CLI_HELP_H

#include "traincast.h"

/* Lists the commands whose names start with `prefix`. */
void help_overview(const char *prefix, int columns);
void help_command(const tc_command_info *command, int columns);

#endif
