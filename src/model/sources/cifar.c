/* resnet32-cifar, which is kept as a layer list. */
#include "model/models.h"

#include <string.h>

static const char builtin_name[] = "resnet32-cifar";

static bool claims(const char *name) {
    return strcmp(name, builtin_name) == 0;
}

static tc_status load(tc_graph **out, tc_session *session, const char *name, const tc_model_args *args,
                      tc_error *err) {
    (void)session;
    tc_model_file file = {.name = name};
    TC_TRY(tc_json_read_data(&file.json, "resnet32-cifar.json", err));
    tc_status status = tc_model_read(out, &file, args, err);
    json_decref(file.json);
    return status;
}

static void list(json_t *names) {
    json_array_append_new(names, json_string(builtin_name));
}

const tc_source tc_source_cifar = {claims, load, list};
