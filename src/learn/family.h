/* The families of models that are generated, and that errors are reported by. */
#ifndef TC_LEARN_FAMILY_H
#define TC_LEARN_FAMILY_H

#include "model/graph.h"

typedef enum { TC_DENSE, TC_CNN, TC_RNN, TC_TRANSFORMER, TC_CLASSIC, TC_FAMILY_COUNT } tc_family;

extern const char *const tc_family_names[]; /* ends with NULL */

/* From the job alone. A model that is given by its name or file is classic. */
tc_family tc_job_family(const json_t *job);

/* From the operators, so never classic. */
tc_family tc_graph_family(const tc_graph *graph);

#endif
