/* The one door for text that people saved, which is UTF-8: anything else is refused. Readers get lines
 * without byte-order marks, carriage returns or colour codes. Gzip is unpacked. "-" is standard input. */
#ifndef TC_BASE_INPUT_H
#define TC_BASE_INPUT_H

#include "base/text.h"

/* The longest line, and the largest file that is read whole. */
#define TC_MAX_TEXT_BYTES ((size_t)256 << 20)

/* Reads line by line, in memory that follows the longest line. A lone carriage return ends a line too. */
typedef struct tc_lines tc_lines;

tc_status tc_lines_open(tc_lines **out, const char *path, tc_error *err);

/* The same over bytes that outlive the reader; `name` is for messages. */
tc_status tc_lines_from_memory(tc_lines **out, const void *bytes, size_t size, const char *name,
                               tc_error *err);

/* For what a program printed: a byte that is not UTF-8 becomes '?', and NULs are dropped. */
void tc_lines_allow_stray_bytes(tc_lines *lines);

/* Sets *line to the next line, without its ending, or to NULL at the end. The caller may change the line,
 * which lasts until the next call. */
tc_status tc_lines_next(tc_lines *lines, char **line, tc_error *err);

size_t tc_lines_number(const tc_lines *lines);    /* of the last line, from 1 */
bool tc_lines_unfinished(const tc_lines *lines);  /* the last line had no ending, so it may be cut off */
const char *tc_lines_name(const tc_lines *lines); /* the path, or "standard input" */
void tc_lines_close(tc_lines *lines);

/* Append the whole of a file, or of bytes, cleaned in the same way, and without the prompts or the Markdown
 * fence that were pasted around it (base/pasted.h). */
tc_status tc_input_read(tc_text *out, const char *path, tc_error *err);
tc_status tc_input_clean(tc_text *out, const void *bytes, size_t size, const char *name, tc_error *err);
tc_status tc_input_clean_log(tc_text *out, const void *bytes, size_t size, const char *name, tc_error *err);

#endif
