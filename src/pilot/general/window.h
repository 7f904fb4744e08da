/* The lines that no known format took, kept until their layout is worked out, and sorted by kind. */
#ifndef TC_PILOT_GENERAL_WINDOW_H
#define TC_PILOT_GENERAL_WINDOW_H

#include "pilot/general/figures.h"
#include "pilot/logs/format.h"

enum { TC_MOST_KINDS = 512, TC_MOST_ROWS = 4096 };

typedef struct tc_kept_line {
    size_t offset, length, number;
    double at_s;
    bool may_be_cut;
    int kind; /* or -1 if it has no figure */
    int next; /* of its kind, or -1 */
} tc_kept_line;

typedef struct tc_line_kind {
    uint64_t key;
    int first, last;
    size_t count;
    bool is_chore;
    const char *header; /* of a table's rows; else NULL */
    char separator;
} tc_line_kind;

/* A zeroed window is empty. */
typedef struct tc_window {
    tc_text text;
    tc_kept_line *lines;
    size_t count, capacity;
    tc_line_kind kinds[TC_MOST_KINDS];
    size_t kind_count;
    tc_pattern *stamps;
} tc_window;

bool tc_window_keep(tc_window *window, const tc_log_line *line); /* false without memory */
bool tc_window_is_full(const tc_window *window);
tc_status tc_window_sort(tc_window *window, tc_error *err);
void tc_window_clear(tc_window *window);
void tc_window_free(tc_window *window);

const char *tc_window_text(const tc_window *window, int line);
void tc_window_figures(tc_figures *out, const tc_window *window, int line);

#endif
