/* Joins the graphs of a pipeline's parts into one. */
#ifndef TC_MODEL_DIFFUSION_SPLICE_H
#define TC_MODEL_DIFFUSION_SPLICE_H

#include "model/builder.h"

/* Operators whose results stand in for one of a part's inputs. */
typedef struct tc_feed {
    const int *ops;
    int count;
} tc_feed;

/* Appends a part that runs in evaluation mode and takes no gradient. Returns its main output. Its weights
 * start at `first_weight`: the graph's next, or those of an earlier run of the same part. */
int tc_splice_frozen(tc_builder *builder, const tc_graph *part, const char *name, int first_weight);

/* Appends the part that is trained. The feeds are for its first two inputs, and may be empty. */
int tc_splice_trained(tc_builder *builder, const tc_graph *part, const tc_feed feeds[2]);

#endif
