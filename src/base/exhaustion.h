/* Remembers, for each thread, that one of our allocations failed. Some failures are passed over on purpose (a
 * record that is skipped, a cache that is not read), so a lack of memory could leave an answer that looks
 * whole. Whatever hands out or stores a result asks here first. */
#ifndef TC_BASE_EXHAUSTION_H
#define TC_BASE_EXHAUSTION_H

#include "base/error.h"

/* Called by tc_no_memory, tc_reserve and the arenas. */
void tc_exhaustion_note(void);

/* calloc that notes a failure, for callers that have no status to return. */
void *tc_calloc(size_t count, size_t size);

/* TC_NO_MEMORY if an allocation has failed since the last reset. */
tc_status tc_exhaustion_check(tc_error *err);

/* Starts afresh, and returns the old state to restore: a request may run inside the handler of another. */
bool tc_exhaustion_reset(void);
void tc_exhaustion_restore(bool state);

#endif
