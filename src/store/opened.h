/* The user's store. Read it with tc_store_find or tc_store_each, which create no file. */
#ifndef TC_STORE_OPENED_H
#define TC_STORE_OPENED_H

#include "base/session.h"
#include "store/store.h"

/* The session owns it. */
tc_status tc_session_store(tc_store **out, tc_session *session, tc_error *err);

/* Saves {"job": {...}, "measured": {...}, ...} as a record of this `kind`, such as "pilot". The object is
 * lent, and gains those of `version`, `kind`, `source`, `time`, `hardware` (this machine's key) and `id` that
 * it lacks. Give `hardware` as null for work that ran elsewhere, and an `id` of your own if saving the same
 * figures twice should leave one record. */
tc_status tc_session_save_record(tc_session *session, const char *kind, json_t *record, tc_error *err);

#endif
