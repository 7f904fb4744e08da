/* The memory of all descendants of one process.
 *
 * The kernel's counters are cheap to read, but count a shared page in every process that maps it. The exact
 * shares (PSS) take a walk over every page. So the counters are read often, and corrected by what the last
 * walk found to be shared. A peak between two readings still shows in a process's high-water mark. */
#ifndef TC_BENCH_PROCESS_TREE_H
#define TC_BENCH_PROCESS_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Start with {.root = pid}. The root itself is not counted. */
typedef struct tc_tree {
    pid_t root;
    struct tc_member *members;
    size_t count, capacity;
    pid_t *seen, *listed; /* every process of the machine, at the last look and at this one */
    size_t seen_count, seen_capacity, listed_count, listed_capacity;
    double bytes, peak_bytes;
    double largest_mark, beside_largest; /* the highest mark of one process, and what the others then held */
} tc_tree;

/* Finds the members and reads their counters. */
void tc_tree_look(tc_tree *tree);

/* Whether a walk could raise the peak. */
bool tc_tree_needs_walk(const tc_tree *tree);
void tc_tree_walk(tc_tree *tree);

/* The peak, given the highest mark that the kernel reports for any process that has ended. */
double tc_tree_peak(const tc_tree *tree, double largest_process_bytes);

pid_t tc_tree_member(const tc_tree *tree, size_t index);
void tc_tree_free(tc_tree *tree);

#endif
