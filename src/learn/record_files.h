/* Loads files of measurement records, with each job's model and device. */
#ifndef TC_LEARN_RECORD_FILES_H
#define TC_LEARN_RECORD_FILES_H

#include "base/call.h"
#include "learn/records.h"

extern const tc_field tc_refit_options[]; /* `prior_width` */

typedef struct tc_record_files {
    tc_records records;
    tc_outcome *outcomes; /* room for one for each record */
    json_t *lines;        /* which the records borrow from */
    json_t *graph_keys;   /* each model's place in `graphs` */
    tc_graph **graphs;
    size_t graph_count, graph_capacity, row_capacity, source_capacity;
} tc_record_files;

/* Reads the call's arguments: files, or folders of .jsonl files. A record whose job cannot be forecast is
 * counted and warned of; a malformed one is an error. Free the result even after a failure. */
tc_status tc_record_files_load(tc_record_files *out, tc_call *call, tc_error *err);
void tc_record_files_free(tc_record_files *files);

#endif
