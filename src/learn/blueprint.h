/* A graph as python/traincast/measuring/replica.py reads it. It crosses a pipe and is never stored. */
#ifndef TC_LEARN_BLUEPRINT_H
#define TC_LEARN_BLUEPRINT_H

#include "model/graph.h"

json_t *tc_graph_blueprint(const tc_graph *graph);

#endif
