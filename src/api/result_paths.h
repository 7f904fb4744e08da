#ifndef TC_API_RESULT_PATHS_H
#define TC_API_RESULT_PATHS_H

#include "base/json.h"

const json_t *tc_result_value(const tc_result *result);

#endif
