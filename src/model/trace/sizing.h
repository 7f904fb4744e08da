/* Fits a trace to the sizes that a job asks for. */
#ifndef TC_MODEL_TRACE_SIZING_H
#define TC_MODEL_TRACE_SIZING_H

#include "model/reader.h"

/* The document, or the first of its `variants`, that has or can take the sizes. NULL after a failure. */
const json_t *tc_trace_choose(tc_builder *builder, const json_t *trace, const tc_model_args *args);

/* For a trace with `formulas`: a new object of the values that they name. It also sets the graph's input. */
json_t *tc_trace_resize(tc_builder *builder, const json_t *trace, const tc_model_args *args);

#endif
