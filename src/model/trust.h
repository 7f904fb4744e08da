/* Which Python code loading a model may run. Installed libraries (timm, torchvision, transformers, diffusers)
 * always may. */
#ifndef TC_MODEL_TRUST_H
#define TC_MODEL_TRUST_H

#include "base/session.h"

typedef enum {
    TC_TRUST_NAMED_CODE, /* FILE.py:FUNCTION, which the user typed; each request starts with this */
    TC_TRUST_NO_CODE,    /* for records, which anyone may have written */
    TC_TRUST_ALL_CODE    /* --trust-code: also the code that a model's repository ships */
} tc_trust;

/* Holds until the request ends, or until it is set again. */
tc_status tc_session_set_trust(tc_session *session, tc_trust trust, tc_error *err);
tc_trust tc_session_trust(tc_session *session);

#endif
