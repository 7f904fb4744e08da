#include "base/session.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/surroundings.h"
#include "base/text.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const tc_service *service;
    void *state;
} open_service;

struct tc_session {
    const tc_surroundings *surroundings;
    open_service *services;
    size_t service_count, service_capacity;
    tc_message_handler on_message;
    void *user;
    unsigned long request_number;
    bool progress_showing;
};

const char *tc_version(void) {
    return TC_VERSION;
}

tc_status tc_session_open(tc_session **out, const tc_surroundings *surroundings, tc_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out) {
        return tc_no_memory(err);
    }
    (*out)->surroundings = surroundings;
    return TC_OK;
}

const tc_surroundings *tc_session_surroundings(const tc_session *session) {
    return session->surroundings;
}

/* Latest first: a service may lean on those that it opened. */
void tc_session_forget_all(tc_session *session) {
    while (session->service_count > 0) {
        tc_session_forget(session, session->services[session->service_count - 1].service);
    }
}

void tc_session_free(tc_session *session) {
    if (!session) {
        return;
    }
    tc_session_forget_all(session);
    free(session->services);
    free(session);
}

void tc_session_on_message(tc_session *session, tc_message_handler handler, void *user) {
    session->on_message = handler;
    session->user = user;
}

static open_service *find(tc_session *session, const tc_service *service) {
    for (size_t i = 0; i < session->service_count; i++) {
        if (session->services[i].service == service) {
            return &session->services[i];
        }
    }
    return NULL;
}

tc_status tc_session_service(void *out, tc_session *session, const tc_service *service, tc_error *err) {
    open_service *found = find(session, service);
    void *state = found ? found->state : NULL;
    if (!found) {
        TC_TRY(service->open(&state, session, err));
        if (!tc_reserve(&session->services, &session->service_capacity, session->service_count + 1,
                        sizeof *session->services)) {
            service->close(state);
            return tc_no_memory(err);
        }
        session->services[session->service_count++] = (open_service){service, state};
    }
    memcpy(out, &state, sizeof state);
    return TC_OK;
}

void tc_session_forget(tc_session *session, const tc_service *service) {
    open_service *found = find(session, service);
    if (found) {
        void *state = found->state;
        size_t after = (size_t)(session->services + --session->service_count - found);
        memmove(found, found + 1, after * sizeof *found);
        service->close(state);
    }
}

TC_PRINTF(3, 0) static void say(tc_session *session, tc_message_kind kind, const char *format, va_list args) {
    if (!session->on_message) {
        return;
    }
    tc_text text = {0};
    tc_text_vprintf(&text, format, args);
    tc_utf8_repair(text.data, text.length);
    session->progress_showing = kind == TC_MESSAGE_PROGRESS && text.length > 0;
    session->on_message(kind, tc_text_string(&text), session->user);
    tc_text_free(&text);
}

void tc_session_warn(tc_session *session, const char *format, ...) {
    tc_session_end_progress(session);
    va_list args;
    va_start(args, format);
    say(session, TC_MESSAGE_WARNING, format, args);
    va_end(args);
}

void tc_session_progress(tc_session *session, const char *format, ...) {
    va_list args;
    va_start(args, format);
    say(session, TC_MESSAGE_PROGRESS, format, args);
    va_end(args);
}

/* Not repaired, since a character may be split between two pieces. */
void tc_session_output(tc_session *session, const char *bytes, size_t size) {
    tc_session_end_progress(session);
    char *text = session->on_message ? strndup(bytes, size) : NULL;
    if (text) {
        session->on_message(TC_MESSAGE_OUTPUT, text, session->user);
    }
    free(text);
}

void tc_session_end_progress(tc_session *session) {
    if (session->progress_showing) {
        tc_session_progress(session, "%s", "");
    }
}

unsigned long tc_session_request_number(const tc_session *session) {
    return session->request_number;
}

void tc_session_begin_request(tc_session *session) {
    session->request_number++;
    tc_inputs_clear();
}
