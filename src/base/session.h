/* What lives from one request to the next. */
#ifndef TC_BASE_SESSION_H
#define TC_BASE_SESSION_H

#include "base/error.h"

/* Something that a session makes on first use and keeps: a catalog, a cache, a child process. The address
 * of this description is its key. */
typedef struct tc_service {
    tc_status (*open)(void **out, tc_session *session, tc_error *err);
    void (*close)(void *state);
} tc_service;

/* `out` points to a pointer of the service's own type. */
tc_status tc_session_service(void *out, tc_session *session, const tc_service *service, tc_error *err);

/* Closes a service, so that its next use opens it afresh. */
void tc_session_forget(tc_session *session, const tc_service *service);
void tc_session_forget_all(tc_session *session);

void tc_session_warn(tc_session *session, const char *format, ...) TC_PRINTF(2, 3);
void tc_session_progress(tc_session *session, const char *format, ...) TC_PRINTF(2, 3);

/* Passes on a piece of what a watched program printed. */
void tc_session_output(tc_session *session, const char *bytes, size_t size);

/* Rises with each request, so that a cache can tell when to look at its files again. */
unsigned long tc_session_request_number(const tc_session *session);
void tc_session_begin_request(tc_session *session);

/* Clears any progress that is showing. */
void tc_session_end_progress(tc_session *session);

#endif
