#include "api/command.h"
#include "store/machine.h"
#include "learn/timer.h"
#include "external/gpus.h"
#include "report/records_view.h"

#include <string.h>

static const tc_field options[] = {
    {{"gpu_fields", "NAMES", "nvidia-smi's query names, in place of the defaults or, after a +, beside them"},
     TC_FIELD_LIST},
    {{0}}};

static tc_status list_gpus(json_t *result, const json_t *asked, tc_error *err) {
    const char *first = json_string_value(json_array_get(asked, 0));
    json_t *fields = !first || *first == '+' ? tc_default_gpu_fields() : json_array(), *found = NULL;
    for (size_t i = 0; i < json_array_size(asked); i++) {
        const char *field = json_string_value(json_array_get(asked, i));
        tc_note(fields, "%s", field + (*field == '+'));
    }
    tc_gpus *gpus = NULL;
    tc_status status = fields ? tc_gpus_open(&gpus, err) : tc_no_memory(err);
    if (status == TC_OK && (status = tc_gpus_query_visible(&found, gpus, fields, err)) == TC_OK) {
        json_object_set_new(result, "gpus", found);
    }
    tc_gpus_close(gpus);
    json_decref(fields);
    return status;
}

static tc_status run(tc_call *call, tc_error *err) {
    const tc_machine *machine;
    TC_TRY(tc_session_machine(&machine, call->session, err));
    json_t *result = json_copy(machine->description), *versions;
    const json_t *asked = tc_call_option(call, "gpu_fields");
    tc_status status = asked ? list_gpus(result, asked, err) : TC_OK;
    if (status != TC_OK) {
        json_decref(result);
        return status;
    }
    tc_error problem;
    if (tc_framework_versions(&versions, &problem) != TC_OK) {
        tc_session_warn(call->session, "the frameworks are unknown: %s", problem.message);
        versions = json_null();
    }
    json_object_set_new(result, "frameworks", versions);
    return tc_call_emit(call, result, err);
}

const tc_command tc_command_env = {
    .info = {"env", "", "describe this machine: its CPU, memory, GPUs and frameworks",
             "traincast env\ntraincast env --gpu-fields +temperature.gpu,compute_cap --json\n"},
    .options = {options},
    .view = {tc_show_environment},
    .run = run};
