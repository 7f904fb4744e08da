/* The getters that tell a mistyped path from an unknown value. */
#include "api/result_paths.h"

#include <math.h>

static tc_status find(const json_t **out, const tc_result *result, const char *path, tc_error *err) {
    *out = *path ? tc_json_at(tc_result_value(result), path) : tc_result_value(result);
    return *out ? TC_OK
                : tc_fail(err, TC_NOT_FOUND, "the result has no \"%s\"; its JSON shows what it has", path);
}

tc_status tc_result_get_number(double *out, const tc_result *result, const char *path, tc_error *err) {
    const json_t *value;
    *out = NAN;
    TC_TRY(find(&value, result, path, err));
    *out = tc_result_number(result, path);
    return !isnan(*out) || json_is_null(value) ? TC_OK : tc_bad_input(err, "\"%s\" is not a number", path);
}

tc_status tc_result_get_string(const char **out, const tc_result *result, const char *path, tc_error *err) {
    const json_t *value;
    *out = NULL;
    TC_TRY(find(&value, result, path, err));
    *out = json_string_value(value);
    return *out || json_is_null(value) ? TC_OK : tc_bad_input(err, "\"%s\" is not a string", path);
}

tc_status tc_result_get_length(size_t *out, const tc_result *result, const char *path, tc_error *err) {
    const json_t *value;
    *out = 0;
    TC_TRY(find(&value, result, path, err));
    *out = json_array_size(value);
    return json_is_array(value) || json_is_null(value) ? TC_OK
                                                       : tc_bad_input(err, "\"%s\" is not an array", path);
}
