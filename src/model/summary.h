/* A graph's counts and layers, for people. */
#ifndef TC_MODEL_SUMMARY_H
#define TC_MODEL_SUMMARY_H

#include "model/graph.h"

/* A new object, or NULL. Its layers' parameters and `unused_params` add up to `params`, and their FLOPs to
 * `forward_flops`: a shared weight counts where it is first used. */
json_t *tc_graph_summary(const tc_graph *graph);

#endif
