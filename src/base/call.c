#include "base/call.h"

size_t tc_call_argument_count(const tc_call *call) {
    return json_array_size(call->request->arguments);
}

const char *tc_call_argument(const tc_call *call, size_t index) {
    return json_string_value(json_array_get(call->request->arguments, index));
}

json_t *tc_call_option(const tc_call *call, const char *name) {
    return json_object_get(call->request->options, name);
}

const char *tc_call_text(const tc_call *call, const char *name) {
    return json_string_value(tc_call_option(call, name));
}

double tc_call_number(const tc_call *call, const char *name, double fallback) {
    const json_t *value = tc_call_option(call, name);
    return value ? json_number_value(value) : fallback;
}

bool tc_call_switch(const tc_call *call, const char *name) {
    return tc_json_get_switch(call->request->options, name);
}
