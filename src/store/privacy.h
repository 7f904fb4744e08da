/* What an export leaves out. */
#ifndef TC_STORE_PRIVACY_H
#define TC_STORE_PRIVACY_H

#include "base/json.h"

/* A new array: this user's and this host's names, the longest forms first. */
json_t *tc_private_names(void);

/* Drops the keys that name a user or a host, cuts each absolute path down to its last part, and replaces
 * `names` in free text. */
void tc_record_anonymize(json_t *record, const json_t *names);

#endif
