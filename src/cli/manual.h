/* The man page, from the library's tables of commands and options. */
#ifndef TC_CLI_MANUAL_H
#define TC_CLI_MANUAL_H

void print_manual(void);

#endif
