#include "model/models.h"
#include "api/command.h"
#include "report/models.h"

#include <string.h>

static bool is_wanted(const tc_call *call, const char *name) {
    bool wanted = tc_call_argument_count(call) == 0;
    for (size_t i = 0; !wanted && i < tc_call_argument_count(call); i++) {
        wanted = strcasestr(name, tc_call_argument(call, i)) != NULL;
    }
    return wanted;
}

static tc_status run(tc_call *call, tc_error *err) {
    json_t *names = tc_builtin_model_names(), *kept = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (is_wanted(call, json_string_value(json_array_get(names, i)))) {
            json_array_append(kept, json_array_get(names, i));
        }
    }
    json_decref(names);
    return tc_call_emit(call, kept, err);
}

const tc_command tc_command_models = {.info = {"models", "[TEXT...]",
                                               "list the built-in models, or those whose names hold a text",
                                               "traincast models\n"
                                               "traincast models llama qwen\n"},
                                      .most_arguments = TC_ANY_NUMBER,
                                      .view = {tc_models_text},
                                      .run = run};
