#include "api/locale.h"
#include "api/options.h"
#include "api/shorthands.h"
#include "base/exhaustion.h"

#include <math.h>
#include <stdlib.h>

tc_status tc_request_new(tc_request **out, const char *command, tc_error *err) {
    *out = NULL;
    const tc_command *found;
    TC_TRY(tc_command_find(&found, command, err));
    tc_request *request = calloc(1, sizeof *request);
    if (!request || !(request->options = json_object()) || !(request->job = json_object()) ||
        !(request->arguments = json_array())) {
        tc_request_free(request);
        return tc_no_memory(err);
    }
    request->command = found;
    *out = request;
    return TC_OK;
}

void tc_request_free(tc_request *request) {
    if (request) {
        json_decref(request->options);
        json_decref(request->job);
        json_decref(request->arguments);
        json_decref(request->program);
        free(request);
    }
}

static tc_status store_value(tc_request *request, const char *key, json_t *value, tc_error *err) {
    const tc_field *field;
    tc_option_kind kind;
    TC_TRY(tc_command_field(&field, &kind, request->command, key, err));
    json_t *values = kind == TC_OWN_OPTION ? request->options : request->job, *normal;
    if (json_is_null(value)) {
        json_object_del(values, field->info.name);
        return TC_OK;
    }
    TC_TRY(tc_field_normalize(&normal, field, value, err));
    if (kind == TC_SHORTHAND) {
        tc_status status = tc_shorthand_set(values, field, normal, err);
        json_decref(normal);
        return status;
    }
    json_t *earlier = field->type == TC_FIELD_REPEATED ? json_object_get(values, field->info.name) : NULL;
    int failed =
        earlier ? json_array_extend(earlier, normal) : json_object_set(values, field->info.name, normal);
    json_decref(normal);
    return failed ? tc_no_memory(err) : TC_OK;
}

static tc_status set_value(tc_request *request, const char *key, json_t *value, tc_error *err) {
    bool outer = tc_exhaustion_reset();
    tc_status status = store_value(request, key, value, err);
    if (tc_exhaustion_check(err) != TC_OK) {
        request->incomplete = true;
        status = TC_NO_MEMORY;
    }
    tc_exhaustion_restore(outer);
    return status;
}

/* Takes over the value. */
static tc_status set_new(tc_request *request, const char *key, json_t *value, tc_error *err) {
    locale_t callers = tc_locale_enter();
    tc_status status = value ? set_value(request, key, value, err) : tc_no_memory(err);
    json_decref(value);
    tc_locale_leave(callers);
    return status;
}

tc_status tc_request_set(tc_request *request, const char *key, const char *value, tc_error *err) {
    /* Unchecked, since a path need not be UTF-8. */
    return set_new(request, key, value ? json_string_nocheck(value) : json_null(), err);
}

tc_status tc_request_set_integer(tc_request *request, const char *key, int64_t value, tc_error *err) {
    return set_new(request, key, json_integer(value), err);
}

tc_status tc_request_set_number(tc_request *request, const char *key, double value, tc_error *err) {
    return isfinite(value) ? set_new(request, key, tc_json_number(value), err)
                           : tc_bad_input(err, "%s must be a finite number", key);
}

tc_status tc_request_set_json(tc_request *request, const char *object, tc_error *err) {
    locale_t callers = tc_locale_enter();
    json_t *values = NULL;
    tc_status status = tc_json_parse(&values, object, "the request", 1, err);
    if (status == TC_OK && !json_is_object(values)) {
        status = tc_bad_input(err, "the request must be a JSON object");
    }
    for (void *at = json_object_iter(values); at && status == TC_OK; at = json_object_iter_next(values, at)) {
        status = set_value(request, json_object_iter_key(at), json_object_iter_value(at), err);
    }
    json_decref(values);
    tc_locale_leave(callers);
    return status;
}

tc_status tc_request_add_argument(tc_request *request, const char *argument, tc_error *err) {
    json_t *list = request->program ? request->program : request->arguments;
    return json_array_append_new(list, json_string_nocheck(argument)) == 0 ? TC_OK : tc_no_memory(err);
}

void tc_request_begin_program(tc_request *request) {
    if (request->command->runs_program && !request->program) {
        request->program = json_array();
        request->incomplete |= !request->program;
    }
}
