/* The terminal's width, and the line of progress on standard error. No escape code is ever written, so
 * NO_COLOR holds whether or not it is set. */
#ifndef TC_CLI_TERMINAL_H
#define TC_CLI_TERMINAL_H

#include "traincast.h"

/* A zeroed line is not showing. */
typedef struct progress_line {
    int width;      /* of what is showing */
    size_t results; /* so far */
    double shown_at_s;
} progress_line;

/* From COLUMNS, else from the terminal; at most 110, which is also a pipe's. */
int terminal_columns(int descriptor);

/* A tc_message_handler, whose `line` is a progress_line. */
void show_message(tc_message_kind kind, const char *text, void *line);

/* Counts a result. A long series that goes to a file shows its count. */
void count_result(progress_line *line);

#endif
