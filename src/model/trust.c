#include "model/trust.h"

#include <stdlib.h>

typedef struct {
    tc_trust trust;
    unsigned long request_number;
} setting;

static tc_status open_setting(void **out, tc_session *session, tc_error *err) {
    (void)session;
    return (*out = calloc(1, sizeof(setting))) ? TC_OK : tc_no_memory(err);
}

static const tc_service service = {open_setting, free};

tc_status tc_session_set_trust(tc_session *session, tc_trust trust, tc_error *err) {
    setting *state;
    TC_TRY(tc_session_service(&state, session, &service, err));
    *state = (setting){trust, tc_session_request_number(session)};
    return TC_OK;
}

tc_trust tc_session_trust(tc_session *session) {
    setting *state;
    if (tc_session_service(&state, session, &service, NULL) != TC_OK) {
        return TC_TRUST_NO_CODE;
    }
    return state->request_number == tc_session_request_number(session) ? state->trust : TC_TRUST_NAMED_CODE;
}
