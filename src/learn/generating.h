/* Generated jobs that have passed through the model readers, and so are valid and under the caps on cost. */
#ifndef TC_LEARN_GENERATING_H
#define TC_LEARN_GENERATING_H

#include "base/session.h"
#include "learn/generator.h"

/* A new object. */
tc_status tc_session_generate(json_t **out, tc_session *session, tc_generator *generator, tc_error *err);

#endif
