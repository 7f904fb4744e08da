/* The measurement database: one SQLite file, which many processes and machines may share. */
#ifndef TC_STORE_STORE_H
#define TC_STORE_STORE_H

#include "store/record.h"

enum { TC_STORE_VERSION = 1 };

typedef struct tc_store tc_store;

/* Touches no file. A store that does not exist reads as empty, and the first write creates it. */
tc_status tc_store_open(tc_store **out, const char *path, tc_error *err);
void tc_store_close(tc_store *store);
const char *tc_store_path(const tc_store *store);

/* Adds all of the batch or none, passing over records that are there already. `added` may be NULL. */
tc_status tc_store_add(size_t *added, tc_store *store, const tc_batch *batch, bool imported, tc_error *err);

/* Fails now if a write would: before work that takes long. */
tc_status tc_store_check_writable(tc_store *store, tc_error *err);

/* A zeroed query finds every record. Texts match whole, in any letter case. */
typedef struct tc_query {
    const char *kind, *source, *status, *hardware;
    const char *device, *framework; /* as the job spells them */
    double since, before;           /* seconds since 1970 */
    bool made_here;                 /* not imported */
    bool newest_first;              /* otherwise in the order of their arrival */
    size_t limit;
} tc_query;

/* The record is lent; a visitor keeps it with json_incref. No lock is held while it runs. */
typedef tc_status (*tc_record_visitor)(json_t *record, void *user, tc_error *err);

tc_status tc_store_each(tc_store *store, const tc_query *query, tc_record_visitor visit, void *user,
                        tc_error *err);

/* A new array. */
tc_status tc_store_find(json_t **out, tc_store *store, const tc_query *query, tc_error *err);

tc_status tc_store_count(size_t *out, tc_store *store, const tc_query *query, tc_error *err);

/* A new object whose keys are the subjects that `fit` has learnt about. */
tc_status tc_store_list_fits(json_t **out, tc_store *store, tc_error *err);

/* *out is NULL if there is none. Saving NULL forgets it. */
tc_status tc_store_load_fit(json_t **out, tc_store *store, const char *subject, tc_error *err);
tc_status tc_store_save_fit(tc_store *store, const char *subject, const json_t *fit, tc_error *err);

#endif
