/* A model's modules under the names that PyTorch gives them, and the ways in which trainers match those. */
#ifndef TC_JOB_MODULES_H
#define TC_JOB_MODULES_H

#include "model/graph.h"

enum { TC_MODULE_PATH_SIZE = 320 };

typedef struct tc_module_path {
    char text[TC_MODULE_PATH_SIZE]; /* "model.layers.3.mlp.up_proj" */
} tc_module_path;

/* The place of one repeat among the layers of its stack, which blocks of several kinds may share. */
int64_t tc_layer_index(const tc_graph *graph, const tc_block *block, int64_t repeat);
int64_t tc_stack_depth(const tc_graph *graph, const tc_block *block);

void tc_module_path_of(tc_module_path *out, const tc_graph *graph, const tc_block *block, int64_t repeat,
                       const char *name);

/* Whether an item of a list is a regular expression. Dots alone do not make it one. */
bool tc_is_pattern(const char *item);
tc_status tc_check_pattern(const char *item, const char *key, tc_error *err);

typedef enum {
    TC_MATCH_MODULE, /* peft's targets: the path's last parts, or a pattern of all of it */
    TC_MATCH_END,    /* peft's rank_pattern: a pattern of the last parts */
    TC_MATCH_WITHIN, /* the module or one that holds it, or a pattern found in its weight's name */
} tc_match;

bool tc_module_matches(const char *path, const char *item, tc_match how);

#endif
