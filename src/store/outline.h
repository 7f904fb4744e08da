/* Most of a record is its model and environment, which an import need only find well formed. Building them
 * as jansson values would take nine tenths of its time. */
#ifndef TC_STORE_OUTLINE_H
#define TC_STORE_OUTLINE_H

#include "base/text.h"

/* Appends the line with those two objects emptied. False unless it is strict JSON without escapes or
 * outsize numbers: then the full parser must judge it. */
bool tc_record_outline(tc_text *out, const char *line);

#endif
