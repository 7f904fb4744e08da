/* The general reader alone, without files or a request, so that far more layouts are tried. Whatever it
 * reports as a pattern must be one that --pattern takes. */
#include "fuzz.h"

#include "pilot/logs.h"

#include <math.h>

static tc_observed *read_log(const uint8_t *data, size_t size, const json_t *patterns, double at_s) {
    tc_logs *logs;
    tc_error err;
    tc_observed *observed = tc_observed_new();
    fuzz_require(observed && tc_logs_new(&logs, (tc_log_wishes){patterns}, NULL, &err) == TC_OK);
    fuzz_require(tc_logs_begin(logs, "log"));
    for (size_t at = 0; at < size; at += 40) {
        tc_logs_feed(logs, (const char *)data + at, size - at < 40 ? size - at : 40, at_s * (double)at);
    }
    tc_logs_end(logs, &err);
    tc_logs_merge(logs, observed);
    tc_observed_complete(observed);
    fuzz_require(!(observed->step_s < 0) && !(tc_pace_steady(&observed->epochs).each_s < 0));
    tc_logs_free(logs);
    return observed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tc_observed *observed = read_log(data, size, NULL, size % 4 == 0 ? 0.01 : NAN);
    const json_t *patterns = json_object_get(observed->details, "patterns");
    if (patterns) {
        tc_observed_free(read_log(data, size, patterns, NAN));
    }
    tc_observed_free(observed);
    return 0;
}
