/* Writes what the general reader found as a pattern, which is then what reads the log. */
#ifndef TC_PILOT_GENERAL_WRITER_H
#define TC_PILOT_GENERAL_WRITER_H

#include "pilot/general/layout.h"

/* The shortest pattern that takes these figures from the lines of the kind, and from no other. False, with
 * `out` empty, if there is none. */
bool tc_write_pattern(tc_text *out, const tc_window *window, const tc_line_kind *kind, const tc_picks *picks);

/* One that takes a metric, as the group `value`, from any line that names it. */
void tc_write_metric_pattern(tc_text *out, const tc_line_kind *kind, const tc_column *column);

#endif
