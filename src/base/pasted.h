/* What comes along when text is copied from a terminal, a notebook or a web page. */
#ifndef TC_BASE_PASTED_H
#define TC_BASE_PASTED_H

#include "base/text.h"

/* True for a Markdown fence, or a prompt with or without its command. The line ends at a newline or a NUL. */
bool tc_is_pasted_line(const char *line);

/* Empties the prompts before and after the content, and what surrounds a fenced block, from byte `from` on.
 * Lines keep their numbers. */
void tc_drop_pasted(tc_text *text, size_t from);

#endif
