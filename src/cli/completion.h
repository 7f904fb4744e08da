/* Tab completion. The scripts only pass the words on to `traincast --complete`, so they never go stale. */
#ifndef TC_CLI_COMPLETION_H
#define TC_CLI_COMPLETION_H

#include <stdbool.h>

/* False for a shell that has none. */
bool print_completion_script(const char *shell);

/* Prints what the last of the words may become, a line each, with any description after a tab. The line
 * ":files" stands for the names of files. */
void print_completions(char **words);

#endif
