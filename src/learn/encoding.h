/* A job as a row of numbers, in the three ways of the Training Cost Calculator. */
#ifndef TC_LEARN_ENCODING_H
#define TC_LEARN_ENCODING_H

#include "cost/forecast.h"

/* `ops` needs no row to fit; its row, for export, is the forecast's breakdown. */
typedef enum { TC_ENCODING_OPS, TC_ENCODING_STRUCTURE, TC_ENCODING_UNITS, TC_ENCODING_FLOPS } tc_encoding;

extern const char *const tc_encoding_names[]; /* ends with NULL */

/* A new object of named figures. One that it lacks is 0. */
json_t *tc_encode(const tc_scenario *scenario, tc_encoding encoding);

/* A new object with [least, most] for each figure that varies among these encoded jobs. */
json_t *tc_columns_of(json_t *const *encoded, size_t count);

/* One number a column: log(1 + figure), scaled so that the column's least is 0 and its most 1. */
void tc_scale(float *row, const json_t *columns, const json_t *encoded);

#endif
