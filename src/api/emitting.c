#include "api/emitting.h"

#include "base/exhaustion.h"
#include "report/emit.h"

#include <math.h>
#include <string.h>

const tc_field tc_slurm_options[] = {
    {{"max_time", "DURATION",
      "with --emit sbatch, the longest that one job may run; a longer run becomes a chain"},
     TC_FIELD_DURATION},
    {{"gpu_type", "NAME", "with --emit sbatch, your cluster's name for the GPU, or any"}, TC_FIELD_TEXT},
    {{0}}};

tc_status tc_call_check_emit(const tc_call *call, tc_error *err) {
    const char *tool = tc_call_text(call, "emit");
    if ((tc_call_option(call, "max_time") || tc_call_option(call, "gpu_type")) &&
        !(tool && strcmp(tool, "sbatch") == 0)) {
        return tc_fail(err, TC_BAD_USAGE,
                       "--max-time and --gpu-type describe a Slurm job; add --emit sbatch");
    }
    return TC_OK;
}

tc_status tc_call_add_script(json_t *result, const json_t *plan, const tc_call *call, tc_error *err) {
    TC_TRY(tc_exhaustion_check(err)); /* the writers count on every key */
    tc_emit_options options = {.tool = tc_call_text(call, "emit"),
                               .program = call->request->program,
                               .config = tc_call_option(call, "config"),
                               .gpu_type = tc_call_text(call, "gpu_type"),
                               .max_time_s = tc_call_number(call, "max_time", INFINITY)};
    tc_text script = {0};
    json_t *warnings = json_array();
    tc_status status = tc_emit(&script, &options, result, plan, warnings, err);
    for (size_t i = 0; status == TC_OK && i < json_array_size(warnings); i++) {
        tc_session_warn(call->session, "%s", json_string_value(json_array_get(warnings, i)));
    }
    tc_json_set_string(result, "script", tc_text_string(&script));
    json_decref(warnings);
    tc_text_free(&script);
    return status;
}
